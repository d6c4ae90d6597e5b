"""Sums, extremes and channel statistics."""

from micropython import const

from kernlet import _use
from kernlet._tensor import Tensor
from kernlet._tensor.checks import axis_of, check
from kernlet.f32._calls import binary, formula, number, result, scalar

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlet._types import Buffer

_BLOCK = const(128)  # Summing block by block keeps an FPU's rounding errors small.
_DIV = const(3)


def _accumulate(out: "Buffer", a: "Buffer", start: int, count: int, step: int, outputs: int = 1, gap: int = 0) -> None:
    """out[n] += Σ a[start + n·gap + k·step], for k below `count`."""
    product, one = _use("_kernels.matrix_f32").product, scalar(1)
    for first in range(0, count, _BLOCK):
        depth = _BLOCK if count - first > _BLOCK else count - first
        product(out, a, one, out, outputs, 1, depth, 0, 1, 0, start + first * step, gap, step, 0, 0, 0, 0, 1, 0)


def sum_of(text: str, a: memoryview, b: memoryview) -> float:
    """The sum of a formula over the bytes a and b."""
    total, block = scalar(0), memoryview(bytearray(4 * _BLOCK))
    for start in range(0, len(a), len(block)):
        terms = block[: len(a) - start]
        formula(text, terms, a[start:], b[start:])
        _accumulate(total, terms, 0, len(terms) >> 2, 1)
    return number(total)


def sum(x: Tensor) -> float:
    check(x)
    total = scalar(0)
    _accumulate(total, x.data, 0, x.size, 1)
    return number(total)


def norm_squared(x: Tensor) -> float:
    check(x)
    return sum_of("square", x.data, x.data)


def _peak(x: Tensor, largest: int) -> float:
    check(x)
    best = scalar(0)
    _use("_kernels.peak_f32").peak(best, x.data, 0, x.size, largest)
    return number(best)


def min(x: Tensor) -> float:
    return _peak(x, 0)


def max(x: Tensor) -> float:
    return _peak(x, 1)


def _around(x: Tensor, axis: int) -> "tuple[int, int, int]":
    """x as three axes: those before `axis`, that one, and those after it."""
    axis = axis_of(x, axis)
    inner = 1
    for extent in x.shape[axis + 1 :]:
        inner *= extent
    return x.size // inner // x.shape[axis], x.shape[axis], inner


def _channelwise(x: Tensor, axis: int, out: "Tensor | None", mean: bool) -> Tensor:
    outer, channels, inner = _around(x, axis)
    out = result(out, (channels,), "ND", False, x)
    out.data[:] = bytes(4 * channels)
    if inner < outer:  # the kernel takes the longer way
        for start in range(inner):
            _accumulate(out.data, x.data, start, outer, channels * inner, channels, inner)
    else:
        for start in range(0, x.size, channels * inner):
            _accumulate(out.data, x.data, start, inner, 1, channels, inner)
    if mean:
        binary(_DIV, out.data, out.data, scalar(outer * inner), 1)
    return out


def sum_channelwise(x: Tensor, axis: int, out: "Tensor | None" = None) -> Tensor:
    return _channelwise(x, axis, out, False)


def mean_channelwise(x: Tensor, axis: int, out: "Tensor | None" = None) -> Tensor:
    return _channelwise(x, axis, out, True)


def variance_channelwise(x: Tensor, axis: int, means: Tensor, out: "Tensor | None" = None) -> Tensor:
    shape = _around(x, axis)
    if check(means) != (shape[1],):
        raise ValueError("means has shape %s, but axis %d of %s needs %s" % (means.shape, axis, x.shape, shape[1:2]))
    out = result(out, means.shape, "ND", False, x, means)
    squares = Tensor(shape)
    axes = _use("_operators").broadcast(shape, (shape[1], 1))[1]
    _use("_operators.float32").binary("sub", axes).run(squares.data, x.data, means.data)
    formula("square", squares.data, squares.data, squares.data)
    return _channelwise(squares, 1, out, True)
