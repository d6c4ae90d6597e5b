"""Dense layers, convolution and pooling."""

import struct

from kernlet._operators import int8
from kernlet._tensor import Tensor, windows
from kernlet._tensor.checks import check
from kernlet.int8._quantization import check_gain, clamped, operand, result, single

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from kernlet._operators import Step
    from kernlet._types import Extents, Padding


def _biases(bias: "Tensor | None", weights: Tensor, outputs: int, units: "list[float]") -> "list[int]":
    """In steps of `units`, which has one entry for all the outputs, or one for each."""
    if bias is None:
        return [0] * outputs
    if check(bias, "int32" if getattr(bias, "dtype", "") == "int32" else "float32") not in ((outputs,), (1, outputs)):
        raise ValueError("bias has shape %s, but weights %s need %s" % (bias.shape, weights.shape, (outputs,)))
    if bias.dtype == "float32" or bias.scale != 1:
        own = bias.scale if isinstance(bias.scale, tuple) else (bias.scale,) * len(units)
        if bias.dtype == "float32" or any(abs(own[i] / units[i % len(units)] - 1) > 1e-6 for i in range(len(own))):
            bias = bias.quantize(units if len(units) > 1 else units[0], 0, "int32")
    return [value - bias.zero_point for value in struct.unpack("<%di" % outputs, bias.data)]


def _records(
    step: "Step", x: Tensor, weights: Tensor, rows: memoryview, bias: "Tensor | None", out: Tensor
) -> bytearray:
    """`rows` holds each output channel's weights in turn."""
    scales = weights.scale if isinstance(weights.scale, tuple) else (weights.scale,)
    if weights.zero_point:
        raise ValueError("got weights with zero point %r: quantize() them with 0" % weights.zero_point)
    if len(scales) not in (1, step.channels):
        got = weights.shape, len(scales), step.channels
        raise ValueError("weights %s have %d scales, not one, or one for each of %d outputs" % got)
    units = [single(single(x.scale) * single(scale)) for scale in scales]
    biases = _biases(bias, weights, step.channels, units)
    largest = 255 * 128 * (len(rows) // step.channels) + max(map(abs, biases))
    if largest >> 31:
        raise ValueError("with weights %s and this bias, a sum could overflow 32 bits" % (weights.shape,))
    check_gain(max(units) / out.scale, largest, out)
    return int8.records(step, rows, scales, biases, operand(x), clamped(out))


def _given(*tensors: "Tensor | None") -> "list[Tensor]":
    return [t for t in tensors if isinstance(t, Tensor)]


def dense(
    x: Tensor,
    weights: Tensor,
    bias: "Tensor | None" = None,
    out: "Tensor | None" = None,
    *,
    scale: "float | None" = None,
    zero_point: "int | None" = None,
    activation: "str | None" = None,
) -> Tensor:
    source = operand(x)
    if len(check(weights, "int8")) != 2 or x.shape[-1:] != weights.shape[1:]:
        raise ValueError("x has shape %s, but weights %s are not (outputs, x's last extent)" % (x.shape, weights.shape))
    outputs, inputs = weights.shape
    layout = x.layout if x.layout[-1] == "C" else "ND"
    out = result(out, x.shape[:-1] + (outputs,), layout, scale, zero_point, _given(x, weights, bias))
    step = int8.dense(x.size // inputs, inputs, outputs, source, clamped(out, activation))
    step.run(out.data, x.data, _records(step, x, weights, weights.data, bias, out))
    return out


def _convolution(dimensions: int, depthwise: bool) -> "Callable[..., Tensor]":
    def convolve(
        x: Tensor,
        weights: Tensor,
        bias: "Tensor | None" = None,
        stride: "Extents" = 1,
        padding: "Padding" = "valid",
        dilation: "Extents" = 1,
        out: "Tensor | None" = None,
        *,
        scale: "float | None" = None,
        zero_point: "int | None" = None,
        activation: "str | None" = None,
    ) -> Tensor:
        source = operand(x)
        check(weights, "int8")
        values = windows.convolution(dimensions, depthwise, x, weights, stride, padding, dilation)
        out = result(out, windows.result_shape(x, values), x.layout, scale, zero_point, _given(x, weights, bias))
        step = int8.conv(values, source, clamped(out, activation), depthwise)
        rows = memoryview(bytearray(weights.size))
        windows.gather_weights(rows, weights, depthwise, weights.size // step.channels)
        return windows.slide(step, out, x, _records(step, x, weights, rows, bias, out))

    return convolve


conv1d = _convolution(1, False)
conv2d = _convolution(2, False)
depthwise_conv1d = _convolution(1, True)
depthwise_conv2d = _convolution(2, True)


def _pool(
    operator: str, x: Tensor, size: "Extents", stride: "Extents | None", padding: "Padding", out: "Tensor | None"
) -> Tensor:
    scale, zero_point = operand(x)
    values = windows.pooling(x, size, stride, padding)
    out = result(out, windows.result_shape(x, values), x.layout, scale, zero_point, (x,))
    return windows.slide(int8.pool(operator, values, clamped(out)), out, x)


def max_pool(
    x: Tensor,
    size: "Extents",
    stride: "Extents | None" = None,
    padding: "Padding" = "valid",
    out: "Tensor | None" = None,
) -> Tensor:
    return _pool("max_pool_i8", x, size, stride, padding, out)


def average_pool(
    x: Tensor,
    size: "Extents",
    stride: "Extents | None" = None,
    padding: "Padding" = "valid",
    out: "Tensor | None" = None,
) -> Tensor:
    return _pool("average_pool_i8", x, size, stride, padding, out)
