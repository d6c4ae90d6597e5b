"""Which bytes of its tensors each row of a step touches. Only an operator that is listed here can run in a chain."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple

from kernlet._tensor import ITEMSIZE

if TYPE_CHECKING:
    from kernlet_sim.klm.program import Program, Step

# Each result depends on the operands' elements at its own place alone, so `out` may lie exactly over an operand.
BINARY = ("add_i8", "multiply_i8", "extremum_i8", "binary_i16", "binary_i32", "binary_f32")
UNARY = ("lookup_8", "lookup_i16", "rescale_i16", "formula_f32", "quantize", "dequantize")
ELEMENTWISE = BINARY + UNARY
WINDOWS = ("conv_i16", "pool_i16", "depthwise_wide") + tuple(
    f"{name}_{dtype}" for name in ("conv", "depthwise", "max_pool", "average_pool") for dtype in ("i8", "f32")
)
RUNNING = ("running_pool", "running_pool_f32", "running_dense", "running_dense_f32")
_ROW_BY_ROW = ("dense_i8", "dense_f32", "sum_i8", "sum_f32", "softmax_i8", "softmax_i16", "softmax_f32", "read_rows")

_Walk = tuple[int, int, int]  # A start, a stride and an extent, in bytes of the operand
_Rule = Callable[[SimpleNamespace, str, int, int], _Walk]  # of the parameters, the operand, its bytes and an element's


class Reach(NamedTuple):
    """Row r touches `extent` bytes of the tensor `owner` from start + r·stride on, but none outside low to high."""

    owner: int
    start: int
    stride: int
    extent: int
    low: int
    high: int

    def span(self, first_row: int, end_row: int) -> tuple[int, int]:
        first, end = self.start + first_row * self.stride, self.start + (end_row - 1) * self.stride + self.extent
        return min(max(first, self.low), self.high), max(min(end, self.high), self.low)

    def rows_below(self, end: int, rows: int) -> int:
        """How many of a step's rows start below this byte."""
        if end <= self.start:
            return 0
        return min(-((self.start - end) // self.stride), rows) if self.stride else rows


def reaches(program: "Program", step: "Step") -> dict[str, Reach]:
    """For `out`, and for `a` and `b` where the step has them. Empty if the operator cannot run in a chain."""
    if step.op not in _RULES:
        return {}
    p, found = SimpleNamespace(op=step.op, rows=step.rows, **step.named), {}
    for operand in "out", "a", "b":
        if (index := getattr(step, operand)) is not None:
            tensor, (owner, low) = program.tensors[index], program.owner(index)
            start, stride, extent = _RULES[step.op](p, operand, tensor.nbytes, ITEMSIZE[tensor.dtype])
            found[operand] = Reach(owner, low + start, stride, extent, low, low + tensor.nbytes)
    return found


def _evenly(p: SimpleNamespace, operand: str, size: int, itemsize: int) -> _Walk:
    if operand == "b" and p.op != "formula_f32":  # a table
        return 0, 0, size
    return 0, size // p.rows, size // p.rows


def _running(p: SimpleNamespace, operand: str, size: int, itemsize: int) -> _Walk:
    return (0, 0, size) if operand == "out" else _evenly(p, operand, size, itemsize)


def _window(p: SimpleNamespace, operand: str, size: int, itemsize: int) -> _Walk:
    if operand != "a":
        return _evenly(p, operand, size, itemsize)
    row = size // p.height
    return -p.pad_top * row, p.stride_y * row, ((p.kernel_height - 1) * p.dilation_y + 1) * row


def _broadcast(p: SimpleNamespace, operand: str, size: int, itemsize: int) -> _Walk:
    if operand == "out":
        return _evenly(p, operand, size, itemsize)
    row, middle, inner = (getattr(p, f"{operand}_{axis}") for axis in ("row", "middle", "inner"))
    return 0, row * itemsize, ((p.middle - 1) * middle + (p.inner - 1) * inner + 1) * itemsize


def _copy(p: SimpleNamespace, operand: str, size: int, itemsize: int) -> _Walk:
    side = "to" if operand == "out" else "from"
    start, stride = getattr(p, f"{side}_start"), getattr(p, f"{side}_row")
    if operand == "b" or stride < 0:
        return 0, 0, size
    moves = [(getattr(p, axis) - 1) * getattr(p, f"{side}_{axis}") for axis in ("outer", "middle", "inner")]
    start += sum(min(move, 0) for move in moves)
    return start * p.size, stride * p.size, (sum(map(abs, moves)) + 1) * p.size


_RULES: dict[str, _Rule] = {
    **dict.fromkeys(UNARY + _ROW_BY_ROW, _evenly),
    **dict.fromkeys(RUNNING, _running),
    **dict.fromkeys(WINDOWS, _window),
    **dict.fromkeys(BINARY, _broadcast),
    "copy": _copy,
}
