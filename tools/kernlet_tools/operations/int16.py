"""What the families' int16 steps share."""

from dataclasses import replace
from typing import Any

import numpy as np
from kernlet import _operators
from kernlet._operators import int8
from kernlet._operators.int16 import FIELDS, MAXIMUM

from kernlet_tools.graph.values import Node, Type, Value
from kernlet_tools.operations import geometry
from kernlet_tools.operations.base import Emitter, Rule, require

UNIT = Type("int16", 2.0**-15)  # of logistic, tanh and softmax
MOST_TERMS = 65535  # whose sum fits 32 bits
RESCALE_CYCLES = 60


def scale(value: Value) -> float:
    usable = value.type.dtype == "int16" and isinstance(value.type.scale, float) and not value.type.zero_point
    require(usable, f"it has a {value.type.dtype} tensor, where int16 with one scale and no zero point was expected")
    return value.type.scale


def rescaling(
    first: float, second: float, divisor: float, power: int = 0, most: int = 15, prefix: str = ""
) -> dict[str, int]:
    """A shift beyond `most` would overflow."""
    multiplier, shift = int8.multiplier(abs(first), second, divisor, power)
    require(shift <= most, f"the output's scale, {divisor:g}, is too small for the inputs'")
    return {prefix + "multiplier": -multiplier if first < 0 else multiplier, prefix + "shift": shift}


def step(operator: str, node: Node, rows: int, **values: Any) -> _operators.Step:
    """Parameters that the function does not use are 0."""
    fields, (low, high) = FIELDS[operator], geometry.bounds(node)
    return _operators.Step(operator, fields, dict.fromkeys(fields.split(), 0) | dict(low=low, high=high) | values, rows)


def elementwise(operator: str, node: Node, **values: Any) -> _operators.Step:
    rows = _operators.even_rows(node.output.size)
    return step(operator, node, rows, inner=node.output.size // rows, **values)


def pool(emitter: Emitter, node: Node, window: dict[str, int], function: int, **values: int) -> None:
    terms = min(window["kernel_height"], window["height"]) * min(window["kernel_width"], window["width"])
    fits = function == MAXIMUM or terms <= MOST_TERMS
    require(fits, f"it adds {terms:,} int16 values, and the limit is {MOST_TERMS:,}: pool them first")
    built = step("pool_i16", node, window["out_height"], function=function, **window, **values)
    emitter.step(node, built, node.output, *node.inputs, cost=(25 * terms + 120) * node.output.size)


def rescale(emitter: Emitter, node: Node, above: float = 1, below: float = 1) -> None:
    """To the output's type, with a slope on each side of 0."""
    (x,), out = node.inputs, node.output
    usable = all(value.type.scale and value.type.dtype in ("int8", "uint8", "int16") for value in (x, out))
    require(usable, f"kernlet does not convert {x.type.dtype} to {out.type.dtype}")
    values = {"in_size": x.type.itemsize, "out_size": out.type.itemsize, "sign": -int(np.iinfo(x.type.dtype).min)}
    for prefix, slope in ("", above), ("below_", below):
        values |= rescaling(slope, x.type.scale, out.type.scale, most=31 - 8 * x.type.itemsize, prefix=prefix)
    built = elementwise("rescale_i16", node, zero_point=x.type.zero_point, out_zero_point=out.type.zero_point, **values)
    emitter.step(node, built, out, x, cost=2 * RESCALE_CYCLES * out.size, in_place=x.type.dtype == out.type.dtype)


def through_unit(emitter: Emitter, node: Node, rule: Rule) -> None:
    """`rule` gives its result in UNIT, whatever the output's type is."""
    result = node.output if node.output.type == UNIT else Value(node.output.shape, UNIT, node.name)
    rule(emitter, replace(node, output=result))
    if result is not node.output:
        rescale(emitter, Node("convert", [result], node.output, {}, node.name))
