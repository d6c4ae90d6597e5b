"""The operators that find indices, and those that pick elements by them."""

import math

import numpy as np

from kernlet_tools.errors import KernletError
from kernlet_tools.graph import FLOAT, INDEX, Type, Value, constant
from kernlet_tools.importers import choices, spectrum
from kernlet_tools.importers.tflite.moves import picked, shaped
from kernlet_tools.importers.tflite.scope import Call, Rule, type_of


def _extreme(call: Call) -> Value:
    call.option("output_type")
    x, (number,) = call[0], call.ints(1)
    axis, largest = call.axis(number, len(x.shape)), call.kind == "ARG_MAX"
    indices = call.step("top_k", x, type=INDEX, axis=axis, count=1, largest=largest)
    return shaped(call, indices, x.shape[:axis] + x.shape[axis + 1 :])


def _top_k(call: Call) -> list[Value]:
    (count,), x = call.ints(1), call[0]
    values, indices = choices.top_k(call.graph, x, len(x.shape) - 1, count, name=call.name)
    return [call.typed(values), call.typed(indices, 1)]


def _gather(call: Call) -> Value:
    x, indices = call[0], call[1]
    axis, batch_axes = call.axis(call.option("axis"), len(x.shape)), call.option("batch_dims")
    if indices.data is None or batch_axes:
        batch_axes += len(indices.shape) if batch_axes < 0 else 0
        return _looked_up(call, x, _unwrapped(call, x.shape[axis]), axis, batch_axes)
    parts = _frames(call, x, axis, indices.data) or picked(call, x, axis, call.ints(1))
    return shaped(call, parts, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _frames(call: Call, x: Value, axis: int, indices: np.ndarray) -> Value | None:
    """One strided copy, for the evenly spaced runs into which tf.signal cuts a signal."""
    if x.data is not None or indices.ndim != 2 or len(indices) < 3 or not indices.size:
        return None
    (count, length), start, hop = indices.shape, int(indices[0, 0]), int(indices[1, 0] - indices[0, 0])
    even = np.array_equal(indices, start + hop * np.arange(count)[:, None] + np.arange(length))
    if not even or not 0 <= indices.min() <= indices.max() < x.shape[axis]:
        return None
    outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    signals = call.graph.reshape(x, (outer, x.size // outer))
    return spectrum.framed(call.graph, signals, start * inner, count, length * inner, hop * inner, call.name)


def _unwrapped(call: Call, count: int) -> Value:
    """The ids from before Keras's `ids + count if ids < 0 else ids`, which a gather does by itself."""
    scope = call.scope
    select = scope.maker(call.operator.inputs[1], "SELECT", "SELECT_V2")
    if select and len(select.inputs) == 3:
        ids = select.inputs[2]
        parts = (scope.maker(select.inputs[0], "LESS"), 0), (scope.maker(select.inputs[1], "ADD"), count)
        if all(part and part.inputs[0] == ids and np.all(scope.value(part.inputs[1]).data == n) for part, n in parts):
            return scope.value(ids)
    return call[1]


def _looked_up(call: Call, table: Value, indices: Value, axis: int, batch_axes: int = 0) -> Value:
    """A table that the file holds in integers stays so, and only the entries that are picked become floats."""
    graph, stored = call.graph, call.importer.stored.get(table)

    def entries(x: Value) -> Value:
        return choices.gather(graph, x, indices, axis, batch_axes, call.name)

    if stored and len(stored.scales) == 1:
        return call.typed(entries(constant(stored.data, type_of(stored))))
    if stored and stored.axis == axis == 0 and not any(stored.zero_points):
        scales = constant(np.reshape(stored.scales, (-1, *[1] * (len(table.shape) - 1))), FLOAT)
        steps = graph.convert(entries(constant(stored.data, Type(stored.dtype))), FLOAT)
        return call.typed(call.step("multiply", steps, entries(scales)))
    return call.typed(entries(call.held(table)))


def _one_hot(call: Call) -> Value:
    indices, (count,) = call[0], call.ints(1)
    axis = call.axis(call.option("axis"), len(indices.shape) + 1)
    if not 0 < count < 1 << 24:
        raise KernletError(f"a depth of {count}")
    classes = constant(np.arange(count).reshape(-1, *[1] * (len(indices.shape) - axis)), INDEX)
    indices = call.graph.reshape(indices, (*indices.shape[:axis], 1, *indices.shape[axis:]))
    hot = choices.compare(call.graph, "equal", indices, classes, call.name)
    return call.typed(choices.choose(call.graph, hot, call[2], call[3], call.name))


RULES: dict[str, Rule] = {
    "ARG_MAX": _extreme,
    "ARG_MIN": _extreme,
    "TOPK_V2": _top_k,
    "GATHER": _gather,
    "GATHER_ND": lambda call: call.typed(choices.gather_nd(call.graph, call.held(call[0]), call[1], name=call.name)),
    "EMBEDDING_LOOKUP": lambda call: _looked_up(call, call[1], call[0], 0),
    "ONE_HOT": _one_hot,
}
