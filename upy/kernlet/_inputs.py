"""The arguments of predict() and classify(), into a model's inputs. Real numbers are quantised a piece at a time."""

from array import array

from micropython import const

from kernlet import _use
from kernlet._tensor import ITEMSIZE, Tensor, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from kernlet._types import Values

_PIECE = const(256)  # Values


def write(targets: "Sequence[Tensor]", inputs: "Sequence[Values]") -> None:
    if len(inputs) == 1 and len(targets) > 1 and isinstance(inputs[0], (list, tuple)):
        inputs = inputs[0]
    if len(inputs) != len(targets):
        raise TypeError("the model takes %d inputs, not %d" % (len(targets), len(inputs)))
    # Every input is checked before any is overwritten.
    sources = [_checked(value, targets[index], targets[:index]) for index, value in enumerate(inputs)]
    for index, source in enumerate(sources):
        target, at = targets[index], 0
        for piece in source:
            if piece.dtype[0] == "f" and piece.dtype != target.dtype:
                like = wrap((piece.size,), target.dtype, None, "ND", target.scale, target.zero_point)
                piece = _use("_tensor.convert").assign(like, piece)
            target.data[at : at + len(piece.data)] = piece.data
            at += len(piece.data)


def _checked(value: "Values", target: Tensor, overwritten: "Sequence[Tensor]") -> "Iterable[Tensor]":
    """The value in pieces, which are floats or of the target's own type."""
    target.data  # noqa: B018  # A streamed input says here that it takes no values.
    indices = target.dtype == "int32" and target.scale == 1  # They are taken exactly, and not by way of float32.
    if isinstance(value, (int, float)):
        value = [value]
    elif indices and not isinstance(value, Tensor) and (hasattr(value, "tolist") or isinstance(value, array)):
        value = value.tolist() if hasattr(value, "tolist") else list(value)
    elif not isinstance(value, (list, tuple, Tensor)):
        value = from_array(value, target)
    found = value.shape if isinstance(value, Tensor) else _use("_tensor.nested").measured(value)[1]
    shape = target.shape
    if found not in (shape, shape[1:] if shape[:1] == (1,) else shape, (target.size,)):
        raise ValueError("got shape %s, but the model takes %s" % (found, shape))
    if isinstance(value, Tensor):
        if value.layout != target.layout and "ND" not in (value.layout, target.layout) and found == shape:
            raise ValueError("got layout %s, but the model takes %s: use to_layout()" % (value.layout, target.layout))
        if value.dtype[0] != "f" and _quantisation(value) != _quantisation(target):
            form = "%s with scale %r and zero point %r"
            got, expected = (form % (each.dtype, each.scale, each.zero_point) for each in (value, target))
            raise ValueError("got %s, but the model takes %s, or real numbers" % (got, expected))
        if value in overwritten:
            value = wrap(found, value.dtype, bytes(value.data))
        if value.dtype == target.dtype:
            return (value,)
    if indices:
        return [wrap((len(data) // 4,), "int32", data) for data in _use("_tensor.nested").pieces(value, found, "int32")]
    kept = []
    for piece in _floats(value, found):
        if target.dtype[0] != "f" and _holds_nan(piece):
            raise ValueError("the input holds NaN, which %s cannot" % target.dtype)
        if target.size <= _PIECE or overwritten:  # A later list may hold an earlier input.
            kept.append(piece)
    return kept or _floats(value, found)


def _floats(value: "Values", shape: "tuple[int, ...]") -> "Iterator[Tensor]":
    if isinstance(value, Tensor):
        step = _PIECE * ITEMSIZE[value.dtype]
        for start in range(0, len(value.data), step):
            data = value.data[start : start + step]
            piece = wrap((len(data) // ITEMSIZE[value.dtype],), value.dtype, data)
            yield piece if piece.dtype == "float32" else piece.dequantize()
    else:
        for data in _use("_tensor.nested").pieces(value, shape, "float32"):
            yield wrap((len(data) // 4,), "float32", data)


def _holds_nan(floats: Tensor) -> bool:
    largest = array("f", (0,))
    _use("_kernels.peak_f32").peak(largest, floats.data, 0, floats.size, 1)
    return largest[0] != largest[0]


def from_array(value: "Values", target: "Tensor | None" = None) -> "Values":
    """An array of floats, in a form that tensor() takes. Integers might be raw or real, so they are refused."""
    if type(value).__name__ == "array" and len(value) and isinstance(value[0], float):
        return Tensor((len(value),), "float32", value) if len(bytes(memoryview(value)[:1])) == 4 else value
    if getattr(getattr(value, "dtype", None), "kind", "") == "f":
        return value.tolist() if value.shape else [value.tolist()]
    kind = "%s of %s" % (type(value).__name__, value.dtype) if hasattr(value, "dtype") else type(value).__name__
    advice = ""
    if target is not None:
        stored = target.dtype + " values"
        if stored[0] != "f":
            form = "%ssigned, quantised %s, round(real / %g) %s %d"
            sign = "-" if target.zero_point < 0 else "+"
            stored = form % ("un" * (stored[0] == "u"), stored, target.scale, sign, abs(target.zero_point))
        advice = ". Pixels go to image.Frontend, since model.inputs[0].data takes " + stored
    raise TypeError("got %s, not real numbers in a list, a float array or a Tensor%s" % (kind, advice))


def _quantisation(value: Tensor) -> "tuple[object, ...]":
    # Scales are float32, however many digits were typed.
    return value.dtype, isinstance(value.scale, float) and array("f", (value.scale,))[0], value.zero_point
