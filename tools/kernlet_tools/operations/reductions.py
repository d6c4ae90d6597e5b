"""Reductions of x along `axes`, which are sorted and not negative."""

import math
from typing import Any

import numpy as np
from kernlet import _operators
from kernlet._operators import float32, int8
from kernlet._operators.int16 import MAXIMUM, SUM

from kernlet_tools.graph.values import Node, Shape, Type, Value
from kernlet_tools.operations import geometry, int16
from kernlet_tools.operations.base import FLOAT_CYCLES, Emitter, Operation, Rewriter, Trait, operation, require


@operation("mean", "sum")
class Total(Operation):
    traits = Trait.FOLDS | Trait.REDUCES | Trait.KEEPS_CHANNELS

    def shape(self, x: Shape, *, axes: Shape) -> Shape:
        require(list(axes) == sorted(set(axes) & set(range(len(x)))), f"it has no axes {list(axes)}")
        return tuple(extent for axis, extent in enumerate(x) if axis not in axes)

    def evaluate(self, x: np.ndarray, *, axes: Shape) -> Any:
        return x.mean(tuple(axes)) if self.name == "mean" else x.sum(tuple(axes))

    def quantise(self, rewriter: Rewriter, node: Node, wanted: Type) -> Value | None:
        return rewriter.rescaled(node, wanted)

    def float32_step(self, node: Node) -> _operators.Step:
        return float32.total(*_extents(node), mean=self.name == "mean")

    def int8_step(self, node: Node) -> _operators.Step:
        return int8.total(*_extents(node), geometry.operand(node.inputs[0]), geometry.result(node), self.name == "mean")

    def float32_steps(self, emitter: Emitter, node: Node) -> None:
        geometry.check_floats(node)
        cost = FLOAT_CYCLES * (node.inputs[0].size + 3 * node.output.size)
        emitter.step(node, self.float32_step(node), node.output, *node.inputs, cost=cost)

    def int8_steps(self, emitter: Emitter, node: Node) -> None:
        cost = 10 * node.inputs[0].size + 60 * node.output.size
        emitter.step(node, self.int8_step(node), node.output, *node.inputs, cost=cost)

    def int16_steps(self, emitter: Emitter, node: Node) -> None:
        x, out = (int16.scale(node.inputs[0]), 0), (int16.scale(node.output), 0, 0, 0)
        like = int8.total(1, _extents(node)[1], 1, x, out, mean=self.name == "mean")
        named = dict(zip(int8.FIELDS["sum_i8"].split(), like.params, strict=True))
        int16.pool(emitter, node, _window(node), SUM, multiplier=named["multiplier"], shift=named["shift"])


@operation("reduce_max")
class Largest(Total):
    traits = Total.traits | Trait.KEEPS_SCALE

    def evaluate(self, x: np.ndarray, *, axes: Shape) -> Any:
        return x.max(tuple(axes))

    def quantise(self, rewriter: Rewriter, node: Node, wanted: Type) -> Value:
        return rewriter.add(node, rewriter.get(node.inputs[0]))

    def float32_step(self, node: Node) -> _operators.Step:
        return float32.pool("max_pool_f32", _window(node))

    def int8_step(self, node: Node) -> _operators.Step:
        return int8.pool("max_pool_i8", _window(node), geometry.result(node))

    def int16_steps(self, emitter: Emitter, node: Node) -> None:
        int16.pool(emitter, node, _window(node), MAXIMUM)


def _extents(node: Node) -> tuple[int, int, int]:
    """(rows, count, inner), where `count` is that of the one axis that is reduced."""
    shape, (axis,) = node.inputs[0].shape, node["axes"]
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def _window(node: Node) -> dict[str, int]:
    rows, count, inner = _extents(node)
    return _operators.window((rows, count, inner), inner, (1, count))
