"""Softmax and its logarithm, along the last axis of x."""

import numpy as np
from kernlet._operators import float32, int8

from kernlet_tools.graph.values import Node, Shape, Type, Value, constant
from kernlet_tools.operations import geometry, int16, int16_tables
from kernlet_tools.operations.base import (
    EXP_CYCLES,
    FLOAT_CYCLES,
    Emitter,
    Operation,
    Rewriter,
    Trait,
    operation,
    require,
)

_MOST_CLASSES = 4095  # whose exponentials fit the int8 kernel's sum


@operation("log_softmax")
class LogSoftmax(Operation):
    traits = Trait.FINISHES | Trait.RISES_IN_ROWS

    def shape(self, x: Shape, **_: float) -> Shape:
        require(x, "it needs an axis")
        return x

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x - np.logaddexp.reduce(x, -1, keepdims=True)

    def float32_steps(self, emitter: Emitter, node: Node) -> None:
        geometry.check_floats(node)
        step = float32.softmax(*geometry.rows(node.output), node.attributes.get("beta", 1), self.name == "log_softmax")
        emitter.step(node, step, node.output, *node.inputs, cost=(EXP_CYCLES + 6 * FLOAT_CYCLES) * node.output.size)


@operation("softmax")
class Softmax(LogSoftmax):
    """`beta` is a factor on x."""

    defaults = {"beta": 1.0}
    own_types = {"int8": Type("int8", 2.0**-8, -128), "int16": int16.UNIT}

    def evaluate(self, x: np.ndarray, *, beta: float = 1.0) -> np.ndarray:
        return np.exp(super().evaluate(x * beta))

    def quantise(self, rewriter: Rewriter, node: Node, wanted: Type) -> Value | None:
        own = self.own_types[wanted.dtype]
        return rewriter.add(node, rewriter.get(node.inputs[0]), type=own) if wanted.scale > 0.9 * own.scale else None

    def needs_floats(self, node: Node) -> bool:
        (x,), out = node.inputs, node.output
        return x.type.itemsize == 1 and (out.type != self.own_types["int8"] or out.shape[-1] > _MOST_CLASSES)

    def int8_steps(self, emitter: Emitter, node: Node) -> None:
        (x,) = node.inputs
        step = int8.softmax(*geometry.rows(x), geometry.operand(x)[0], node["beta"])
        emitter.step(node, step, node.output, x, cost=1500 * x.size)

    def int16_steps(self, emitter: Emitter, node: Node) -> None:
        int16.through_unit(emitter, node, _to_unit)


def _to_unit(emitter: Emitter, node: Node) -> None:
    (x,) = node.inputs
    (rows, count), scale = geometry.rows(x), int16.scale(x) * node["beta"]
    require(count <= int16.MOST_TERMS, f"it has {count:,} classes, and the limit for int16 is {int16.MOST_TERMS:,}")
    fraction, shift = np.frexp(scale / (10 / 65535))
    require(-31 <= shift < 15 and scale >= 0, f"the input's scale, {scale:g}, does not suit a softmax")
    multiplier = int(fraction * 2.0**31 + 0.5)
    carry = multiplier >> 31
    step = int16.step("softmax_i16", node, rows, count=count, multiplier=multiplier >> carry, shift=int(shift) + carry)
    emitter.step(node, step, node.output, x, constant(int16_tables.softmax()), cost=200 * x.size)
