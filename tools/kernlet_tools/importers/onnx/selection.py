"""ONNX's operators that compare, choose, rank and index. A computed boolean is a float, and an integer an INDEX."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from kernlet_tools import limits
from kernlet_tools.graph import FLOAT, INDEX, Type, Value
from kernlet_tools.importers import choices
from kernlet_tools.importers.onnx.tensors import OPERATORS, Builder, Tensor, number, operator, require
from kernlet_tools.operations import Trait, has

_UNBOUNDED = ("divide", "exp", "log", "power", "rsqrt", "sqrt")
_WHOLE = float(1 << 23)  # From here on, every float32 is a whole number.


def compare(b: Builder, relation: str, x: Tensor, y: Tensor | float) -> Tensor:
    return b.composed(lambda graph, *rest: choices.compare(graph, relation, *rest), x, y)


def _comparison(relation: str) -> Callable[..., Tensor]:
    return lambda b, x, y: compare(b, relation, x, y)


def floats(b: Builder, x: Tensor) -> Tensor:
    return x.holding(choices.floats(b.graph, x.value))


def indices(b: Builder, x: Tensor) -> Tensor:
    return x.holding(choices.indices_of(b.graph, x.value))


OPERATORS.update(
    Equal=_comparison("equal"),
    Less=_comparison("less"),
    LessOrEqual=_comparison("less_equal"),
    Greater=_comparison("greater"),
    GreaterOrEqual=_comparison("greater_equal"),
    Xor=_comparison("not_equal"),
    And=lambda b, x, y: b.binary("multiply", floats(b, x), floats(b, y)),
    Or=lambda b, x, y: b.binary("maximum", floats(b, x), floats(b, y)),
    Not=lambda b, x: x.holding(choices.negation(b.graph, x.value, b.name)),
)


@operator("IsNaN")
def is_nan(b: Builder, x: Tensor) -> Tensor:
    """Only a cast to integers loses a NaN, which it makes 0."""
    return OPERATORS["Not"](b, floats(b, indices(b, b.unary("clamp", x, clamp=(1.0, 1.0)))))


@operator("Where")
def where(b: Builder, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    fills = condition.is_constant and (x.is_constant or y.is_constant) and x.value.type == FLOAT
    if not fills or _may_be_infinite(b, (y if x.is_constant else x).value):
        return b.composed(choices.choose, condition, x, y)
    # As masked_fill makes it. Unlike a select, these have integer kernels.
    kept, filler, mask = (y, x, ~condition.data) if x.is_constant else (x, y, condition.data)
    masked = b.binary("multiply", kept, Tensor.of(mask.astype(float)))
    return b.binary("add", masked, Tensor.of(np.where(mask, 0, filler.data)))


def _may_be_infinite(b: Builder, x: Value) -> bool:
    """Or NaN, by what has been done to it since the last layer. A product with 0 would not mask that."""
    sources = {x}
    for node in reversed(b.graph.nodes):
        if node.output in sources and (has(node, Trait.ELEMENTWISE) or has(node, Trait.MOVES)):
            if node.op in _UNBOUNDED or math.isinf(node.attributes.get("value", 0)):
                return True
            sources.update(node.inputs)
    return not all(np.isfinite(source.data).all() for source in sources if source.data is not None)


@operator("Trilu")
def _triangle(b: Builder, x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    triangle: Any = np.triu if upper else np.tril
    if x.is_constant:
        return Tensor.of(triangle(x.data, int(number(k, 0))))
    inside = triangle(np.ones(x.shape[-2:], bool), int(number(k, 0)))
    return b.composed(choices.choose, Tensor.of(inside), x, Tensor.of(np.zeros((), x.value.type.dtype)))


@operator("Sign")
def _sign(b: Builder, x: Tensor) -> Tensor:
    if x.value.type != FLOAT:
        return b.binary("minimum", b.binary("maximum", x, -1), 1)
    return b.binary("subtract", b.unary("positive", x), b.unary("positive", b.unary("negate", x)))


@operator("Floor")
def _floor(b: Builder, x: Tensor) -> Tensor:
    small = b.unary("clamp", x, clamp=(-_WHOLE, _WHOLE))
    whole = floats(b, indices(b, small))
    whole = b.binary("subtract", whole, compare(b, "greater", whole, small))
    return where(b, compare(b, "less", b.unary("abs", x), _WHOLE), whole, x)


OPERATORS["Ceil"] = lambda b, x: b.unary("negate", _floor(b, b.unary("negate", x)))


def _cast(b: Builder, x: Tensor, dtype: np.dtype) -> Tensor:
    source = x.value.type
    if x.is_constant:
        return Tensor.of(x.data.astype(dtype))
    if dtype == source.dtype:
        return x
    if source.itemsize == 1 and source.scale is None and x.value in b.graph.inputs:  # Such as an image's bytes
        x.value.type = source = Type(source.dtype, 1.0)
    plain = source.scale is None or (source.scale, source.zero_point) == (1, 0)
    known = dtype.name in ("bool", "int32", "int64", "float32", "float64")
    require(plain and known, f"a cast from {source.dtype} to {dtype}", "keep the model in float32 and int64")
    if dtype == "bool":
        return compare(b, "not_equal", x, 0)
    return floats(b, x) if dtype.kind == "f" else indices(b, x)


# `saturate` and `round_mode` concern only 8-bit floats.
OPERATORS["Cast"] = lambda b, x, *, to, saturate=1, round_mode="up": _cast(
    b, x, onnx.helper.tensor_dtype_to_np_dtype(to)
)
OPERATORS["CastLike"] = lambda b, x, like, *, saturate=1, round_mode="up": _cast(b, x, np.dtype(like.value.type.dtype))


def _best(largest: bool) -> Callable[..., Tensor]:
    def convert(b: Builder, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        axis = x.axis(axis)
        x = b.slice(x, {axis: range(x.shape[axis])[::-1]}) if select_last_index else x
        found = b.add("top_k", b.arrange(x), type=INDEX, axis=x.order.index(axis), count=1, largest=largest)
        index = Tensor.stored(found, x.order)
        index = b.binary("subtract", x.shape[axis] - 1, index) if select_last_index else index
        return index if keepdims else b.reshape(index, x.shape[:axis] + x.shape[axis + 1 :])

    return convert


OPERATORS.update(ArgMax=_best(True), ArgMin=_best(False))


@operator("TopK")
def _top_k(b: Builder, x: Tensor, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Tensor]:
    """They are always sorted, which is one of the orders that sorted=0 allows."""
    found = choices.top_k(b.graph, b.arrange(x), x.order.index(x.axis(axis)), int(number(k, 0)), bool(largest), b.name)
    return [Tensor.stored(value, x.order) for value in found]


def _plain(b: Builder, x: Tensor) -> Value:
    """With its axes in ONNX's order, and in a type that a board has."""
    x = {"int64": indices, "bool": floats}.get(x.value.type.dtype, lambda b, x: x)(b, x)
    return b.noting_grid(x, b.arrange(x, range(x.rank)))


