"""Linear models, and the steps that prepare features."""

import math
from typing import Any

import numpy as np

from kernlet_tools.importers.onnx.arithmetic import reduce_axes
from kernlet_tools.importers.onnx.ml import ties
from kernlet_tools.importers.onnx.products import dense
from kernlet_tools.importers.onnx.selection import compare, floats, gather, is_nan, where
from kernlet_tools.importers.onnx.tensors import OPERATORS, Builder, Tensor, operator, require

_TRANSFORMS = {"NONE": "Identity", "SOFTMAX": "Softmax", "LOGISTIC": "Sigmoid"}
_NORMS = {"L1": "magnitudes", "L2": "norm", "MAX": "reduce_max"}

OPERATORS["ZipMap"] = lambda b, x, **classes: x
OPERATORS["Binarizer"] = lambda b, x, *, threshold=0.0: compare(b, "greater", x, threshold)


def samples(b: Builder, x: Tensor) -> Tensor:
    """As floats [sample, feature]."""
    return floats(b, b.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1])))


def transformed(b: Builder, scores: Tensor, post_transform: str) -> Tensor:
    require(post_transform in _TRANSFORMS, f"post_transform={post_transform!r}", "export the model's raw scores")
    return OPERATORS[_TRANSFORMS[post_transform]](b, scores)


@operator("Scaler")
def _scaler(b: Builder, x: Tensor, *, offset: Any = (0.0,), scale: Any = (1.0,)) -> Tensor:
    centred = b.binary("subtract", floats(b, x), Tensor.of(offset))
    if b.thresholds is None or np.abs(scale).min() < 1e-30:
        return b.binary("multiply", centred, Tensor.of(scale))
    features = np.broadcast(np.float32(offset), np.float32(scale))
    divisors = [ties.Feature(mean, factor, b.thresholds).divisor for mean, factor in features]
    return b.binary("divide", centred, Tensor.of(divisors))


@operator("Normalizer")
def _normalizer(b: Builder, x: Tensor, *, norm: str = "MAX") -> Tensor:
    """As in scikit-learn, MAX is the largest magnitude, and a row of zeros stays as it is."""
    x = floats(b, x)
    size = reduce_axes(b, _NORMS[norm], b.unary("abs", x) if norm == "MAX" else x, {x.rank - 1})
    return b.binary("divide", x, b.unary("clamp", size, clamp=(1e-37, math.inf)))


@operator("Imputer")
def _imputer(b: Builder, x: Tensor, *, imputed_value_floats: Any, replaced_value_float: float = 0.0) -> Tensor:
    missing = is_nan(b, x) if math.isnan(replaced_value_float) else compare(b, "equal", x, replaced_value_float)
    return where(b, missing, Tensor.of(imputed_value_floats), x)


@operator("ArrayFeatureExtractor")
def _extract(b: Builder, x: Tensor, places: Tensor) -> Tensor:
    rows = b.reshape(x, (1, *x.shape)) if x.rank == 1 else x
    return gather(b, rows, b.reshape(places, (places.value.size,)), axis=-1)


@operator("LinearRegressor")
def _regressor(
    b: Builder, x: Tensor, *, coefficients: Any, intercepts: Any = 0, targets: int = 1, post_transform: str = "NONE"
) -> Tensor:
    return transformed(b, dense(b, samples(b, x), np.reshape(coefficients, (targets, -1)), intercepts), post_transform)


@operator("LinearClassifier")
def _classifier(
    b: Builder,
    x: Tensor,
    *,
    coefficients: Any,
    intercepts: Any = 0,
    post_transform: str = "NONE",
    multi_class: int = 0,  # This and the classes concern only the label.
    classlabels_ints: Any = None,
    classlabels_strings: Any = None,
) -> list[Tensor | None]:
    weights = np.reshape(coefficients, (-1, x.shape[-1]))
    if len(weights) == 1:  # The score of the second of two classes
        weights, intercepts = weights * [[-1], [1]], np.multiply(intercepts, [-1, 1])
    return [None, transformed(b, dense(b, samples(b, x), weights, intercepts), post_transform)]
