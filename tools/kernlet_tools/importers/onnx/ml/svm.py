"""Support vector machines. The support vectors are a dense layer's weights, so they may stay in flash."""

from itertools import accumulate, combinations, pairwise
from typing import Any

import numpy as np

from kernlet_tools.graph import FLOAT, variable
from kernlet_tools.importers.onnx.arithmetic import reduce_axes
from kernlet_tools.importers.onnx.ml.linear import samples, transformed
from kernlet_tools.importers.onnx.products import dense
from kernlet_tools.importers.onnx.selection import compare
from kernlet_tools.importers.onnx.tensors import OPERATORS, Builder, Tensor, operator, require

_LEAST_SHARE = 1e-7  # of a class against another, as in libsvm
_SWEEPS = 8  # of libsvm's search for the probabilities, which stops after a few


def _decisions(
    b: Builder,
    x: Tensor,
    weights: np.ndarray,
    *,
    rho: Any,
    support_vectors: Any,
    kernel_type: str = "LINEAR",
    kernel_params: Any = (0, 0, 0),
) -> Tensor:
    """`weights` are [decision, support vector]."""
    x, vectors = samples(b, x), np.reshape(support_vectors, (weights.shape[1], -1))
    gamma, offset, degree = kernel_params
    if kernel_type == "LINEAR":
        return dense(b, x, weights @ vectors, rho)
    if kernel_type == "RBF":
        # -|x - v|² = 2 x·v - |v|² - |x|². Measured from the vectors' centre, little cancels.
        centre = vectors.mean(0).astype(np.float32)
        x, vectors = b.binary("subtract", x, Tensor.of(centre)), vectors - centre
        products = dense(b, x, 2 * gamma * vectors, -gamma * np.square(vectors).sum(1))
        own = b.binary("multiply", reduce_axes(b, "squares", x, {1}), gamma)
        return dense(b, b.unary("exp", b.binary("subtract", products, own)), weights, rho)
    require(kernel_type in ("POLY", "SIGMOID"), f"kernel_type={kernel_type!r}", "use one of scikit-learn's own")
    products = dense(b, x, gamma * vectors, offset)
    kernels = OPERATORS["Pow"](b, products, Tensor.of(degree)) if kernel_type == "POLY" else b.unary("tanh", products)
    return dense(b, kernels, weights, rho)


@operator("SVMRegressor")
def _regressor(
    b: Builder,
    x: Tensor,
    *,
    coefficients: Any,
    n_supports: int = 0,
    one_class: int = 0,
    post_transform: str = "NONE",
    **kernel: Any,
) -> Tensor:
    require(n_supports, "no support vectors", "export a linear model as a LinearRegressor")
    scores = _decisions(b, x, np.reshape(coefficients, (1, n_supports)), **kernel)
    if one_class:
        return dense(b, b.unary("positive", scores), np.array([[2]]), -1)
    return transformed(b, scores, post_transform)


@operator("SVMClassifier")
def _classifier(
    b: Builder,
    x: Tensor,
    *,
    coefficients: Any,
    vectors_per_class: Any = (),
    prob_a: Any = None,
    prob_b: Any = None,
    post_transform: str = "NONE",
    classlabels_ints: Any = None,  # The classes concern only the label.
    classlabels_strings: Any = None,
    **kernel: Any,
) -> list[Tensor | None]:
    """It makes a decision for each pair of classes, which is positive for the first of the two."""
    count = len(vectors_per_class)
    require(count > 1, "no support vectors", "export a linear model as a LinearClassifier")
    pairs = list(combinations(range(count), 2))
    own = [slice(*bounds) for bounds in pairwise(accumulate(vectors_per_class, initial=0))]
    duals = np.reshape(coefficients, (count - 1, -1))
    weights, signs = np.zeros((len(pairs), duals.shape[1])), np.zeros((count, len(pairs)))
    for pair, (i, j) in enumerate(pairs):
        weights[pair, own[i]], weights[pair, own[j]] = duals[j - 1, own[i]], duals[i, own[j]]
        signs[[i, j], pair] = 1, -1
    scores, is_last = _decisions(b, x, weights, **kernel), b.name in b.classifiers
    b.name += "/classes"
    b.graph.delicate.add(b.name)  # Votes and probabilities turn on small differences.
    if prob_a:
        logits = b.binary("subtract", b.binary("multiply", scores, Tensor.of(np.negative(prob_a))), Tensor.of(prob_b))
        scores = _coupled(
            b, b.unary("clamp", b.unary("logistic", logits), clamp=(_LEAST_SHARE, 1 - _LEAST_SHARE)), signs
        )
    elif count == 2:
        scores = dense(b, scores, signs if is_last else -signs)  # Elsewhere the file turns them round.
    elif is_last:  # In far fewer steps than the file would take
        scores = _ranked(b, scores, signs)
    return [None, transformed(b, scores, post_transform)]


def _ranked(b: Builder, decisions: Tensor, signs: np.ndarray) -> Tensor:
    """scikit-learn's decision_function: each class's wins, and under a third of a win for its summed decisions."""
    wins = dense(b, compare(b, "less", decisions, 0.0), -signs, (signs > 0).sum(1))
    sureness = OPERATORS["Softsign"](b, dense(b, decisions, signs))
    return b.binary("add", wins, b.binary("multiply", sureness, 1 / 3))


def _coupled(b: Builder, shares: Tensor, signs: np.ndarray) -> Tensor:
    """The probabilities p that best fit the first class's share of each pair: those that minimise p·Q·p.

    This is the second method of Wu, Lin and Weng (2004). libsvm stops it early, so the same sweeps are made here.
    """
    count, rows = len(signs), shares.shape[0]
    # Q = MᵀM. For a pair (i, j), M has a row with 1 - share at i and -share at j.
    column = b.reshape(shares, (rows, signs.shape[1], 1))
    m = b.binary("subtract", Tensor.of(1.0 * (signs.T > 0)), b.binary("multiply", column, Tensor.of(np.abs(signs.T))))
    q = OPERATORS["MatMul"](b, m.transposed((0, 2, 1)), m)
    diagonal = b.reshape(reduce_axes(b, "squares", m, {1}), (rows, count, 1))
    state = variable((rows, count, 1), FLOAT)
    b.add("assign", state, Tensor.of(np.full(state.shape, 1 / count)).value)

    def misfit(p: Tensor) -> Tensor:
        gradient = OPERATORS["MatMul"](b, q, p)
        return b.binary("subtract", OPERATORS["MatMul"](b, b.reshape(p, (rows, 1, count)), gradient), gradient)

    with b.graph.loop(_SWEEPS):
        p = Tensor.plain(b.add("read", state))
        worst = reduce_axes(b, "reduce_max", b.unary("abs", misfit(p)), {1})
        pace = b.binary("divide", compare(b, "greater_equal", worst, 0.005 / count), diagonal)
        for chosen in np.eye(count)[:, :, None]:
            p = b.binary("add", p, OPERATORS["Mul"](b, misfit(p), pace, Tensor.of(chosen)))
            p = b.binary("divide", p, reduce_axes(b, "sum", p, {1}))
        b.add("assign", state, b.arrange(p, range(3)))
    return b.reshape(Tensor.plain(b.add("read", state)), (rows, count))
