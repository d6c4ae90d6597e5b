"""Comparing, choosing and indexing, as every importer composes them. A computed boolean is a float, 0 or 1."""

import math

import numpy as np

from kernlet_tools.errors import KernletError
from kernlet_tools.graph import FLOAT, INDEX, Graph, Node, Type, Value, constant
from kernlet_tools.graph.values import Shape

_NOT = {"alpha": -1.0, "beta": 1.0}  # As a hard sigmoid's, they give 1 - x.
_LARGEST = float(np.finfo(np.float32).max)


def floats(graph: Graph, x: Value) -> Value:
    """Its real numbers, whatever its type."""
    if x.type == INDEX and x.data is None:
        return graph.add("cast", x, type=FLOAT, name=x.name)
    return graph.convert(x, FLOAT)


def indices_of(graph: Graph, x: Value) -> Value:
    """As INDEX, without any fraction."""
    if x.data is not None and x.type.dtype in ("int64", "bool"):
        return constant(x.data.astype(np.int64).clip(-(1 << 31), (1 << 31) - 1), INDEX)
    return x if x.type == INDEX else graph.add("cast", floats(graph, x), type=INDEX, name=x.name)


def compare(graph: Graph, relation: str, a: Value, b: Value, name: str = "") -> Value:
    """`relation` is numpy's name for it. Where an operand is NaN, so is the result."""
    a, b = (b, a) if relation in ("less", "greater_equal") else (a, b)
    if _are_indices(a, b):
        difference = floats(graph, _integers(graph, "subtract", a, b, name))
    else:
        operands = [floats(graph, a), floats(graph, b)]
        if any(x.data is not None and np.isinf(x.data).any() for x in operands):  # ∞ - ∞ is no number.
            operands = [graph.add("clamp", x, name=name, clamp=(-_LARGEST, _LARGEST)) for x in operands]
        difference = graph.add("subtract", *operands, name=name)
    if relation in ("equal", "not_equal"):
        difference = graph.add("abs", difference, name=name)
    result = graph.add("positive", difference, name=name)
    return result if relation in ("greater", "less", "not_equal") else negation(graph, result, name)


def negation(graph: Graph, x: Value, name: str = "") -> Value:
    return graph.add("hard_sigmoid", x, type=FLOAT, name=name, **_NOT)


def choose(graph: Graph, test: Value, a: Value, b: Value, name: str = "") -> Value:
    """a where the boolean `test` holds, and b elsewhere: as INDEX if both are indices, and otherwise in floats."""
    if _are_indices(a, b):
        change = _integers(graph, "multiply", _integers(graph, "subtract", a, b, name), test, name)
        return _integers(graph, "add", b, change, name)
    while (node := producer(graph, test)) and (node.op, node.attributes) == ("hard_sigmoid", _NOT):
        (test,), a, b = node.inputs, b, a
    if node and node.op == "positive":
        (test,) = node.inputs
    return graph.add("select", *(floats(graph, x) for x in (test, a, b)), name=name)


def producer(graph: Graph, value: Value) -> Node | None:
    """Among the last few nodes."""
    return next((node for node in reversed(graph.nodes[-64:]) if node.output is value), None)


def top_k(graph: Graph, x: Value, axis: int, count: int, largest: bool = True, name: str = "") -> tuple[Value, Value]:
    """The values, and their indices."""
    indices = graph.add("top_k", x, type=INDEX, name=name, axis=axis, count=count, largest=largest)
    return gather_elements(graph, x, indices, axis, name), indices


def gather(graph: Graph, x: Value, indices: Value, axis: int, batch_axes: int = 0, name: str = "") -> Value:
    """The first `batch_axes` axes of the indices are those of x."""
    indices = indices_of(graph, indices)
    if 0 < batch_axes < axis:
        batch, between, own = indices.shape[:batch_axes], x.shape[batch_axes:axis], indices.shape[batch_axes:]
        indices = graph.reshape(indices, (*batch, *[1] * len(between), *own))
        indices, batch_axes = graph.add("broadcast", indices, name=name, shape=(*batch, *between, *own)), axis
    return graph.add("gather", x, indices, name=name, axis=axis, batch_axes=batch_axes)


