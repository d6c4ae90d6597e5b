"""A Tensor's operators. They work on real values, broadcast as numpy's do, and give float32."""

from kernlet import _use
from kernlet._tensor import Tensor, tensor, wrap
from kernlet._tensor.checks import check
from kernlet.f32._calls import binary, scalar

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlet._types import Buffer, Values


def apply(a: "Values", symbol: str, b: "Values") -> "Values":
    operation = "+-*/".find(symbol)  # its place in BINARY
    if isinstance(b, (int, float)) and operation >= 0:
        a = _floats(a)
        return _repeated(operation, a, scalar(b), 1)
    for x in a, b:
        if not isinstance(x, (Tensor, int, float, list, tuple)) and not hasattr(x, "tolist"):
            return NotImplemented  # type: ignore[name-defined]  # the stubs lack it
    a, b = _floats(a), _floats(b)
    if symbol == "@":
        return _product(a, b)
    if a.shape == b.shape and a.layout == b.layout:
        return _repeated(operation, a, b.data, b.size)

    larger, smaller = (a, b) if len(a.shape) >= len(b.shape) else (b, a)
    if smaller.layout != (larger.layout if len(a.shape) == len(b.shape) else "ND"):
        raise ValueError("layouts %s %s and %s %s must be equal" % (a.layout, a.shape, b.layout, b.shape))
    shape, axes = _use("_operators").broadcast(a.shape, b.shape)
    out = Tensor(shape, "float32", None, larger.layout)
    float32 = _use("_operators.float32")
    float32.binary(float32.BINARY[operation], axes).run(out.data, a.data, b.data)
    return out


def _repeated(operation: int, a: Tensor, b: "Buffer", count: int) -> Tensor:
    """The common cases, which need not load or run the code that plans a broadcast."""
    out = wrap(a.shape, "float32", None, a.layout)
    binary(operation, out.data, a.data, b, count)
    return out


def _floats(x: "Values") -> Tensor:
    if not isinstance(x, Tensor):
        return tensor(x)
    if x.dtype != "float32":
        x = x.dequantize()
    check(x)
    return x


def _product(a: Tensor, b: Tensor) -> Tensor:
    """A vector is a row on the left and a column on the right. The left may have any leading axes."""
    mat_mul = _use("f32._matrix").mat_mul
    if not a.shape or len(b.shape) not in (1, 2) or a.shape[-1] != b.shape[0]:
        raise ValueError("cannot multiply %s by %s" % (a.shape, b.shape))
    if len(a.shape) == len(b.shape) == 2:
        return mat_mul(a, b)
    return mat_mul(a.reshape(-1, b.shape[0]), b.reshape(b.shape[0], -1)).reshape(a.shape[:-1] + b.shape[1:])
