"""Finds the attention masks in a graph, whose -1e9 or -inf would otherwise set the scale of the scores.

A score far below the largest of its row gets no probability, however far below it is. So a softmax's input may be
clipped there, and that bound leads back to the mask. Quantising then does the clipping, by saturating.
"""

import math

import numpy as np

from kernlet_tools.graph import Graph, Node, Value
from kernlet_tools.operations import NO_CLAMP, Trait, has, of

Range = tuple[float, float]

MASKED = -5000  # No score is this low, and no mask in use is higher than -10,000.
_LARGEST_FACTOR = 1000  # A larger one is the mask's own number, and no scaling of scores.


def scores(graph: Graph) -> list[Value]:
    """The tensors that may have been masked."""
    return [node.inputs[0] for node in graph.nodes if node.op == "softmax"]


def lowest_peak(scores: np.ndarray) -> float:
    """The least of the rows' largest scores, leaving out rows that are masked whole."""
    peaks = scores.max(-1)
    return float(peaks[peaks > MASKED].min(initial=math.inf))


def clipped(graph: Graph, spans: dict[Value, Range], peaks: dict[Value, float], dtype: str) -> dict[Value, Range]:
    """The narrower range of each mask and each masked tensor. `peaks` has lowest_peak() of each softmax's input."""
    bounds = dict.fromkeys(graph.outputs, NO_CLAMP)
    for node in reversed(graph.nodes):
        allowed = _allowed(node, bounds.get(node.output, NO_CLAMP), spans, peaks, dtype)
        for value, (low, high) in zip(node.inputs, allowed or [NO_CLAMP] * len(node.inputs), strict=True):
            before = bounds.get(value, (low, high))
            bounds[value] = min(low, before[0]), max(high, before[1])
    made = {node.output for node in graph.nodes if has(node, Trait.ELEMENTWISE)}
    result = {}
    for value, (low, high) in spans.items():
        floor, ceiling = bounds.get(value, NO_CLAMP)
        narrow = max(low, min(floor, 0)), min(high, max(ceiling, 0))
        if (value in made or value.data is not None or value in graph.inputs) and narrow[1] - narrow[0] < (
            high - low
        ) / 2:
            result[value] = narrow
    return result


def _allowed(
    node: Node, own: Range, spans: dict[Value, Range], peaks: dict[Value, float], dtype: str
) -> list[Range] | None:
    """Where each input may be clipped, if the output may be clipped to `own`."""
    floor = own[0]
    if node.op == "softmax" and node["beta"] > 0 and peaks[node.inputs[0]] < math.inf:
        margin = math.log(2 * node.output.shape[-1] / of(node).own_types[dtype].scale) / node["beta"]
        return [(peaks[node.inputs[0]] - margin, math.inf)]  # All that are clipped come to under half a step.
    if has(node, Trait.MOVES | Trait.FOLDS):
        return [own] * len(node.inputs)
    if node.op == "select":
        return [NO_CLAMP, own, own]
    if floor == -math.inf or node.op not in ("add", "subtract", "multiply"):
        return None
    a, b = (spans[value] for value in node.inputs)
    if node.op == "add":
        return [(floor - b[1], math.inf), (floor - a[1], math.inf)]
    if node.op == "subtract":
        return [(floor + b[0], math.inf), (-math.inf, a[1] - floor)]
    factors = [x.data.item() if x.data is not None and x.size == 1 else 0 for x in reversed(node.inputs)]
    return [(floor / factor, math.inf) if 0 < factor < _LARGEST_FACTOR else NO_CLAMP for factor in factors]
