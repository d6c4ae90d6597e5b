"""Chooses the type of every activation, from the values that it takes on the calibration samples."""

import math
from collections import defaultdict

import numpy as np

from kernlet_tools.errors import KernletError
from kernlet_tools.graph import FLOAT, Graph, Node, Type, Value
from kernlet_tools.operations import Trait, has, of
from kernlet_tools.quantize import floats, masks, probes
from kernlet_tools.quantize.masks import Range

_HEADROOM = 2  # int16 can spare a bit for values beyond those that the samples reach


def choose_types(graph: Graph, samples: list[np.ndarray], dtype: str) -> dict[Value, Type]:
    """A value that gets no type stays as it is: an index, or a float."""
    nodes = [node for node in graph.nodes if node.output.type == FLOAT]
    computed = {node.output: of(node).own_types.get(dtype) for node in nodes if not has(node, Trait.KEEPS_SCALE)}
    ranges, peaks = _measure(graph, samples, {*graph.inputs, *computed})
    ranges |= masks.clipped(graph, _spans(graph, ranges), peaks, dtype)
    _check_finite(graph, ranges)
    spans, users = _spans(graph, ranges), graph.users()
    staying = floats.staying(graph, spans, dtype)
    ranges |= {node.output: spans[node.output] for node in nodes if not staying.isdisjoint(node.inputs)}
    types: dict[Value, Type] = {}
    for group in _groups(graph, staying):
        low, high = _extremes([bound for value in group for bound in ranges.get(value, ())])
        uses = [node for value in group for node in users[value] if not (node and has(node, Trait.MOVES))]
        limit = max((of(node).saturation.get(dtype, math.inf) if node else math.inf for node in uses), default=math.inf)
        room = _HEADROOM if dtype == "int16" and not all(value.data is not None for value in group) else 1
        type = fitting(max(room * low, -limit), min(room * high, limit), dtype)
        natural = {computed.get(value) for value in group if ranges.get(value, (0, 0)) != (0, 0)}
        types |= dict.fromkeys(group, (len(natural) == 1 and natural.pop()) or type)
    return types


def fitting(low: float, high: float, dtype: str) -> Type:
    """The finest type that holds a range that includes 0."""
    if dtype == "int16":
        return Type(dtype, _scale(max(-low, high), 32767))
    scale = _scale(high - low, 255)
    return Type(dtype, scale, round(-low / scale) - 128)


def _scale(span: float, steps: int) -> float:
    return float(np.float32((span if span > 1e-20 else 1) / steps))


def _extremes(numbers: "list[float] | np.ndarray") -> Range:
    return float(np.min(numbers, initial=0)), float(np.max(numbers, initial=0))


def _measure(
    graph: Graph, samples: list[np.ndarray], watched: set[Value]
) -> tuple[dict[Value, Range], dict[Value, float]]:
    """The range of each watched value and each constant, and masks.lowest_peak() of each softmax's input."""
    ranges: dict[Value, Range] = {}
    peaks = dict.fromkeys(masks.scores(graph), math.inf)

    def widen(value: Value, real: np.ndarray) -> None:
        ranges[value] = _extremes([*ranges.get(value, ()), *_extremes(real)])

    def see(value: Value, real: np.ndarray) -> None:
        if value in peaks:
            peaks[value] = min(peaks[value], masks.lowest_peak(real))
        if value in watched:
            widen(value, real)

    probes.run(graph, samples, {*watched, *peaks}, see)
    for node in graph.nodes:
        if node.op == "pad" and node["value"]:
            widen(node.output, np.array(node["value"]))
        for value in _operands(node):
            for known in (value.data, value.initial):
                if known is not None:
                    widen(value, known)
    return ranges, peaks


def _check_finite(graph: Graph, ranges: dict[Value, Range]) -> None:
    def lacks_range(value: Value) -> bool:
        return not np.isfinite(ranges.get(value, 0)).all()

    for node in graph.nodes:
        if (
            any(x.data is not None and lacks_range(x) for x in node.inputs)
            or node.op == "pad"
            and math.isinf(node["value"])
        ):
            raise KernletError(
                f"the layer {node.name!r} has a constant that is NaN or infinite, which integers cannot be: "
                "give it a finite one, or convert the model without --calibrate"
            )
        if value := next(filter(lacks_range, (*node.inputs, node.output)), None):
            raise KernletError(
                f"{value.name!r} is NaN or infinite on the calibration samples, which integers cannot be: "
                "check that the samples are scaled as in training"
            )


def _spans(graph: Graph, ranges: dict[Value, Range]) -> dict[Value, Range]:
    """The ranges, with those of the values that elements only move to."""
    spans = defaultdict(lambda: (0.0, 0.0), ranges)
    for node in graph.nodes:
        if has(node, Trait.KEEPS_SCALE):
            spans[node.output] = _extremes([bound for x in (*_operands(node), node.output) for bound in spans[x]])
    return spans


def _operands(node: Node) -> list[Value]:
    return [value for value in node.inputs[: 1 if has(node, Trait.WEIGHTED) else None] if value.type == FLOAT]


def _groups(graph: Graph, left_out: set[Value]) -> list[list[Value]]:
    """Values between which elements only move share a type. Nothing is then rounded twice, state least of all."""
    values = [*graph.inputs, *graph.outputs, *(x for node in graph.nodes for x in (*_operands(node), node.output))]
    links: dict[Value, list[Value]] = {value: [] for value in values if value.type == FLOAT and value not in left_out}
    for node in graph.nodes:
        for value in _operands(node):
            if has(node, Trait.KEEPS_SCALE) and value in links and node.output in links:
                links[value].append(node.output)
                links[node.output].append(value)
    groups = []
    seen: set[Value] = set()
    for first in links:
        if first not in seen:
            seen.add(first)
            groups.append(group := [first])
            for value in group:
                others = [other for other in dict.fromkeys(links[value]) if other not in seen]
                seen.update(others)
                group += others
    return groups
