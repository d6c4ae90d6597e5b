"""Small layers that between them take every loop of the vector kernels, and so every vector instruction."""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from kernlet import _operators
from kernlet._operators import int8
from kernlet_native.variants import Layer

INPUT_BYTES = 2048  # enough for each trial's `a`, which is the same noise for all

_X = 0.02, -7
_RELU, _SIGNED = (0.03, -100, -100, 120), (0.03, 11, -128, 127)
_PADDED = (1, 1), (1, 1)
# Image, output channels, window, stride. The depths take each length of a first chunk, and a second chunk.
_CONVOLUTIONS = [
    ((5, 5, 16), 16, (1, 1), (1, 1)),
    ((6, 7, 3), 12, (3, 3), (2, 2)),
    ((3, 3, 48), 8, (1, 1), (1, 1)),
    ((4, 4, 16), 8, (2, 2), (1, 1)),
    ((4, 5, 8), 8, (3, 3), (1, 1)),
    ((2, 2, 192), 8, (1, 1), (1, 1)),
]


@dataclass(frozen=True)
class Trial:
    layer: Layer
    b: bytes
    out_bytes: int
    offset: int = 0  # of `a` and `out`, from 16-byte alignment


def noise(size: int) -> bytes:
    return np.random.default_rng(size).bytes(size)


def trials() -> Iterator[Trial]:
    for index, (image, outputs, kernel, stride) in enumerate(_CONVOLUTIONS):
        window = _operators.window(image, outputs, kernel, stride, padding=_PADDED)
        yield _layer(int8.conv(window, _X, _SIGNED if index % 2 else _RELU), math.prod(kernel) * image[2])
    for kernel, out, offset, band in ((3, 3), _RELU, 0, 0), ((2, 5), _SIGNED, 4, 0), ((3, 3), _SIGNED, 0, 1):
        window = _operators.window((6, 7, 16), 16, kernel, padding=_PADDED)
        yield _layer(int8.conv(window, _X, out, depthwise=True), math.prod(kernel), offset, band)
    # Halving single bytes gives exact ties, where an error in the lowest digits shows.
    halves = b"".join(struct.pack("<4i", channel, 1 << 30, -2 - channel % 3, 1) for channel in range(8))
    yield _trial(int8.conv(_operators.window((8, 16, 1), 8, (1, 1)), _X, (1, -20, -128, 127)), halves)
    for zero_point in -128, 5:
        yield _layer(int8.dense(3, 100, 12, (_X[0], zero_point), _SIGNED), 100)
    for op in "max_pool_i8", "average_pool_i8":
        window = _operators.window((6, 7, 16), 16, (3, 3), (2, 2), padding=_PADDED)
        yield _trial(int8.pool(op, window, _RELU), b"")
    yield _trial(int8.add(_operators.broadcast([1024], [1024])[1], _X, (0.013, 20), _RELU), noise(1024))


def _layer(step: _operators.Step, depth: int, offset: int = 0, band: int = 0) -> Trial:
    """Records with every size of weight and a spread of shifts. Outside a chain, the last channel is an odd one."""
    random = np.random.default_rng(depth)
    records = np.zeros((step.channels, step.record // 4), "<i4")
    records.view(np.int8)[:, 12 : 12 + depth] = random.integers(-128, 128, (step.channels, depth))
    right = random.integers(0, 5, step.channels) + 5 + depth.bit_length() // 2
    right[-1] += 0 if band else 10
    records[:, 0] = random.integers(-100 << right, 100 << right)
    records[:, 1], records[:, 2] = random.integers(1 << 30, 1 << 31, step.channels), -right
    return _trial(step, records.tobytes(), offset, band)


def _trial(step: _operators.Step, b: bytes, offset: int = 0, band: int = 0) -> Trial:
    p = dict(zip(int8.FIELDS[step.operator].split(), step.params, strict=True))
    row = p.get("outputs") or p.get("inner") or p["out_width"] * p["out_channels"]
    layer = Layer(step.operator, p, step.rows, 0, b if step.channels else b"", step.channels, band)
    return Trial(layer, b, step.rows * row, offset)
