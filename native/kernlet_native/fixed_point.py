"""TensorFlow Lite Micro's rescaling, which rounds twice."""

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.int8.step import Params


def rescale(f: Function, value: Value, multiplier: Value, shift: Value) -> Value:
    """value·multiplier·2^(shift - 31)."""
    value = f.variable(value)
    if f.takes("left shifts"):
        with f.when(shift > 0), f.weighted(1 / 8):
            value <<= shift
    value.set(doubled_high_half(value, multiplier))
    with f.when(shift < 0), f.weighted(2):
        value.set(shift_and_round(value, -shift))
    return value


def clamp(f: Function, p: Params, value: Value, zero_point: Value | int = 0) -> Value:
    """value + zero_point, within the step's `low` and `high`. The sum comes last, so that it cannot overflow."""
    return f.larger(f.smaller(value, p.high - zero_point), p.low - zero_point) + zero_point


def doubled_high_half(value: Value, multiplier: Value) -> Value:
    """(value·multiplier + 2^30) >> 31, from 16-bit halves."""
    bottom, top, lower, upper = value & 0xFFFF, value >> 16, multiplier & 0xFFFF, multiplier >> 16
    middle = (bottom * lower).unsigned_shift(16) + top * lower
    rest = (middle & 0xFFFF) + bottom * upper
    return (top * upper + (middle >> 16) << 1) + (rest.unsigned_shift(14) + 1 >> 1)


def shift_and_round(value: Value, right: Value) -> Value:
    """Ties go away from zero. `right` is at least 1."""
    return ((value >> 31) + value >> right - 1) + 1 >> 1
