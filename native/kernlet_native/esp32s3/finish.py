"""From sums to int8 results, eight channels at once, and bit for bit as TensorFlow Lite Micro rounds them.

Numbers are written in signed digits of b bits, so that the lanes can multiply them. A sum has two digits. With a
channel's multiplier M and right shift r, m = M·2^(3b - 31 - r) has three, and the two roundings become one:

    result = (sum·m + 2^(3b - 1) ± 2^(3b - 1 - r) >> 3b) + zero point,    with the sign of the sum

QACC forms the product a column at a time, lowest first. After a ReLU no negative sum matters, so the sign is left out.

An *odd* channel has a shift or a bias for which that fails. Scalar code replaces each of its sums by eight times the
result, and the lanes then scale it by an eighth.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.esp32s3.assembler import Cycle, Pie, Registers, assemble
from kernlet_native.esp32s3.exact import exact, high_product
from kernlet_native.esp32s3.memory import LANES, VECTOR, copy_runs, store_lanes, store_words, widest_piece
from kernlet_native.int8.step import BIAS, MULTIPLIER, SHIFT, Params, Step

# The vectors of a layer, and those of a group of eight channels. FLIP has -32768 in each lane.
FLIP, HIGH, LOW, ZERO_POINT = range(0, LAYER_BYTES := 4 * VECTOR, VECTOR)
M0, TIE, M1, M2, SIGN = range(0, SCALES_BYTES := 5 * VECTOR, VECTOR)

LARGEST_BIAS = 1 << 29
LARGEST_DEPTH = 1 << 15  # so that the products add up to less than that too
_PIECES = (4, 1)


@dataclass(frozen=True)
class Sums:
    """How a kernel leaves the sums of one pixel's eight channels."""

    bits: int  # of a digit
    size: int

    @property
    def shifts(self) -> range:
        """The right shifts for which every constant fits a lane."""
        return range(self.bits - 14, 2 * self.bits - 15)


SLOTS = Sums(16, 64)  # ACCX's eight bytes for each channel. The low word is the sum + 32768.
DIGITS = Sums(15, 32)  # a vector of high digits, then one of low digits


class Scales:
    """Makes the channels' constants."""

    def __init__(self, f: Function, p: Params, sums: Sums, depth: Value) -> None:
        self.f, self.sums = f, sums
        self.tie_sign = (p.low - p.out_zero_point >> 31 << 1) + 1  # without a ReLU, sums start out as negative
        self.biases = depth - LARGEST_DEPTH >> 31 & 2 * LARGEST_BIAS

    def store(self, record: Value, lane: Value, when_odd: Callable[[], object]) -> None:
        """`lane` is the address of the channel's lane in the first of its group's vectors."""
        f, bits, shifts = self.f, self.sums.bits, self.sums.shifts
        multiplier, up = f.load("i32", record, MULTIPLIER), f.load("i32", record, SHIFT) + shifts[-1]
        odd, ready = Label(), Label()
        f.jump(odd, ~up.unsigned_below(len(shifts)))
        f.jump(odd, ~(f.load("i32", record, BIAS) + LARGEST_BIAS).unsigned_below(self.biases))
        f.place(ready)
        with f.rarely(odd):
            when_odd()
            multiplier.set(1 << 30)
            up.set(shifts[-1] - 2)
            f.jump(ready)
        unit = 1 << up
        twice = unit << 1
        if bits == 16:
            low = multiplier * twice
            middle = low.unsigned_shift(15) + 1 >> 1  # a digit whose top bit is set is negative, so it carries
            top = high_product(f, multiplier, twice) + ((middle >> 15) + 1 >> 1)
            digits = {M0: low, M1: middle, M2: top, TIE: -(unit * self.tie_sign), SIGN: -unit}
        else:
            low = multiplier * unit
            top = high_product(f, multiplier, unit << 2)
            digits = {M0: low & 32767, M1: low >> 15 & 32767, M2: top, TIE: -16384 - unit * self.tie_sign, SIGN: -twice}
        for offset, digit in digits.items():
            f.store("u16", digit, lane, offset)


