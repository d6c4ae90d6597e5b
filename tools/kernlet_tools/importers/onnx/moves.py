"""ONNX's operators that move elements, or only rename them."""

import math
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from kernlet_tools import limits
from kernlet_tools.importers import compose
from kernlet_tools.importers.onnx.tensors import OPERATORS, Builder, Tensor, integers, number, operator, require

_NHWC = (0, 2, 3, 1)

OPERATORS["Identity"] = lambda b, x: x


@operator("Dropout")
def _dropout(b: Builder, x: Tensor, ratio: Any = None, training_mode: Any = None, *, seed: int = 0) -> Tensor:
    require(not number(training_mode, 0), "training mode", "call model.eval() before exporting")
    return x


@operator("Reshape")
def _reshape(b: Builder, x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    extents = [x.shape[axis] if not extent and not allowzero else extent for axis, extent in enumerate(integers(shape))]
    if extents.count(-1) == 1:
        extents[extents.index(-1)] = x.value.size // -math.prod(extents)
    return b.reshape(x, extents)


@operator("Flatten")
def _flatten(b: Builder, x: Tensor, *, axis: int = 1) -> Tensor:
    axis = axis if axis == x.rank else x.axis(axis)
    return b.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@operator("Squeeze")
def _squeeze(b: Builder, x: Tensor, axes: Any = None) -> Tensor:
    gone = {x.axis(axis) for axis in integers(axes or ())} or {i for i, extent in enumerate(x.shape) if extent == 1}
    return b.reshape(x, [extent for axis, extent in enumerate(x.shape) if axis not in gone])


@operator("Unsqueeze")
def _unsqueeze(b: Builder, x: Tensor, axes: Any) -> Tensor:
    return b.reshape(x, np.expand_dims(np.broadcast_to(0, x.shape), integers(axes)).shape)


@operator("Transpose")
def _transpose(b: Builder, x: Tensor, *, perm: Any = None) -> Tensor:
    return x.transposed(range(x.rank)[::-1] if perm is None else perm)


@operator("Concat")
def _concat(b: Builder, *parts: Tensor, axis: int) -> Tensor:
    return b.concatenate(parts, parts[0].axis(axis))


@operator("Split")
def _split(b: Builder, x: Tensor, split: Any = None, *, axis: int = 0, num_outputs: int | None = None) -> list[Tensor]:
    axis = x.axis(axis)
    extent = x.shape[axis]
    if split is None:
        count = b.output_count if num_outputs is None else num_outputs
        bounds = [min(extent, -(-extent // count) * part) for part in range(b.output_count + 1)]
    else:
        bounds = [0, *accumulate(integers(split))]
    if bounds[-1] != extent or bounds != sorted(bounds):
        raise ValueError(f"its parts do not add up to {extent}")
    return [b.slice(x, {axis: range(start, stop)}) for start, stop in pairwise(bounds)]


@operator("Slice")
def _slice(b: Builder, x: Tensor, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Tensor:
    count = len(integers(starts))
    ranges = {}
    columns = (integers(axes or range(count)), integers(starts), integers(ends), integers(steps or [1] * count))
    for axis, start, end, step in zip(*columns, strict=True):
        extent = x.shape[x.axis(axis)]
        ranges[x.axis(axis)] = range(extent)[max(start, -extent) : end : step]
    return b.slice(x, ranges)


@operator("Pad")
def _pad(b: Builder, x: Tensor, pads: Any, value: Any = None, axes: Any = None, *, mode: str = "constant") -> Tensor:
    amounts = integers(pads)
    half = len(amounts) // 2
    sides = dict(
        zip(map(x.axis, integers(axes or range(x.rank))), zip(amounts[:half], amounts[half:], strict=True), strict=True)
    )
    x = b.slice(x, {axis: range(max(0, -low), x.shape[axis] + min(0, high)) for axis, (low, high) in sides.items()})
    padding = [(max(0, low), max(0, high)) for low, high in (sides.get(axis, (0, 0)) for axis in range(x.rank))]
    limits.check_shape([extent + sum(pair) for extent, pair in zip(x.shape, padding, strict=True)])
    if mode == "constant":
        padded = b.add("pad", b.arrange(x), padding=x.as_stored(padding), value=number(value, 0))
        return Tensor.stored(padded, x.order)
    require(mode in ("reflect", "edge", "wrap"), f"mode={mode!r}", "use constant, reflect, edge or wrap")
    for axis, pair in enumerate(padding):
        x = b.pick(x, axis, np.pad(np.arange(x.shape[axis]), pair, mode).tolist())  # type: ignore[call-overload]
    return x


@operator("Expand")
def _expand(b: Builder, x: Tensor, shape: Any) -> Tensor:
    whole = np.broadcast_shapes(x.shape, tuple(integers(shape)))
    x = b.reshape(x, (1,) * (len(whole) - x.rank) + x.shape)
    if x.shape == whole:
        return x
    return Tensor.stored(b.add("broadcast", b.arrange(x), shape=x.as_stored(whole)), x.order)


@operator("Tile")
def _tile(b: Builder, x: Tensor, repeats: Tensor) -> Tensor:
    return b.repeat(x, integers(repeats), each=False)


@operator("DepthToSpace")
def _depth_to_space(b: Builder, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    require(mode in ("DCR", "CRD"), f"mode={mode!r}", "use DCR or CRD")
    spread = compose.depth_to_space(b.graph, b.arrange(x, _NHWC), (blocksize, blocksize), b.name, mode == "CRD")
    return Tensor.stored(spread, _NHWC)


@operator("SpaceToDepth")
def _space_to_depth(b: Builder, x: Tensor, *, blocksize: int) -> Tensor:
    return Tensor.stored(compose.space_to_depth(b.graph, b.arrange(x, _NHWC), (blocksize, blocksize), b.name), _NHWC)
