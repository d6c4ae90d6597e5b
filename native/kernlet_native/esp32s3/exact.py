"""TensorFlow Lite Micro's rounding for one value, where the lanes cannot do it. This core has a 64-bit product."""

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.esp32s3.assembler import assemble
from kernlet_native.int8.step import MULTIPLIER, SHIFT, Params


def high_product(f: Function, x: Value, y: Value | int) -> Value:
    """x·y >> 32"""
    high: Value = assemble(f, lambda a, r: a.mulsh(r.high, r.x, r.y), {"x": x, "y": y}, gives="high").high
    return high


def rescale(f: Function, total: Value, multiplier: Value, shift: Value) -> Value:
    value = f.variable(total)
    with f.when(shift >= 0):
        value <<= shift
    value.set((high_product(f, value, multiplier) << 1) + ((value * multiplier).unsigned_shift(30) + 1 >> 1))
    with f.when(shift < 0):
        value.set(((value >> 31) + value >> -1 - shift) + 1 >> 1)  # ties away from zero
    return value


def result(f: Function, p: Params, total: Value, multiplier: Value, shift: Value) -> Value:
    """Clamped, but without its zero point."""
    value, zero = rescale(f, total, multiplier, shift), p.out_zero_point
    return f.larger(f.smaller(value, p.high - zero), p.low - zero)


def exact(f: Function, p: Params, total: Value, record: Value) -> Value:
    """The same for a channel's sum with its bias."""
    return result(f, p, total, f.load("i32", record, MULTIPLIER), f.load("i32", record, SHIFT))
