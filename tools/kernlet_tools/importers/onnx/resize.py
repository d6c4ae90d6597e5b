"""ONNX's Resize, and the Upsample that came before it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernlet_tools import limits
from kernlet_tools.graph import INDEX, constant
from kernlet_tools.importers.onnx.tensors import OPERATORS, Builder, Tensor, operator, require

_COORDINATES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn")
_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
}


@operator("Resize")
def _resize(
    b: Builder,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    axes: Any = None,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    keep_aspect_ratio_policy: str = "stretch",
    antialias: int = 0,
    cubic_coeff_a: float = 0,  # This and the rest concern only the modes that are refused.
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
) -> Tensor:
    coordinates = coordinate_transformation_mode
    if b.opset < 11:  # It then took the scales second, and had no other coordinates.
        scales, coordinates, nearest_mode = roi, "asymmetric", ""
    require(mode in ("nearest", "linear"), f"mode={mode!r}", "resize with mode='bilinear' or 'nearest'")
    require(keep_aspect_ratio_policy == "stretch", f"the policy {keep_aspect_ratio_policy!r}", "give the exact sizes")
    known = coordinates in _COORDINATES[: 4 + (mode == "nearest")]
    require(known, f"{coordinates} coordinates", "use half_pixel, align_corners or asymmetric")
    given, axes = sizes or scales, [x.axis(axis) for axis in axes or range(x.rank)]
    if given is None or given.shape != (len(axes),) or not np.all(given.data > 0):
        raise ValueError("it needs a positive scale or size for each axis")
    extents = np.array([x.shape[axis] for axis in axes], np.float32)
    factors = given.data.astype(np.float32) / extents if sizes else given.data
    counts = given.data if sizes else extents * factors
    if np.array_equal(counts.astype(int), extents):  # PyTorch and ONNX Runtime then copy, whatever the scales.
        return x
    changes = {
        axis: (int(count), factor) for axis, count, factor in zip(axes, counts, factors, strict=True) if factor != 1
    }
    if mode == "linear":
        require(not antialias or factors.min() >= 1, "antialias=1", "resize with antialias=False")
        return _linear(b, x, changes, coordinates)
    for axis, (count, factor) in changes.items():
        limits.check_shape([count])
        rounding = _ROUNDINGS[nearest_mode or ("floor" if factor > 1 else "ceil")]
        x = _nearest(b, x, axis, rounding(_places(x.shape[axis], count, factor, coordinates)))
    return x


OPERATORS["Upsample"] = lambda b, x, scales, *, mode="nearest": _resize(
    b, x, scales if isinstance(scales, Tensor) else Tensor.of(scales), mode=mode
)


def _places(extent: int, count: int, factor: np.float32, coordinates: str) -> np.ndarray:
    """Where the output's pixels lie in the input. In float32, since that decides the ties."""
    places = np.arange(count, dtype=np.float32)
    if coordinates == "align_corners" or (coordinates, count) == ("pytorch_half_pixel", 1):
        return places * (extent - 1) / max(count - 1, 1)
    return (
        places / factor
        if coordinates == "asymmetric"
        else (places + 0.5) / factor - 0.5 * coordinates.endswith("pixel")
    )


def _nearest(b: Builder, x: Tensor, axis: int, places: np.ndarray) -> Tensor:
    extent, places = x.shape[axis], places.clip(0, x.shape[axis] - 1).astype(int)
    if np.array_equal(places, np.arange(extent).repeat(len(places) // extent)):
        return b.repeat(x, [len(places) // extent if each == axis else 1 for each in range(x.rank)], each=True)
    return Tensor.stored(b.add("gather", b.arrange(x), constant(places, INDEX), axis=x.order.index(axis)), x.order)


def _linear(b: Builder, x: Tensor, changes: dict[int, tuple[int, Any]], coordinates: str) -> Tensor:
    require(
        len(changes) <= 2 and 0 not in changes, "interpolation over the batch or three axes", "resize in 1-D or 2-D"
    )
    order = (0, *sorted(changes), *(axis for axis in x.order if axis and axis not in changes))
    sides = [(1, 1, 1.0)] * (2 - len(changes))
    for axis, (count, factor) in sorted(changes.items()):
        step = (x.shape[axis] - 1) / max(count - 1, 1) if coordinates == "align_corners" else 1 / float(factor)
        sides.append((x.shape[axis], count, 0 if (coordinates, count) == ("pytorch_half_pixel", 1) else step))
    (height, width), size, steps = zip(*sides, strict=True)
    image = b.arrange(x, order, (x.shape[0], height, width, x.value.size // (x.shape[0] * height * width)))
    resized = b.add("bilinear", image, size=size, step=steps, centres=coordinates.endswith("half_pixel"))
    return Tensor(resized, tuple(changes.get(axis, (extent,))[0] for axis, extent in enumerate(x.shape)), order)
