"""Comparisons, logic and casts, and the operators with which exporters work out shapes and count turns.

On constants, each is worked out here in the file's own dtypes. Some also take the model's data.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernlet_tools import limits
from kernlet_tools.errors import KernletError
from kernlet_tools.graph import FLOAT, INDEX, Value, constant
from kernlet_tools.importers import choices
from kernlet_tools.importers.tflite import functions
from kernlet_tools.importers.tflite.scope import Call, Rule


def _is_constant(call: Call) -> bool:
    return all(value.data is not None and value.type.scale is None for value in call.operands)


def _arrays(call: Call) -> list[np.ndarray]:
    if not _is_constant(call):
        raise KernletError("supported on shapes and constants, but here it takes the model's data")
    return [call.array(position) for position in range(len(call.inputs))]


def _elementwise(function: Callable[..., Any], on_data: Rule) -> Rule:
    def rule(call: Call) -> Any:
        if not _is_constant(call):
            return on_data(call)
        arrays = _arrays(call)
        limits.check_shape(np.broadcast_shapes(*(array.shape for array in arrays)))
        with np.errstate(all="ignore"):
            return constant(function(*arrays), call.type)

    return rule


def _reduction(function: Callable[..., Any], on_data: str = "") -> Rule:
    def rule(call: Call) -> Any:
        if on_data and not _is_constant(call):
            return functions.reduction(on_data)(call)
        axes, shape = functions.reduced(call)
        return constant(function(_arrays(call)[0], axis=axes).reshape(shape), call.type)

    return rule


def _shape(call: Call) -> Value:
    call.option("out_type")
    return constant(call[0].shape, call.type)


def _range(call: Call) -> Value:
    start, stop, step = (array.item() for array in _arrays(call))
    limits.check_shape([int(abs((stop - start) / step))])
    return constant(np.arange(start, stop, step), call.type)


def _running_sum(call: Call) -> Value:
    (x, _), axis = _arrays(call), call.ints(1)[0]
    total = np.flip(np.flip(x, axis).cumsum(axis), axis) if call.option("reverse") else x.cumsum(axis)
    return constant(total - x if call.option("exclusive") else total, call.type)


def _compare(call: Call) -> Value:
    return choices.compare(call.graph, call.kind.lower(), call[0], call[1], call.name)


def _logic(op: str) -> Rule:
    return lambda call: call.step(op, call.held(call[0]), call.held(call[1]))


def _division(function: str) -> Rule:
    def rule(call: Call) -> Any:
        if not call.has_indices:
            raise KernletError("supported on integers, but here it takes real numbers")
        return functions.binary(function)(call)

    return rule


def _choose(call: Call) -> Value:
    where, a, b = call.operands
    mask = None if where.data is None else where.data.astype(bool)
    if mask is not None and mask.all() == mask.any():
        chosen = call.typed(call.held(a if mask.all() else b))
        return call.step("broadcast", chosen, shape=np.broadcast_shapes(where.shape, a.shape, b.shape))
    if mask is not None and call.type.scale and (a.data is None) != (b.data is None):
        return _masked(call, mask, a, b) if a.data is None else _masked(call, ~mask, b, a)
    return call.typed(choices.choose(call.graph, where, a, b, call.name))


def _masked(call: Call, kept: np.ndarray, x: Value, filler: Value) -> Value:
    """A constant mask on quantised data needs no floats: it is a pair of bounds, which meet where x is not kept."""
    for axis in range(kept.ndim):  # Keras stores the same mask for each head.
        first = kept.take([0], axis)
        kept = first if (first == kept).all() else kept
    limits.check_shape(np.broadcast_shapes(call[0].shape, x.shape, filler.shape))
    x, extremes = call.typed(x), np.iinfo(call.type.dtype)
    for op, extreme in ("maximum", extremes.min), ("minimum", extremes.max):
        x = call.step(op, x, constant(np.where(kept, extreme, np.asarray(call.typed(filler).data)), call.type))
    return call.step("broadcast", x, shape=np.broadcast_shapes(call[0].shape, x.shape))


def _select(call: Call) -> Any:
    where, a = call[0], call[1]
    if call.kind == "SELECT" and len(where.shape) == 1:  # A condition for each row
        call.inputs[0] = call.graph.reshape(where, (where.size, *[1] * (len(a.shape) - 1)))
    return _elementwise(np.where, _choose)(call)


def _cast_data(call: Call) -> Value:
    x = call[0]
    if x.type.scale is not None or call.type.scale is not None or call.type.dtype == "float16":
        raise KernletError(f"the model's data from {x.type.dtype} to {call.type.dtype}, where one is not plain")
    if call.declared().dtype == "bool":
        return choices.compare(call.graph, "not_equal", x, constant(0, INDEX), call.name)
    return call.typed(x if call.type in (FLOAT, x.type) else choices.indices_of(call.graph, x))


def _cast(call: Call) -> Any:
    call.option("in_data_type"), call.option("out_data_type")
    return _elementwise(np.asarray, _cast_data)(call)


RULES: dict[str, Rule] = {
    "SHAPE": _shape,
    "RANK": lambda call: constant(len(call[0].shape), call.type),
    "ZEROS_LIKE": lambda call: constant(np.full(call[0].shape, call.type.zero_point), call.type),
    "RANGE": _range,
    "CUMSUM": _running_sum,
    "CAST": _cast,
    "REDUCE_PROD": _reduction(np.prod),
    "REDUCE_ALL": _reduction(np.all, "reduce_min"),
    "REDUCE_ANY": _reduction(np.any, "reduce_max"),
    "BROADCAST_ARGS": lambda call: constant(np.broadcast_shapes(call.ints(0), call.ints(1)), call.type),
    "FLOOR_DIV": _elementwise(np.floor_divide, _division("floor_divide")),
    "FLOOR_MOD": _elementwise(np.mod, _division("floor_mod")),
    "SELECT": _select,
    "SELECT_V2": _select,
    "LOGICAL_AND": _elementwise(np.logical_and, _logic("minimum")),
    "LOGICAL_OR": _elementwise(np.logical_or, _logic("maximum")),
    "LOGICAL_NOT": _elementwise(np.logical_not, lambda call: choices.negation(call.graph, call[0], call.name)),
    **{
        kind: _elementwise(getattr(np, kind.lower()), _compare)
        for kind in "GREATER GREATER_EQUAL LESS LESS_EQUAL EQUAL NOT_EQUAL".split()
    },
}