def gather_elements(graph: Graph, x: Value, indices: Value, axis: int, name: str = "") -> Value:
    """As numpy's take_along_axis. Along the other axes, there may be fewer indices than elements."""
    ranges = tuple(range(x.shape[axis] if each == axis else extent) for each, extent in enumerate(indices.shape))
    last = len(x.shape) - 1
    order = (*range(axis), *range(axis + 1, last + 1), axis)
    operands = graph.add("slice", x, name=name, ranges=ranges), indices_of(graph, indices)
    x, indices = (graph.add("transpose", each, name=name, order=order) for each in operands)
    picked = gather(graph, x, indices, last, last, name)
    return graph.add("transpose", picked, name=name, order=tuple(np.argsort(order).tolist()))


def gather_nd(graph: Graph, x: Value, indices: Value, batch_axes: int = 0, name: str = "") -> Value:
    """The last axis of the indices holds a place along as many axes of x. Each of its numbers is clamped alone."""
    indices, last = indices_of(graph, indices), len(indices.shape) - 1
    extents = x.shape[batch_axes : batch_axes + indices.shape[last]]
    if len(extents) != indices.shape[last]:
        raise KernletError(f"places of {indices.shape[last]} numbers in a tensor of shape {list(x.shape)}")
    # As in a gather, but with an extent for each number. -1 % n is n - 1.
    sizes = constant(extents, INDEX)
    indices = _integers(graph, "maximum", indices, constant(np.negative(extents), INDEX), name)
    indices = _integers(graph, "minimum", indices, constant(np.subtract(extents, 1), INDEX), name)
    indices = _integers(graph, "floor_mod", indices, sizes, name)
    place = graph.slice(indices, last, range(1))
    for position, extent in enumerate(extents[1:], 1):
        place = _integers(graph, "multiply", place, constant(extent, INDEX), name)
        place = _integers(graph, "add", place, graph.slice(indices, last, range(position, position + 1)), name)
    x = graph.reshape(x, (*x.shape[:batch_axes], math.prod(extents), *x.shape[batch_axes + len(extents) :]))
    return gather(graph, x, graph.reshape(place, indices.shape[:last]), batch_axes, batch_axes, name)


def reduce_min(graph: Graph, x: Value, axes: Shape, name: str = "") -> Value:
    """In x's type. An 8-bit x is negated into a type that mirrors its own, so that nothing is rounded."""
    mirrored = FLOAT
    if x.type.dtype == "int8" and x.type.scale:
        mirrored = Type("int8", x.type.scale, -1 - x.type.zero_point)
    source = floats(graph, x) if mirrored == FLOAT else x
    largest = graph.add("reduce_max", graph.add("negate", source, type=mirrored, name=name), name=name, axes=axes)
    least = graph.add("negate", largest, type=source.type, name=name)
    return indices_of(graph, least) if x.type == INDEX else graph.convert(least, x.type)


def power(graph: Graph, x: Value, y: Value, name: str = "") -> Value:
    """In floats. A negative x needs exponents that are whole constants, and gives NaN otherwise."""
    x, y = floats(graph, x), floats(graph, y)
    if y.data is None or np.ptp(y.data):
        whole = y.data is not None and not np.any(y.data % 1)
        logarithm = graph.add("log", graph.add("abs", x, name=name) if whole else x, name=name)
        logarithm = graph.add("clamp", logarithm, name=name, clamp=(-_LARGEST, _LARGEST))  # So that 0·log 0 is 0
        size = graph.add("exp", graph.add("multiply", logarithm, y, name=name), name=name)
        if not whole:
            return size
        negative = graph.add("multiply", x, constant(-(np.asarray(y.data) % 2), FLOAT), name=name)
        return graph.add("select", negative, graph.add("negate", size, name=name), size, name=name)
    exponent, shape = float(y.data.flat[0]), np.broadcast_shapes(x.shape, y.shape)
    if not exponent.is_integer():
        result = (
            graph.add("sqrt", x, name=name) if exponent == 0.5 else graph.add("power", x, name=name, exponent=exponent)
        )
    else:
        result = x if exponent else constant(1, FLOAT)
        for bit in f"{abs(int(exponent)):b}"[1:]:
            result = graph.add("multiply", result, result, name=name)
            result = graph.add("multiply", result, x, name=name) if bit == "1" else result
        result = graph.add("divide", constant(1, FLOAT), result, name=name) if exponent < 0 else result
    return result if result.shape == shape else graph.add("broadcast", result, name=name, shape=shape)


def _are_indices(*values: Value) -> bool:
    return all(x.type.dtype in ("int32", "int64") and x.type.scale is None for x in values)


def _integers(graph: Graph, function: str, a: Value, b: Value, name: str) -> Value:
    return graph.add("integers", indices_of(graph, a), indices_of(graph, b), name=name, function=function)
