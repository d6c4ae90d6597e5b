"""Variables and loops. A variable is the only value that is written more than once."""

from typing import Any

import numpy as np
from kernlet._operators import moves, strides
from kernlet_sim.klm.program import Loop

from kernlet_tools import limits
from kernlet_tools.graph.values import Node, Shape, constant
from kernlet_tools.operations.base import Emitter, Operation, Trait, operation, require
from kernlet_tools.operations.moves import MOVE, Walk, copy, whole, within


@operation("read")
class Read(Operation):
    """A copy of what a variable holds now."""

    traits = MOVE

    def evaluate(self, *arrays: np.ndarray) -> np.ndarray:
        return arrays[-1]

    def steps(self, emitter: Emitter, node: Node) -> None:
        copy(emitter, node, node.output.shape, whole(node.inputs[-1]), whole(node.output))


@operation("assign")
class Assign(Read):
    traits = MOVE | Trait.WRITES

    def shape(self, variable: Shape, x: Shape) -> Shape:
        require(variable == x, "a variable cannot change its shape")
        return variable


@operation("loop")
class StartLoop(Operation):
    """See Graph.loop."""

    def shape(self, *, times: int) -> Shape:
        require(times > 0, "it never runs")
        limits.check("turns of a loop", times)
        return ()

    def evaluate(self, *, times: int) -> np.ndarray:
        return np.array(0)

    def steps(self, emitter: Emitter, node: Node) -> None:
        copy(emitter, node, (), whole(constant(0, node.output.type)), whole(node.output))
        emitter.loop_start = len(emitter.program.steps), node["times"]


@operation("end_loop")
class EndLoop(Operation):
    traits = Trait.WRITES

    def evaluate(self, turn: np.ndarray) -> np.ndarray:
        return turn + 1

    def steps(self, emitter: Emitter, node: Node) -> None:
        emitter.step(node, moves.count(1), node.output, cost=0)
        first, times = emitter.loop_start
        emitter.program.loops.append(Loop(first, len(emitter.program.steps), times))


@operation("take")
class Take(Operation):
    """The part of x at indices[turn] along `axis`, which the output lacks. `indices` is a range."""

    traits = MOVE

    def shape(self, x: Shape, turn: Shape, *, axis: int, indices: range) -> Shape:
        require(0 <= axis < len(x) and within(indices, x[axis]), "the index lies outside the tensor")
        return x[:axis] + x[axis + 1 :]

    def evaluate(self, x: np.ndarray, turn: np.ndarray, *, axis: int, indices: range) -> np.ndarray:
        return x.take(indices[turn], axis)

    def steps(self, emitter: Emitter, node: Node) -> None:
        copy(emitter, node, node.output.shape, _at_turn(node), whole(node.output))


@operation("put")
class Put(Operation):
    """The reverse of take."""

    traits = Assign.traits

    def shape(self, variable: Shape, x: Shape, turn: Shape, **where: Any) -> Shape:
        Assign().shape(Take().shape(variable, turn, **where), x)
        return variable

    def evaluate(self, variable: np.ndarray, x: np.ndarray, turn: np.ndarray, *, axis: int, indices: range) -> Any:
        variable = variable.copy()
        np.moveaxis(variable, axis, 0)[indices[turn]] = x
        return variable

    def steps(self, emitter: Emitter, node: Node) -> None:
        copy(emitter, node, node.inputs[1].shape, whole(node.inputs[1]), _at_turn(node))


@operation("copy")
class Copy(Operation):
    """A `block` from x to a variable. `source` and `target` are (start, strides, turn), as a .klm has them."""

    traits = Assign.traits

    def evaluate(self, variable: np.ndarray, x: np.ndarray, turn: Any = 0, *, block: Shape, **sides: Any) -> np.ndarray:
        at = {side: start + turn * by + np.indices(block).T @ steps for side, (start, steps, by) in sides.items()}
        variable = variable.copy()
        variable.flat[at["target"]] = x.flat[at["source"]]
        return variable

    def steps(self, emitter: Emitter, node: Node) -> None:
        sides = zip(node.inputs, (node["target"], node["source"]), strict=False)
        target, source = (Walk(value, steps, start, turn) for value, (start, steps, turn) in sides)
        copy(emitter, node, node["block"], source, target)


def _at_turn(node: Node) -> Walk:
    others, indices = strides(node.inputs[0].shape), node["indices"]
    stride = others.pop(node["axis"])
    return Walk(node.inputs[0], others, indices.start * stride, indices.step * stride)
