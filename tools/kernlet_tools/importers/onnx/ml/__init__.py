"""The operators of ai.onnx.ml, in which skl2onnx writes scikit-learn's models.

A classifier's node gives a label and then scores. Only the scores are computed: classify() finds the label from them.
"""

import onnx

from kernlet_tools.importers.onnx.file import File
from kernlet_tools.importers.onnx.ml import linear, svm, trees  # noqa: F401 (each enters its operators in OPERATORS)
from kernlet_tools.importers.onnx.tensors import Builder

DOMAIN = "ai.onnx.ml"
_PASSING_ON = (
    "Cast",
    "Identity",
    "Reshape",
    "Squeeze",
    "Flatten",
    "Slice",
    "ArrayFeatureExtractor",
    "Gather",
    "Concat",
)


def prepare(file: File, b: Builder) -> list[str] | None:
    """If the model is a classifier, leave it only its scores, and return its classes: none, if they are unnamed."""
    graph = file.graph
    b.has_thresholds = any(node.op_type.startswith("TreeEnsemble") for node in graph.node)
    producers = {name: node for node in graph.node for name in node.output}
    stored = {tensor.name: tensor for tensor in graph.initializer}

    if file.producer == "skl2onnx":
        _find_softmaxes(producers)

    def trail(name: str) -> list[str]:
        """The tensors that this one is picked or reshaped from, in turn, with any table that it is looked up in."""
        names = [name]
        while (node := producers.get(names[-1])) and node.op_type in _PASSING_ON and len(names) < 99:
            names += node.input[: 1 + (node.input[0] in stored)]
        return names

    label = trail(graph.output[0].name)
    node = producers.get(label[-1])
    if not node or len(graph.output) < 2 or not (node.op_type == "ArgMax" or node.op_type.endswith("Classifier")):
        return None
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    tables = [list(stored[name].string_data) or file.array(stored[name]).ravel() for name in label if name in stored]
    classes = [*tables, *(names for key, names in attributes.items() if key.startswith("classlabels_")), []][0]
    scores = node.input[0] if node.op_type == "ArgMax" else node.output[1]
    # The file may give the scores a column at a time, or only the second of two, and it may repeat the classes.
    given = [edge.name for edge in graph.output[1:] if edge.name != "class_labels"]
    outputs = [scores if scores in trail(name) else name for name in given]
    if node.op_type == "SVMClassifier" and "prob_a" not in attributes:
        outputs, b.classifier = [scores], node.name or node.output[0]
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(outputs))
    return [name.decode() if isinstance(name, bytes) else str(name) for name in classes]


def _find_softmaxes(producers: dict[str, onnx.NodeProto]) -> None:
    """skl2onnx writes a mixture's probabilities as exp(x - log Σ exp x), with the sum along each row."""
    for node in producers.values():
        difference = producers.get(node.input[0], node) if node.op_type == "Exp" else node
        total = producers.get(difference.input[1], node) if difference.op_type == "Sub" else node
        if (node.op_type, total.op_type) == ("Exp", "ReduceLogSumExp") and total.input[0] == difference.input[0]:
            node.op_type, node.input[0] = "Softmax", total.input[0]
