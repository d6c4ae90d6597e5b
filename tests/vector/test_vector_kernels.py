"""The vector kernels give the oracle's bytes at every alignment, allocate nothing, and touch only what a call may.

For more cases, or other ones:  KERNLET_CASES=150 KERNLET_SEED=1 pytest tests/vector/test_vector_kernels.py
"""

import functools
import os
from unittest import mock

import numpy as np
import pytest
from kernlet import _operators
from kernlet._operators import int8
from kernlet_native import esp32s3
from kernlet_sim import boards
from kernlet_sim.emulator import EmulatorError
from kernlet_sim.klm.program import operator_fields
from kernlet_tools.device.compiling import Compiler

from tests.support import kernel_cases
from tests.support.boards import require_emulator, session
from tests.vector import fenced_cases
from tests.vector.fenced_cases import FencedCase

SEED, CASES = int(os.environ.get("KERNLET_SEED", 0)), int(os.environ.get("KERNLET_CASES", 12))
COMPILER = Compiler(boards.known()["esp32_s3"])


def _layer(draw, channels, outputs, depthwise):
    """Channels in fours, whose shifts mostly suit the lanes."""
    values = draw.window(channels, outputs, 40000, 1 if depthwise else channels)
    values.update(draw.result(), zero_point=draw.zero_point())
    case = kernel_cases.windowed(draw, values)
    taps = values["kernel_height"] * values["kernel_width"] * (1 if depthwise else channels)
    case.channels, case.b = outputs, draw.records(outputs, taps, values["zero_point"], True)
    least, most = draw.among((1, 14), (1, 14), (0, 17))
    for record in case.b.view("<i4"):
        right = draw.between(least, most)
        weights = record[3:].view(np.int8)
        weights[:] = weights / (1 << max(8 - right, 0))
        record[:3] = draw.between(-150 << right, 150 << right), draw.multiplier(), -right
    return case


def round_conv(draw):
    return _layer(draw, draw.among(3, 8, 16, 32, 48, 80, 96, 112, 208), draw.among(8, 12, 16, 24), False)


def round_depthwise(draw):
    channels = draw.among(8, 12, 16, 24)
    return _layer(draw, channels, channels, True)


def large_depthwise(draw):
    """An image that takes several tiles."""
    image, stride = draw.among((3, 150, 8), (40, 12, 8), (300, 1, 8)), draw.among(1, 2)
    values = _operators.window(image, 8, (3, min(image[1], 3)), (stride, stride), padding=((1, 1), (image[1] > 1,) * 2))
    case = kernel_cases.windowed(draw, values | draw.result() | {"zero_point": draw.zero_point()})
    case.channels, case.b = 8, draw.records(8, 3 * values["kernel_width"], case.values["zero_point"], True)
    return case


def _edges(draw, depth):
    """Each channel's sums run across a place where its result changes, so that both roundings decide."""
    values = _operators.window((1, 16, depth or 32), 32, (1, 1)) | draw.result() | {"zero_point": 0}
    case = kernel_cases.windowed(draw, values)
    case.a[:] = np.arange(-8, 8)[:, None]
    records = np.zeros((32, 4), "<i4")
    for record in records:
        multiplier, right = draw.multiplier(), draw.between(0, 17)
        tie = draw.among(-1, 0, *[draw.between(-128, 127) - values["out_zero_point"]] * 4) + 0.5
        record[:] = tie * 2 ** (31 + right) / multiplier, multiplier, -right, 1
    case.channels, case.b = 32, records.view(np.uint8)
    return case


def round_pool(draw):
    channels = draw.among(8, 16, 24)
    return kernel_cases.windowed(draw, draw.window(channels, channels, 10000) | draw.clamp())


def flat_add(draw):
    size = draw.among(8, 13, 100, 1024, 4000)
    a, b = (draw.among(1.0, 0.5, 2 ** draw.random.uniform(-2, 2), 2 ** draw.random.uniform(-20, 0)) for _ in "ab")
    out = max(a, b) * draw.among(1, 2, *[2 ** draw.random.uniform(-1, 2)] * 3, 2 ** draw.random.uniform(-7, 7))
    operands = (a, draw.zero_point()), (b, draw.zero_point()), (out, *draw.result().values())
    step = int8.add(_operators.broadcast([size], [size])[1], *operands, b_sign=draw.among(1, -1))
    x, y, in_place = draw.bytes(size), draw.bytes(size), draw.among("", "a", "b")
    values = dict(zip(operator_fields()["add_i8"], step.params, strict=True))
    return kernel_cases.Case(values, step.rows, {"a": x, "b": y, "": draw.bytes(size)}[in_place], x, y, 0, in_place)


KINDS = {
    **{op: (op, None, 0) for op in esp32s3.OPERATORS},
    "round_conv": ("conv_i8", round_conv, 0),
    "round_depthwise": ("depthwise_i8", round_depthwise, 0),
    "large_depthwise": ("depthwise_i8", large_depthwise, 0),
    "prepared_depthwise": ("depthwise_i8", round_depthwise, 1),
    "conv_edges": ("conv_i8", functools.partial(_edges, depth=1), 0),
    "depthwise_edges": ("depthwise_i8", functools.partial(_edges, depth=0), 0),
    "round_max_pool": ("max_pool_i8", round_pool, 0),
    "round_average_pool": ("average_pool_i8", round_pool, 0),
    "flat_add": ("add_i8", flat_add, 0),
}


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    require_emulator("esp32_s3")
    plugin = fenced_cases.plugin(tmp_path_factory.mktemp("fence"))

    def run(cases):
        files = fenced_cases.board_files() | {"cases": b"".join(case.content for case in cases)}
        files |= {f"{fenced_cases.module_name(case.variant)}.mpy": COMPILER.variant(case.variant) for case in cases}
        with mock.patch.dict(os.environ, QEMU_PLUGIN=str(plugin)), session("esp32_s3", files, None) as board:
            board.run("from fenced_runner import run_file\nverdicts = run_file('cases')")
            for case in cases:
                print(case.description)  # shown if the board stops
                assert board.evaluate("next(verdicts)", 60)

    return run


@pytest.mark.parametrize("kind", KINDS)
def test_random_cases(check, kind):
    op, maker, band = KINDS[kind]
    cases = [FencedCase(op, SEED, number, maker, band) for number in range(CASES)]
    assert any(case.variant.method for case in cases) == bool(band)
    check(cases)


def test_the_fence_notices_a_vector_that_reads_too_far(check):
    with pytest.raises(EmulatorError, match="a read crossed a fence"):
        check([FencedCase("conv_i8", 0, 0, round_conv, short_by=4)])
