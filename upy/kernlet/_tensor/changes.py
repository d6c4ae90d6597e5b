"""Another description of the same data, by assignment or by reshape(), and where a channel's scale then lies."""

from kernlet._tensor import ITEMSIZE, Tensor, wrap
from kernlet._tensor.construct import checked, storage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from kernlet._types import Shape

_DESCRIPTION = ("shape", "dtype", "layout", "scale", "zero_point")


def count(shape: "Sequence[int]") -> int:
    result = 1
    for extent in shape:
        result *= extent
    return result


def change(t: Tensor, name: str, value: "Any") -> None:
    """An assignment to an attribute, which must agree with the others as they are."""
    if name == "size":
        raise AttributeError("size follows from shape, and cannot be assigned")
    if name in ("data", "dtype", "scale", "zero_point") and t._held and value is not getattr(t, name):
        remedy = "write into it with .data[:] = ..." if name == "data" else "make another Tensor around its data"
        raise AttributeError("a model or a front end uses this Tensor, so its %s is fixed: %s" % (name, remedy))
    if name == "data":
        value = memoryview(storage(t, value))
    elif name in _DESCRIPTION:
        fields = [getattr(t, each) for each in _DESCRIPTION]
        if hasattr(t, "_plain"):  # Scales run along the axes that it had before it was packed.
            if name in ("shape", "layout"):
                raise ValueError("got the blocked layout %s: unpack it with to_layout() first" % t.layout)
            fields[0], fields[2] = t._plain
        place, size = _DESCRIPTION.index(name), count(fields[0]) * ITEMSIZE[t.dtype]
        fields[place] = value
        new = checked(*fields)
        if count(new[0]) * ITEMSIZE[new[1]] != size:
            raise ValueError("%s of shape %s does not match the tensor's %d bytes" % (new[1], new[0], size))
        value = new[place]
    object.__setattr__(t, name, value)


def reshape(t: Tensor, shape: "Any", layout: str) -> Tensor:
    if len(shape) == 1 and isinstance(shape[0], (list, tuple)):
        shape = shape[0]
    asked = shape = tuple(shape)
    if shape.count(-1) == 1 and count(shape) < 0:
        shape = tuple(t.size // -count(asked) if extent == -1 else extent for extent in asked)
    if count(shape) != t.size:
        raise ValueError("cannot reshape %s to %s" % (t.shape, asked))
    shape = checked(shape, t.dtype, layout, t.scale, t.zero_point)[0]
    result = wrap(shape, t.dtype, t.data, layout, t.scale, t.zero_point)
    if isinstance(t.scale, tuple) and run_of_one_scale(result) != run_of_one_scale(t):
        raise ValueError("reshaping %s to %s would mix channels that have different scales" % (t.shape, asked))
    return result


def channel_axis(shape: "Shape", layout: str, scales: int) -> int:
    """The axis that so many scales run along: N (the first, in ND) if it fits, otherwise C (the last)."""
    for axis in (0, len(shape) - 1) if layout == "ND" else (layout.find("N"), layout.find("C")):
        if shape and shape[axis] == scales:
            return axis
    raise ValueError("got %d scales, not one for each output channel of shape %s" % (scales, shape))


def run_of_one_scale(t: Tensor) -> int:
    """How many elements in a row share a scale, where each channel has its own."""
    return count(t.shape[channel_axis(t.shape, t.layout, len(t.scale)) + 1 :])
