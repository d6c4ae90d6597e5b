"""The Fourier transform of real frames, composed of dense layers."""

import math
from typing import Any

import numpy as np

from kernlet_tools import limits
from kernlet_tools.graph import FLOAT, Graph, Value, constant, variable

_LONGEST_DIRECT = 64  # Longer transforms take two stages, whose weights and MACs grow far more slowly.


def framed(graph: Graph, x: Value, start: int, count: int, length: int, hop: int, name: str = "") -> Value:
    """From [signal, sample] to [signal, count, length], by one strided copy. The frames may overlap."""
    frames = variable((x.shape[0], count, length), x.type)
    source, target = (start, (x.shape[1], hop, 1), 0), (0, (count * length, length, 1), 0)
    graph.add("copy", frames, x, name=name, block=frames.shape, source=source, target=target)
    return graph.add("read", frames, name=name)


def rfft(graph: Graph, x: Value, length: int, name: str = "", looping: bool = False) -> tuple[Value, Value]:
    """The real and imaginary parts along the last axis, which is first cut or padded to `length`.

    `looping` says that a loop is open, so that the frames cannot have one of their own.
    """
    limits.check_shape((length, 2))
    shape, count = (*x.shape[:-1], length // 2 + 1), math.prod(x.shape[:-1])
    frames = graph.slice(graph.reshape(x, (count, x.shape[-1])), 1, range(min(length, x.shape[-1])))
    if length <= _LONGEST_DIRECT or count == 1 or looping:
        parts = _transform(graph, frames, length, name)
    else:  # One frame at a time, since the stages take several times a frame's memory.
        results = variable((count, 2, shape[-1]), FLOAT)
        each: dict[str, Any] = {"name": name, "axis": 0, "indices": range(count)}
        with graph.loop(count) as turn:
            frame = graph.reshape(graph.add("take", frames, turn, **each), (1, frames.shape[1]))
            graph.add(
                "put", results, graph.reshape(_transform(graph, frame, length, name), (2, shape[-1])), turn, **each
            )
        parts = graph.add("read", results, name=name)
    real, imaginary = (graph.reshape(graph.slice(parts, 1, range(part, part + 1)), shape) for part in (0, 1))
    return real, imaginary


def _transform(graph: Graph, frames: Value, length: int, name: str) -> Value:
    """To [frame, real or imaginary, bin]. Two stages see the samples as a matrix, as Cooley and Tukey's do."""

    def dense(x: Value, weights: np.ndarray) -> Value:
        return graph.add("dense", x, constant(weights, FLOAT), constant(np.zeros(len(weights)), FLOAT), name=name)

    def transposed(x: Value, shape: tuple[int, ...], order: tuple[int, ...]) -> Value:
        return graph.add("transpose", graph.reshape(x, (count, *shape)), name=name, order=(0, *order))

    def times(x: Value, factors: list[np.ndarray]) -> Value:
        return graph.add("multiply", x, constant(np.stack(factors, 1), FLOAT), name=name)

    (count, samples), bins = frames.shape, length // 2 + 1
    rows = max(factor for factor in range(1, math.isqrt(length) + 1) if length % factor == 0)
    if length <= _LONGEST_DIRECT or rows == 1:
        turns = _turns(bins, samples, length)
        return graph.reshape(dense(frames, np.vstack([turns.real, turns.imag])), (count, 2, bins))
    columns = length // rows
    x = graph.add("pad", frames, name=name, padding=((0, 0), (0, length - samples)))
    turns = _turns(rows, rows, rows)
    x = dense(transposed(x, (rows, columns), (2, 1)), np.vstack([turns.real, turns.imag]))
    x = transposed(x, (columns, 2, rows), (3, 2, 1))
    turns, swapped = _turns(rows, columns, length), graph.slice(x, 2, range(1, -1, -1))
    x = graph.add("add", times(x, [turns.real] * 2), times(swapped, [-turns.imag, turns.imag]), name=name)
    turns = _turns(columns // 2 + 1, columns, columns)
    weights = np.block([[turns.real, -turns.imag], [turns.imag, turns.real]])
    x = transposed(dense(graph.reshape(x, (count, rows, 2 * columns)), weights), (rows, 2, len(turns)), (2, 3, 1))
    return graph.slice(graph.reshape(x, (count, 2, len(turns) * rows)), 2, range(bins))


def _turns(rows: int, columns: int, period: int) -> np.ndarray:
    limits.check_shape((2, rows, columns))
    return np.asarray(np.exp(-2j * np.pi / period * np.outer(np.arange(rows), np.arange(columns))).round(12))
