"""The tables that the int16 kernels interpolate in. Those of sigmoid and softmax equal TensorFlow Lite Micro's."""

from collections.abc import Callable
from typing import Any

import numpy as np


def _round(x: Any) -> Any:
    return np.trunc(x + np.copysign(0.5, x, dtype=float))


def _centred(at_knots: np.ndarray, between: np.ndarray) -> np.ndarray:
    """Move each knot by half of the error in the middle of the chord that starts at it."""
    errors = between - (at_knots[:-1] + at_knots[1:]) / 2
    return at_knots + np.append(errors / 2, 0)


def sigmoid() -> np.ndarray:
    """logistic(knot / 24) - 1/2, in units of 2^-16."""
    x = np.arange(255 * 2 + 1) / 48
    curve = 65536 / (1 + np.exp(-x)) - 32768
    right = np.append(np.rint(_centred(curve[::2], curve[1::2]))[:255], [32767, 32767])
    return np.concatenate([-right[:0:-1], right]).astype(np.int16)


def function(compute: Callable[[np.ndarray], np.ndarray], scale: float, out_scale: float) -> np.ndarray:
    """Of any function, with a knot at every 128th element."""
    with np.errstate(all="ignore"):
        curve = np.clip(np.nan_to_num(compute(np.arange(-512, 513) * 64.0 * scale) / out_scale), -1e6, 1e6)
    return np.clip(np.rint(_centred(curve[::2], curve[1::2])), -32768, 32767).astype(np.int16)


def softmax() -> np.ndarray:
    return np.concatenate([_softmax_part(np.exp, -10, 0), _softmax_part(lambda x: 1 / x, 1, 2)])


def _softmax_part(compute: Callable[[np.ndarray], np.ndarray], first: float, last: float) -> np.ndarray:
    curve = compute(np.linspace(first, last, 1025)).astype(np.float32) * np.float32(32768)
    knots = _round(curve[::2])
    chords = _round((curve[2::2] + knots[:-1].astype(np.float32)) / 2)
    knots[:-1] -= _round((chords - _round(curve[1::2])) / 2)
    return np.minimum(knots, 32767).astype(np.int16)
