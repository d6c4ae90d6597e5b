"""The operators that choose: by index, by rank, by decision trees, and among boxes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernlet_sim.oracles import operands

# In the order of binary_i32's operations
INTEGER_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "floor_divide": np.floor_divide,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "floor_mod": np.mod,
}


def clamped(indices: np.ndarray, count: int) -> np.ndarray:
    """A negative index counts from the end, and one that is still outside is the nearest that is not."""
    return np.clip(np.where(indices < 0, indices.astype(np.int64) + count, indices), 0, count - 1)


def ranked(x: np.ndarray, axis: int, largest: bool) -> np.ndarray:
    """Every index along the axis, the best first. The first of equals wins, and a NaN beats any number."""
    keys = -x.astype(float) if largest else x.astype(float)
    return np.asarray(np.lexsort((keys, ~np.isnan(keys)), axis))


def _gather(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    row, pick = np.ogrid[: p.rows, : p.picks]
    starts = row * p.b_row + clamped(a[:, row * p.a_row + pick], p.count) * p.b_entry
    places = (starts[..., None] + np.arange(p.size)).reshape(len(a), -1)
    tables = b.reshape(1, -1) if p.channels else b.view(np.uint8)
    return np.ascontiguousarray(np.take_along_axis(tables, places, 1)).view(out.dtype)


def _top_k(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return ranked(a.reshape(-1, p.count, p.inner), 1, p.largest)[:, : p.picks]


def _integers(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return list(INTEGER_FUNCTIONS.values())[p.operation](*operands(p, a, b))


def _trees(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    x, words, floats = a.reshape(-1, p.inputs), b.view("<u4").ravel().astype(np.int64), b.view("<f4").ravel()
    at = np.tile(np.arange(p.trees) * p.words, (len(x), 1))
    while (nodes := words[at]).any():
        values = np.take_along_axis(x, nodes >> 1 & 0x3FFF, 1)
        left = np.where(np.isnan(values), nodes & 1, values <= floats[at + 1])
        at += np.where(nodes, np.where(left, 2, nodes >> 15), 0)
    return np.asarray(floats[at[..., None] + 1 + np.arange(p.width)])


def suppress(
    boxes: np.ndarray, scores: np.ndarray, *, most: int, most_each: int, least: float, overlap: float
) -> np.ndarray:
    """For [box, 4] corners and [box, class] scores: `most` boxes, their scores, their classes, and how many count."""
    scores = np.where(scores >= least, scores, np.nan)
    if most_each:
        labels, places = (indices.ravel() for indices in np.indices(scores.T.shape))
    else:
        labels, places = np.argsort(-scores, 1, "stable")[:, 0], np.arange(len(scores))
    values = scores[places, labels]
    taken: list[int] = []
    for candidate in np.argsort(-values, kind="stable")[: np.count_nonzero(values >= least)]:
        rivals = [other for other in taken if not most_each or labels[other] == labels[candidate]]
        if len(rivals) < (most_each or most) and not _overlaps(
            boxes[places[candidate]], boxes[places[rivals]], overlap
        ):
            taken.append(candidate)
        if len(taken) == most:
            break
    parts = boxes[places[taken]], values[taken][:, None], labels[taken][:, None]
    return np.concatenate([*(np.pad(part, ((0, most - len(taken)), (0, 0))).ravel() for part in parts), [len(taken)]])


def _overlaps(box: np.ndarray, others: np.ndarray, limit: float) -> bool:
    shared = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0).prod(1)
    union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - shared
    with np.errstate(all="ignore"):
        return bool((shared / union > limit).any())


def _suppress(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    least, overlap = np.array([p.least, p.overlap], np.int32).view(np.float32)
    limits = {"most": p.most, "most_each": p.most_each, "least": least, "overlap": overlap}
    samples = zip(a.reshape(-1, p.count, 4), b.reshape(-1, p.count, p.columns)[..., -p.classes :], strict=True)
    return np.array([suppress(boxes, scores, **limits) for boxes, scores in samples])


ORACLES = {"gather": _gather, "top_k": _top_k, "binary_i32": _integers, "trees_f32": _trees, "suppress_f32": _suppress}
