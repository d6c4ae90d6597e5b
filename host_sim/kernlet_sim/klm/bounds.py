"""Checks each step's parameters against its tensors and records, so that no kernel can go outside a buffer.

RULES has a function for each operator. It takes a _Check, and states what the operator needs.
"""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np
from kernlet._operators.float32 import BINARY, WORDS

from kernlet_sim.klm import packing
from kernlet_sim.oracles.float32 import words

if TYPE_CHECKING:
    from kernlet_sim.klm.program import Program, Step

_COUNTS = (1, 1 << 26)
_SLIDES = (1, (1 << 15) - 1)
_BYTES = ("int8", "uint8")
_INTEGERS = {1: _BYTES, 2: ("int16",)}

# The range of a parameter, in every operator that has one of this name
_RANGES = {
    **dict.fromkeys("height width channels out_height out_width out_channels depth group_outputs".split(), _COUNTS),
    **dict.fromkeys("inputs outputs count outer middle inner kernel_height kernel_width".split(), _COUNTS),
    **dict.fromkeys("stride_y stride_x dilation_y dilation_x".split(), _SLIDES),
    **dict.fromkeys(("pad_top", "pad_left"), (0, _SLIDES[1])),
    **dict.fromkeys("a_row a_middle a_inner b_row b_middle b_inner".split(), (0, _COUNTS[1])),
    **dict.fromkeys("largest logarithm long_sum signed".split(), (0, 1)),
    **dict.fromkeys("shift a_shift b_shift below_shift".split(), (-31, 31)),
    "b_sign": (-1, 1),
    "operation": (0, len(BINARY) - 1),
    "function": (0, 4),
    "bits": (0, 15),
    "out_shift": (0, 31),
}


class _Check:
    def __init__(self, program: "Program", step: "Step", turns: int) -> None:
        self.program, self.step, self.turns = program, step, turns
        self.p = SimpleNamespace(rows=step.rows, **step.named)
        self.weighted = False

    def require(self, holds: object, problem: str) -> None:
        if not holds:
            raise ValueError(problem)

    def within(self, names: str, low: int, high: int) -> None:
        for name in names.split():
            value = getattr(self.p, name, low)
            self.require(low <= value <= high, f"{name} is {value}, outside {low} to {high}")

    def tensor(self, operand: str, dtypes: str | tuple[str, ...], count: int, exactly: bool = True) -> None:
        index = getattr(self.step, operand)
        tensor = self.program.tensors[self.step.out if index is None else index]
        dtypes = (dtypes,) if isinstance(dtypes, str) else dtypes
        fits = tensor.dtype in dtypes and (tensor.size == count if exactly else tensor.size >= count)
        self.require(fits, f"`{operand}` has {tensor.size} {tensor.dtype}, not {count} {' or '.join(dtypes)}")

    def same(self, dtype: str, count: int) -> None:
        self.tensor("a", dtype, count)
        self.tensor("out", dtype, count)

    def records(self, dtype: str, channels: int, taps: int) -> None:
        step, self.weighted = self.step, True
        record = 4 + 4 * taps if dtype == "float32" else 12 + (taps + 3 & ~3)
        self.require(
            (step.channels, step.record) == (channels, record), f"it needs {channels} records of {record} bytes"
        )
        self.require(
            step.packing in (None, "float16" if dtype == "float32" else "int4"), "its packing does not suit it"
        )
        stored = packing.stored_size(step.packing, record) if step.packing else record
        self.require(len(step.data) == channels * stored, f"its records take {len(step.data)} bytes")
        if dtype != "float32":
            heads = np.frombuffer(step.data, np.uint8).reshape(channels, -1)[:, :12]
            shifts = heads.view("<i4")[:, 2] if dtype == "int8" else heads.view("<i2")[:, 4]
            in_range = heads.view("<i4")[:, 1].min() >= 0 and -31 <= shifts.min() <= shifts.max() <= 30
            self.require(in_range, "a record's multiplier or shift is out of range")


def check_step(program: "Program", step: "Step", turns: int) -> None:
    """`turns` is how many values the turn in `b` takes, or 0 if `b` holds no turn of a loop around the step."""
    check = _Check(program, step, turns)
    for name, bounds in _RANGES.items():
        check.within(name, *bounds)
    if step.op.endswith("_i8"):
        check.within("zero_point a_zero_point b_zero_point out_zero_point low high", -128, 127)
        check.within("multiplier a_multiplier b_multiplier", 0, (1 << 31) - 1)
    RULES[step.op](check)
    check.require(check.weighted or not (step.channels or step.data or step.packing), "it takes no records")


def _window(check: _Check, dtype: str) -> int:
    """Returns the places in the window."""
    p = check.p
    check.require(p.rows == p.out_height, "its rows are not the output's")
    check.tensor("a", dtype, p.height * p.width * p.channels)
    check.tensor("out", dtype, p.out_height * p.out_width * p.out_channels)
    height, width = (p.kernel_height - 1) * p.dilation_y + 1, (p.kernel_width - 1) * p.dilation_x + 1
    rows = p.pad_top < height and (p.out_height - 1) * p.stride_y - p.pad_top < p.height
    columns = p.pad_left < width and (p.out_width - 1) * p.stride_x - p.pad_left < p.width
    check.require(rows and columns, "a window misses the image")
    check.require((height * p.width + width) * p.channels < 1 << 28, "its window is far larger than the image")
    return int(p.kernel_height * p.kernel_width)


def _conv(dtype: str, check: _Check) -> None:
    check.records(dtype, check.p.out_channels, _window(check, dtype) * check.p.channels)


