"""The product of two tensors of matrices, neither of which need be a constant."""

import math

import numpy as np
from kernlet._operators import int8

from kernlet_tools.graph.values import Node, Shape, Type, Value
from kernlet_tools.operations import geometry
from kernlet_tools.operations.base import FLOAT_CYCLES, Emitter, Operation, Rewriter, Trait, operation, require
from kernlet_tools.operations.stages import built, stage


@operation("matmul")
class Matmul(Operation):
    """a [..., M, K] times b [..., K, N], which is [..., N, K] if `transposed`. The leading axes broadcast."""

    traits = Trait.FOLDS
    defaults = {"transposed": False}

    def shape(self, a: Shape, b: Shape, *, transposed: bool) -> Shape:
        require(min(len(a), len(b)) > 1, "it takes matrices")
        depth, width = b[-2:][:: -1 if transposed else 1]
        require(a[-1] == depth, "the rows of one are not as long as the columns of the other")
        return (*np.broadcast_shapes(a[:-2], b[:-2]), a[-2], width)

    def evaluate(self, a: np.ndarray, b: np.ndarray, *, transposed: bool) -> np.ndarray:
        return np.asarray(a @ (b.mT if transposed else b))

    def quantise(self, rewriter: Rewriter, node: Node, wanted: Type) -> Value | None:
        return rewriter.rescaled(node, wanted) if wanted.dtype == "int8" else None

    def float32_steps(self, emitter: Emitter, node: Node) -> None:
        geometry.check_floats(node)
        _emit(emitter, node, "matmul_f32", FLOAT_CYCLES, 2 * FLOAT_CYCLES)

    def int8_steps(self, emitter: Emitter, node: Node) -> None:
        (a, b), (scale, zero_point, low, high) = map(geometry.operand, node.inputs), geometry.result(node)
        multiplier, shift = int8.rescaling(a[0], b[0], scale)
        values = {"a_zero_point": a[1], "b_zero_point": b[1], "out_zero_point": zero_point, "low": low, "high": high}
        _emit(emitter, node, "matmul_i8", 3.5, 45, multiplier=multiplier, shift=shift, **values)


def _emit(emitter: Emitter, node: Node, operator: str, a_mac: float, a_result: float, **values: int) -> None:
    """`a_mac` and `a_result` are cycles."""
    (*batch, height, width), depth = node.output.shape, node.inputs[0].shape[-1]
    operands = []
    for name, x in zip("ab", node.inputs, strict=True):
        matrices = math.prod(x.shape[:-2])
        if 1 < matrices < math.prod(batch):  # A kernel takes one matrix for all, or one for each.
            x = stage(emitter, node, "broadcast", x, shape=(*batch, *x.shape[-2:]))
        operands.append(x)
        values[f"{name}_batch"] = math.prod(x.shape[-2:]) if matrices > 1 else 0
    values["b_column"], values["b_step"] = (depth, 1) if node["transposed"] else (1, width)
    step = built(operator, node.output.size // width, height=height, width=width, depth=depth, **values)
    macs = node.output.size * depth
    emitter.step(node, step, node.output, *operands, cost=a_mac * macs + a_result * node.output.size, macs=macs)
