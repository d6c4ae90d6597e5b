"""Real numbers or a label out of a model. classify() without an argument loads only this."""

import struct
from array import array

from kernlet import _use

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlet._model import Model
    from kernlet._tensor import Tensor
    from kernlet._types import Values


def predict(model: "Model", inputs: "tuple[Values, ...]") -> "Tensor | tuple[Tensor, ...]":
    _run(model, inputs)
    results = tuple([_use("_tensor.convert").real(output)._set(name=output.name) for output in model.outputs])
    return results if len(results) > 1 else results[0]


def classify(model: "Model", inputs: "tuple[Values, ...]") -> "tuple[str | int, float]":
    output = model.outputs[0]
    if len(model.outputs) > 1 or output.size != max(output.shape or (1,)):
        shapes = [each.shape for each in model.outputs]
        raise ValueError("classify() needs one row of scores, but the outputs are %s: use predict()" % shapes)
    if output.dtype == "int32" and output.scale == 1:
        raise ValueError("classify() needs scores, but the output holds indices: use predict()")
    _run(model, inputs)
    if output.dtype == "float16":
        output = output.dequantize()
    code = {"float32": "f", "int32": "i", "int16": "h", "int8": "b", "uint8": "B"}[output.dtype]
    stored = struct.unpack("<%d%s" % (output.size, code), output.data)
    for value in stored:
        if value != value:
            raise ValueError("the model's output is NaN: check its input")
    best = stored.index(max(stored))
    score = array("f", ((stored[best] - output.zero_point) * output.scale,))[0]
    if len(stored) == 1:
        if not 0 <= score <= 1:
            raise ValueError("the single output, %g, is no probability: use predict()" % score)
        best, score = (1, score) if score > 0.5 else (0, 1 - score)
    return model.labels[best] if model.labels else best, score


def _run(model: "Model", inputs: "tuple[Values, ...]") -> None:
    if len(inputs) == 1 and hasattr(inputs[0], "readinto"):
        model.invoke(inputs[0])
        return
    if inputs:
        _use("_inputs").write(model.inputs, inputs)
    model.invoke()
