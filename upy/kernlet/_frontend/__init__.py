"""What the audio, image and motion front ends share: their settings, and the way into a model's input.

Tables are worked out in integers, so that they are the same with a board's float32 and the host's float64.
"""

import struct
from array import array

from kernlet._tensor import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any, TypeVar

    from kernlet._types import Ratio, Setting, Settings

    T = TypeVar("T")

# dtype: bytes (4 for a float), lowest and highest element
_ELEMENTS = {"int8": (1, -128, 127), "uint8": (1, 0, 255), "int16": (2, -32768, 32767), "float32": (4, 0, 0)}
_FOR_LOGS = ("units", "per_g", "columns")  # They tell the host how to read a motion log.


def _defaults(kind: str) -> "Settings":
    if kind == "image":
        return dict(mean=None, std=None, fit="crop", filter="bilinear", size=None)
    if kind == "motion":
        return dict(
            axes=3,
            window=None,
            hop=None,
            mean=0,
            std=1,
            center=False,
            features=None,
            bands=8,
            rate=None,
            transposed=None,
        )
    settings: Settings = dict(rate=16000, window=480, hop=320, bands=40, frames=None, transposed=None)
    if kind != "micro_speech":
        settings.update(fft=None, low=20, high=None, power=1, floor=1e-6, normalize=False, mean=0, std=1)
    if kind in ("mfcc", "mlperf_kws"):
        settings.update(coefficients=13)
    if kind == "mlperf_kws":
        settings.update(high=4000, normalize=True, coefficients=10)
    return settings


def complete(given: "Settings", kinds: "tuple[str, ...]") -> "Settings":
    """The given settings with the defaults of their kind."""
    kind = given.get("kind")
    if kind not in kinds:
        raise ValueError("the front end is %r: expected %s" % (kind, ", ".join(kinds)))
    settings = _defaults(kind)
    for name, value in given.items():
        if name not in settings and name != "kind" and not (kind == "motion" and name in _FOR_LOGS):
            raise ValueError("%s has no setting %r: it has %s" % (kind, name, ", ".join(sorted(settings))))
        settings[name] = list(value) if isinstance(value, tuple) else value
    return settings


def settle(target: "Any", given: "Settings", kinds: "tuple[str, ...]") -> "tuple[Any, Settings]":
    """The tensor to fill and the complete settings, for a Model, a Tensor or None. A model's own settings bind."""
    stored = getattr(target, "frontend", None)
    if hasattr(target, "inputs"):
        target = target.inputs[0]
    if target is not None and not (isinstance(target, Tensor) and target.dtype in _ELEMENTS):
        raise TypeError(
            "expected a model or Tensor of %s, got %s" % (", ".join(_ELEMENTS), getattr(target, "dtype", type(target)))
        )
    if not stored:
        if given.get("kind") is None and len(kinds) > 1:
            raise ValueError("name a preset (%s), or convert the model with --frontend" % ", ".join(kinds))
        given["kind"] = given.get("kind") or kinds[0]
        return target, complete(given, kinds)
    settings = complete(stored, kinds)
    given["kind"] = given.get("kind") or stored["kind"]
    wanted = complete(given, kinds)
    for name in given:
        if _rounded(wanted[name]) != _rounded(settings.get(name)):
            raise ValueError("%s is %r, but the model was converted with %r" % (name, given[name], settings.get(name)))
    return target, settings


def hold(target: Tensor) -> memoryview:
    """The data of a Tensor that a front end is going to fill. From now on, it and its meaning cannot be changed."""
    data = target.data
    try:
        data[0] = data[0]
    except TypeError:
        raise ValueError("the Tensor is a read-only copy of an unaligned part: give it its own memory") from None
    target._set(_held=True)
    return data


def _rounded(value: "Setting") -> "Setting":
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return "%.4e" % value if isinstance(value, (int, float)) else value


def whole(name: str, value: "Setting", low: int, high: int) -> int:
    if type(value) is not int or not low <= value <= high:
        raise ValueError("%s is %r: expected a whole number from %d to %d" % (name, value, low, high))
    return value


def choice(name: str, value: "T", choices: "Sequence[T]") -> "T":
    if value not in choices:
        raise ValueError("%s is %r: expected %s" % (name, value, " or ".join(repr(each) for each in choices)))
    return value


def ratio(name: str, value: "Setting", low: float, high: float) -> "Ratio":
    """A number's first five digits as a fraction. That many come through float32 and JSON unchanged."""
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not low <= value <= high:
        raise ValueError("%s is %r: expected a number from %g to %g" % (name, value, low, high))
    digits, power = ("%.4e" % value).split("e")
    places = len(digits.split(".")[1]) - int(power)
    return int(digits.replace(".", "")) * 10 ** max(-places, 0), 10 ** max(places, 0)


def ratios(settings: "Settings", name: str, count: int, low: float, high: float) -> "list[Ratio]":
    """A setting that is one number or a list of `count`. It is left rounded, as it should be stored."""
    given = settings[name]
    listed = isinstance(given, list)
    if listed and len(given) != count:
        raise ValueError("%s has %d values: expected one, or %d" % (name, len(given), count))
    values = [ratio(name, value, low, high) for value in (given if listed else [given])]
    rounded = [top / bottom for top, bottom in values]
    settings[name] = rounded if listed else rounded[0]
    return values if listed else values * count


def fixed(value: "Ratio", bits: int) -> int:
    """A fraction, rounded to `bits` binary places."""
    return ((value[0] << bits + 1) + value[1]) // (2 * value[1])


def zeros(code: str, count: int) -> "array[int]":
    return array(code, memoryview(bytearray(count)))  # an element for each byte, so the garbage is small


def steps(target: Tensor, settings: "Settings", rows: int, columns: int) -> "tuple[int, int]":
    """How far apart rows and columns lie in `target`, whose shape says whether it is transposed."""
    shape = [extent for extent in target.shape if extent != 1]
    transposed = choice("transposed", settings["transposed"], (None, False, True))
    if target.size != rows * columns or len(shape) > 1 and sorted(shape) != sorted((rows, columns)):
        raise ValueError("the input's shape is %s: expected %d rows of %d" % (target.shape, rows, columns))
    if len(shape) > 1 and rows != columns:
        found = shape[0] != rows
        if transposed not in (None, found):
            raise ValueError("transposed is %s, but the input's shape is %s" % (transposed, target.shape))
        transposed = found
    elif len(shape) > 1 and transposed is None:
        raise ValueError(
            "the input's shape is %s: set transposed to True if time is its last axis, else False" % (target.shape,)
        )
    settings["transposed"] = bool(transposed)
    return (1, rows) if transposed else (columns, 1)


def plan(target: Tensor, gains: "Iterable[Ratio]") -> "array[int]":
    """What the kernel `store` needs to write values into `target`, each multiplied by one of the fractions `gains`."""
    size, low, high = _ELEMENTS[target.dtype]
    if not isinstance(target.scale, (int, float)):
        raise ValueError("the input has a scale for each channel: expected one in all")
    bits = struct.unpack("<I", struct.pack("<f", target.scale))[0]
    words = [size, target.zero_point, low, high]
    for top, bottom in gains:
        bottom *= bits & 0x7FFFFF | 0x800000
        exponent = 150 - (bits >> 23)
        # The multiplier is the quotient's first 30 bits.
        shift = 29 + len(bin(bottom)) - len(bin(top))
        while (multiplier := (top << max(shift, 0)) // (bottom << max(-shift, 0))) < 1 << 29:
            shift += 1
        words += (multiplier, exponent - shift)
    return array("i", words)
