"""Convolution and pooling, by the kernels that models use."""

from kernlet._operators import float32
from kernlet._tensor import Tensor, windows
from kernlet._tensor.checks import check
from kernlet.f32._calls import result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from kernlet._types import Extents, Padding


def _convolution(dimensions: int, depthwise: bool) -> "Callable[..., Tensor]":
    def convolve(
        x: Tensor,
        weights: Tensor,
        bias: "Tensor | None" = None,
        stride: "Extents" = 1,
        padding: "Padding" = "valid",
        dilation: "Extents" = 1,
        out: "Tensor | None" = None,
    ) -> Tensor:
        check(x)
        check(weights)
        values = windows.convolution(dimensions, depthwise, x, weights, stride, padding, dilation)
        step = float32.conv(values, depthwise=depthwise)
        outputs = step.channels
        if bias is not None and check(bias) not in ((outputs,), (1, outputs)):
            raise ValueError("bias has shape %s, but weights %s need %s" % (bias.shape, weights.shape, (outputs,)))
        out = result(out, windows.result_shape(x, values), x.layout, False, x, weights, x if bias is None else bias)
        records = bytearray(outputs * step.record)
        windows.gather_weights(records, weights, depthwise, step.record // 4, 1)
        if bias is not None:
            windows.copy(bias, records, bias.data, [outputs], [1], [step.record // 4])
        return windows.slide(step, out, x, records)

    return convolve


conv1d = _convolution(1, False)
conv2d = _convolution(2, False)
depthwise_conv1d = _convolution(1, True)
depthwise_conv2d = _convolution(2, True)


def _pool(
    operator: str, x: Tensor, size: "Extents", stride: "Extents | None", padding: "Padding", out: "Tensor | None"
) -> Tensor:
    check(x)
    values = windows.pooling(x, size, stride, padding)
    out = result(out, windows.result_shape(x, values), x.layout, False, x)
    return windows.slide(float32.pool(operator, values), out, x)


def max_pool(
    x: Tensor,
    size: "Extents",
    stride: "Extents | None" = None,
    padding: "Padding" = "valid",
    out: "Tensor | None" = None,
) -> Tensor:
    return _pool("max_pool_f32", x, size, stride, padding, out)


def average_pool(
    x: Tensor,
    size: "Extents",
    stride: "Extents | None" = None,
    padding: "Padding" = "valid",
    out: "Tensor | None" = None,
) -> Tensor:
    return _pool("average_pool_f32", x, size, stride, padding, out)
