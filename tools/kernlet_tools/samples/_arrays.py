"""Reads .npy and .npz files."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from kernlet_tools.errors import KernletError
from kernlet_tools.frontends.target import Target
from kernlet_tools.samples import _sensors
from kernlet_tools.samples._batch import Reading, Samples

_INPUT_KEYS = ("inputs", "input", "x", "X", "images", "features", "data", "arr_")
_LABEL_KEYS = ("labels", "label", "y", "Y", "targets", "target")


def load(path: Path) -> dict[str, np.ndarray]:
    """The arrays in a file, by name."""
    with path.open("rb") as file:
        try:
            found: Any = np.load(file, allow_pickle=False)
            return {"": found} if isinstance(found, np.ndarray) else {key: np.asarray(found[key]) for key in found}
        except Exception as error:  # numpy and zipfile raise a dozen kinds for a bad header
            raise KernletError(
                "it is damaged, encrypted, holds Python objects or is not a NumPy file: "
                "write it with numpy.save or numpy.savez"
            ) from error


def read_arrays(path: Path, reading: Reading) -> Samples:
    arrays = load(path)
    targets = reading.targets
    keys = _input_keys(arrays, targets)
    label_key = next((key for key in _LABEL_KEYS if key in arrays and key not in (keys or ())), None)
    if keys is None and len(targets) == 1 and len(rest := [key for key in arrays if key != label_key]) == 1:
        keys = rest
    if keys is None:
        return _read_each(arrays, reading)
    batches = [_batch(arrays[key], target, reading) for key, target in zip(keys, targets, strict=True)]
    if len({len(batch) for batch in batches}) > 1:
        counts = ", ".join(f"{key} has {len(batch)}" for key, batch in zip(keys, batches, strict=True))
        raise KernletError(f"every input needs the same number of samples, but {counts}")
    return Samples.numbered(batches, labels_of(arrays[label_key], len(batches[0])) if label_key else None)


def labels_of(array: np.ndarray, count: int) -> list[str | None] | None:
    """Names, class numbers (negative for none) or one-hot rows, as text. None for the targets of a regression."""
    if array.dtype.kind in "US":
        return [
            label.decode(errors="replace") if isinstance(label, bytes) else label for label in array.ravel().tolist()
        ]
    if array.dtype.kind not in "biuf" or np.any(array != np.floor(array * 1.0)):
        return None
    if array.ndim > 1 and array.size != count and array.shape[-1] > 1:
        rows = array.reshape(-1, array.shape[-1])
        if not (np.isin(rows, (0, 1)).all() and (rows.sum(1) == 1).all()):
            return None
        array = rows.argmax(1)
    return [f"{label:.0f}" if label >= 0 else None for label in array.ravel().tolist()]


def _input_keys(arrays: dict[str, np.ndarray], targets: list[Target]) -> list[str] | None:
    choices = [[target.name for target in targets]]
    for stem in _INPUT_KEYS:
        if len(targets) == 1:
            choices.append([stem])
        if stem != "arr_" or len(arrays) == len(targets):
            choices.append([f"{stem}{index}" for index in range(len(targets))])
    return next((keys for keys in choices if len(set(keys)) == len(targets) and set(keys) <= set(arrays)), None)


def _read_each(arrays: dict[str, np.ndarray], reading: Reading) -> Samples:
    """A file whose arrays all hold samples of the one input."""
    targets = reading.targets
    if len(targets) > 1 or not arrays or not all(_fits(array.shape, targets[0]) for array in arrays.values()):
        wanted = "x" if len(targets) == 1 else ", ".join(f"x{index}" for index in range(len(targets)))
        raise KernletError(
            f"it holds {', '.join(arrays) or 'no arrays'}: name the inputs {wanted} or as the model does "
            f"({', '.join(target.name for target in targets)}), and any true labels y"
        )
    parts = [Samples.numbered([_batch(array, targets[0], reading)]) for array in arrays.values()]
    for key, part in zip(arrays, parts, strict=True):
        part.names = [f":{key}{name}" for name in part.names]
    return Samples.join(parts)


def _batch(array: np.ndarray, target: Target, reading: Reading) -> np.ndarray:
    if array.dtype.kind not in "biuf" or not array.size:
        raise KernletError(f"expected numbers, but the array has dtype {array.dtype} and shape {array.shape}")
    if len(reading.targets) == 1 and (batch := _sensors.from_array(array, reading)) is not None:
        return batch
    if not _fits(array.shape, target):
        raise KernletError(f"the array's shape is {array.shape}: expected {target.shape}, or a batch of those")
    array = array.reshape(-1, *target.shape)
    dtype, scale = target.type.dtype, target.type.scale
    if array.dtype.kind in "bf":
        return reading.elements(array, target)
    if array.dtype.name == dtype:
        return array.astype(dtype, copy=False)
    if reading.kind:
        sensor = "uint8" if reading.kind == "image" else "int16"
        raise KernletError(
            f"the array is {array.dtype.name}: save the sensor's values as {sensor}, for the {reading.kind} front end, "
            "or finished real numbers as float32"
        )
    if array.itemsize > 1 and (scale is None or scale == 1 and not target.type.zero_point):
        return reading.elements(array, target)
    raw = "" if scale is None else f"raw values as {dtype}, or "
    raise KernletError(
        f"the array is {array.dtype.name} and the model's input is {dtype}, so its scale is unknown: "
        f"save {raw}real numbers as float32, or name a front end for a sensor's values"
    )


def _fits(shape: tuple[int, ...], target: Target) -> bool:
    """Whether the elements are in the input's order for certain: only axes of 1 differ, or one side is flat."""
    given, wanted = ([extent for extent in each if extent != 1] for each in (shape, target.shape))
    return any(
        sample == wanted or math.prod(sample) == target.size and min(len(sample), len(wanted)) <= 1
        for sample in (given, given[1:])
    )
