"""Weight records in their smaller, stored forms. Records are rows of bytes. See docs/steps.md."""

import numpy as np
from numpy.typing import NDArray

Records = NDArray[np.uint8]
PACKINGS = ("int4", "float16")
_HEAD = 12


def stored_size(packing: str, record: int) -> int:
    """The bytes that a record of `record` bytes takes in the file."""
    return _HEAD + (record - _HEAD + 7) // 8 * 4 if packing == "int4" else (record + 7) // 8 * 4


def pack(packing: str, records: Records) -> Records:
    """Pack records whose weights are multiples of 16 (int4), or round float32 ones (float16)."""
    if packing == "float16":
        return _padded(records.view("<f4").astype("<f2").view(np.uint8), 4)
    weights = _padded(records[:, _HEAD:], 8).reshape(len(records), -1, 2, 4)
    packed = weights[:, :, 0] & 0xF0 | weights[:, :, 1] >> 4
    return np.hstack([records[:, :_HEAD], packed.reshape(len(records), -1)])


def expand(packing: str, stored: Records, record: int) -> Records:
    if packing == "float16":
        return np.ascontiguousarray(stored.view("<f2")[:, : record // 4], "<f4").view(np.uint8)
    packed = stored[:, _HEAD:].reshape(len(stored), -1, 4)
    weights = np.stack([packed & 0xF0, packed << 4], axis=2).reshape(len(stored), -1)
    return np.hstack([stored[:, :_HEAD], weights[:, : record - _HEAD]])


def _padded(rows: Records, multiple: int) -> Records:
    return np.pad(rows, ((0, 0), (0, -rows.shape[1] % multiple)))
