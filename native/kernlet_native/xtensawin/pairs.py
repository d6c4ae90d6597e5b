"""Pairs are two int16 halves, for the MAC16 unit: one instruction multiplies, accumulates and loads what comes next."""

from kernlet_native.compiler.builder import Value
from kernlet_native.compiler.ir import Label
from kernlet_native.int8.pairs import EVEN_BYTES, Pairs, int16_halves
from kernlet_native.xtensawin.assembler import Xtensa


class Mac16Pairs(Pairs):
    width = 1  # there is one accumulator
    odd_steps = False
    weights_slack = 4

    def of(self, first: Value, second: Value) -> Value:
        return int16_halves(first, second)

    def of_inputs(self, word: Value) -> list[Value]:
        # Each half becomes x + 128, then x + 0x8000, then x: never negative on the way, so nothing borrows.
        unsigned = word ^ 0x80808080
        return [(lanes & EVEN_BYTES) + 0x7F807F80 ^ 0x80008000 for lanes in (unsigned, unsigned.unsigned_shift(8))]

    def multiply(self, sums: Value, end: Value, window: Value, apart: Value, biases: Value, steps: Value) -> None:
        f = self.f
        moving = [f.variable(sums), window - 4]  # a load that moves its pointer does so first
        fixed = [end, biases, f.load("i32", biases), steps >> 1, apart - (steps + 1 << 2)]
        f.machine(_multiply, [f.variable(), *moving], [*moving, *fixed])
        sums.set(end)
        window.set(moving[1] + 4)


def _multiply(a: Xtensa, weight: int, sums: int, window: int, *ins: int) -> None:
    """m0 and m1 take turns to hold a window's pairs, and m2 and m3 the weights'. It reads one word past each."""
    end, biases, bias, turns, onward = ins[2:]
    pixel, summed = Label(), Label()
    a.align_loop(11)  # here, so that the padding does not run for each pixel
    a.place(pixel)
    a.wsr_acclo(bias)
    a.mov_n(weight, biases)
    a.ldinc(0, window)
    a.ldinc(2, weight)
    a.begin_loop(turns, summed)
    for now, following in (0, 1), (1, 0):
        a.mula_ll(following, window, now, now)
        a.mula_hh(2 + following, weight, now, now)
    a.place(summed)
    a.rsr_acclo(weight)
    a.s32i_n(weight, sums, 0)
    a.addi(sums, sums, 4)
    a.add_n(window, window, onward)
    a.reach(pixel, lambda a, far: a.bltu(sums, end, far - 4))
