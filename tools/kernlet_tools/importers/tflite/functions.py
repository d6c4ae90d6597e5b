"""The operators that work element by element, or along an axis, and have no weights."""

from dataclasses import replace
from typing import Any

from kernlet_tools.errors import KernletError
from kernlet_tools.graph import Type, Value
from kernlet_tools.importers import choices, compose
from kernlet_tools.importers.tflite.layers import CLAMPS, clamp
from kernlet_tools.importers.tflite.scope import Call, Rule
from kernlet_tools.operations import NO_CLAMP


def reduced(call: Call) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A reduction's axes, and its result's shape."""
    shape, keep = call[0].shape, call.option("keep_dims")
    axes = tuple(sorted({call.axis(axis, len(shape)) for axis in call.ints(1)}))
    return axes, tuple(1 if axis in axes else extent for axis, extent in enumerate(shape) if keep or axis not in axes)


def reduction(op: str) -> Rule:
    def rule(call: Call) -> Value:
        x, (axes, shape) = call[0], reduced(call)
        if op == "reduce_min":
            result = call.typed(choices.reduce_min(call.graph, x, axes, call.name))
        elif call.has_indices:
            result = call.typed(call.step(op, choices.floats(call.graph, x), axes=axes))
        else:
            result = call.result(op, x, axes=axes)
        return call.graph.reshape(result, shape)

    return rule


def binary(op: str) -> Rule:
    def rule(call: Call) -> Value:
        if not call.has_indices:
            return call.result(op, call[0], call[1], clamp=clamp(call))
        if op == "divide" or clamp(call) != NO_CLAMP:
            raise KernletError("integers that the model computes: cast them to float32 first")
        return call.step("integers", call.held(call[0]), call.held(call[1]), function=op)

    return rule


def _unary(op: str, **attributes: Any) -> Rule:
    return lambda call: call.result(op, call[0], **attributes)


def _in_floats(call: Call) -> list[Value]:
    return [choices.floats(call.graph, value) for value in call.operands]


def _dequantize(call: Call) -> Value:
    """Weights remember their integers, which take a quarter of the room."""
    x = call[0]
    if x.data is None or x.type.dtype != "int8" or x.type.scale is None:
        return x if x in call.importer.stored else call.result("convert", x)
    real = replace(call.result("convert", x), packing="int8")
    if (tensor := call.scope.subgraph.tensors[call.operator.inputs[0]]).data is not None:
        call.importer.stored[real] = tensor
    return real


def _squared_difference(call: Call) -> Value:
    """In int8, as TensorFlow Lite Micro does: the difference is in 128ths of twice the larger scale."""
    graph, (a, b), out = call.graph, call.operands, call.type
    if all(type.dtype == "int8" and type.scale for type in (a.type, b.type, out)):
        common = Type("int16", max(a.type.scale, b.type.scale) / 64)
        if common.scale**2 < out.scale:
            pair = [graph.convert(graph.convert(x, Type("int16", x.type.scale / 128)), common) for x in (a, b)]
            difference = call.step("subtract", *pair)
            return call.typed(call.step("multiply", difference, difference, type=Type("int16", out.scale)))
    difference = call.step("subtract", *_in_floats(call))
    return call.typed(call.step("multiply", difference, difference))


def _prelu(call: Call) -> Value:
    x, slopes = _in_floats(call)
    return call.typed(compose.prelu(call.graph, x, slopes, call.name))


def _l2_normalization(call: Call) -> Value:
    (x,) = _in_floats(call)
    squares = call.step("sum", call.step("multiply", x, x), axes=(len(x.shape) - 1,))
    length = call.step("clamp", call.step("sqrt", squares), clamp=(1e-6, float("inf")))
    return call.typed(call.step("divide", x, call.graph.reshape(length, (*length.shape, 1)), clamp=clamp(call)))


def _add_n(call: Call) -> Value:
    total, *others = _in_floats(call)
    for value in others:
        total = call.step("add", total, value)
    return call.typed(total)


RULES: dict[str, Rule] = {
    **{kind: reduction(kind.lower()) for kind in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")},
    **{kind: binary(kind.lower()) for kind in ("ADD", "MINIMUM", "MAXIMUM")},
    "SUB": binary("subtract"),
    "MUL": binary("multiply"),
    "DIV": binary("divide"),
    "POW": lambda call: call.typed(choices.power(call.graph, call[0], call[1], call.name)),
    "SQUARE": lambda call: call.result("multiply", call[0], call[0]),
    "SQUARED_DIFFERENCE": _squared_difference,
    "ADD_N": _add_n,
    "PRELU": _prelu,
    "L2_NORMALIZATION": _l2_normalization,
    **{kind: _unary("clamp", clamp=bounds) for kind, bounds in CLAMPS.items() if kind != "NONE"},
    **{
        kind: _unary(kind.lower()) for kind in "LOGISTIC TANH ELU HARD_SWISH ABS EXP LOG SQRT RSQRT LOG_SOFTMAX".split()
    },
    "NEG": _unary("negate"),
    "LEAKY_RELU": lambda call: call.result("leaky_relu", call[0], alpha=call.option("alpha")),
    "GELU": lambda call: call.result("gelu", call[0], approximate=bool(call.option("approximate"))),
    "SOFTMAX": lambda call: call.result("softmax", call[0], beta=call.option("beta")),
    "QUANTIZE": _unary("convert"),
    "DEQUANTIZE": _dequantize,
    "DENSIFY": lambda call: call[0],  # The reader has written it out already.
}
