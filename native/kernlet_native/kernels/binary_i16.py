"""The sum, difference, product, maximum or minimum of two int16 tensors. Each function has its own variant."""

from collections.abc import Sequence

from kernlet._operators.int16 import MAXIMUM, MINIMUM, SUM

from kernlet_native import elementwise
from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.compiler.viper import Generator
from kernlet_native.fixed_point import clamp, rescale
from kernlet_native.int8.step import Step
from kernlet_native.layers import Choice, Layer
from kernlet_native.specialise import Kind, shared_variant

_HALF = 1 << 30
_KINDS = [
    Kind({"middle": 1}),
    # The gates of a recurrent cell have scales that are powers of two.
    Kind({"a_multiplier": _HALF, "a_shift": 0, "b_multiplier": _HALF, "b_shift": 0, "b_sign": 1}, worth_sharing=True),
    Kind({"multiplier": _HALF}),
]


def replacements(isa: str) -> dict[str, Generator]:
    return {"run": _run}


def choose(layers: Sequence[Layer], isa: str) -> list[Choice]:
    variants = {}
    for function in {layer.params["function"] for layer in layers}:
        alike = [layer for layer in layers if layer.params["function"] == function]
        kinds = [Kind({"function": function}, worth_sharing=True), *_KINDS]
        variants[function] = shared_variant(alike, isa, kinds, elementwise.paths)
    return [Choice(variants[layer.params["function"]], 0, 0) for layer in layers]


def _run(f: Function, *arguments: Value) -> None:
    step = Step(f, "binary_i16", *arguments)
    p = step.p

    def operand(x: Value, multiplier: Value, shift: Value) -> Value:
        result = x << 14
        with f.when((multiplier - _HALF | shift).differs(0)):
            result.set(rescale(f, x << 15, multiplier, shift))
        return result

    def element(operands: elementwise.Operands) -> Value:
        (x, y), value, done = operands(), f.variable(), Label()
        for function, pick in (MAXIMUM, f.larger), (MINIMUM, f.smaller):
            with f.when(p.function.equals(function)):
                value.set(pick(x, y))
                f.jump(done)
        f.either(
            p.function.equals(SUM),
            lambda: value.set(operand(x, p.a_multiplier, p.a_shift) + operand(y, p.b_multiplier, p.b_shift) * p.b_sign),
            lambda: value.set(x * y),
        )
        value.set(rescale(f, value, p.multiplier, p.shift))
        f.place(done)
        return clamp(f, p, value)

    elementwise.each_element(step, 2, element)
