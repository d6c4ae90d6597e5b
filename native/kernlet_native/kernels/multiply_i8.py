"""The product of two int8 tensors."""

from collections.abc import Sequence

from kernlet_native import elementwise
from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.compiler.viper import Generator
from kernlet_native.int8 import finish
from kernlet_native.int8.step import FIELDS, MULTIPLIER, Step
from kernlet_native.layers import Choice, Layer
from kernlet_native.specialise import Kind, shared_variant

_RECORD = 4 * FIELDS["multiply_i8"].split().index("multiplier") - MULTIPLIER  # where the parameters look like a record
_KINDS = [Kind({"middle": 1}), Kind({"low": -128, "high": 127})]


def replacements(isa: str) -> dict[str, Generator]:
    return {"run": _run}


def choose(layers: Sequence[Layer], isa: str) -> list[Choice]:
    return [Choice(shared_variant(layers, isa, _KINDS, elementwise.paths), 0, 0)] * len(layers)


def _run(f: Function, *arguments: Value) -> None:
    step, record = Step(f, "multiply_i8", *arguments), arguments[0] + _RECORD
    p = step.p
    constants, a_zero, b_zero = finish.scaling(f, p, record), p.a_zero_point, p.b_zero_point

    def element(operands: elementwise.Operands) -> Value:
        def product() -> Value:
            x, y = operands()
            return (x - a_zero) * (y - b_zero)

        lifted, unusual, done = product() + constants("lift"), Label(), Label()
        f.jump(unusual, ~lifted.unsigned_below(constants("span")))
        finish.quickly(f, lifted, constants, unusual, byte := f.variable())
        f.place(done)
        with f.rarely(unusual):
            byte.set(finish.exact(f, p, product(), record))
            f.jump(done)
        return byte

    elementwise.each_element(step, 1, element)
