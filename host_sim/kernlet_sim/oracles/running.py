"""The pools and dense layers that take their input's rows as they come. These are what the last row leaves in `out`."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from kernlet._operators.int16 import MAXIMUM, MEAN

from kernlet_sim import oracles
from kernlet_sim.oracles.fixed_point import rescale, wrap


def whole_records(records: np.ndarray, height: int, inputs: int, floats: bool) -> np.ndarray:
    """From a running dense layer's [height · outputs, byte] records to an ordinary one's."""
    head, size = (4, 4 * inputs) if floats else (12, inputs)
    rows = records.reshape(height, -1, records.shape[1])
    weights = np.hstack(list(rows[:, :, head : head + size]))
    return np.hstack([rows[0 if floats else -1, :, :head], np.pad(weights, ((0, 0), (0, -weights.shape[1] % 4)))])


def _at_the_start(p: Any, out: np.ndarray, results: np.ndarray) -> np.ndarray:
    words = np.zeros_like(out)
    results = results.reshape(len(out), -1)
    words.view(f"i{p.size}")[:, : results.shape[1]] = results
    return words


def _pool(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    places = p.height * p.count
    x = a.reshape(-1, places, p.inner).astype(np.int64)
    total = wrap((x.max(1) if p.function == MAXIMUM else x.sum(1)) + p.bias)
    if p.function == MEAN:
        total = np.sign(total) * ((np.abs(total) + places // 2) // places)
    elif p.function != MAXIMUM:
        total = rescale(total, p.multiplier, p.shift)
    return _at_the_start(p, out, np.clip(total + p.out_zero_point, p.low, p.high))


def _pool_f32(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    x = a.reshape(-1, p.height * p.count, p.inner)
    divisor, low, high = np.array([p.divisor, p.low, p.high], np.int32).view(np.float32)
    return np.clip((x.max(1) if p.function == MAXIMUM else x.sum(1, float)) / divisor, low, high)


def _dense(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    records, inputs = whole_records(b, p.height, p.inputs, floats=False), p.height * p.inputs
    if p.size == 1:
        layer = SimpleNamespace(**vars(p) | {"inputs": inputs})
        return _at_the_start(p, out, oracles.table()["dense_i8"](layer, out, a, records))
    ones = "height width out_height out_width kernel_height kernel_width stride_y stride_x dilation_y dilation_x"
    window = dict.fromkeys(ones.split(), 1) | {"pad_top": 0, "pad_left": 0, "channels": inputs, "depth": inputs}
    layer = SimpleNamespace(**vars(p) | window, out_channels=p.outputs, group_outputs=p.outputs)
    return _at_the_start(p, out, oracles.table()["conv_i16"](layer, out, a, records))


def _dense_f32(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return oracles.table()["dense_f32"](p, out, a, whole_records(b, p.height, p.inputs, floats=True))


ORACLES = {
    "running_pool": _pool,
    "running_pool_f32": _pool_f32,
    "running_dense": _dense,
    "running_dense_f32": _dense_f32,
}
