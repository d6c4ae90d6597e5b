"""QuantizeLinear and DequantizeLinear. What lies between them is in floats until quantize.integers fuses them."""

import numpy as np
import onnx

from kernlet_tools.graph import FLOAT, Type, constant
from kernlet_tools.importers import choices
from kernlet_tools.importers.onnx.tensors import OPERATORS, Builder, Tensor, operator, require

_REMEDY = "quantise it to QInt8 or QUInt8 in QDQ format, or give kernlet the float model and --calibrate"


def _grid(x: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int, block_size: int) -> list[np.ndarray]:
    """The scale and the zero point of each element."""
    require(not block_size, f"block_size={block_size}", _REMEDY)
    if not np.all((scale.data > 0) & np.isfinite(scale.data)):
        raise ValueError("a scale is not a positive number")
    shape = [1] * x.rank
    if scale.value.size > 1:
        require(x.is_constant, "a scale for each channel of an activation", _REMEDY)
        shape[x.axis(axis)] = -1
    zero_points = np.zeros(1, int) if zero_point is None else zero_point.data.astype(int)
    return [np.broadcast_to(each.reshape(shape), x.shape) for each in (scale.data, zero_points)]


def _type(dtype: str, scales: np.ndarray, zero_points: np.ndarray) -> Type:
    require(dtype in ("int8", "uint8"), f"{dtype} activations", _REMEDY)
    return Type(dtype, float(scales.flat[0]), int(zero_points.flat[0]))


@operator("QuantizeLinear")
def _quantize(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,  # It concerns only 8-bit floats.
) -> Tensor:
    declared = onnx.helper.tensor_dtype_to_np_dtype(output_dtype or onnx.TensorProto.UINT8).name
    dtype = zero_point.value.type.dtype if zero_point else declared
    scales, zero_points = _grid(x, scale, zero_point, axis, block_size)
    if x.is_constant:
        require(dtype in ("int8", "uint8", "int16", "int32"), f"{dtype} weights", _REMEDY)
        bounds = np.iinfo(dtype)
        return Tensor.of(np.clip(np.rint(x.data / scales) + zero_points, bounds.min, bounds.max).astype(dtype))
    return x.holding(b.add("convert", x.value, type=_type(dtype, scales, zero_points)))


@operator("DequantizeLinear")
def _dequantize(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    require(output_dtype in (0, onnx.TensorProto.FLOAT), "an output that is not float32", _REMEDY)
    scales, zero_points = _grid(x, scale, zero_point, axis, block_size)
    dtype = x.value.type.dtype
    if x.is_constant:
        require(dtype.startswith(("int", "uint")), f"{dtype} weights", _REMEDY)
        result = Tensor.of((x.data.astype(int) - zero_points) * scales)
        if dtype in ("int8", "uint8", "int4", "uint4"):
            b.steps[result.value] = (scales, zero_points - 128 * (dtype == "uint8"))
        return result
    type = _type(dtype, scales, zero_points)
    node = choices.producer(b.graph, x.value)
    if node and node.op == "gather" and node.inputs[0].data is not None and x.value.type.scale is None:
        # An embedding that is dequantised after it is picked from. Fusing turns its table back into integers.
        node.inputs[0], x.value.type = constant(type.real(node.inputs[0].data)), FLOAT
        x = x.holding(b.add("convert", x.value, type=type))
    elif x.value.type.scale is None and x.value in b.graph.inputs:
        x.value.type = type
    require(x.value.type == type, "a scale or a zero point other than the one that its input was made with", _REMEDY)
    return x.holding(b.add("convert", x.value, type=FLOAT))


@operator("DynamicQuantizeLinear")
def _quantize_dynamically(b: Builder, x: Tensor) -> list[Tensor]:
    """A dynamically quantised layer runs in floats, with only its weights in 8 bits. So x stands for its own steps."""
    return [x, Tensor.of(1.0), Tensor.of(np.uint8(0))]


def _steps(b: Builder, x: Tensor, w: Tensor, zero_point: Tensor | None, axis: int) -> Tensor:
    """The weights of a dynamically quantised layer, which is followed by a product with their scale."""
    require(x.value.type == FLOAT and w.is_constant, "operands other than quantize_dynamic gives it", _REMEDY)
    return _dequantize(b, w, Tensor.of(np.ones(zero_point.shape if zero_point else ())), zero_point, axis=axis)


OPERATORS["MatMulInteger"] = lambda b, x, w, _=None, zero=None: OPERATORS["MatMul"](b, x, _steps(b, x, w, zero, -1))
OPERATORS["ConvInteger"] = lambda b, x, w, _=None, zero=None, **window: OPERATORS["Conv"](
    b, x, _steps(b, x, w, zero, 0), **window
)
