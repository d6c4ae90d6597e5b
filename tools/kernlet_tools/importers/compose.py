"""Layers that both formats have, and that kernlet builds from simpler operations. Images are channels-last."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kernlet_tools import limits
from kernlet_tools.graph import Graph, Type, Value


def pick(graph: Graph, x: Value, axis: int, indices: Sequence[int], name: str = "") -> Value:
    """Any constant indices along an axis, as a join of evenly spaced runs."""
    runs: list[range] = []
    for index in indices:
        last = runs[-1] if runs else None
        if last and index != last[-1] and (len(last) == 1 or index == last[-1] + last.step):
            runs[-1] = range(last.start, 2 * index - last[-1], index - last[-1])
        else:
            runs.append(range(index, index + 1))
            limits.check("operators", len(runs))
    whole = list(map(range, x.shape))
    parts = [graph.add("slice", x, name=name, ranges=(*whole[:axis], run, *whole[axis + 1 :])) for run in runs]
    return parts[0] if len(parts) == 1 else graph.add("concatenate", *parts, name=name, axis=axis)


def repeat(graph: Graph, x: Value, counts: Sequence[int], each: bool, name: str = "") -> Value:
    """Repeat along every axis: each element (aabb), or else the whole (abab)."""
    for axis, count in zip(range(len(x.shape)), counts, strict=True):
        outer, inner = math.prod(x.shape[: axis + each]), math.prod(x.shape[axis + each :])
        copies = graph.add("broadcast", graph.reshape(x, (outer, 1, inner)), name=name, shape=(outer, count, inner))
        x = graph.reshape(copies, (*x.shape[:axis], x.shape[axis] * count, *x.shape[axis + 1 :]))
    return x


def prelu(graph: Graph, x: Value, slopes: Value, name: str = "") -> Value:
    below = graph.add("multiply", graph.add("clamp", x, name=name, clamp=(-math.inf, 0)), slopes, name=name)
    return graph.add("add", below, graph.add("clamp", x, name=name, clamp=(0, math.inf)), name=name)


def lstm_update(
    add: Callable[..., Value], gates: Sequence[Value], memory: Value, squash: Callable[[Value], Value], **limit: Any
) -> list[Value]:
    """The next hidden and cell states, from the activated input, forget, candidate and output gates."""
    enter, keep, candidate, leave = gates
    memory = add("add", add("multiply", keep, memory), add("multiply", enter, candidate), **limit)
    return [add("multiply", leave, squash(memory)), memory]


def depth_to_space(graph: Graph, x: Value, block: Sequence[int], name: str = "", by_channel: bool = False) -> Value:
    """Spread each pixel over a block. Its channels are [y][x][channel], or [channel][y][x] if `by_channel`."""
    (batch, height, width, channels), (rows, columns) = x.shape, block
    depth = channels // (rows * columns)
    parts, order = ((depth, *block), (0, 3, 1, 4, 2)) if by_channel else ((*block, depth), (0, 2, 1, 3, 4))
    spread = graph.add("transpose", graph.reshape(x, (batch * height, width, *parts)), name=name, order=order)
    return graph.reshape(spread, (batch, height * rows, width * columns, depth))


def space_to_depth(graph: Graph, x: Value, block: Sequence[int], name: str = "") -> Value:
    (batch, height, width, depth), (rows, columns) = x.shape, block
    blocks = graph.reshape(x, (batch * (height // rows), rows, width // columns, columns * depth))
    gathered = graph.add("transpose", blocks, name=name, order=(0, 2, 1, 3))
    return graph.reshape(gathered, (batch, height // rows, width // columns, rows * columns * depth))


def transposed_conv(
    graph: Graph, x: Value, weights: Value, bias: Value, strides: Sequence[int], crops: Sequence[range], **conv: Any
) -> Value:
    """A plain convolution, with a set of channels for each place within a stride, so that no MAC meets a zero.

    `weights` are [O, h, w, I]. `crops` are the rows and the columns to keep. `conv` has its name, type and clamp.
    """
    padding, kept = [], []
    for crop, extent, taps, stride in zip(crops, x.shape[1:3], weights.shape[1:3], strides, strict=True):
        reach = -(-taps // stride) - 1
        skipped = min(crop.start // stride, reach)
        padding.append((reach - skipped, max(-(-crop.stop // stride) - extent, 0)))
        kept.append(range(crop.start - skipped * stride, crop.stop - skipped * stride))
    phases, biases = _phases(np.asarray(weights.data), *strides), np.tile(np.asarray(bias.data), math.prod(strides))
    coarse = graph.add("conv", x, _tiled(weights, phases), _tiled(bias, biases), padding=tuple(padding), **conv)
    fine = depth_to_space(graph, coarse, strides, coarse.name)
    return graph.add("slice", fine, name=coarse.name, ranges=(range(x.shape[0]), *kept, range(bias.size)))


def _phases(weights: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """From [O, h, w, I] to [rows·columns·O, ⌈h / rows⌉, ⌈w / columns⌉, I], with each window reversed."""
    outputs, height, width, inputs = weights.shape
    limits.check_shape((outputs, height + rows, width + columns, inputs))
    weights = np.pad(weights, ((0, 0), (0, -height % rows), (0, -width % columns), (0, 0)))
    weights = weights.reshape(outputs, -(-height // rows), rows, -1, columns, inputs)[:, ::-1, :, ::-1]
    weights = weights.transpose(2, 4, 0, 1, 3, 5)
    return weights.reshape(-1, *weights.shape[3:])


def _tiled(value: Value, data: np.ndarray) -> Value:
    def tiled(type: Type) -> Type:
        by_channel = isinstance(type.scale, tuple)
        return replace(type, scale=type.scale * (len(data) // len(type.scale))) if by_channel else type

    return replace(value, shape=data.shape, data=data, type=tiled(value.type), grid=value.grid and tiled(value.grid))