def _depthwise(dtype: str, check: _Check) -> None:
    check.require(check.p.out_channels % check.p.channels == 0, "its channels do not divide")
    check.records(dtype, check.p.out_channels, _window(check, dtype))


def _grouped(check: _Check) -> None:
    p = check.p
    check.require(p.out_channels * p.depth == p.channels * p.group_outputs, "its groups do not cover the channels")
    check.require(p.out_channels % p.group_outputs == 0, "its channels do not divide")
    check.records("int16", p.out_channels, _window(check, "int16") * p.depth)


def _dense(dtype: str, check: _Check) -> None:
    check.tensor("a", dtype, check.p.rows * check.p.inputs)
    check.tensor("out", dtype, check.p.rows * check.p.outputs)
    check.records(dtype, check.p.outputs, check.p.inputs)


def _pool(dtype: str, check: _Check) -> None:
    p = check.p
    _window(check, dtype)
    check.within("dilation_y dilation_x", 1, 1)
    check.require(p.out_channels == p.channels, "it changes the channels")


def _sum(dtype: str, check: _Check) -> None:
    check.tensor("a", dtype, check.p.rows * check.p.count * check.p.inner)
    check.tensor("out", dtype, check.p.rows * check.p.inner)


def _binary(dtype: str, check: _Check) -> None:
    p = check.p
    check.tensor("out", dtype, p.rows * p.middle * p.inner)
    for operand in "ab":
        row, middle, inner = (getattr(p, f"{operand}_{axis}") for axis in ("row", "middle", "inner"))
        check.tensor(operand, dtype, (p.rows - 1) * row + (p.middle - 1) * middle + (p.inner - 1) * inner + 1, False)


def _softmax(dtype: str, check: _Check) -> None:
    check.same(dtype, check.p.rows * check.p.count)
    if dtype == "int16":
        check.tensor("b", dtype, 2 * 513)
    elif dtype == "int8":
        check.within("count", 1, 4095)
        check.within("shift", 0, 31)
        check.within("diff_min", -(1 << 31 >> check.p.shift), 0)


def _lookup_8(check: _Check) -> None:
    for operand, count in ("a", check.p.rows * check.p.inner), ("out", check.p.rows * check.p.inner), ("b", 256):
        check.tensor(operand, _BYTES, count)


def _lookup_i16(check: _Check) -> None:
    check.same("int16", check.p.rows * check.p.inner)
    check.tensor("b", "int16", 513)
    check.within("shift", 0, 31)


def _conversion(check: _Check, a: int | None, out: int | None) -> None:
    """Between integers of these sizes, or floats."""
    for operand, size in ("a", a), ("out", out):
        check.require(size in (None, 1, 2), f"an integer has {size} bytes")
        check.tensor(operand, "float32" if size is None else _INTEGERS[size], check.p.rows * check.p.inner)


def _formula(check: _Check) -> None:
    count = check.p.rows * check.p.inner
    check.same("float32", count)
    codes = np.array(check.step.params[-6:], "<i4").tobytes()
    check.require(max(codes) < len(WORDS), "its formula has a word that this version lacks: update kernlet")
    depth = 0
    for word in words(check.p):
        taken = 3 if word == "select" else 2 if word in WORDS[1:7] else int(WORDS.index(word) <= WORDS.index("dup"))
        check.require(taken <= depth, "its formula takes from an empty stack")
        depth += 1 - taken + (word == "dup")
        check.require(depth <= 4, "its formula overflows the stack")
        if word == "y":
            check.tensor("b", "float32", count)
    check.require(depth == 1, "its formula does not leave one value")


def _copy(check: _Check) -> None:
    p, step = check.p, check.step
    check.require(p.size in (1, 2, 4), f"an element has {p.size} bytes")
    check.require(check.turns or not (p.from_turn or p.to_turn), "it follows a turn that no loop counts")
    extents = {"row": p.rows, "outer": p.outer, "middle": p.middle, "inner": p.inner, "turn": check.turns or 1}
    for side, index in ("from", step.out if step.a is None else step.a), ("to", step.out):
        reaches = [(extent - 1) * getattr(p, f"{side}_{axis}") for axis, extent in extents.items()]
        first, last = (getattr(p, f"{side}_start") + sum(pick(0, n) for n in reaches) for pick in (min, max))
        room = check.program.tensors[index].nbytes // p.size
        check.require(0 <= first and last < room, f"it copies {side} elements {first} to {last} of {room}")
    check.require(p.rows * p.outer * p.middle * p.inner <= room, "it copies more than fits")


RULES: dict[str, Callable[[_Check], None]] = {
    **{
        f"{name}_{suffix}": partial(rule, dtype)
        for suffix, dtype in (("i8", "int8"), ("f32", "float32"))
        for name, rule in {
            "conv": _conv,
            "depthwise": _depthwise,
            "dense": _dense,
            "max_pool": _pool,
            "average_pool": _pool,
            "sum": _sum,
            "softmax": _softmax,
        }.items()
    },
    **dict.fromkeys(("add_i8", "multiply_i8", "extremum_i8"), partial(_binary, "int8")),
    "lookup_8": _lookup_8,
    "binary_f32": partial(_binary, "float32"),
    "formula_f32": _formula,
    "quantize": lambda check: _conversion(check, None, check.p.size),
    "dequantize": lambda check: _conversion(check, check.p.size, None),
    "conv_i16": _grouped,
    "pool_i16": partial(_pool, "int16"),
    "binary_i16": partial(_binary, "int16"),
    "softmax_i16": partial(_softmax, "int16"),
    "lookup_i16": _lookup_i16,
    "rescale_i16": lambda check: _conversion(check, check.p.in_size, check.p.out_size),
    "copy": _copy,
    "count": lambda check: check.tensor("out", "int32", 1),
}
