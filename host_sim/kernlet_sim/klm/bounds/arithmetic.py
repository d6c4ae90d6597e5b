"""What the operators that compute need."""

from collections.abc import Callable
from functools import partial

import numpy as np
from kernlet._operators.float32 import BINARY, WORDS
from kernlet._operators.int16 import PRODUCT

from kernlet_sim.klm.bounds.check import Check
from kernlet_sim.oracles.float32 import words

_FARTHEST = (1 << 15) - 1  # that a window slides or is padded
_BYTES = ("int8", "uint8")
_INTEGERS = {1: _BYTES, 2: ("int16",), 4: ("int32",)}


def _int8(check: Check, values: str, *rescalings: str) -> None:
    """`values` names the parameters that are int8, and `rescalings` the prefixes of multipliers and their shifts."""
    check.within(values, -128, 127)
    for prefix in rescalings:
        check.within(f"{prefix}multiplier", 0, (1 << 31) - 1)
        check.within(f"{prefix}shift", -31, 31)


def _weights(check: Check, dtype: str, channels: int, taps: int, size: int = 1) -> None:
    """An integer layer's weights have `size` bytes each."""
    if dtype == "float32":
        check.records(channels, 4 + 4 * taps, "float16", "int8")
        return
    heads = check.records(channels, 12 + (size * taps + 3 & ~3), "int4")[:, :12]
    shifts = heads.view("<i4")[:, 2] if dtype == "int8" else heads.view("<i2")[:, 4]
    in_range = heads.view("<i4")[:, 1].min() >= 0 and -31 <= shifts.min() <= shifts.max() <= 30
    check.require(in_range, "a record's multiplier or shift is out of range")
    if dtype == "int8":
        _int8(check, "zero_point out_zero_point low high")


def _window(check: Check, dtype: str, out_dtype: str = "") -> int:
    """Returns the places in the window."""
    p = check.p
    check.counts("height width channels out_height out_width out_channels kernel_height kernel_width")
    check.within("stride_y stride_x dilation_y dilation_x", 1, _FARTHEST)
    check.within("pad_top pad_left", 0, _FARTHEST)
    check.require(p.rows == p.out_height, "its rows are not the output's")
    check.tensor("a", dtype, p.height * p.width * p.channels)
    check.tensor("out", out_dtype or dtype, p.out_height * p.out_width * p.out_channels)
    height, width = (p.kernel_height - 1) * p.dilation_y + 1, (p.kernel_width - 1) * p.dilation_x + 1
    rows = p.pad_top < height and (p.out_height - 1) * p.stride_y - p.pad_top < p.height
    columns = p.pad_left < width and (p.out_width - 1) * p.stride_x - p.pad_left < p.width
    check.require(rows and columns, "a window misses the image")
    check.require((height * p.width + width) * p.channels < 1 << 28, "its window is far larger than the image")
    return int(p.kernel_height * p.kernel_width)


def _conv(dtype: str, check: Check) -> None:
    _weights(check, dtype, check.p.out_channels, _window(check, dtype) * check.p.channels)


def _depthwise(dtype: str, check: Check, in_dtype: str = "", size: int = 1) -> None:
    taps = _window(check, in_dtype or dtype, dtype)
    check.require(check.p.out_channels % check.p.channels == 0, "its channels do not divide")
    _weights(check, dtype, check.p.out_channels, taps, size)


def _depthwise_wide(check: Check) -> None:
    check.within("size", 1, 2)
    _depthwise("int8", check, f"int{8 * check.p.size}", size=2)


def _grouped(check: Check) -> None:
    p, taps = check.p, _window(check, "int16")
    check.counts("depth group_outputs")
    check.within("long_sum", 0, 1)
    check.require(p.out_channels * p.depth == p.channels * p.group_outputs, "its groups do not cover the channels")
    check.require(p.out_channels % p.group_outputs == 0, "its channels do not divide")
    _weights(check, "int16", p.out_channels, taps * p.depth)


def _dense(dtype: str, check: Check) -> None:
    check.counts("inputs outputs")
    check.tensor("a", dtype, check.p.rows * check.p.inputs)
    check.tensor("out", dtype, check.p.rows * check.p.outputs)
    _weights(check, dtype, check.p.outputs, check.p.inputs)


def _matmul(dtype: str, check: Check) -> None:
    p = check.p
    check.counts("height width depth")
    check.strides("a_batch b_batch b_column b_step")
    check.require(p.rows % p.height == 0, "its rows are not whole matrices")
    last = p.rows // p.height - 1
    check.tensor("a", dtype, last * p.a_batch + p.height * p.depth, False)
    check.tensor("b", dtype, last * p.b_batch + (p.width - 1) * p.b_column + (p.depth - 1) * p.b_step + 1, False)
    check.tensor("out", dtype, p.rows * p.width)
    if dtype == "int8":
        _int8(check, "a_zero_point b_zero_point out_zero_point low high", "")


