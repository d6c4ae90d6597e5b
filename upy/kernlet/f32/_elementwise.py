"""Element-wise arithmetic, activations and their derivatives."""

from math import exp

from micropython import const

from kernlet import _use
from kernlet._tensor import Tensor
from kernlet._tensor.checks import alike, check
from kernlet.f32._calls import binary, formula, mapped, result, scalar

# Places in BINARY.
_ADD = const(0)
_SUB = const(1)
_MUL = const(2)
_DIV = const(3)
_MAX = const(5)


def _paired(operation: int, a: Tensor, b: Tensor, out: "Tensor | None") -> Tensor:
    if operation != _ADD or len(check(b)) >= len(check(a)):
        alike(a, b)
    elif a.shape[len(a.shape) - len(b.shape) :] != b.shape or b.layout != "ND":
        raise ValueError("to be repeated, %s %s must be ND, with the last axes of %s" % (b.layout, b.shape, a.shape))
    out = result(out, a.shape, a.layout, True, a, b)
    binary(operation, out.data, a.data, b.data, len(b.data) >> 2)
    return out


def _scaled(operation: int, s: float, a: Tensor, out: "Tensor | None") -> Tensor:
    out = result(out, check(a), a.layout, True, a)
    binary(operation, out.data, a.data, scalar(s), 1)
    return out


def tensor_add(a: Tensor, b: Tensor, out: "Tensor | None" = None) -> Tensor:
    return _paired(_ADD, a, b, out)


def tensor_sub(a: Tensor, b: Tensor, out: "Tensor | None" = None) -> Tensor:
    return _paired(_SUB, a, b, out)


def multiply(a: Tensor, b: Tensor, out: "Tensor | None" = None) -> Tensor:
    return _paired(_MUL, a, b, out)


def divide(a: Tensor, b: Tensor, out: "Tensor | None" = None) -> Tensor:
    return _paired(_DIV, a, b, out)


def scalar_add(s: float, a: Tensor, out: "Tensor | None" = None) -> Tensor:
    return _scaled(_ADD, s, a, out)


def scalar_mul(s: float, a: Tensor, out: "Tensor | None" = None) -> Tensor:
    return _scaled(_MUL, s, a, out)


def scale_by_batch_size(a: Tensor, out: "Tensor | None" = None) -> Tensor:
    return _scaled(_DIV, (check(a) or (1,))[0], a, out)


def copy_tensor(x: Tensor, out: "Tensor | None" = None) -> Tensor:
    out = result(out, check(x), x.layout, True, x)
    out.data[:] = x.data
    return out


def exponential_moving_average(new: Tensor, momentum: float, average: Tensor) -> Tensor:
    alike(new, average)
    result(average, new.shape, new.layout, True, new)
    formula("z k0 * x 1 k0 - * +", average.data, new.data, new.data, momentum)
    return average


def expf_fast(x: float) -> float:
    # A board's exp() raises where float32 overflows.
    return float("inf") if x > 88.72283 else exp(x)


def softmax(x: Tensor, out: "Tensor | None" = None) -> Tensor:
    out = result(out, check(x), x.layout, True, x)
    count = x.shape[-1] if x.shape else 1
    _use("_operators.float32").softmax(x.size // count, count).run(out.data, x.data)
    return out


def relu(x: Tensor, out: "Tensor | None" = None) -> Tensor:
    return _scaled(_MAX, 0, x, out)


def sqrt(x: Tensor, out: "Tensor | None" = None) -> Tensor:
    return mapped("sqrt", x, out)


def leaky_relu(x: Tensor, alpha: float, out: "Tensor | None" = None) -> Tensor:
    return mapped("leaky_relu", x, out, alpha)


def elu(x: Tensor, alpha: float, out: "Tensor | None" = None) -> Tensor:
    return mapped("elu", x, out, alpha)


def sigmoid(x: Tensor, out: "Tensor | None" = None) -> Tensor:
    return mapped("sigmoid", x, out)


def tanh(x: Tensor, out: "Tensor | None" = None) -> Tensor:
    return mapped("tanh", x, out)


def softsign(x: Tensor, out: "Tensor | None" = None) -> Tensor:
    return mapped("softsign", x, out)


def d_relu(x: Tensor, out: "Tensor | None" = None) -> Tensor:
    return mapped("x 1 0 select", x, out)


def d_leaky_relu(x: Tensor, alpha: float, out: "Tensor | None" = None) -> Tensor:
    return mapped("x 1 k0 select", x, out, alpha)


def d_elu(x: Tensor, alpha: float, out: "Tensor | None" = None) -> Tensor:
    return mapped("x 1 x exp k0 * select", x, out, alpha)


def d_softsign(x: Tensor, out: "Tensor | None" = None) -> Tensor:
    return mapped("1 x abs 1 + dup * /", x, out)


def d_sigmoid(y: Tensor, out: "Tensor | None" = None) -> Tensor:
    return mapped("x 1 x - *", y, out)


def d_tanh(y: Tensor, out: "Tensor | None" = None) -> Tensor:
    return mapped("1 x x * -", y, out)
