"""What stands between a Tensor and a kernel, which checks nothing."""

from uctypes import addressof

from kernlet._tensor import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


def _wrong_dtype(t: Tensor, dtype: str) -> TypeError:
    # Apart from check(), which is called often: a frame of over 11 words is allocated, and that can search the heap.
    remedy = "quantize" if dtype == "int8" else "astype"
    return TypeError("got %s of shape %s, not %s: convert it with %s()" % (t.dtype, t.shape, dtype, remedy))


def check(t: Tensor, dtype: str = "float32") -> "tuple[int, ...]":
    """The shape of a Tensor that a kernel may be given."""
    if not isinstance(t, Tensor):
        raise TypeError("got %s, not a Tensor: make one with kernlet.tensor()" % type(t).__name__)
    if t.dtype != dtype:
        raise _wrong_dtype(t, dtype)
    if hasattr(t, "_plain"):
        raise ValueError("got the blocked layout %s: unpack it with to_layout() first" % t.layout)
    return t.shape


def alike(a: Tensor, b: Tensor, dtype: str = "float32") -> None:
    if check(a, dtype) != check(b, dtype):
        raise ValueError("shapes %s and %s must be equal" % (a.shape, b.shape))
    if a.layout != b.layout:
        raise ValueError("layouts %s %s and %s %s must be equal" % (a.layout, a.shape, b.layout, b.shape))


def axis_of(t: Tensor, axis: int, dtype: str = "float32") -> int:
    rank = len(check(t, dtype))
    if not -rank <= axis < rank:
        raise ValueError("shape %s has no axis %d" % (t.shape, axis))
    return axis % rank


def check_out(
    out: Tensor, dtype: str, shape: "tuple[int, ...]", layout: str, in_place: bool, inputs: "Sequence[Tensor]"
) -> None:
    """Whether `out` can take this result. With `in_place`, it may cover exactly the memory of an input."""
    if check(out, dtype) != shape:
        raise ValueError("out has shape %s, but the result has %s" % (out.shape, shape))
    if out.layout != layout and out.layout != "ND" and layout != "ND":
        raise ValueError("out is %s %s, but the result is %s %s" % (out.layout, shape, layout, shape))
    if dtype != "float32":
        try:
            out.data[0] = out.data[0]
        except TypeError:
            raise ValueError("out is a read-only copy of an unaligned part: assign the result to the part") from None
    size = len(out.data)
    for t in inputs:
        gap = addressof(t.data) - addressof(out.data)
        if -len(t.data) < gap < size and (gap or not in_place or len(t.data) != size):
            raise ValueError(
                "out, of shape %s, overlaps an input of shape %s: give it its own memory" % (shape, t.shape)
            )
