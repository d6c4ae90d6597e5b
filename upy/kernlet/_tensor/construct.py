"""Making Tensors and changing their attributes. These checks are what keeps every Tensor consistent."""

from array import array

from uctypes import addressof

from kernlet import _use
from kernlet._tensor import ITEMSIZE, Tensor, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from kernlet._types import Buffer, Extents, Scale, Shape, Values

LAYOUTS = ("NC", "NCL", "NLC", "NCHW", "NHWC", "HWCN", "NCDHW", "NDHWC")
_DESCRIPTION = ("shape", "dtype", "layout", "scale", "zero_point")


def count(shape: "Sequence[int]") -> int:
    result = 1
    for extent in shape:
        result *= extent
    return result


def build(
    t: Tensor, shape: "Extents", dtype: str, data: "Values", layout: str, scale: "Scale", zero_point: int
) -> None:
    shape, dtype, layout, scale, zero_point = _checked(shape, dtype, layout, scale, zero_point)
    wrap(shape, dtype, None if data is None else b"", layout, scale, zero_point, None, False, t)
    if data is not None:
        t._set(data=memoryview(_storage(t, data)))


def change(t: Tensor, name: str, value: "Any") -> None:
    """An assignment to an attribute, which must agree with the others as they are."""
    if name == "size":
        raise AttributeError("size follows from shape, and cannot be assigned")
    if name in ("data", "dtype", "scale", "zero_point") and t._held:
        remedy = "write into it with .data[:] = ..." if name == "data" else "make another Tensor around its data"
        raise AttributeError("a model or a front end uses this Tensor, so its %s is fixed: %s" % (name, remedy))
    if name == "data":
        value = memoryview(_storage(t, value))
    elif name in _DESCRIPTION:
        fields = [getattr(t, each) for each in _DESCRIPTION]
        if hasattr(t, "_plain"):  # Scales run along the axes that it had before it was packed.
            if name in ("shape", "layout"):
                raise ValueError("got the blocked layout %s: unpack it with to_layout() first" % t.layout)
            fields[0], fields[2] = t._plain
        place, size = _DESCRIPTION.index(name), count(fields[0]) * ITEMSIZE[t.dtype]
        fields[place] = value
        checked = _checked(*fields)
        if count(checked[0]) * ITEMSIZE[checked[1]] != size:
            raise ValueError("%s of shape %s does not match the tensor's %d bytes" % (checked[1], checked[0], size))
        value = checked[place]
    object.__setattr__(t, name, value)


def _checked(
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
        channel_axis(shape, layout, len(scales))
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


def channel_axis(shape: "Shape", layout: str, scales: int) -> int:
    """The axis that so many scales run along: N (the first, in ND) if it fits, otherwise C (the last)."""
    for axis in (0, len(shape) - 1) if layout == "ND" else (layout.find("N"), layout.find("C")):
        if shape and shape[axis] == scales:
            return axis
    raise ValueError("got %d scales, not one for each output channel of shape %s" % (scales, shape))


def run_of_one_scale(t: Tensor) -> int:
    """How many elements in a row share a scale, where each channel has its own."""
    return count(t.shape[channel_axis(t.shape, t.layout, len(t.scale)) + 1 :])


def _storage(t: Tensor, data: "Values") -> "Buffer":
    if type(data) is bytearray and len(data) == t.size * ITEMSIZE[t.dtype] and not addressof(data) & 3:
        return data
    return _use("_tensor.storage").storage(t, data)


def from_nested(values: "Values", dtype: str, layout: str) -> Tensor:
    nested = _use("_tensor.nested")
    values, shape = nested.measured(values)
    result = Tensor(shape, dtype, None, layout)
    nested.write(result.data, values, shape, dtype)
    return result


def reshape(t: Tensor, shape: "Any", layout: str) -> Tensor:
    if len(shape) == 1 and isinstance(shape[0], (list, tuple)):
        shape = shape[0]
    asked = shape = tuple(shape)
    if shape.count(-1) == 1 and count(shape) < 0:
        shape = tuple(t.size // -count(asked) if extent == -1 else extent for extent in asked)
    if count(shape) != t.size:
        raise ValueError("cannot reshape %s to %s" % (t.shape, asked))
    shape = _checked(shape, t.dtype, layout, t.scale, t.zero_point)[0]
    result = wrap(shape, t.dtype, t.data, layout, t.scale, t.zero_point)
    if isinstance(t.scale, tuple) and run_of_one_scale(result) != run_of_one_scale(t):
        raise ValueError("reshaping %s to %s would mix channels that have different scales" % (t.shape, asked))
    return result
