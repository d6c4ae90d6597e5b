"""The operators of ai.onnx.ml, in which skl2onnx writes scikit-learn's models.

A classifier's node gives a label and then scores. Only the scores are computed: classify() finds the label from them.
"""

import numpy as np
import onnx

from kernlet_tools.importers.onnx.file import File
from kernlet_tools.importers.onnx.ml import exporter, linear, svm, ties, trees  # noqa: F401 (some fill OPERATORS)
from kernlet_tools.importers.onnx.ml.trails import Trails, attributes
from kernlet_tools.importers.onnx.tensors import Builder

DOMAIN = "ai.onnx.ml"


def prepare(file: File, b: Builder) -> list[str] | None:
    """If the model is a classifier, leave it only its scores, and return its classes: none, if they are unnamed."""
    graph, trails = file.graph, Trails(file.graph)
    if forests := [attributes(node) for node in graph.node if node.op_type.startswith("TreeEnsemble")]:
        b.thresholds = np.unique([x for forest in forests for x in forest.get("nodes_values", ())]).astype(np.float32)
        ties.move_thresholds(graph, trails, b.thresholds)
    if file.producer == "skl2onnx":
        exporter.mend(graph, trails, b)
    label, node = trails.of(graph.output[0].name), trails.source(graph.output[0].name)
    if len(graph.output) < 2 or not (node.op_type == "ArgMax" or node.op_type.endswith("Classifier")):
        return None
    stored = [trails.stored[name] for name in label if name in trails.stored]
    tables = [list(table.string_data) or file.array(table).ravel() for table in stored]
    classes = [*tables, *(names for key, names in attributes(node).items() if key.startswith("classlabels_")), []][0]
    scores = node.input[0] if node.op_type == "ArgMax" else node.output[1]
    # The file may give the scores a column at a time, or only the second of two, and it may repeat the classes.
    given = [edge.name for edge in graph.output[1:] if edge.name != "class_labels"]
    outputs = [scores if scores in trails.of(name) else name for name in given]
    if node.op_type == "SVMClassifier" and "prob_a" not in attributes(node):
        outputs, b.classifiers = [scores], {node.name or node.output[0]}
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(outputs))
    return [name.decode() if isinstance(name, bytes) else str(name) for name in classes]
