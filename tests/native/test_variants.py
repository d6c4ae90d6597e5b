"""Each variant gives the oracle's bytes, however a layer is cut into calls. For more cases, or other ones:

KERNLET_CASES=12 KERNLET_SEED=1 pytest tests/native/test_variants.py -k esp32_c3
"""

import ast
import functools
import json
import os
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from kernlet import _operators
from kernlet_native import TARGETS, variants
from kernlet_native.micropython_abi import mpy_file
from kernlet_sim import boards, oracles
from kernlet_sim.klm.program import operator_fields

from tests.native.layer_cases import FAMILIES, RELU
from tests.support.boards import BOARDS, session
from tests.support.kernel_cases import Draw

SEED, CASES = int(os.environ.get("KERNLET_SEED", 0)), int(os.environ.get("KERNLET_CASES", 5))
RUNNER = Path(__file__).with_name("variant_runner.py")


@functools.cache
def family(name, seed=SEED):
    """Each case with its layer and the oracle's answer."""
    op, makers = FAMILIES[name]
    draw, result = Draw(zlib.crc32(name.encode()), seed), []
    for case in (maker(draw) for maker in makers for _ in range(CASES)):
        values = {field: int(case.values[field]) for field in operator_fields()[op]}
        p = SimpleNamespace(**{"rows": case.rows, "channels": case.channels, **values})
        b = case.b if case.channels else case.b.reshape(1, -1)
        answer = oracles.table()[op](p, case.out.reshape(1, -1).copy(), case.a.reshape(1, -1), b)
        layer = variants.Layer(op, values, case.rows, 0, case.b.tobytes() if case.channels else b"", case.channels)
        result.append((case, layer, np.asarray(answer).astype(case.out.dtype)))
    return result


