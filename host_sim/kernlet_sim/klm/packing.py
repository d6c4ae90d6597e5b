"""Weight records in their smaller, stored forms. Records are rows of bytes. See docs/steps.md."""

import numpy as np
from numpy.typing import NDArray

Records = NDArray[np.uint8]
PACKINGS = ("int4", "float16", "int8")
_HEAD = 12


def stored_size(packing: str, record: int) -> int:
    """The bytes that a record of `record` bytes takes in the file."""
    if packing == "int8":
        return 8 + (record // 4 + 2 & ~3)
    return _HEAD + (record - _HEAD + 7) // 8 * 4 if packing == "int4" else (record + 7) // 8 * 4


def pack(packing: str, records: Records) -> Records:
    """Pack records whose weights are multiples of 16 (int4) or of a scale (int8), or round float32 ones (float16)."""
    if packing == "float16":
        return _padded(records.view("<f4").astype("<f2").view(np.uint8), 4)
    if packing == "int8":
        weights = records.view("<f4")[:, 1:]
        with np.errstate(all="ignore"):
            scales = _scales(weights)
            steps = np.rint(weights / scales).astype(np.int8)
        return np.hstack([records[:, :4], scales.view(np.uint8), _padded(steps.view(np.uint8), 4)])
    weights = _padded(records[:, _HEAD:], 8).reshape(len(records), -1, 2, 4)
    packed = weights[:, :, 0] & 0xF0 | weights[:, :, 1] >> 4
    return np.hstack([records[:, :_HEAD], packed.reshape(len(records), -1)])


def expand(packing: str, stored: Records, record: int) -> Records:
    if packing == "float16":
        return np.ascontiguousarray(stored.view("<f2")[:, : record // 4], "<f4").view(np.uint8)
    if packing == "int8":
        weights = stored[:, 8 : 7 + record // 4].view(np.int8) * stored.view("<f4")[:, 1:2]
        return np.hstack([stored[:, :4], weights.view(np.uint8)])
    packed = stored[:, _HEAD:].reshape(len(stored), -1, 4)
    weights = np.stack([packed & 0xF0, packed << 4], axis=2).reshape(len(stored), -1)
    return np.hstack([stored[:, :_HEAD], weights[:, : record - _HEAD]])


def pack_exactly(packing: str, records: Records) -> Records | None:
    """The packed records, if they lose nothing and are no larger."""
    with np.errstate(over="ignore"):
        stored = pack(packing, records)
    exact = np.array_equal(expand(packing, stored, records.shape[1]), records)
    return stored if exact and stored.size <= records.size else None


def has_modest_scales(stored: Records) -> bool:
    """Whether int8-packed records expand to normal numbers, as the kernel assumes."""
    return bool(_is_modest(stored.view("<f4")[:, 1]).all())


def _is_modest(scales: np.ndarray) -> np.ndarray:
    return (scales >= 2.0**-126) & (scales <= 2.0**120)


def _scales(weights: np.ndarray) -> np.ndarray:
    """A column with a scale for each row whose int8 multiples give that row exactly, or else 1."""
    scales = np.ones((len(weights), 1), "<f4")
    peaks = np.abs(weights).max(1, keepdims=True).astype(float)
    unsolved = np.flatnonzero(peaks)
    for steps in range(128, 0, -1):  # in the row's largest weight
        guesses = weights[unsolved, :16] * (steps / peaks[unsolved])
        rows = unsolved[(np.abs(guesses - np.rint(guesses)) < 1e-3).all(1)]
        for ulps in 0, -1, 1:
            tried = ((peaks[rows] / steps).astype("<f4").view("<i4") + ulps).view("<f4")
            exact = (np.rint(weights[rows] / tried).clip(-128, 127) * tried == weights[rows]).all(1)
            exact &= _is_modest(tried[:, 0])
            scales[rows[exact]] = tried[exact]
            unsolved, rows = np.setdiff1d(unsolved, rows[exact]), rows[~exact]
        if not unsolved.size:
            break
    return scales


def _padded(rows: Records, multiple: int) -> Records:
    return np.pad(rows, ((0, 0), (0, -rows.shape[1] % multiple)))
