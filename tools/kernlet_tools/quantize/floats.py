"""Chooses the values that stay in floats when a model is quantised, because no one scale suits them."""

import numpy as np

from kernlet_tools.graph import INDEX, Graph, Node, Value
from kernlet_tools.operations import Trait, has
from kernlet_tools.quantize import masks

_LOPSIDED = {"int8": 8, "int16": 64}  # A part whose range is this much smaller than the whole's needs its own scale.


def staying(graph: Graph, spans: dict[Value, masks.Range], dtype: str) -> set[Value]:
    """Those that must be exact, and an output that joins, say, boxes in pixels with scores from 0 to 1.

    What is simply derived from them stays too, until a layer with weights needs integers.
    """
    result = _exact_sources(graph)
    computed_with: set[Value] = set()
    for node in reversed(graph.nodes):
        if node.output in computed_with or not has(node, Trait.MOVES | Trait.FOLDS):
            computed_with.update(node.inputs)
    weighed = {node.inputs[0] for node in graph.nodes if has(node, Trait.WEIGHTED)}
    for node in graph.nodes:
        computed = [x for x in node.inputs if x.data is None]
        exact = [x in result or x.type == INDEX for x in computed]
        if node.op == "concatenate" and node.output not in computed_with:
            narrowest = min((np.ptp(spans[x]) for x in computed if np.ptp(spans[x])), default=np.inf)
            stays = any(exact) or np.ptp(spans[node.output]) > _LOPSIDED[dtype] * narrowest
        else:
            stays = has(node, Trait.STAYS_FLOAT) or (_is_simple(node) and all(exact))
        if node.name in graph.delicate or (stays and node.output not in weighed):
            result.add(node.output)
    return result


def _exact_sources(graph: Graph) -> set[Value]:
    """What leads to a tree's thresholds, or to a mask such as (1 - kept)·-1e9, where the least rounding would tell."""
    sources: set[Value] = set()
    attends = bool(masks.scores(graph))
    for node in reversed(graph.nodes):
        factors = [np.abs(x.data).min() for x in node.inputs if x.data is not None and node.op == "multiply"]
        masking = attends and max(factors, default=0) >= -masks.MASKED
        if masking or node.op == "trees" or (node.output in sources and _is_simple(node)):
            sources.update(node.inputs)
    return sources


def _is_simple(node: Node) -> bool:
    return any(has(node, traits) for traits in (Trait.ELEMENTWISE, Trait.REDUCES, Trait.MOVES | Trait.FOLDS))