def _bilinear(check: Check) -> None:
    p = check.p
    check.counts("channels")
    check.within("height width out_height out_width", 1, _FARTHEST)
    check.within("start_y start_x", -1024, 1 << 28)
    check.within("step_y", 0, (1 << 28) // p.out_height)
    check.within("step_x", 0, (1 << 28) // p.out_width)
    check.require(p.rows % p.out_height == 0, "its rows are not whole images")
    check.tensor("a", "int8", p.rows // p.out_height * p.height * p.width * p.channels)
    check.tensor("out", "int8", p.rows * p.out_width * p.channels)


def _pool(dtype: str, check: Check) -> None:
    _window(check, dtype)
    check.within("dilation_y dilation_x", 1, 1)
    check.require(check.p.out_channels == check.p.channels, "it changes the channels")
    if dtype == "int8":
        _int8(check, "low high")
    elif dtype == "int16":
        check.within("function", 0, PRODUCT)
        check.within("shift", -31, 31)


def _sum(dtype: str, check: Check) -> None:
    check.counts("count inner")
    check.tensor("a", dtype, check.p.rows * check.p.count * check.p.inner)
    check.tensor("out", dtype, check.p.rows * check.p.inner)
    if dtype == "int8":
        _int8(check, "out_zero_point low high", "")


def _add_i8(check: Check) -> None:
    check.broadcast("int8")
    check.within("b_sign", -1, 1)
    _int8(check, "a_zero_point b_zero_point out_zero_point low high", "", "a_", "b_")


def _multiply_i8(check: Check) -> None:
    check.broadcast("int8")
    _int8(check, "a_zero_point b_zero_point out_zero_point low high", "")


def _extremum_i8(check: Check) -> None:
    check.broadcast("int8")
    check.within("largest", 0, 1)


def _binary_i16(check: Check) -> None:
    check.broadcast("int16")
    check.within("function", 0, PRODUCT)
    check.within("b_sign", -1, 1)
    check.within("shift a_shift b_shift", -31, 31)


def _binary_f32(check: Check) -> None:
    check.broadcast("float32")
    check.within("operation", 0, len(BINARY) - 1)


def _softmax(dtype: str, check: Check) -> None:
    check.counts("count")
    check.same(dtype, check.p.rows * check.p.count)
    if dtype == "int16":
        check.tensor("b", dtype, 2 * 513)
        check.within("shift", -31, 31)
    elif dtype == "int8":
        _int8(check, "", "")
        check.within("count", 1, 4095)
        check.within("shift", 0, 31)
        check.within("diff_min", -(1 << 31 >> check.p.shift), 0)
    else:
        check.within("logarithm", 0, 1)


def _each(check: Check, a: str | tuple[str, ...], out: str | tuple[str, ...]) -> None:
    """[rows, inner] elements, from one dtype to another."""
    check.counts("inner")
    check.tensor("a", a, check.p.rows * check.p.inner)
    check.tensor("out", out, check.p.rows * check.p.inner)


def _integers(check: Check, size: int) -> tuple[str, ...]:
    check.require(size in _INTEGERS, f"an integer has {size} bytes")
    return _INTEGERS[size]


def _lookup_8(check: Check) -> None:
    _each(check, _BYTES, _BYTES)
    check.tensor("b", _BYTES, 256)


def _lookup_i16(check: Check) -> None:
    _each(check, "int16", "int16")
    check.tensor("b", "int16", 513)
    check.within("bits", 0, 15)
    check.within("shift out_shift", 0, 31)


def _rescale_i16(check: Check) -> None:
    check.within("in_size out_size", 1, 2)
    check.within("shift below_shift", -31, 31)
    _each(check, _INTEGERS[check.p.in_size], _INTEGERS[check.p.out_size])


def _dequantize(check: Check) -> None:
    check.within("signed", 0, 1)
    _each(check, _integers(check, check.p.size), "float32")


def _formula(check: Check) -> None:
    _each(check, "float32", "float32")
    codes = np.array(check.step.params[-6:], "<i4").tobytes()
    check.require(max(codes) < len(WORDS), "its formula has a word that this version lacks: update kernlet")
    depth = 0
    for word in words(check.p):
        taken = 3 if word == "select" else 2 if word in WORDS[1:7] else int(WORDS.index(word) <= WORDS.index("dup"))
        check.require(taken <= depth, "its formula takes from an empty stack")
        depth += 1 - taken + (word == "dup")
        check.require(depth <= 4, "its formula overflows the stack")
        if word == "y":
            check.tensor("b", "float32", check.p.rows * check.p.inner)
    check.require(depth == 1, "its formula does not leave one value")


RULES: dict[str, Callable[[Check], None]] = {
    **{
        f"{name}_{suffix}": partial(rule, dtype)
        for suffix, dtype in (("i8", "int8"), ("f32", "float32"))
        for name, rule in {
            "conv": _conv,
            "depthwise": _depthwise,
            "dense": _dense,
            "matmul": _matmul,
            "max_pool": _pool,
            "average_pool": _pool,
            "sum": _sum,
            "softmax": _softmax,
        }.items()
    },
    "depthwise_wide": _depthwise_wide,
    "bilinear_i8": _bilinear,
    "add_i8": _add_i8,
    "multiply_i8": _multiply_i8,
    "extremum_i8": _extremum_i8,
    "lookup_8": _lookup_8,
    "binary_f32": _binary_f32,
    "formula_f32": _formula,
    "quantize": lambda check: _each(check, "float32", _integers(check, check.p.size)),
    "dequantize": _dequantize,
    "conv_i16": _grouped,
    "pool_i16": partial(_pool, "int16"),
    "binary_i16": _binary_i16,
    "softmax_i16": partial(_softmax, "int16"),
    "lookup_i16": _lookup_i16,
    "rescale_i16": _rescale_i16,
}
