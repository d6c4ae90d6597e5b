"""Adds or subtracts int8 tensors as the viper kernel does: by a linear function, unless near a tie."""

from collections.abc import Sequence

from kernlet_native import elementwise
from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.compiler.viper import Generator
from kernlet_native.fixed_point import clamp, rescale, shift_and_round
from kernlet_native.int8.step import Params, Step
from kernlet_native.layers import Choice, Layer
from kernlet_native.specialise import Kind, shared_variant

_ERROR = 1024  # each of two slopes is out by less than 1.3, and is multiplied by at most 255
_KINDS = [Kind({"middle": 1}), Kind({"b_sign": 1}), Kind({"low": -128, "high": 127})]


def replacements(isa: str) -> dict[str, Generator]:
    return {"run": _run}


def choose(layers: Sequence[Layer], isa: str) -> list[Choice]:
    return [Choice(shared_variant(layers, isa, _KINDS, elementwise.paths), 0, 0)] * len(layers)


def _run(f: Function, *arguments: Value) -> None:
    step = Step(f, "add_i8", *arguments)
    p = step.p
    a_slope, b_slope, offset, span, right, sure = (f.variable(0) for _ in range(6))  # with these, all is near a tie
    with f.when((p.shift + 22).unsigned_below(11)):
        right.set(-p.shift)
        a_slope.set(_slope(p, p.a_multiplier, p.a_shift))
        b_slope.set(_slope(p, p.b_multiplier, p.b_shift) * p.b_sign)
        offset.set((p.out_zero_point - p.low << right) + (1 << right - 1) + _ERROR)
        offset -= p.a_zero_point * a_slope + p.b_zero_point * b_slope
        span.set(p.high - p.low + 1 << right)
        sure.set((1 << right) - 2 * _ERROR)

    def element(operands: elementwise.Operands) -> Value:
        byte, (x, y), unusual, done = f.variable(low), operands(), Label(), Label()
        value = x * a_slope + y * b_slope + offset
        f.jump(done, value < 0)
        f.jump(unusual, value >= span)
        f.jump(unusual, (value & sure).equals(0))
        byte += value >> right
        f.place(done)
        with f.rarely(unusual):
            byte.set(_exactly(f, p, *operands()))
            f.jump(done)
        return byte

    low = p.low & 255
    elementwise.each_element(step, 1, element)


def _slope(p: Params, multiplier: Value, shift: Value) -> Value:
    """2^20, scaled by an operand's multiplier and shift, and by the output's multiplier."""
    unit = (multiplier >> 10 >> (-shift & 31)) + 1 >> 1
    fine = (unit * (p.multiplier >> 9 & 2047)).unsigned_shift(11)
    return (unit * (p.multiplier >> 20) + fine + 1024).unsigned_shift(11)


def _exactly(f: Function, p: Params, x: Value, y: Value) -> Value:
    def rescaled(value: Value, multiplier: Value, shift: Value) -> Value:
        scaled = value * (multiplier >> 11) + (value * (multiplier & 2047) + 1024 >> 11)
        with f.when(shift < 0):
            scaled.set(shift_and_round(scaled, -shift))
        return scaled

    total = rescaled(x - p.a_zero_point, p.a_multiplier, p.a_shift)
    total += rescaled(y - p.b_zero_point, p.b_multiplier, p.b_shift) * p.b_sign
    return clamp(f, p, rescale(f, total, p.multiplier, p.shift), p.out_zero_point)