def needed_bytes(case, row, end_row):
    """Of `a`, for a layer with a window."""
    p = case.values
    if "height" not in p:
        return None
    reach = (p["kernel_height"] - 1) * p["dilation_y"] + 1
    edges = row * p["stride_y"] - p["pad_top"], (end_row - 1) * p["stride_y"] - p["pad_top"] + reach
    return [min(max(y, 0), p["height"]) * case.a.nbytes // p["height"] for y in edges]


def tiles(draw, case, choice):
    """Tiles of channels, each prepared in pieces and then run in pieces, in any order and on either work buffer."""
    group, record = choice.group, case.b.shape[1] if case.channels else 0

    def cut(first, end, *sizes):
        # Only where weights are prepared must a cut be at a whole group, though that suits the others best.
        size = draw.among(end - first, *sizes, group * draw.between(1, 3) if choice.prepared else draw.between(1, 9))
        return [(low, min(low + size, end)) for low in range(first, end, size)] if case.channels else [(0, 0)]

    def size(channels):
        if not choice.prepared:
            return channels * record
        halved = choice.halves and 0 < channels % group <= group // 2
        return -(-channels // group) * choice.prepared - halved * choice.prepared // 2

    bands, last_rows, result = draw.cuts(case.rows), {}, []
    for first, end in cut(0, case.channels, *[group // 2] * choice.halves):
        calls = []
        spans = [(*band, *piece) for band in bands for piece in cut(first, end)]
        for row, end_row, low, high in (spans[index] for index in draw.random.permutation(len(spans))):
            buffer = draw.among(0, 0, 1)
            reuse = bool(record and not choice.prepared and last_rows.get(buffer) == (row, end_row))
            calls.append(
                (row, end_row, low, high, buffer, int(reuse), size(low - first), needed_bytes(case, row, end_row))
            )
            last_rows[buffer] = row, end_row
        pieces = [(low, high, size(low - first)) for low, high in reversed(cut(first, end))]
        result.append((first, end, size(end - first) if choice.prepared else 0, pieces, calls))
    return result


def planned(name, isa, seed=SEED):
    """Each case's variant, its header for the runner, and its buffers."""
    cases, draw = family(name, seed), Draw(seed)
    for (case, layer, answer), choice in zip(cases, variants.choose([each[1] for each in cases], isa), strict=True):
        least, ample = choice.least_work, choice.ample_work
        assert least % 4 == ample % 4 == choice.prepared % choice.group == 0 and least <= ample
        parts = [
            array.tobytes() for array in (np.array([*layer.params.values()], "<i4"), case.out, case.a, case.b, answer)
        ]
        header = {
            "params": str(layer.params),
            "work": draw.among(least, least, ample, draw.between(least, ample + 2000) & -4),
            "prepare_work": choice.prepare_work,
            "record": case.b.shape[1] if case.channels else 0,
            "in_place": case.in_place,
            "tiles": tiles(draw, case, choice),
            "sizes": [len(part) for part in parts],
        }
        yield choice.variant, header, parts


@pytest.mark.parametrize("board", BOARDS)
def test_variants_on_a_board(board):
    isa = boards.known()[board].arch
    files, modules, headers = {"runner.py": RUNNER}, {}, {}
    for number, name in enumerate(FAMILIES):
        files[f"cases{number}"], headers[name] = b"", []
        for variant, header, parts in planned(name, isa):
            module = modules.setdefault(variant, f"variant{len(modules)}")
            files[f"cases{number}"] += (
                json.dumps(header | {"module": module, "params": ""}).encode() + b"\n" + b"".join(parts)
            )
            headers[name].append((variant, header["params"], header["work"]))
    files |= {
        f"{module}.mpy": mpy_file(TARGETS[isa], module, variants.functions(each)) for each, module in modules.items()
    }
    with session(board, files, kernels=None) as connection:
        for number, name in enumerate(FAMILIES):
            connection.reset()  # which frees the machine code
            count, faults = ast.literal_eval(
                connection.run(f"import runner; print(runner.run_file('cases{number}'))", 300)
            )
            assert not {fault: headers[name][case] for case, fault in faults.items()}, name
            assert count == len(headers[name])


def test_the_families_reach_each_method():
    lacking = {variant.without[:1] for name in FAMILIES for variant, _, _ in planned(name, "armv6m")}
    assert lacking >= {("sparse",), ("paired",), ("direct",), ("tiled",), ("strides",)}


def windowed(op, image, outputs, kernel, dilation=(1, 1), **values):
    padding = [_operators.same_padding(image[axis], kernel[axis], 1, dilation[axis]) for axis in (0, 1)]
    values = _operators.window(image, outputs, kernel, (1, 1), dilation, padding) | {"zero_point": -128} | RELU | values
    return variants.Layer(
        op, {name: values[name] for name in operator_fields()[op]}, image[0], 0, bytes(24 * outputs), outputs
    )


@pytest.mark.parametrize("isa", TARGETS)
@pytest.mark.parametrize("op", ["conv_i8", "depthwise_i8"])
def test_work_does_not_grow_with_dilation_or_with_the_image(op, isa):
    for image, dilation in [((8, 8, 4), (d, d)) for d in (1, 9, 100, 12000, 32767)] + [((1, 30000, 4), (1, 1))]:
        layer = windowed(op, image, 4, (3, 3), dilation)
        (choice,) = variants.choose([layer], isa)
        assert 0 < choice.least_work <= 4096 and choice.ample_work <= 8192
        assert 0 < variants.general_work(op, layer.params, isa) <= 8192


@pytest.mark.parametrize("isa", ["xtensawin", "rv32imc"])
def test_models_share_their_variants_where_code_is_never_freed(isa):
    def model(side, channels, **result):
        first = windowed("conv_i8", (side, side, 3), channels, (3, 3))
        return [
            first,
            *(windowed(op, (side, side, channels), channels, (3, 3), **result) for op in ("conv_i8", "depthwise_i8")),
        ]

    one, other = (variants.choose(layers, isa) for layers in (model(32, 16), model(9, 64, out_zero_point=5)))
    assert [choice.variant for choice in one] == [choice.variant for choice in other]
