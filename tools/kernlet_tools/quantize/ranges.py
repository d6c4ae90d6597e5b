"""Chooses the type of every activation, from the values that it takes on the calibration samples."""

import math
from collections import defaultdict

import numpy as np

from kernlet_tools.errors import KernletError
from kernlet_tools.graph import FLOAT, Graph, Node, Type, Value
from kernlet_tools.operations import Trait, has, of
from kernlet_tools.quantize import probes

Range = tuple[float, float]

_HEADROOM = 2  # int16 can spare a bit for values beyond those that the samples reach


def choose_types(graph: Graph, samples: list[np.ndarray], dtype: str) -> dict[Value, Type]:
    floats = [node for node in graph.nodes if node.output.type == FLOAT]
    computed = {node.output: of(node).own_types.get(dtype) for node in floats if not has(node, Trait.KEEPS_SCALE)}
    ranges = _measure(graph, samples, {*graph.inputs, *computed})
    users = graph.users()
    types: dict[Value, Type] = {}
    for group in _groups(graph):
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


def _measure(graph: Graph, samples: list[np.ndarray], watched: set[Value]) -> dict[Value, Range]:
    ranges: dict[Value, Range] = defaultdict(lambda: (0, 0))

    def see(value: Value, real: np.ndarray) -> None:
        if not np.isfinite(real).all():
            raise KernletError(
                f"{value.name!r} is NaN or infinite on the calibration samples, which integers cannot be: "
                "check that the samples are scaled as in training"
            )
        ranges[value] = _extremes([*ranges[value], *_extremes(real)])

    probes.run(graph, samples, watched, see)
    for node in graph.nodes:
        if node.op == "pad" and node["value"]:
            see(node.output, np.array(node["value"]))
        for value in _operands(node):
            for known in (value.data, value.initial):
                if known is not None:
                    see(value, known)
    return ranges


def _operands(node: Node) -> list[Value]:
    return [value for value in node.inputs[: 1 if has(node, Trait.WEIGHTED) else None] if value.type == FLOAT]


def _groups(graph: Graph) -> list[list[Value]]:
    """Values between which elements only move share a type. Nothing is then rounded twice, state least of all."""
    links: dict[Value, list[Value]] = {value: [] for value in (*graph.inputs, *graph.outputs)}
    for node in graph.nodes:
        for value in _operands(node):
            links.setdefault(value, [])
            links.setdefault(node.output, [])
            if has(node, Trait.KEEPS_SCALE):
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
