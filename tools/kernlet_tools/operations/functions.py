"""Functions of one value: each is a row of the table at the end. In 8 bits, every one becomes a lookup."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from kernlet._operators import float32

from kernlet_tools.graph.values import FLOAT, Node, Type, Value, constant
from kernlet_tools.operations import exact, geometry, int16, int16_tables
from kernlet_tools.operations.base import (
    EXP_CYCLES,
    FLOAT_CYCLES,
    Emitter,
    Operation,
    Rewriter,
    Rule,
    Trait,
    define,
    of,
    require,
)


def _interpolate(emitter: Emitter, node: Node, table: np.ndarray, **values: int) -> None:
    step = int16.elementwise("lookup_i16", node, **values)
    emitter.step(node, step, node.output, node.inputs[0], constant(table), cost=60 * node.output.size, in_place=True)


def _by_table(emitter: Emitter, node: Node) -> None:
    scales = map(int16.scale, (*node.inputs, node.output))
    table = int16_tables.function(partial(of(node).evaluate, **node.attributes), *scales)
    _interpolate(emitter, node, table, multiplier=1, bits=7, bias=1 << 6, out_shift=7)


def _by_sigmoid(emitter: Emitter, node: Node) -> None:
    """Both functions read one table, since tanh x = 2·logistic 2x - 1."""
    multiplier, shift = int16.scale(node.inputs[0]) * 3 * 4096, 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = multiplier * 2, shift + 1
    if node.op == "tanh":
        values = {"bits": 8, "bias": 1 << 7, "out_shift": 8, "low": -32767}
    else:
        values = {"bits": 9, "bias": (1 << 24) + (1 << 9), "out_shift": 10, "low": 1}
    require(multiplier < 32768, f"the input's scale, {node.inputs[0].type.scale:g}, is too large")
    _interpolate(emitter, node, int16_tables.sigmoid(), multiplier=int(multiplier), shift=shift, **values)


def _by_floats(emitter: Emitter, node: Node) -> None:
    """For a function that is too steep somewhere for a table."""
    before, after = (Value(node.output.shape, FLOAT, node.name) for _ in range(2))
    for stage in (
        Node("convert", node.inputs, before, {}, node.name),
        replace(node, inputs=[before], output=after),
        Node("convert", [after], node.output, {}, node.name),
    ):
        of(stage).lower(emitter, stage)


@dataclass
class Function(Operation):
    compute: Callable[..., Any]
    formula: str  # A name in float32.UNARY, or a formula's own text
    constants: Callable[..., Any] = lambda: ()  # The formula's, from the attributes
    int16_steps: Rule = _by_table
    in_8_bits: Callable[..., Any] = lambda node, x: None  # See Operation.exact
    traits: Trait = Trait.FOLDS | Trait.ELEMENTWISE
    defaults: dict[str, Any] = field(default_factory=dict)
    own_types: dict[str, Type] = field(default_factory=dict)
    saturation: dict[str, float] = field(default_factory=dict)

    def evaluate(self, x: np.ndarray, **attributes: Any) -> np.ndarray:
        return self.compute(x, **attributes)

    def exact(self, node: Node, x: np.ndarray) -> np.ndarray | None:
        return self.in_8_bits(node, x)

    def needs_floats(self, node: Node) -> bool:
        return False

    def quantise(self, rewriter: Rewriter, node: Node, wanted: Type) -> Value:
        x = rewriter.get(node.inputs[0])
        if wanted.dtype == "int16" or (Trait.COMMUTES in self.traits and x.type == wanted):
            return rewriter.add(node, x, type=wanted)
        every = x.type.real(np.arange(256).astype(np.int8)).astype(np.float64)
        with np.errstate(all="ignore"):
            table = wanted.elements(np.nan_to_num(self.compute(every, **node.attributes)))
        return rewriter.add(node, x, constant(table, wanted), op="lookup", type=wanted)

    def float32_step(self, count: int, **attributes: Any) -> Any:
        constants = self.constants(**attributes)
        if self.formula in float32.UNARY:
            return float32.unary(self.formula, count, *constants)
        return float32.formula(self.formula, count, *constants)

    def float32_steps(self, emitter: Emitter, node: Node) -> None:
        geometry.check_floats(node)
        count, words = node.output.size, float32.UNARY.get(self.formula, self.formula).split()
        cycles = sum(EXP_CYCLES if word in ("exp", "expm1", "log", "sqrt") else FLOAT_CYCLES for word in words)
        step = self.float32_step(count, **node.attributes)
        emitter.step(node, step, node.output, *node.inputs, cost=cycles * count, in_place=True)


_erf = np.vectorize(math.erf, otypes=[float])


def _gelu(x: np.ndarray, *, approximate: bool) -> np.ndarray:
    if approximate:
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + _erf(x / math.sqrt(2))) / 2


def _gelu_constants(approximate: bool) -> tuple[float, ...]:
    """Of x·logistic(x·polynomial(x²)). The first is the tanh form itself; the second is within 3e-5 of the erf form."""
    slope = -math.sqrt(8 / math.pi)
    return (slope, 0.044715 * slope, 0) if approximate else (-1.5950158, -7.4011292e-2, 7.0303358e-4)


_GELU = "x x x * 50 min dup k2 * k1 + * k0 + x * exp 1 + /"
_ERF = "x x * 16 min dup k2 * k1 + * k0 + x * 40 min expm1 dup 2 + /"  # tanh(x·polynomial(x²)), within 4e-5
_sigmoid = partial(
    Function,
    int16_steps=partial(int16.through_unit, rule=_by_sigmoid),
    in_8_bits=exact.sigmoid,
    traits=Function.traits | Trait.FINISHES | Trait.RISES,
    own_types={"int16": int16.UNIT},
)

define(
    clamp=Function(
        lambda x, *, clamp: np.clip(x, *clamp),
        "clamp",
        lambda clamp: clamp,
        int16.rescale,
        exact.convert,
        Function.traits | Trait.COMMUTES,
    ),
    leaky_relu=Function(
        lambda x, *, alpha: np.where(x > 0, x, x * alpha),
        "leaky_relu",
        lambda alpha: [alpha],
        lambda emitter, node: int16.rescale(emitter, node, below=node["alpha"]),
        exact.leaky_relu,
    ),
    elu=Function(
        lambda x, *, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
        "elu",
        lambda alpha: [alpha],
        defaults={"alpha": 1.0},
    ),
    logistic=_sigmoid(lambda x: 1 / (1 + np.exp(-x)), "sigmoid", saturation={"int8": 6.3, "int16": 11.1}),
    tanh=_sigmoid(np.tanh, "tanh", saturation={"int8": 3.2, "int16": 5.9}),
    hard_sigmoid=Function(
        lambda x, *, alpha, beta: np.clip(x * alpha + beta, 0, 1),
        "hard_sigmoid",
        lambda alpha, beta: [alpha, beta],
        defaults={"alpha": 1 / 6, "beta": 0.5},
    ),
    hard_swish=Function(lambda x: x * np.clip(x + 3, 0, 6) / 6, "hard_swish", in_8_bits=exact.hard_swish),
    gelu=Function(_gelu, _GELU, _gelu_constants, defaults={"approximate": False}),
    erf=Function(_erf, _ERF, lambda: (2.2562824, 0.20817597, -0.0035790816)),
    abs=Function(np.abs, "abs", int16_steps=partial(int16.rescale, below=-1)),
    negate=Function(np.negative, "neg", int16_steps=partial(int16.rescale, above=-1, below=-1)),
    positive=Function(lambda x: np.heaviside(x, 0), "x neg 0 1 select", int16_steps=_by_floats),
    power=Function(lambda x, *, exponent: x**exponent, "x log k0 * exp", lambda exponent: [exponent], _by_floats),
    exp=Function(np.exp, "exp"),
    log=Function(np.log, "log", int16_steps=_by_floats),
    sqrt=Function(np.sqrt, "sqrt", int16_steps=_by_floats),
    rsqrt=Function(lambda x: 1 / np.sqrt(x), "rsqrt", int16_steps=_by_floats, in_8_bits=exact.rsqrt),
)
