"""Writes out a sparse tensor whole. Each axis, and each axis within a block, is stored dense or as compressed rows."""

from typing import Any

import numpy as np
import tflite

from kernlet_tools import limits

_VECTORS = {1: "Int32Vector", 2: "Uint16Vector", 3: "Uint8Vector"}  # By the schema's SparseIndexVector


def densified(stored: np.ndarray, shape: tuple[int, ...], sparsity: Any) -> np.ndarray:
    limits.check_shape(shape)
    order = sparsity.TraversalOrderAsNumpy().tolist()
    blocked = sparsity.BlockMapAsNumpy().tolist() if sparsity.BlockMapLength() else []
    levels = {axis: sparsity.DimMetadata(position) for position, axis in enumerate(order)}
    if sorted(order) != list(range(len(shape) + len(blocked))) or sparsity.DimMetadataLength() != len(order):
        raise ValueError("a sparse tensor's axes are wrong")
    places = np.zeros((len(order), 1), int)  # A column for each part found so far
    for axis, level in levels.items():
        if level.Format() == tflite.DimensionType.DENSE:
            limits.check_shape((places.shape[1], level.DenseSize()))
            counts, indices = level.DenseSize(), np.tile(np.arange(level.DenseSize()), places.shape[1])
        else:
            counts = np.diff(_numbers(level.ArraySegmentsType(), level.ArraySegments()))
            indices = _numbers(level.ArrayIndicesType(), level.ArrayIndices())
            if counts.sum() != len(indices):
                raise ValueError("a sparse tensor's rows do not match its indices")
        places = places.repeat(counts, 1)
        places[axis] = indices
    for inner, axis in enumerate(blocked, len(shape)):
        places[axis] = places[axis] * levels[inner].DenseSize() + places[inner]
    dense = np.zeros(shape, stored.dtype)
    dense.ravel()[np.ravel_multi_index(tuple(places[: len(shape)]), shape)] = stored.reshape(places.shape[1])
    return dense


def _numbers(kind: int, stored: Any) -> np.ndarray:
    vector = getattr(tflite, _VECTORS[kind])()
    vector.Init(stored.Bytes, stored.Pos)
    return np.array(vector.ValuesAsNumpy() if vector.ValuesLength() else [], int)
