"""The checks that a new Tensor passes, and that every change to one passes again."""

from array import array

from uctypes import addressof

from kernlet import _use
from kernlet._tensor import ITEMSIZE, Tensor, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from kernlet._types import Buffer, Extents, Scale, Shape, Values

LAYOUTS = ("NC", "NCL", "NLC", "NCHW", "NHWC", "HWCN", "NCDHW", "NDHWC")


def build(
    t: Tensor, shape: "Extents", dtype: str, data: "Values", layout: str, scale: "Scale", zero_point: int
) -> None:
    shape, dtype, layout, scale, zero_point = checked(shape, dtype, layout, scale, zero_point)
    wrap(shape, dtype, None if data is None else b"", layout, scale, zero_point, None, False, t)
    if data is not None:
        t._set(data=memoryview(storage(t, data)))


def checked(
    shape: "Extents", dtype: str, layout: str, scale: "Scale", zero_point: int
) -> "tuple[Shape, str, str, Scale, int]":
    """The same, in plain Python numbers."""
    if dtype not in ITEMSIZE:
        raise ValueError("got dtype %r, not one of %s" % (dtype, ", ".join(sorted(ITEMSIZE))))
    shape = (shape,) if isinstance(shape, int) else tuple(shape)
    for extent in shape:
        if isinstance(extent, (float, str)) or extent < 1:
            raise ValueError("got shape %s, but every extent must be a whole number from 1" % (shape,))
    shape = tuple(map(int, shape))
    if layout != "ND" and layout not in LAYOUTS:
        raise ValueError("got layout %r, not ND, %s; to_layout() makes the blocked ones" % (layout, ", ".join(LAYOUTS)))
    if layout != "ND" and len(layout) != len(shape):
        raise ValueError("layout %s needs %d axes, but the shape is %s" % (layout, len(layout), shape))
    if isinstance(scale, float) and scale == 1 and zero_point == 0:
        return shape, dtype, layout, 1.0, 0
    return shape, dtype, layout, _checked_scale(shape, dtype, layout, scale), _checked_zero_point(dtype, zero_point)


def _checked_scale(shape: "Shape", dtype: str, layout: str, scale: "Any") -> "Scale":
    try:
        scales = scale = tuple(map(float, scale))
    except TypeError:
        scale = float(scale)
        scales = (scale,)
    else:
        _use("_tensor.changes").channel_axis(shape, layout, len(scales))
    if not all(0 < each < float("inf") for each in array("f", scales)):
        raise ValueError("a scale must be a positive, finite float32, not %r" % (scale,))
    if dtype[0] == "f" and scale != 1:
        raise ValueError("a %s tensor has no scale: use quantize()" % dtype)
    return scale


def _checked_zero_point(dtype: str, zero_point: int) -> int:
    if dtype[0] == "f" and zero_point:
        raise ValueError("a %s tensor has no zero point: use quantize()" % dtype)
    values = 1 << 8 * ITEMSIZE[dtype]
    low = 0 if dtype == "uint8" else -values // 2
    if not low <= zero_point < low + values or zero_point != int(zero_point):
        got = zero_point, dtype, low, low + values - 1
        raise ValueError("got zero point %r, but %s holds integers from %d to %d" % got)
    return int(zero_point)


def storage(t: Tensor, data: "Values") -> "Buffer":
    if type(data) is bytearray and len(data) == t.size * ITEMSIZE[t.dtype] and not addressof(data) & 3:
        return data
    return _use("_tensor.storage").storage(t, data)
