"""Arithmetic, activations and softmax."""

from kernlet import _use
from kernlet._operators import broadcast, int8
from kernlet._tensor import Tensor
from kernlet._tensor.checks import alike
from kernlet.int8._quantization import check_gain, clamped, operand, result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def _arithmetic(symbol: str) -> "Callable[..., Tensor]":
    def apply(
        a: Tensor,
        b: Tensor,
        out: "Tensor | None" = None,
        *,
        scale: "float | None" = None,
        zero_point: "int | None" = None,
        activation: "str | None" = None,
    ) -> Tensor:
        first, second = operand(a), operand(b)
        larger, smaller = (a, b) if len(a.shape) >= len(b.shape) else (b, a)
        if symbol == "*":
            alike(a, b, "int8")
        elif smaller.layout != (larger.layout if len(a.shape) == len(b.shape) else "ND"):
            raise ValueError("layouts %s %s and %s %s must be equal" % (a.layout, a.shape, b.layout, b.shape))
        shape, axes = broadcast(a.shape, b.shape)
        out = result(out, shape, larger.layout, scale, zero_point, (a, b), True)
        if symbol == "*":
            check_gain(a.scale * b.scale / out.scale, 255 * 255, out)
            step = int8.multiply(axes, first, second, clamped(out, activation))
        else:
            step = int8.add(axes, first, second, clamped(out, activation), 1 if symbol == "+" else -1)
        step.run(out.data, a.data, b.data)
        return out

    return apply


add = _arithmetic("+")
sub = _arithmetic("-")
mul = _arithmetic("*")


def _lookup(
    x: Tensor, out: "Tensor | None", usual: "tuple[float, int] | None", function: str, alpha: float = 0, beta: float = 0
) -> Tensor:
    """The float32 function of all 256 values, as a table. Without `out`, the result is quantised as `usual` or as x."""
    own = operand(x)
    scale, zero_point = usual or own if out is None else operand(out)
    out = result(out, x.shape, x.layout, scale, zero_point, (x,), True)
    reals = Tensor(256, "int8", bytearray(range(256)), "ND", own[0], own[1]).dequantize()
    _use("_operators.float32").unary(function, 256, alpha, beta).run(reals.data, reals.data, reals.data)
    int8.lookup(x.size).run(out.data, x.data, reals.quantize(scale, zero_point).data)
    return out


def relu(x: Tensor, out: "Tensor | None" = None) -> Tensor:
    return _lookup(x, out, None, "clamp", 0, float("inf"))


def relu6(x: Tensor, out: "Tensor | None" = None) -> Tensor:
    return _lookup(x, out, None, "clamp", 0, 6)


def leaky_relu(x: Tensor, alpha: float, out: "Tensor | None" = None) -> Tensor:
    return _lookup(x, out, None, "leaky_relu", alpha)


def elu(x: Tensor, alpha: float, out: "Tensor | None" = None) -> Tensor:
    return _lookup(x, out, None, "elu", alpha)


def sigmoid(x: Tensor, out: "Tensor | None" = None) -> Tensor:
    return _lookup(x, out, (1 / 256, -128), "sigmoid")


def tanh(x: Tensor, out: "Tensor | None" = None) -> Tensor:
    return _lookup(x, out, (1 / 128, 0), "tanh")


def softsign(x: Tensor, out: "Tensor | None" = None) -> Tensor:
    return _lookup(x, out, (1 / 128, 0), "softsign")


def softmax(x: Tensor, out: "Tensor | None" = None) -> Tensor:
    scale = operand(x)[0]
    out = result(out, x.shape, x.layout, 1 / 256, -128, (x,))
    count = x.shape[-1] if x.shape else 1
    int8.softmax(x.size // count, count, scale).run(out.data, x.data)
    return out
