"""Follows a file's tensors back to the nodes that compute them."""

from typing import Any

import onnx

_PASSING_ON = "Cast Identity Reshape Squeeze Flatten Slice ArrayFeatureExtractor Gather Concat".split()
_LONGEST = 99  # A damaged file may have a cycle.


class Trails:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._producers = {name: node for node in graph.node for name in node.output}
        self.stored = {tensor.name: tensor for tensor in graph.initializer}

    def maker(self, name: str) -> onnx.NodeProto:
        """An empty node for an input or a constant."""
        return self._producers.get(name) or onnx.NodeProto()

    def of(self, name: str) -> list[str]:
        """The tensors that this one is picked or reshaped from, in turn, with any table that it is looked up in."""
        names = [name]
        while (node := self.maker(names[-1])).op_type in _PASSING_ON and len(names) < _LONGEST:
            names += node.input[: 1 + (node.input[0] in self.stored)]
        return names

    def source(self, name: str) -> onnx.NodeProto:
        return self.maker(self.of(name)[-1])


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