class Finish:
    """`layer` is the address of LAYER_BYTES, which this fills."""

    def __init__(self, step: Step, sums: Sums, layer: Value) -> None:
        f, p = self.f, self.p = step.f, step.p
        self.sums, self.layer = sums, layer
        store_words(f, 0x80008000, layer, FLIP)
        store_lanes(f, p.high, layer, HIGH)
        store_lanes(f, p.low, layer, LOW)
        # Times FLIP. The half that rounds is here if it can be, and otherwise in TIE.
        store_lanes(f, -1 - (p.out_zero_point << 1) if sums.bits == 16 else -p.out_zero_point, layer, ZERO_POINT)

    def settle(self, odd: Value, records: Value, record_size: Value, sums: Value, count: Value) -> None:
        """Replace the sums of the channels whose bits are set in `odd`. In DIGITS, they still lack their biases."""
        f, slots = self.f, self.sums is SLOTS
        odd, record, first = f.variable(odd), f.variable(records), f.variable(sums)
        with f.weighted(1 / 512), f.while_(lambda: odd.differs(0)):
            with f.when((odd & 1).differs(0)):
                at = f.variable(first)
                with f.repeat(count):
                    if slots:
                        total = f.load("i32", at) - 32768
                        f.store("i32", (exact(f, self.p, total, record) << 3) + 32768, at)
                    else:
                        total = (f.load("i16", at) << 15) + f.load("i16", at, VECTOR) + f.load("i32", record, BIAS)
                        value = exact(f, self.p, total, record) << 3
                        f.store("u16", value >> 15, at)
                        f.store("u16", value & 32767, at, VECTOR)
                    at += self.sums.size
            odd >>= 1
            record += record_size
            first += 8 if slots else 2

    def results(self, scales: Value, sums: Value, count: Value, out: Value, channels: Value) -> None:
        """Finish `count` pixels into up to eight channels from `out` on. It reads 32 bytes past the sums."""
        f, p = self.f, self.p
        # Results that cannot be stored as eight aligned bytes go over the finished sums, and are copied from there.
        target, target_step, awkward = f.variable(out), p.out_channels, (out | p.out_channels | channels) & 7
        with f.when(awkward.differs(0)):
            target.set(sums)
            target_step.set(LANES)

        def block(signed: bool) -> None:
            changes = {"sums": sums, "target": target, "scales": scales, "layer": self.layer, "count": count}
            assemble(f, partial(_results, self.sums, signed), {"step": target_step}, changes, scratch="digit none")

        f.either(p.low < p.out_zero_point, lambda: block(True), lambda: block(False))
        with f.when(awkward.differs(0)):
            piece = widest_piece(f, _PIECES, channels, out | p.out_channels)
            copy_runs(f, (out, p.out_channels), (sums, LANES), channels, count, piece, _PIECES)


def _results(sums: Sums, signed: bool, a: Pie, r: Registers) -> None:
    """Reading QACC straight after a multiplication would stall, so the last pixel's four final steps fill the gaps."""
    low, high, x, y, z, result, flip, most = range(8)  # a sum's digits, and three registers that constants pass through
    scales = Cycle(r.scales, [M0, TIE, M1, M2, SIGN] if signed else [M0, TIE, M1, M2])
    layer = Cycle(r.layer, [LOW, ZERO_POINT])
    after_low = VECTOR if sums is SLOTS else -VECTOR
    final_steps: list[Callable[[], object]] = [
        lambda: a.vmin_s16(result, result, most),
        lambda: a.vmax_s16(result, result, y),
        lambda: a.vunzip_8(result, y),
        lambda: a.vst_low_by(result, r.target, r.step),
    ]

    def pixel(gaps: Sequence[Callable[[], object]]) -> None:
        if sums is SLOTS:
            a.vld(high, r.sums, VECTOR)
            a.vld(y, r.sums, VECTOR)
            a.vunzip_32(x, low)
            a.vunzip_32(high, y)
            a.vunzip_16(x, high)
            a.xorq(low, x, flip)  # makes the digit signed, and takes the 32768 away again
        else:
            a.vld(high, r.sums, 3 * VECTOR)
        a.zero_qacc()
        a.mac_ld(x, *scales.load(TIE), low, z)
        gaps[0]()
        a.srcmb(y, r.digit)
        a.mac_ld(x, *scales.load(M1), flip, x)
        a.mac_ld(y, *layer.load(LOW), high, z)
        a.mac_ld(z, *layer.load(ZERO_POINT), low, x)
        gaps[1]()
        a.srcmb(y, r.digit)
        a.mac_ld(z, *scales.load(M2), flip, z)
        if signed:
            a.mac_ld(x, *scales.load(SIGN), high, x)
            a.vcmp_lt_s16(y, high, low)
            a.vcmp_lt_s16(y, y, high)  # whether the sum is positive
        next_x = (x, r.sums, VECTOR) if sums is SLOTS else ()
        a.write("mac_ld" if next_x else "mac", *next_x, y if signed else high, x)
        a.mac_ld(low, r.sums, after_low, low, z)
        gaps[2]()
        a.srcmb(y, r.digit)
        a.mac_ld(z, *scales.load(M0), high, z)
        gaps[3]()
        a.srcmb(result, r.none)

    a.vld(flip, r.layer, HIGH - FLIP)
    a.vld(most, r.layer, LOW - HIGH)
    a.vld(z, *scales.load(M0))
    a.vld(x, r.sums, VECTOR)
    a.vld(low, r.sums, after_low)
    a.movi(r.digit, sums.bits)
    a.movi(r.none, 0)
    a.addi(r.count, r.count, -1)
    pixel([lambda: None] * len(final_steps))
    with a.unless("beqz", r.count), a.times(r.count):
        pixel(final_steps)
    a.vld(y, *layer.load(LOW))
    for step in final_steps:
        step()
