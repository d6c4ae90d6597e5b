"""What each operator computes, in numpy, written apart from the kernels.

Each module's ORACLES maps operators to functions of (p, out, a, b). `p` has the step's parameters and `rows` as
attributes. The tensors are [sample, element] arrays, and `b` is [channel, byte] where the step has records. A function
returns the new `out`, in any shape that has the samples first.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import numpy as np


@cache
def table() -> dict[str, Callable[..., np.ndarray]]:
    modules = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
    return {op: function for module in modules for op, function in getattr(module, "ORACLES", {}).items()}


def windows(p: Any, a: np.ndarray, outside: float) -> np.ndarray:
    """What a WINDOW sees: [sample, out y, out x, kernel y, kernel x, channel]."""
    return _seen(p, a, outside, _places)


def pooled(p: Any, a: np.ndarray, outside: float) -> np.ndarray:
    """Like windows(), but from each window's first place inside the image, and never larger than the image."""
    return _seen(p, a, outside, _places_inside)


def _seen(p: Any, a: np.ndarray, outside: float, places: Callable[..., np.ndarray]) -> np.ndarray:
    image = a.reshape(-1, p.height, p.width, p.channels)
    image = np.pad(image, ((0, 0), (0, 1), (0, 1), (0, 0)), constant_values=outside)
    ys = places(np.arange(p.out_height)[:, None] * p.stride_y - p.pad_top, p.kernel_height, p.dilation_y, p.height)
    xs = places(np.arange(p.out_width)[:, None] * p.stride_x - p.pad_left, p.kernel_width, p.dilation_x, p.width)
    return image[:, ys[:, None, :, None], xs[None, :, None, :]]


def _places(starts: np.ndarray, kernel: int, dilation: int, extent: int) -> np.ndarray:
    places = starts + np.arange(kernel) * dilation
    return np.where((places >= 0) & (places < extent), places, extent)


def _places_inside(starts: np.ndarray, kernel: int, dilation: int, extent: int) -> np.ndarray:
    firsts = np.where(starts < 0, starts % dilation, starts)
    places = _places(firsts, min(kernel, -(-extent // dilation)), dilation, extent)
    return np.where(places < starts + kernel * dilation, places, extent)


def window_sizes(p: Any) -> np.ndarray:
    """How many places of each window lie inside the image: [1, out y, out x, channel]."""
    return pooled(p, np.ones(p.height * p.width * p.channels, np.int8), 0).sum((3, 4), np.int64)


def operands(p: Any, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both operands of a BROADCAST, as [sample, rows, middle, inner]."""
    row, middle, inner = np.ogrid[: p.rows, : p.middle, : p.inner]
    return (
        a[:, row * p.a_row + middle * p.a_middle + inner * p.a_inner],
        b[:, row * p.b_row + middle * p.b_middle + inner * p.b_inner],
    )


def matrices(p: Any, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both operands of MATRICES, as [sample, batch, height, depth] and [sample, batch, depth, width]."""
    batch, row, k = np.ogrid[: p.rows // p.height, : p.height, : p.depth]
    left = a[:, batch * p.a_batch + row * p.depth + k]
    batch, k, column = np.ogrid[: p.rows // p.height, : p.depth, : p.width]
    return left, b[:, batch * p.b_batch + k * p.b_step + column * p.b_column]


def are_indices(real: np.ndarray) -> np.ndarray:
    """Which of these numbers int32 holds exactly."""
    with np.errstate(invalid="ignore"):
        return np.asarray(real.astype(np.int32) == real)


def quantize(real: np.ndarray, scale: Any, zero_point: int, dtype: str) -> np.ndarray:
    """The nearest elements, as TensorFlow Lite finds them: a float32 quotient, with ties away from zero."""
    with np.errstate(over="ignore"):
        steps = np.asarray(real.astype(np.float32) / np.asarray(scale, np.float32), np.float64)
    bounds = np.iinfo(dtype)
    nearest = np.trunc(np.nan_to_num(steps) + np.copysign(0.5, steps)) + zero_point
    return np.asarray(np.clip(nearest, bounds.min, bounds.max)).astype(dtype)
