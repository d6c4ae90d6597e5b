"""Sends a whole number that lies on a tree's threshold the way that scikit-learn does, after a scaler.

A threshold is half-way between two scaled training values, so the last bit of the scaling decides such a tie. The file
has only a rounded mean and a rounded reciprocal of the scale, but the thresholds themselves tell more.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import onnx

from kernlet_tools.importers.onnx.ml.trails import Trails, attributes

Scaling = Callable[[np.ndarray], np.ndarray]

_GAPS = np.arange(1, 17)[:, None] / 2  # from a threshold to the training values on either side of it
_CLEARLY = 1.1  # A fitted line explains a few more thresholds by chance.


class Feature:
    """One feature of a scaler, with those of the thresholds that stand for whole numbers or halves."""

    def __init__(self, offset: float, factor: float, thresholds: np.ndarray) -> None:
        self._offset, self._factor = float(offset), float(factor)
        raw = thresholds.astype(float) / factor + offset
        whole = np.abs(raw - np.round(2 * raw) / 2) < 1e-6 * (np.abs(raw) + abs(offset))
        self.thresholds, self._middles = thresholds[whole], np.round(2 * raw[whole]) / 2
        self._steps = np.nextafter(self.thresholds, np.inf) - self.thresholds  # The file rounds them down.
        nearest = 1 / np.float32(factor)
        candidates = [nearest, np.nextafter(nearest, 0 * nearest), np.nextafter(nearest, 2 * nearest)]
        self.divisor = max(candidates, key=lambda each: self.explained(partial(self.in_float32, divisor=each)))

    def explained(self, scaling: Scaling) -> float:
        """How many thresholds training would have given, had it scaled so. Wide gaps are rarer, and count less."""
        above = (scaling(self._middles - _GAPS).astype(float) + scaling(self._middles + _GAPS)) / 2 - self.thresholds
        fits = (above >= 0) & (above < self._steps) & ((self._middles - _GAPS) % 1 == 0)
        return float((fits / np.ceil(_GAPS)).max(0).sum())

    def in_float32(self, raw: np.ndarray, divisor: np.float32 | None = None) -> np.ndarray:
        """As a board scales, and scikit-learn given float32."""
        return np.asarray((raw.astype(np.float32) - np.float32(self._offset)) / (divisor or self.divisor))

    def in_float64(self, raw: np.ndarray) -> np.ndarray:
        """An estimate: the file's scaling, corrected by the line that best fits the thresholds."""
        centred, weights = self._middles - self._offset, 1 / np.maximum(self._steps, np.spacing(1 / self.divisor))
        misses = self.thresholds - centred * self._factor + self._steps / 4
        slope, shift = np.linalg.lstsq(np.stack([centred * weights, weights], 1), misses * weights)[0]
        return np.asarray((raw - self._offset) * (self._factor + slope) + shift, np.float32)

    def moved(self) -> dict[float, float]:
        """Each threshold's stand-in, with which in_float32() takes the branch that in_float64() does."""
        tie, left = self.in_float32(self._middles), self.in_float64(self._middles) <= self.thresholds
        return dict(
            zip(self.thresholds.tolist(), np.where(left, tie, np.nextafter(tie, -np.inf)).tolist(), strict=True)
        )


def move_thresholds(graph: onnx.GraphProto, trails: Trails, every: np.ndarray) -> None:
    """For trees straight after a scaler, if they were trained in float64. `every` has all the model's thresholds."""
    for node in graph.node:
        scaler = trails.maker(node.input[0]) if node.op_type.startswith("TreeEnsemble") else node
        if scaler is node or scaler.op_type != "Scaler":
            continue
        scaling, stored = attributes(scaler), {each.name: each for each in node.attribute}
        if "nodes_values" not in stored or np.abs(scaling.get("scale", 0)).min() < 1e-30 or "offset" not in scaling:
            continue
        thresholds, tested = np.array(stored["nodes_values"].floats, np.float32), list(stored["nodes_featureids"].ints)
        branches = np.where(np.array(stored["nodes_modes"].strings) == b"BRANCH_LEQ", tested, -1)
        features = []
        for index, (offset, factor) in enumerate(zip(scaling["offset"], scaling["scale"], strict=False)):
            features.append(Feature(offset, factor, np.unique(thresholds[branches == index])))
            features[-1].divisor = Feature(offset, factor, every).divisor  # The one that the scaler gets
        if sum(each.explained(each.in_float64) - _CLEARLY * each.explained(each.in_float32) for each in features) > 0:
            moves = dict(enumerate(each.moved() for each in features))
            pairs = zip(branches.tolist(), thresholds.tolist(), strict=True)
            stored["nodes_values"].floats[:] = [moves.get(index, {}).get(old, old) for index, old in pairs]
