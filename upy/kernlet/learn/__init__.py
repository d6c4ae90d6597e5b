"""Learns classes, or what is normal, from a few examples. See docs/learn.md."""

from array import array

from kernlet import _use
from kernlet._operators import float32
from kernlet._tensor import Tensor, tensor
from kernlet.learn._space import Space, check_range

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from kernlet._model import Model
    from kernlet._types import Values

__all__ = ["AnomalyDetector", "Classifier", "load"]


def load(path: str, model: "Model | None" = None) -> "Classifier | AnomalyDetector":
    """A learner that save() wrote. `model` is the one that it was made with, if any."""
    return _use("_saving").load(path, _use("learn._files").load, model)


class _Learner:
    """Keeps examples, and judges a sample by its distance from the nearest ones."""

    def __init__(self, model: "Model | None" = None) -> None:
        if model is not None and len(getattr(model, "outputs", ())) != 1:
            raise ValueError("model must be an open model from kernlet.load(), with one output: its features")
        self._model = model
        self._groups: list[list[bytearray]] = []
        self._chosen: float | None = None  # the user's threshold
        self._fitted: tuple[Space, float] | None = None

    @property
    def threshold(self) -> float:
        """Beyond this distance a sample is unlike the examples. It sets itself, unless assigned; None undoes that."""
        return self._fit()[1] if self._chosen is None else self._chosen

    @threshold.setter
    def threshold(self, value: "float | None") -> None:
        if value is not None and not (isinstance(value, (int, float)) and value >= 0):
            raise ValueError("threshold must be a number from 0, or None, not %r" % (value,))
        self._chosen = None if value is None else array("f", (value,))[0]

    def save(self, path: str) -> None:
        """Write the examples for load()."""
        _use("learn._files").save(self, path)

    def _fit(self) -> "tuple[Space, float]":
        raise NotImplementedError

    def _features(self, x: "Values", several: bool = False) -> "list[bytearray]":
        if self._model:
            x = self._model.predict() if x is None else self._model.predict(x)
            width = x.size
        elif x is None:
            raise TypeError("pass the features: this learner has no model to take them from")
        else:
            if not isinstance(x, (list, tuple, Tensor)):
                x = _use("_inputs").from_array(x)
            if not isinstance(x, Tensor):
                x = tensor(x)
            if len(x.shape) not in (1, 2) or not several and x.size != x.shape[-1]:
                expected = "[features]" + " or [examples, features]" * several
                raise ValueError("got shape %s, not %s" % (x.shape, expected))
            x, width = x.dequantize(), x.shape[-1]
        if self._groups and 4 * width != len(self._groups[0][0]):
            raise ValueError("got %d features, but the examples have %d" % (width, len(self._groups[0][0]) // 4))
        check_range(x.data)
        return [bytearray(x.data[start : start + 4 * width]) for start in range(0, len(x.data), 4 * width)]


class Classifier(_Learner):
    """Named classes, from five to ten examples of each."""

    def __init__(self, model: "Model | None" = None) -> None:
        super().__init__(model)
        self._labels: list[str] = []

    @property
    def labels(self) -> "list[str]":
        """The classes, in the order that they were first added."""
        return self._labels[:]

    def count(self, label: str) -> int:
        """How many examples a class has."""
        return len(self._groups[self._labels.index(label)]) if label in self._labels else 0

    def add(self, label: str, x: "Values" = None) -> None:
        """Learn an example of a class, which may be new."""
        if not isinstance(label, str):
            raise TypeError("label must be a string, not %s: add(label, x)" % type(label).__name__)
        examples = self._features(x, True)
        self._fitted = None
        if label in self._labels:
            self._groups[self._labels.index(label)] += examples
        else:
            self._groups.append(examples)
            self._labels.append(label)

    def remove(self, label: str) -> None:
        """Forget a class."""
        if label not in self._labels:
            raise ValueError("there is no class %r: the classes are %s" % (label, self._labels))
        self._groups.pop(self._labels.index(label))
        self._labels.remove(label)
        self._fitted = None

    def classify(self, x: "Values" = None) -> "tuple[str | None, float]":
        """The nearest class, or None if it is further than the threshold, and its distance."""
        (features,) = self._features(x)
        if not self._groups:
            return None, float32.INFINITY
        space = self._fit()[0]
        distances: Any = [space.distance(features, group) for group in self._groups]
        nearest = min(distances)
        return self._labels[distances.index(nearest)] if nearest <= self.threshold else None, nearest

    def _fit(self) -> "tuple[Space, float]":
        groups = self._groups
        if not groups:
            raise ValueError("there are no examples yet: add() some")
        if not self._fitted:
            space = Space(groups, True)
            limit = space.usual_limit(groups, 2.5)
            # A few examples understate a class's spread, so the limit may grow where the classes lie far apart.
            gaps: Any = [space.distance(one[0], other) for one in groups for other in groups if one is not other]
            halfway = min(gaps) / 2 if gaps else float32.INFINITY
            self._fitted = space, max(limit, min(1.5 * limit, halfway)) if limit else halfway
        return self._fitted


class AnomalyDetector(_Learner):
    """Learns what is normal. Of more than `capacity` examples, it keeps an even sample."""

    def __init__(self, model: "Model | None" = None, capacity: int = 64) -> None:
        if type(capacity) is not int or capacity < 5:
            raise ValueError("capacity must be a whole number from 5, not %r" % (capacity,))
        super().__init__(model)
        self._capacity = capacity
        self._seen = 0

    def add(self, x: "Values" = None) -> None:
        """Learn an example of what is normal."""
        for example in self._features(x, True):
            if not self._groups:
                self._groups.append([example])
            elif len(self._groups[0]) < self._capacity:
                self._groups[0].append(example)
            else:
                # Reservoir sampling, with multiples of the golden ratio for dice: a saved detector goes on the same.
                place = (self._seen * 0x9E3779B9 & 0xFFFFFFFF) * (self._seen + 1) >> 32
                if place >= self._capacity:
                    self._seen += 1
                    continue
                self._groups[0][place] = example
            self._seen += 1
            self._fitted = None

    def score(self, x: "Values" = None) -> float:
        """The distance from what is normal."""
        space = self._fit()[0]
        return space.distance(self._features(x)[0], self._groups[0]) or 0.0

    def is_anomaly(self, x: "Values" = None) -> bool:
        """Whether the score is above the threshold."""
        return self.score(x) > self.threshold

    def _fit(self) -> "tuple[Space, float]":
        if self._seen < 5:
            raise ValueError("the detector has %d examples: add() at least 5, and better 50" % self._seen)
        if not self._fitted:
            space = Space(self._groups, False)
            self._fitted = space, space.usual_limit(self._groups, 3.5)
        return self._fitted
