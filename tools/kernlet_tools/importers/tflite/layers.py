"""The operators with weights or a window, and the product of matrices."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tflite
from kernlet._operators import same_padding

from kernlet_tools.errors import KernletError
from kernlet_tools.graph import FLOAT, Type, Value, constant
from kernlet_tools.importers import compose
from kernlet_tools.importers.tflite import unsigned
from kernlet_tools.importers.tflite.file import names
from kernlet_tools.importers.tflite.scope import Call, Rule, type_of
from kernlet_tools.operations import NO_CLAMP

CLAMPS = {"NONE": NO_CLAMP, "RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


def activation(call: Call) -> str:
    return names(tflite.ActivationFunctionType)[call.option("fused_activation_function")]


def clamp(call: Call) -> tuple[float, float]:
    if activation(call) not in CLAMPS:
        raise KernletError(f"the fused activation {activation(call)}")
    return CLAMPS[activation(call)]


def weights(call: Call, position: int, axis: int = 0) -> Value:
    """In the type that suits the operator's first input, with the output channels' `axis` first."""
    value = call[position]
    call.array(position)
    stored = call.importer.stored.get(value)
    if call[0].type.scale is None:  # Dynamic-range models have quantised weights here.
        real = call.graph.convert(value, FLOAT)
        value = replace(real, packing="int8") if value.type.dtype == "int8" else real
    elif stored and stored.data is not None:
        if stored.data.ndim > 1 and len(stored.scales) > 1 and stored.axis != axis:
            raise KernletError(f"weights with a scale along axis {stored.axis}, not along their outputs")
        return constant(np.moveaxis(stored.data, axis, 0), type_of(stored), stored.name)
    elif value.type.zero_point and value.type.dtype == call[0].type.dtype == "int8":
        value = unsigned.centred(value)
    return call.step("transpose", value, order=(axis, *(i for i in range(len(value.shape)) if i != axis)))


def bias(call: Call, position: int, kernel: Value) -> Value:
    """Its integers count as they are, whatever scale the file gives them, as in TensorFlow Lite Micro."""
    if call.optional(position) is None:
        integers = Type("int64" if call[0].type.dtype == "int16" else "int32")  # A sum is rounded by its bias's width.
        return constant(np.zeros(kernel.shape[0]), FLOAT if call[0].type.scale is None else integers)
    return call.graph.reshape(weights(call, position), kernel.shape[:1])


def _layer(call: Call, op: str, x: Value, kernel: Value, **attributes: Any) -> Value:
    if op != "depthwise":
        x, kernel = unsigned.narrowed(call.graph, x, kernel, call.name)
    return call.result(op, x, kernel, bias(call, 2, kernel), **attributes)


def _sliding(call: Call, kernel: Sequence[int], dilated: bool = True) -> dict[str, Any]:
    stride = call.option("stride_h"), call.option("stride_w")
    dilation = (call.option("dilation_h_factor"), call.option("dilation_w_factor")) if dilated else (1, 1)
    attributes: dict[str, Any] = {"stride": stride, "clamp": clamp(call)} | ({"dilation": dilation} if dilated else {})
    if names(tflite.Padding)[call.option("padding")] == "SAME":
        attributes["padding"] = tuple(map(same_padding, call[0].shape[1:3], kernel, stride, dilation))
    return attributes


def _conv(call: Call) -> Value:
    kernel = weights(call, 1)
    return _layer(call, "conv", call[0], kernel, **_sliding(call, kernel.shape[1:3]))


def _depthwise(call: Call) -> Value:
    call.option("depth_multiplier")  # The shapes say the same, and TensorFlow Lite goes by them.
    kernel = weights(call, 1, axis=3)
    kernel = call.graph.reshape(kernel, kernel.shape[:1] + kernel.shape[2:])
    return _layer(call, "depthwise", call[0], kernel, **_sliding(call, kernel.shape[1:]))


def _transpose_conv(call: Call) -> Value:
    batch, *sizes, outputs = call.ints(0)
    call.inputs[0] = call[2]  # Where the other layers have it
    x, kernel = unsigned.narrowed(call.graph, call[0], weights(call, 1), call.name)
    strides, same = (call.option("stride_h"), call.option("stride_w")), call.option("padding") == tflite.Padding.SAME
    if (batch, outputs) != (x.shape[0], kernel.shape[0]) or min(*strides, *sizes) < 1:
        raise KernletError(f"an output of shape {[batch, *sizes, outputs]}, which does not suit its input")
    starts = [same_padding(*axis)[0] if same else 0 for axis in zip(sizes, kernel.shape[1:3], strides, strict=True)]
    crops = [range(start, start + size) for start, size in zip(starts, sizes, strict=True)]
    conv = {"name": call.name, "type": call.type, "clamp": clamp(call)}
    return compose.transposed_conv(call.graph, x, kernel, bias(call, 3, kernel), strides, crops, **conv)


def _dense(call: Call) -> Value:
    x, inputs = call[0], call[1].shape[1]
    if not call.option("keep_num_dims"):
        x = call.graph.reshape(x, (x.size // inputs, inputs))
    if call[1].data is None:
        return _dense_by_data(call, x)
    kernel = weights(call, 1)
    if kernel.type.scale and not isinstance(kernel.type.scale, tuple) and (given := call.optional(2)):
        # The one case in which TensorFlow Lite Micro checks a bias's scale, and this is its bound.
        error = abs(kernel.type.scale * x.type.scale - (given.type.scale or 0))
        if given.type.scale and np.any(given.data) and error > 0.02 * call.type.scale:
            raise KernletError("a bias whose scale is not the input's times the weights': quantise the model again")
    return _layer(call, "dense", x, kernel, clamp=clamp(call))


def _dense_by_data(call: Call, x: Value) -> Value:
    """What the converter makes of a product of two computed matrices."""
    rows, given = call.graph.reshape(x, (x.size // x.shape[-1], x.shape[-1])), call.optional(2)
    if given is None or (given.data is not None and not given.data.any()):
        total = call.result("matmul", rows, call[1], transposed=True)
    else:
        rows, matrix, given = (call.graph.convert(value, FLOAT) for value in (rows, call[1], given))
        total = call.typed(call.step("add", call.step("matmul", rows, matrix, transposed=True), given))
    total = total if clamp(call) == NO_CLAMP else call.step("clamp", total, clamp=clamp(call))
    return call.graph.reshape(total, (*x.shape[:-1], total.shape[-1]))


def _matmul(call: Call) -> Value:
    x, y, transposed = call[0], call[1], bool(call.option("adj_y"))
    if call.option("adj_x"):
        *batch, rows, columns = range(len(x.shape))
        x = call.step("transpose", x, order=(*batch, columns, rows))
    if y.data is None or math.prod(y.shape[:-2]) != 1 or y.type.dtype == "int16":
        if call.type == FLOAT:
            x, y = call.graph.convert(x, FLOAT), call.graph.convert(y, FLOAT)
        return call.result("matmul", x, y, transposed=transposed)
    rank = len(y.shape)
    kernel = weights(call, 1, axis=rank - 2 if transposed else rank - 1)
    x = call.graph.reshape(x, (1,) * (rank - len(x.shape)) + x.shape)
    return _layer(call, "dense", x, call.graph.reshape(kernel, (kernel.shape[0], kernel.shape[-1])))


def _pool(op: str) -> Rule:
    def rule(call: Call) -> Value:
        window = call.option("filter_height"), call.option("filter_width")
        return call.result(op, call[0], window=window, **_sliding(call, window, dilated=False))

    return rule


def _bilinear(call: Call) -> Value:
    size, corners = tuple(call.ints(1)), bool(call.option("align_corners"))
    pairs = zip(call[0].shape[1:3], size, strict=True)
    step = tuple((old - 1) / (new - 1) if corners and new > 1 else old / new for old, new in pairs)
    return call.result("bilinear", call[0], size=size, step=step, centres=bool(call.option("half_pixel_centers")))


RULES: dict[str, Rule] = {
    "CONV_2D": _conv,
    "DEPTHWISE_CONV_2D": _depthwise,
    "TRANSPOSE_CONV": _transpose_conv,
    "FULLY_CONNECTED": _dense,
    "BATCH_MATMUL": _matmul,
    "MAX_POOL_2D": _pool("max_pool"),
    "AVERAGE_POOL_2D": _pool("average_pool"),
    "RESIZE_BILINEAR": _bilinear,
}
