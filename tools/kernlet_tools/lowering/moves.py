"""Nodes that only move elements become views where they can, and strided copies elsewhere."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from kernlet._operators import moves, strides, walk
from kernlet_sim.klm.program import Loop

from kernlet_tools.graph import Node, Value, constant
from kernlet_tools.lowering.emitter import Emitter, Rule


class _Walk(NamedTuple):
    """A way through a value's elements. In a loop, it starts `turn` elements further on each time."""

    value: Value
    strides: Sequence[int]
    start: int = 0
    turn: int = 0


def _whole(value: Value) -> _Walk:
    if value.data is not None and value.size > 1 and len(set(value.data.tobytes())) == 1:
        return _Walk(constant(value.data.flat[0], value.type), [0] * len(value.shape))  # Takes no RAM
    return _Walk(value, strides(value.shape))


def _copy(emitter: Emitter, node: Node, shape: Sequence[int], source: _Walk, target: _Walk) -> None:
    if source.value.type.dtype != target.value.type.dtype:
        raise ValueError(f"it mixes {source.value.type.dtype} with {target.value.type.dtype}")
    size, count = target.value.type.itemsize, math.prod(shape)
    starts, turns = (source.start, target.start), (source.turn, target.turn)
    steps = moves.copies(size, shape, source.strides, target.strides, starts, turns)
    for step in steps:
        turn = node.inputs[-1] if any(turns) else None
        emitter.step(node, step, target.value, source.value, turn, cost=10 * count * size / step.params[0] / len(steps))


def _gather(emitter: Emitter, node: Node, source: _Walk) -> None:
    """Fill the output from `source`, or let it be a view if its elements lie there in order and aligned."""
    out, offset = node.output, source.start * node.output.type.itemsize
    target = _whole(out)
    if not source.turn and offset % 4 == 0 and walk(out.shape, source.strides, target.strides) == [(out.size, 1, 1)]:
        emitter.view(out, source.value, offset)
    else:
        _copy(emitter, node, out.shape, source, target)


def _reshape(emitter: Emitter, node: Node) -> None:
    emitter.view(node.output, node.inputs[0])


def _duplicate(emitter: Emitter, node: Node) -> None:
    _copy(emitter, node, node.output.shape, _whole(node.inputs[-1]), _whole(node.output))


def _broadcast(emitter: Emitter, node: Node) -> None:
    (x,) = node.inputs
    _gather(emitter, node, _Walk(x, [0] * (len(node.output.shape) - len(x.shape)) + strides(x.shape)))


def _transpose(emitter: Emitter, node: Node) -> None:
    (x,) = node.inputs
    _gather(emitter, node, _Walk(x, [strides(x.shape)[axis] for axis in node["order"]]))


def _slice(emitter: Emitter, node: Node) -> None:
    (x,) = node.inputs
    axes = list(zip(strides(x.shape), node["ranges"], strict=True))
    start = sum(stride * indices.start for stride, indices in axes)
    _gather(emitter, node, _Walk(x, [stride * indices.step for stride, indices in axes], start))


def _pad(emitter: Emitter, node: Node) -> None:
    (x,), out = node.inputs, node.output
    filler = constant(out.type.elements(np.array(node["value"])), out.type)
    _copy(emitter, node, (out.size,), _Walk(filler, [0]), _Walk(out, [1]))
    start = sum(stride * before for stride, (before, _) in zip(strides(out.shape), node["padding"], strict=True))
    _copy(emitter, node, x.shape, _whole(x), _Walk(out, strides(out.shape), start))


def _concatenate(emitter: Emitter, node: Node) -> None:
    out, axis, start = node.output, node["axis"], 0
    for part in node.inputs:
        _copy(emitter, node, part.shape, _whole(part), _Walk(out, strides(out.shape), start))
        start += math.prod(part.shape[axis:])


def _at_turn(node: Node) -> _Walk:
    others, indices = strides(node.inputs[0].shape), node["indices"]
    stride = others.pop(node["axis"])
    return _Walk(node.inputs[0], others, indices.start * stride, indices.step * stride)


def _take(emitter: Emitter, node: Node) -> None:
    _copy(emitter, node, node.output.shape, _at_turn(node), _whole(node.output))


def _put(emitter: Emitter, node: Node) -> None:
    _copy(emitter, node, node.inputs[1].shape, _whole(node.inputs[1]), _at_turn(node))


def _stored_copy(emitter: Emitter, node: Node) -> None:
    sides = zip(node.inputs, (node["target"], node["source"]), strict=False)
    target, source = (_Walk(value, steps, start, turn) for value, (start, steps, turn) in sides)
    _copy(emitter, node, node["block"], source, target)


def _loop(emitter: Emitter, node: Node) -> None:
    _copy(emitter, node, (), _whole(constant(0, node.output.type)), _whole(node.output))
    emitter.loop_start = len(emitter.program.steps), node["times"]


def _end_loop(emitter: Emitter, node: Node) -> None:
    emitter.step(node, moves.count(1), node.output, cost=0)
    first, times = emitter.loop_start
    emitter.program.loops.append(Loop(first, len(emitter.program.steps), times))


RULES: dict[str, Rule] = {
    "reshape": _reshape,
    "broadcast": _broadcast,
    "transpose": _transpose,
    "slice": _slice,
    "pad": _pad,
    "concatenate": _concatenate,
    "read": _duplicate,
    "assign": _duplicate,
    "take": _take,
    "put": _put,
    "copy": _stored_copy,
    "loop": _loop,
    "end_loop": _end_loop,
}
