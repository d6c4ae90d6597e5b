"""The sum or difference of two aligned tensors of one shape, eight elements at a time.

Before its last rounding, the exact result is within a known error of a linear function of the operands. The lanes work
that function out twice, with the error added and taken away. Where the two differ, scalar code does the exact thing.
"""

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.esp32s3.assembler import Cycle, Pie, Registers, assemble
from kernlet_native.esp32s3.exact import high_product, rescale, result
from kernlet_native.esp32s3.memory import LANES, VECTOR, on_stack, store_lanes
from kernlet_native.int8.step import Step

# Slopes have 24 bits of fraction, in two digits of 15 bits. The output's zero point and a half are OFFSET times SCALE.
_SCALE, _A_ZERO, _B_ZERO, _A0, _B0, _A1, _B1, _OFFSET, _HIGH, _LOW, _LESS, _MORE = range(0, _END := 12 * VECTOR, VECTOR)
_SHIFTS = range(-24, -13)  # of the output, for which the slopes and the error fit


def run(f: Function, otherwise: Label, *arguments: Value) -> None:
    step = Step(f, "add_i8", *arguments)
    p, constants, first = step.p, on_stack(f, _END), step.first_row * step.p.inner
    a, b, out, left = step.input + first, step.records + first, step.out + first, step.end_row * p.inner - first
    unlike = p.middle - 1 | p.a_inner - 1 | p.b_inner - 1 | (a | b | out) & 7
    with f.when(step.end_row.differs(1)):
        unlike.set(unlike | p.a_row - p.inner | p.b_row - p.inner)
    f.jump(otherwise, unlike.differs(0))
    f.jump(otherwise, (-p.a_shift | -p.b_shift) < 0)
    f.jump(otherwise, ~(p.shift - _SHIFTS[0]).unsigned_below(len(_SHIFTS)))

    def slope(multiplier: Value, shift: Value) -> Value:
        return high_product(f, multiplier, p.multiplier) >> f.smaller(_SHIFTS[-1] - p.shift - shift, 31)

    a_slope, b_slope = slope(p.a_multiplier, p.a_shift), slope(p.b_multiplier, p.b_shift) * p.b_sign
    # The exact result's roundings come to less than 4 of its last bits. Each slope is out by less than 1, times 255.
    error = (4 << p.shift - _SHIFTS[0]) + 512
    lanes = {_SCALE: f.variable(256), _A_ZERO: -p.a_zero_point, _B_ZERO: -p.b_zero_point, _HIGH: p.high, _LOW: p.low}
    lanes |= {_A0: a_slope & 32767, _B0: b_slope & 32767, _A1: a_slope >> 15, _B1: b_slope >> 15}
    lanes |= {_OFFSET: (p.out_zero_point << 1) + 1, _LESS: -error, _MORE: error}
    for offset, value in lanes.items():
        store_lanes(f, value, constants, offset)

    def operand(pointer: Value, zero_point: Value, multiplier: Value, shift: Value) -> Value:
        return rescale(f, f.load("i8", pointer) - zero_point << 20, multiplier, shift)

    end = out + left
    with f.do_while(lambda: out.differs(end)):
        vectors = end - out >> 3
        with f.when(vectors.differs(0)):
            changes = {"a": a, "b": b, "out": out, "constants": constants}
            reads: dict[str, Value | int] = {"vectors": vectors, "step": LANES, "digit": 15, "rest": 24 - 15}
            stopped = assemble(f, _while_sure, reads, changes, scratch="errors doubt")
            a += stopped.out - out
            b += stopped.out - out
            out.set(stopped.out)
        stop = f.smaller(out + LANES, end)
        with f.weighted(1 / 64), f.while_(lambda: out.differs(stop)):
            total = operand(a, p.a_zero_point, p.a_multiplier, p.a_shift)
            total += operand(b, p.b_zero_point, p.b_multiplier, p.b_shift) * p.b_sign
            f.store("u8", result(f, p, total, p.multiplier, p.shift) + p.out_zero_point, out)
            for pointer in a, b, out:
                pointer += 1


def _while_sure(a: Pie, r: Registers) -> None:
    """Stops before the first eight elements whose bounds differ, with `out` at their place."""
    first, second, x, y, less, more, zero, scale = range(8)
    terms = [_A1, _B1, _OFFSET]
    constants = Cycle(r.constants, [_A_ZERO, _B_ZERO, _A0, _B0, *terms, _B0, _A0, *terms, _LOW, _HIGH])
    a.movi(r.errors, _LESS)
    a.add_n(r.errors, r.errors, r.constants)
    errors = Cycle(r.errors, [_LESS, _MORE])
    a.vld(scale, r.constants, _A_ZERO - _SCALE)
    a.zero_q(zero)
    unsure = Label()
    with a.times(r.vectors):
        for register, pointer in (first, r.a), (second, r.b):
            a.vld_low_by(register, pointer, r.step)
        for register, zero_point in (first, _A_ZERO), (second, _B_ZERO):
            a.vld(x, *constants.load(zero_point))
            a.vcmp_lt_s8(more, register, zero)
            a.vzip_8(register, more)
            a.vadds_s16(register, register, x)
        a.vld(x, *constants.load(_A0))
        a.vld(y, *constants.load(_B0))
        for bound, error, next_x, next_y in (less, _LESS, _A0, _B0), (more, _MORE, _HIGH, _LOW):
            a.ldqa(*errors.load(error))
            a.mac_ld(x, *constants.load(_A1), first, x)
            a.mac_ld(y, *constants.load(_B1), second, y)
            if bound == less:
                a.zero_accx()
            a.srcmb(more, r.digit)
            a.mac_ld(x, *constants.load(_OFFSET), first, x)
            a.mac_ld(y, *constants.load(next_y), second, y)
            a.mac(x, scale)
            a.vld(x, *constants.load(next_x))
            a.srcmb(bound, r.rest)
        a.vcmp_lt_s16(more, less, more)
        a.dot(more, more)
        a.vmin_s16(less, less, x)
        a.rur_accx(r.doubt)
        a.vmax_s16(less, less, y)
        a.vunzip_8(less, y)
        a.go("bnez", unsure, r.doubt)
        a.vst_low_by(less, r.out, r.step)
    a.place(unsure)
