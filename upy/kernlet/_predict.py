"""Real numbers into a model, and real numbers or a label out of it."""

from kernlet import _kernels
from kernlet._tensor import Tensor, tensor
from kernlet._tensor.convert import assign, convert

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from kernlet._model import Model


def predict(model: "Model", inputs: "tuple[Any, ...]") -> "Any":
    _run(model, inputs)
    results = tuple(_real(output) for output in model.outputs)
    return results if len(results) > 1 else results[0]


def classify(model: "Model", inputs: "tuple[Any, ...]") -> "tuple[str | int, float]":
    model._begin(None)
    output = model.outputs[0]
    if len(model.outputs) > 1 or output.size != max(output.shape or (1,)):
        shapes = [each.shape for each in model.outputs]
        raise ValueError("classify() needs one row of scores, but the outputs are %s: use predict()" % shapes)
    _run(model, inputs)
    scores = Tensor((output.size,), "float32")
    assign(scores, output)
    values = scores.tolist()
    if len(values) == 1:
        if not 0 <= values[0] <= 1:
            raise ValueError("the single output, %g, is no probability: use predict()" % values[0])
        values.insert(0, 1 - values[0])
    if any(value != value for value in values):
        raise ValueError("the model's output is NaN: check its input")
    best = values.index(max(values))
    return model.labels[best] if model.labels else best, values[best]


def _run(model: "Model", inputs: "tuple[Any, ...]") -> None:
    model._begin(None)
    if len(inputs) == 1 and len(model.inputs) > 1 and isinstance(inputs[0], (list, tuple)):
        inputs = tuple(inputs[0])
    if inputs and len(inputs) != len(model.inputs):
        raise TypeError("the model takes %d inputs, not %d" % (len(model.inputs), len(inputs)))
    # Every input is checked before any is overwritten.
    sources = [_checked(value, model.inputs[index]) for index, value in enumerate(inputs)]
    for index, source in enumerate(sources):
        if any(source is other for other in model.inputs[:index]):
            sources[index] = convert(source, source.dtype, source.scale, source.zero_point)
    for index, source in enumerate(sources):
        assign(model.inputs[index], source)
    model.invoke()


def _checked(value: "Any", target: Tensor) -> Tensor:
    if isinstance(value, (bytes, bytearray, memoryview, str)):
        kind = type(value).__name__
        raise TypeError("%s has no dtype: put raw bytes in model.inputs[0].data, and pass no argument" % kind)
    if isinstance(value, (list, tuple)):
        value = tensor(value)
    elif isinstance(value, (int, float)):
        value = tensor([value])
    elif not isinstance(value, Tensor):
        value = _from_array(value)
    shape = target.shape
    allowed = shape, shape[1:] if shape[:1] == (1,) else shape, (target.size,)
    if value.shape not in allowed:
        raise ValueError("got shape %s, but the model takes %s" % (value.shape, shape))
    if value.layout != target.layout and "ND" not in (value.layout, target.layout) and value.shape == shape:
        raise ValueError("got layout %s, but the model takes %s: use to_layout()" % (value.layout, target.layout))
    if not value.dtype.startswith("float") and _quantisation(value) != _quantisation(target):
        form = "%s with scale %r and zero point %r"
        got, expected = (form % (each.dtype, each.scale, each.zero_point) for each in (value, target))
        raise ValueError("got %s, but the model takes %s, or real numbers" % (got, expected))
    if value.dtype.startswith("float") and not target.dtype.startswith("float") and _holds_nan(value):
        raise ValueError("the input holds NaN, which %s cannot" % target.dtype)
    return value


def _holds_nan(value: Tensor) -> bool:
    largest = Tensor((1,), "float32")
    floats = value if value.dtype == "float32" else convert(value, "float32", 1.0, 0)
    _kernels.load("peak_f32").peak(largest.data, floats.data, 0, value.size, 1)
    return largest[0] != largest[0]


def _from_array(value: "Any") -> Tensor:
    """An array.array or a numpy array. One of integers might hold raw values or real ones, so it is refused."""
    if not hasattr(value, "shape"):
        if type(value).__name__ == "array" and len(value) and isinstance(value[0], float):
            wrapped = len(bytes(memoryview(value)[:1])) == 4
            return Tensor((len(value),), "float32", value if wrapped else list(value))
    elif getattr(value.dtype, "kind", "") == "f":
        return tensor(value.tolist() if value.shape else [value.tolist()])
    kind = "%s of %s" % (type(value).__name__, value.dtype) if hasattr(value, "dtype") else type(value).__name__
    raise TypeError("got %s, not a list, a float array or a Tensor: raw values go in model.inputs[0].data" % kind)


def _quantisation(value: Tensor) -> "tuple[Any, ...]":
    # Scales are float32, however many digits were typed.
    return value.dtype, tensor([value.scale]).tolist(), value.zero_point


def _real(output: Tensor) -> Tensor:
    result = Tensor(output.shape, "float32", None, output.layout)
    result.name = output.name
    assign(result, output)
    return result
