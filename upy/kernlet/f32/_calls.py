"""The kernel calls that several functions share."""

import struct
from array import array

from kernlet import _use
from kernlet._tensor import Tensor, wrap
from kernlet._tensor.checks import check, check_out

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlet._types import Buffer

_formulas: "dict[str, array[int]]" = {}


def result(out: "Tensor | None", shape: "tuple[int, ...]", layout: str, in_place: bool, *inputs: Tensor) -> Tensor:
    """A new Tensor, or `out` if it suits."""
    if out is None:
        return wrap(shape, "float32", None, layout)
    check_out(out, "float32", shape, layout, in_place, inputs)
    return out


def scalar(value: float) -> "array[float]":
    return array("f", (value,))


def number(buffer: "Buffer") -> float:
    return struct.unpack("<f", buffer)[0]


def binary(operation: int, out: "Buffer", a: "Buffer", b: "Buffer", b_count: int) -> None:
    """out = a op b, over bytes, where b's `b_count` elements repeat. `operation` is a place in BINARY."""
    count = len(out) >> 2
    inner = count if b_count == 1 else b_count
    params = array("i", (1, inner, inner, 0, 1, 0, 0, b_count > 1, operation, -0x800000, 0x7F800000))
    _use("_kernels.binary_f32").run(params, out, a, b, out, 0, 0, count // inner, 0, 0)


def formula(text: str, out: "Buffer", a: "Buffer", b: "Buffer", k0: float = 0, k1: float = 0) -> None:
    """Fill the bytes `out` from a formula, or from the name of one in UNARY."""
    if text not in _formulas:
        float32 = _use("_operators.float32")
        _formulas[text] = float32.formula(float32.UNARY.get(text, text), 1, 0, 0).params
    params = _formulas[text][:]  # a copy, since the other core or a callback may be here too
    params[0] = len(out) >> 2
    params[1], params[2] = struct.unpack("<2i", array("f", (k0, k1)))
    module = _use("_kernels.formula_f32")
    work = bytearray(module.work_size(params))
    module.run(params, out, a, b, work, len(work), 0, 1, 0, 0)


def mapped(text: str, x: Tensor, out: "Tensor | None", k0: float = 0, k1: float = 0) -> Tensor:
    out = result(out, check(x), x.layout, True, x)
    formula(text, out.data, x.data, x.data, k0, k1)
    return out
