"""Mends what skl2onnx writes otherwise than scikit-learn computes it."""

import numpy as np
import onnx

from kernlet_tools.importers.onnx.ml.trails import Trails, attributes
from kernlet_tools.importers.onnx.tensors import Builder

_DOUBLED = (
    "if this model ends in a LinearDiscriminantAnalysis, skl2onnx has doubled its log-odds: the classes are right, but "
    "the probabilities are too sure. To mend that, halve its coef_ and intercept_ before exporting it."
)


def mend(graph: onnx.GraphProto, trails: Trails, b: Builder) -> None:
    for node in graph.node:
        if node.op_type == "Exp":
            _find_softmax(node, trails)
        elif node.op_type == "Div":
            _keep_raw_scores(node, trails, b)
        elif _is_softmax_of_two(node, trails):
            # Only its name tells the model from an older scikit-learn's multinomial regression, which is right.
            if graph.name != "ONNX(LinearDiscriminantAnalysis)":
                b.graph.warnings = [_DOUBLED]
            elif node.op_type == "Softmax":
                node.op_type = "Sigmoid"
                del node.attribute[:]
            else:
                next(each for each in node.attribute if each.name == "post_transform").s = b"LOGISTIC"


def _find_softmax(node: onnx.NodeProto, trails: Trails) -> None:
    """Bayesian probabilities are written as exp(x - log Σ exp x), with the sum along each row."""
    difference = trails.maker(node.input[0])
    if difference.op_type == "Sub" and (total := trails.source(difference.input[1])).op_type == "ReduceLogSumExp":
        if total.input[0] == difference.input[0]:
            node.op_type, node.input[0] = "Softmax", total.input[0]


def _keep_raw_scores(node: onnx.NodeProto, trails: Trails, b: Builder) -> None:
    """One-versus-rest scores are divided by their sum even if they are no probabilities, which can reverse them.

    And with two classes, the first is given 1 - x where it should have -x.
    """
    joined, total = map(trails.maker, node.input)
    if (joined.op_type, total.op_type) != ("Concat", "ReduceSum") or total.input[0] != node.input[0]:
        return
    first = trails.maker(joined.input[0])
    sources = list(map(trails.source, joined.input[first.op_type == "Sub" :]))
    if all(map(_gives_raw_scores, sources)):
        b.classifiers.update(source.name for source in sources)
        node.op_type = "Identity"
        del node.input[1]
        if first.op_type == "Sub":
            first.op_type = "Neg"
            del first.input[0]


def _gives_raw_scores(node: onnx.NodeProto) -> bool:
    if node.op_type in ("LinearClassifier", "SVMClassifier"):
        given = attributes(node)
        return given.get("post_transform", b"NONE") == b"NONE" and "prob_a" not in given
    return node.op_type == "Mul" and node.input[1].startswith("negate")  # The first of an SGDClassifier's two


def _is_softmax_of_two(node: onnx.NodeProto, trails: Trails) -> bool:
    """Whether a linear model takes the softmax of -x and x. In float64, it is a product, a sum and a softmax."""
    if node.op_type == "LinearClassifier":
        given = attributes(node)
        return given.get("post_transform") == b"SOFTMAX" and len(given.get("intercepts", ())) == 2
    if node.op_type != "Softmax" or (total := trails.maker(node.input[0])).op_type != "Add":
        return False
    stored = trails.stored.get(total.input[1])
    return stored is not None and stored.name.startswith("intercept") and np.prod(stored.dims) == 2
