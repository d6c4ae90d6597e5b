"""Operations that only move elements. They become views where they can, and strided copies elsewhere."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from kernlet._operators import moves, strides, walk

from kernlet_tools.graph.values import Node, Pair, Shape, Value, constant
from kernlet_tools.operations.base import Emitter, Operation, Trait, operation, require

MOVE = Trait.MOVES | Trait.KEEPS_SCALE
_VIEW = MOVE | Trait.FOLDS | Trait.MAY_VIEW


class Walk(NamedTuple):
    """A way through a value's elements. In a loop, it starts `turn` elements further on each time."""

    value: Value
    strides: Sequence[int]
    start: int = 0
    turn: int = 0


def whole(value: Value) -> Walk:
    if value.data is not None and value.size > 1 and len(set(value.data.tobytes())) == 1:
        return Walk(constant(value.data.flat[0], value.type), [0] * len(value.shape))  # Takes no RAM
    return Walk(value, strides(value.shape))


def copy(emitter: Emitter, node: Node, shape: Sequence[int], source: Walk, target: Walk) -> None:
    if source.value.type.dtype != target.value.type.dtype:
        raise ValueError(f"it mixes {source.value.type.dtype} with {target.value.type.dtype}")
    size, count = target.value.type.itemsize, math.prod(shape)
    starts, turns = (source.start, target.start), (source.turn, target.turn)
    steps = moves.copies(size, shape, source.strides, target.strides, starts, turns)
    for step in steps:
        turn = node.inputs[-1] if any(turns) else None
        emitter.step(node, step, target.value, source.value, turn, cost=10 * count * size / step.params[0] / len(steps))


def _gather(emitter: Emitter, node: Node, source: Walk) -> None:
    """Fill the output from `source`, or let it be a view if its elements lie there in order and aligned."""
    out, offset = node.output, source.start * node.output.type.itemsize
    target = whole(out)
    if not source.turn and offset % 4 == 0 and walk(out.shape, source.strides, target.strides) == [(out.size, 1, 1)]:
        emitter.view(out, source.value, offset)
    else:
        copy(emitter, node, out.shape, source, target)


def within(indices: range, extent: int) -> bool:
    return not indices or (0 <= indices[0] < extent and 0 <= indices[-1] < extent)


@operation("reshape")
class Reshape(Operation):
    traits = _VIEW | Trait.COMMUTES | Trait.KEEPS_CHANNELS | Trait.FINISHES

    def shape(self, x: Shape, *, shape: Shape) -> Shape:
        require(math.prod(x) == math.prod(shape), f"its size differs from that of {list(shape)}")
        return shape

    def evaluate(self, x: np.ndarray, *, shape: Shape) -> np.ndarray:
        return x.reshape(shape)

    def steps(self, emitter: Emitter, node: Node) -> None:
        emitter.view(node.output, node.inputs[0])


@operation("broadcast")
class Broadcast(Operation):
    traits = _VIEW

    def shape(self, x: Shape, *, shape: Shape) -> Shape:
        require(np.broadcast_shapes(x, shape) == tuple(shape), f"it does not broadcast to {list(shape)}")
        return shape

    def evaluate(self, x: np.ndarray, *, shape: Shape) -> np.ndarray:
        return np.broadcast_to(x, shape)

    def steps(self, emitter: Emitter, node: Node) -> None:
        (x,) = node.inputs
        _gather(emitter, node, Walk(x, [0] * (len(node.output.shape) - len(x.shape)) + strides(x.shape)))


@operation("transpose")
class Transpose(Operation):
    traits = _VIEW | Trait.COMMUTES

    def shape(self, x: Shape, *, order: Shape) -> Shape:
        require(sorted(order) == list(range(len(x))), f"{list(order)} is no order of its axes")
        return tuple(x[axis] for axis in order)

    def evaluate(self, x: np.ndarray, *, order: Shape) -> np.ndarray:
        return x.transpose(order)

    def steps(self, emitter: Emitter, node: Node) -> None:
        (x,) = node.inputs
        _gather(emitter, node, Walk(x, [strides(x.shape)[axis] for axis in node["order"]]))


@operation("slice")
class Slice(Operation):
    """`ranges` has a range of indices for each axis."""

    traits = _VIEW | Trait.COMMUTES

    def shape(self, x: Shape, *, ranges: tuple[range, ...]) -> Shape:
        require(len(ranges) == len(x) and all(map(within, ranges, x)), "the slice lies outside the tensor")
        return tuple(map(len, ranges))

    def evaluate(self, x: np.ndarray, *, ranges: tuple[range, ...]) -> np.ndarray:
        return x[np.ix_(*ranges)]

    def steps(self, emitter: Emitter, node: Node) -> None:
        (x,) = node.inputs
        axes = list(zip(strides(x.shape), node["ranges"], strict=True))
        start = sum(stride * indices.start for stride, indices in axes)
        _gather(emitter, node, Walk(x, [stride * indices.step for stride, indices in axes], start))


@operation("pad")
class Pad(Operation):
    """`padding` is (before, after) for each axis, and `value` a real number."""

    traits = MOVE | Trait.FOLDS | Trait.ONE_SCALE
    defaults = {"value": 0.0}

    def shape(self, x: Shape, *, padding: tuple[Pair, ...], value: float) -> Shape:
        require(len(padding) == len(x) and all(min(pair) >= 0 for pair in padding), "the padding does not suit it")
        return tuple(extent + sum(pair) for extent, pair in zip(x, padding, strict=True))

    def evaluate(self, x: np.ndarray, *, padding: tuple[Pair, ...], value: float) -> np.ndarray:
        return np.pad(x, padding, constant_values=value)

    def steps(self, emitter: Emitter, node: Node) -> None:
        (x,), out = node.inputs, node.output
        filler = constant(out.type.elements(np.array(node["value"])), out.type)
        copy(emitter, node, (out.size,), Walk(filler, [0]), Walk(out, [1]))
        start = sum(stride * before for stride, (before, _) in zip(strides(out.shape), node["padding"], strict=True))
        copy(emitter, node, x.shape, whole(x), Walk(out, strides(out.shape), start))


@operation("concatenate")
class Concatenate(Operation):
    traits = Pad.traits | Trait.COMMUTES

    def shape(self, *parts: Shape, axis: int) -> Shape:
        require(parts and all(0 <= axis < len(part) for part in parts), f"there is no axis {axis}")
        require(len({part[:axis] + part[axis + 1 :] for part in parts}) == 1, "their other axes differ")
        return (*parts[0][:axis], sum(part[axis] for part in parts), *parts[0][axis + 1 :])

    def evaluate(self, *parts: np.ndarray, axis: int) -> np.ndarray:
        return np.concatenate(parts, axis)

    def steps(self, emitter: Emitter, node: Node) -> None:
        out, axis, start = node.output, node["axis"], 0
        for part in node.inputs:
            copy(emitter, node, part.shape, whole(part), Walk(out, strides(out.shape), start))
            start += math.prod(part.shape[axis:])
