"""The scales and zero points of operands and results."""

from array import array

from kernlet._tensor import Tensor
from kernlet._tensor.checks import check, check_out

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


def single(value: float) -> float:
    """Rounded to float32, as a board holds it."""
    return array("f", (value,))[0]


def operand(t: Tensor) -> "tuple[float, int]":
    """The scale and zero point of an int8 Tensor that has one of each."""
    check(t, "int8")
    if isinstance(t.scale, tuple):
        raise ValueError("got %d scales for shape %s, not one positive scale" % (len(t.scale), t.shape))
    return single(t.scale), t.zero_point


def same_quantization(t: Tensor, wanted: "tuple[float, int]") -> None:
    if operand(t) != wanted:
        got = (t.shape, t.scale, t.zero_point) + wanted
        raise ValueError("shape %s has scale %g and zero point %d, not %g and %d: quantize() it to match" % got)


def result(
    out: "Tensor | None",
    shape: "tuple[int, ...]",
    layout: str,
    scale: "float | None",
    zero_point: "int | None",
    inputs: "Sequence[Tensor]",
    in_place: bool = False,
) -> Tensor:
    """A new Tensor, or `out` if it suits. A scale or zero point that is None is taken from `out`."""
    if out is None:
        if scale is None:
            raise TypeError("the result needs a scale: pass scale= and zero_point=, or an `out` that has them")
        out = Tensor(shape, "int8", None, layout, scale, zero_point or 0)
    check_out(out, "int8", shape, layout, in_place, inputs)
    own = operand(out)
    same_quantization(out, (own[0] if scale is None else single(scale), own[1] if zero_point is None else zero_point))
    return out


def clamped(out: Tensor, activation: "str | None" = None) -> "tuple[float, int, int, int]":
    """The result's scale, zero point, low and high."""
    scale, zero_point = operand(out)
    if activation not in (None, "relu", "relu6"):
        raise ValueError("got activation=%r, not None, 'relu' or 'relu6'" % (activation,))
    high = min(127, zero_point + int(min(single(6 / scale), 256) + 0.5)) if activation == "relu6" else 127
    return scale, zero_point, zero_point if activation else -128, high


def check_gain(gain: float, largest: int, out: Tensor) -> None:
    """A sum is shifted left before it is scaled up, and would wrap where it should saturate."""
    if gain >= 0.99 and gain * largest >= 1e9:
        raise ValueError("the result's scale, %g, is too small for the inputs'" % out.scale)
