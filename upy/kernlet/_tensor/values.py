"""A Tensor's elements and parts, as indexing gives and takes them."""

import struct

from kernlet import _use
from kernlet._tensor import ITEMSIZE, Tensor, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlet._types import Index, Shape, Values

CODES = {"float32": "f", "int32": "i", "int16": "h", "int8": "b", "uint8": "B"}


def decode(t: Tensor, start: int, count: int) -> "tuple[float, ...]":
    if t.dtype != "float16":
        return struct.unpack_from("<%d%s" % (count, CODES[t.dtype]), t.data, start * ITEMSIZE[t.dtype])
    floats = bytearray(4 * count)
    _use("_kernels.float16").widen(floats, t.data[2 * start : 2 * (start + count)], count)
    return struct.unpack("<%df" % count, floats)


def tolist(t: Tensor) -> "Values":
    if not t.shape:
        return decode(t, 0, 1)[0]
    rows: list[Values] = [list(decode(t, start, t.shape[-1])) for start in range(0, t.size, t.shape[-1])]
    for extent in reversed(t.shape[:-1]):
        rows = [rows[start : start + extent] for start in range(0, len(rows), extent)]
    return rows[0]


def _locate(t: Tensor, index: "Index") -> "tuple[int, int, Shape]":
    """The first element, the number of elements and the shape of t[index]."""
    if not isinstance(index, tuple):
        index = (index,)
    if len(index) > len(t.shape):
        raise IndexError("got %d indices for shape %s" % (len(index), t.shape))
    start, count, shape = 0, t.size, t.shape[len(index) :]
    for axis, place in enumerate(index):
        extent = t.shape[axis]
        count //= extent
        if isinstance(place, slice):
            places = range(extent)[place]
            if axis + 1 < len(index) or not places or places[-1] - places[0] != len(places) - 1:
                raise IndexError("only the last index may be a slice, with a step of 1 and at least one element")
            return start + places[0] * count, len(places) * count, (len(places),) + shape
        if isinstance(place, float) or not -extent <= place < extent:
            raise IndexError("index %s is outside shape %s" % (index, t.shape))
        start += int(place) % extent * count
    return start, count, shape


def get(t: Tensor, index: "Index") -> "Values":
    start, count, shape = _locate(t, index)
    if not shape:
        return decode(t, start, 1)[0]
    if isinstance(t.scale, tuple):
        raise ValueError("a tensor with a scale for each channel has no parts: index every axis, or dequantize() it")
    size = ITEMSIZE[t.dtype]
    data = t.data[start * size : (start + count) * size]
    layout = t.layout if len(shape) == len(t.shape) and not hasattr(t, "_plain") else "ND"
    # Kernels need aligned data, so any other part is a copy. Being read-only, it cannot swallow what is written.
    return wrap(shape, t.dtype, bytes(data) if start * size & 3 else data, layout, t.scale, t.zero_point)


def put(t: Tensor, index: "Index", value: "Values") -> None:
    start, count, shape = _locate(t, index)
    nested = _use("_tensor.nested")
    if isinstance(value, Tensor):
        nested.require_same_scale(value, t)
    elif not shape or isinstance(value, (int, float)):
        value = wrap(shape, t.dtype, bytes(nested.encode(t.dtype, (value,))) * count)
    value, found = nested.measured(value)
    if found != shape:
        raise ValueError("got shape %s for a part of shape %s" % (found, shape))
    if not isinstance(value, Tensor) or value.dtype != t.dtype:
        source, value = value, wrap(shape, t.dtype)
        nested.write(value.data, source, shape, t.dtype, t)
    size = ITEMSIZE[t.dtype]
    try:
        t.data[start * size : (start + count) * size] = value.data
    except TypeError:
        raise TypeError("this part is a read-only copy, since it is not aligned: index the whole Tensor") from None
