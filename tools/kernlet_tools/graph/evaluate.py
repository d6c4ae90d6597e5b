"""A graph's meaning, with no step and no kernel: the reference that passes and lowerings are checked against."""

import numpy as np

from kernlet_tools.graph import Graph, Value
from kernlet_tools.operations import of


def evaluate(graph: Graph, *inputs: np.ndarray) -> list[np.ndarray]:
    """One run from a fresh state, on real numbers. Each value is rounded to its type. Layers must be in floats."""
    known = {value: _rounded(value, array) for value, array in zip(graph.inputs, inputs, strict=True)}
    position = loop = 0
    while position < len(graph.nodes):
        node = graph.nodes[position]
        arrays = [known[value] if value in known else _at_first(value) for value in node.inputs]
        with np.errstate(all="ignore"):
            known[node.output] = _rounded(node.output, of(node).evaluate(*arrays, **node.attributes))
        if node.op == "loop":
            loop = position
        elif node.op == "end_loop" and known[node.output] < graph.nodes[loop]["times"]:
            position = loop
        position += 1
    return [known[value] if value in known else _at_first(value) for value in graph.outputs]


def _at_first(value: Value) -> np.ndarray:
    elements = value.data if value.initial is None else value.initial
    return _real(value, np.zeros(value.shape) if elements is None else np.broadcast_to(elements, value.shape))


def _rounded(value: Value, real: np.ndarray) -> np.ndarray:
    return _real(value, value.type.elements(np.asarray(real)))


def _real(value: Value, elements: np.ndarray) -> np.ndarray:
    return elements.astype(value.type.dtype) if value.type.scale is None else value.type.real(elements)
