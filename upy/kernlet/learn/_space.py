"""Distances between float32 feature vectors, with each feature measured in its own spread."""

from array import array

from kernlet import _use
from kernlet._kernels import work_size
from kernlet._operators import float32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from kernlet._types import Buffer

_TINY = 1e-30  # a variance below this is none
_product = _use("_kernels.matrix_f32").product
_total = array("f", (0,))


def _dot(a: "Buffer", b: "Buffer") -> float:
    _product(_total, a, b, _total, 1, 1, len(a) // 4, 0, 0, 0, 0, 0, 1, 0, 0, 1, -1, 0, 0)
    return _total[0]


def check_range(features: "Buffer") -> None:
    """Differences are squared, and must stay finite."""
    if not _dot(features, features) < 1e36:
        raise ValueError("the features hold a NaN, an infinity or a number beyond 1e18")


def _variances(examples: "Sequence[bytearray]") -> "list[float]":
    count = len(examples[0]) // 4
    mean, square = array("f", bytes(4 * count)), array("f", bytes(4 * count))
    # About the first example, so that a large offset costs no digits and a constant gives exactly zero.
    for total, text in (mean, "x y - k0 * z +"), (square, "x y - dup * k0 * z +"):
        step = float32.formula(text, count, 1 / len(examples))
        for example in examples:
            step.run(total, example, examples[0])
    return [max(square[index] - mean[index] * mean[index], 0) for index in range(count)]


class Space:
    """The spread is that within the groups. `shrink` adds the median variance to each, as a few examples need."""

    def __init__(self, groups: "Sequence[Sequence[bytearray]]", shrink: bool) -> None:
        variances = _variances([example for group in groups for example in group])
        if len(groups) > 1:
            variances = [0.02 * value for value in variances]  # for a feature that is constant within each group
            for group in groups:
                for index, value in enumerate(_variances(group)):
                    variances[index] += value / len(groups)
        varying = sorted(value for value in variances if value > _TINY)
        median = varying[(len(varying) - 1) // 2] if varying else 1
        count = len(variances)
        self._weights = array("f", (1 / (count * (v + shrink * median if v > _TINY else median)) for v in variances))
        self._step, self._formula = float32.formula("x y - dup *", count), _use("_kernels.formula_f32")
        self._work = bytearray(work_size(self._formula, self._step.params))
        self._squares = bytearray(4 * count)

    def distance(self, x: bytearray, group: "Sequence[bytearray]", others: bool = False) -> "float | None":
        """The mean distance to a group's two nearest examples. With `others`, those equal to x do not count."""
        step, work, squares = self._step, self._work, self._squares
        found = []
        for example in group:
            if not (others and example == x):
                self._formula.run(step.params, squares, x, example, work, len(work), 0, step.rows, 0, 0)
                found.append(_dot(squares, self._weights))
        nearest = sorted(found)[:2]
        return sum(square**0.5 for square in nearest) / len(nearest) if nearest else None

    def usual_limit(self, groups: "Sequence[Sequence[bytearray]]", deviations: float) -> float:
        """This many standard deviations above the mean distance from an example to the rest of its group."""
        found = [self.distance(example, group, True) for group in groups for example in group]
        distances = [distance for distance in found if distance is not None]
        if not distances:
            return 0.0
        mean = sum(distances) / len(distances)
        return mean + deviations * (sum((distance - mean) ** 2 for distance in distances) / len(distances)) ** 0.5