@operator("Gather")
def gather(b: Builder, x: Tensor, places: Tensor, *, axis: int = 0) -> Tensor:
    axis = x.axis(axis)
    shape = (*x.shape[:axis], *places.shape, *x.shape[axis + 1 :])
    limits.check_shape(shape)
    if not places.is_constant:
        return Tensor.plain(choices.gather(b.graph, _plain(b, x), _plain(b, places), axis, name=b.name))
    if x.is_constant:
        return Tensor.of(np.take(x.data, places.data, axis))
    return b.reshape(b.pick(x, axis, [range(x.shape[axis])[index] for index in places.data.flat]), shape)


@operator("GatherND")
def _gather_nd(b: Builder, x: Tensor, places: Tensor, *, batch_dims: int = 0) -> Tensor:
    if batch_dims or not places.is_constant:
        return Tensor.plain(choices.gather_nd(b.graph, _plain(b, x), _plain(b, places), batch_dims, b.name))
    leading, rest = x.shape[: places.shape[-1]], x.shape[places.shape[-1] :]
    flat = np.arange(math.prod(leading)).reshape(leading)[tuple(np.moveaxis(places.data, -1, 0))]
    return gather(b, b.reshape(x, (math.prod(leading), *rest)), Tensor.of(flat))


@operator("GatherElements")
def _gather_elements(b: Builder, x: Tensor, places: Tensor, *, axis: int = 0) -> Tensor:
    return Tensor.plain(choices.gather_elements(b.graph, _plain(b, x), _plain(b, places), x.axis(axis), b.name))
