"""Joining, splitting, padding and searching."""

import struct
from array import array

from kernlet._operators import strides
from kernlet._tensor import Tensor
from kernlet._tensor.checks import axis_of
from kernlet._tensor.windows import copy
from kernlet.int8._quantization import operand, result, same_quantization

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


def _with(shape: "tuple[int, ...]", axis: int, *extent: int) -> "tuple[int, ...]":
    return shape[:axis] + extent + shape[axis + 1 :]


def _place(out: Tensor, x: Tensor, start: int) -> None:
    copy(x, out.data, x.data, x.shape, strides(x.shape), strides(out.shape), (0, start))


def concat(tensors: "Sequence[Tensor]", axis: int = 0, out: "Tensor | None" = None) -> Tensor:
    if not isinstance(tensors, (list, tuple)) or not tensors:
        raise TypeError("concat takes a list of at least one Tensor")
    first = tensors[0]
    axis, (scale, zero_point) = axis_of(first, axis, "int8"), operand(first)
    for t in tensors:
        same_quantization(t, (scale, zero_point))
        if (t.layout, len(t.shape), _with(t.shape, axis)) != (first.layout, len(first.shape), _with(first.shape, axis)):
            got = first.layout, first.shape, t.layout, t.shape, axis
            raise ValueError("%s %s and %s %s may differ only along axis %d" % got)
    shape = _with(first.shape, axis, sum(t.shape[axis] for t in tensors))
    out = result(out, shape, first.layout, scale, zero_point, tensors)
    start = 0
    for t in tensors:
        _place(out, t, start * strides(shape)[axis])
        start += t.shape[axis]
    return out


def split(x: Tensor, parts: "int | Sequence[int]", axis: int = 0) -> "list[Tensor]":
    axis, (scale, zero_point) = axis_of(x, axis, "int8"), operand(x)
    extent, steps = x.shape[axis], strides(x.shape)
    if isinstance(parts, int):
        sizes: Sequence[int] = [extent // parts] * parts if 0 < parts <= extent else []
    else:
        sizes = parts
    if not all(isinstance(size, int) and size > 0 for size in sizes) or sum(sizes) != extent:
        raise ValueError("cannot split axis %d of shape %s into %r" % (axis, x.shape, parts))
    pieces, start = [], 0
    for size in sizes:
        piece = Tensor(_with(x.shape, axis, size), "int8", None, x.layout, scale, zero_point)
        copy(x, piece.data, x.data, piece.shape, steps, strides(piece.shape), (start * steps[axis], 0))
        pieces.append(piece)
        start += size
    return pieces


def _is_margin(pair: object) -> bool:
    return isinstance(pair, (list, tuple)) and len(pair) == 2 and all(isinstance(n, int) and n >= 0 for n in pair)


def pad(x: Tensor, widths: "Sequence[tuple[int, int]]", out: "Tensor | None" = None) -> Tensor:
    scale, zero_point = operand(x)
    if not isinstance(widths, (list, tuple)) or len(widths) != len(x.shape) or not all(map(_is_margin, widths)):
        raise ValueError("got widths %r, not a (before, after) from 0 for each axis of shape %s" % (widths, x.shape))
    shape = tuple(extent + sum(widths[axis]) for axis, extent in enumerate(x.shape))
    out = result(out, shape, x.layout, scale, zero_point, (x,))
    copy(x, out.data, array("b", (zero_point,)), (out.size,), (0,), (1,))
    _place(out, x, sum(widths[axis][0] * step for axis, step in enumerate(strides(shape))))
    return out


def _largest(values: memoryview) -> int:
    row = bytes(values)
    return row.find(struct.pack("b", max(array("b", row))))


def argmax(x: Tensor, axis: "int | None" = None) -> "int | Tensor":
    operand(x)
    if axis is None:
        return _largest(x.data)
    axis = axis_of(x, axis, "int8")
    count, steps, shape = x.shape[axis], tuple(strides(x.shape)), _with(x.shape, axis)
    rows = memoryview(bytearray(x.size))
    copy(x, rows, x.data, shape + (count,), _with(steps, axis) + (steps[axis],), strides(shape + (count,)))
    return Tensor(shape, "int32", array("i", (_largest(rows[i : i + count]) for i in range(0, x.size, count))))
