"""(x0 - (x1 << 16)) · ((w0 << 16) - w1) has x0·w0 + x1·w1 in its upper half, less a borrow that the carry flag returns.

The minus signs keep the product within 32 bits when all four values are -128.
"""

from kernlet_native.armv6m.assembler import PC, Thumb, register_list
from kernlet_native.compiler.builder import Value
from kernlet_native.compiler.ir import Label
from kernlet_native.int8.pairs import Pairs, halves_swapped, signed_sums

_HIGH = (8, 9, 10, 11, 12, 14)
UNROLL = 16
_STEP_BYTES = {4: 32, 2: 20}  # of code, for so many channels


def add_dot(a: Thumb, total: int, product: int, factor: int) -> None:
    """total += the dot product of two pairs. `product` holds one of them, and is overwritten."""
    a.muls(product, factor)
    a.asrs_imm(product, product, 16)
    a.adcs(total, product)


class ThumbPairs(Pairs):
    def of(self, first: Value, second: Value) -> Value:
        return first - (second << 16)

    def of_two_weights(self, first: Value, second: Value) -> Value:
        return (first << 16) - second

    def of_inputs(self, word: Value) -> list[Value]:
        return signed_sums(word, 1, -1)

    def of_weights(self, word: Value) -> list[Value]:
        return signed_sums(halves_swapped(word), -1, 1)

    def multiply_some(self, channels: Value, *operands: Value) -> None:
        if self.f.takes("narrow groups"):
            self.f.either(channels > 2, lambda: self.multiply(*operands), lambda: self._first(2, *operands))
        else:
            self.multiply(*operands)

    def multiply(self, *operands: Value) -> None:
        self._first(self.width, *operands)

    def _first(self, channels: int, *operands: Value) -> None:
        f, (sums, end, window, apart, biases, steps) = self.f, operands
        skipped = -steps & UNROLL - 1  # the first turn of the unrolled loop starts part-way
        onward = apart - (steps + skipped - UNROLL << 2)  # from a window's last turn to the next one's first
        loops = f.takes("long windows")
        values = [
            end,
            sums,
            biases,
            biases + (steps + 1 << 4) if loops else end,
            skipped * _STEP_BYTES[channels],
            onward,
            window - (skipped << 2),
        ]
        ins = [f.variable(value, pin) for value, pin in zip(map(f.variable, values), (0, *_HIGH), strict=True)]
        outs = [*ins[:2], ins[4], ins[6], *(f.variable(pin=register) for register in range(1, 8))]
        f.machine(lambda a, *_: _multiply(a, channels, loops), outs, ins)
        sums.set(ins[1])
        window.set(ins[6] + (skipped << 2))


def _multiply(a: Thumb, channels: int, loops: bool) -> None:
    """Four sums for each pixel, at 21 cycles for 8 multiply-accumulates.

    If it `loops`, a window may be longer than the unrolled steps. The register `end` then has the end of the weights,
    and the end of the sums goes from r0 to the stack.
    """
    weights, value, first, second, *totals = range(8)
    sums, biases, end, entry, onward, window = _HIGH
    pixel, turn, again, done = (Label() for _ in range(4))
    if loops:
        a.push(register_list(0, 1))  # two, to keep the stack aligned
    a.add(entry, PC)  # which reads 4 bytes ahead, at `turn`
    a.jump(pixel)
    a.place(turn)
    for step in range(UNROLL):
        a.mov(value, window)
        a.ldr_imm(value, value, 4 * step)
        for two in (totals[:2], totals[2:])[: channels // 2]:
            a.ldm(weights, register_list(first, second))
            add_dot(a, two[0], first, value)
            add_dot(a, two[1], second, value)
        if channels == 2:
            a.adds_8(weights, 8)
    if loops:
        a.cmp_high(weights, end)
        a.jump(again, "ne")
    a.add(window, onward)
    a.mov(first, sums)
    a.stm(first, register_list(*totals))
    a.mov(sums, first)
    if loops:
        a.ldr_sp(second, 0)
        a.cmp(first, second)
    else:
        a.cmp_high(first, end)
    a.jump(done, "eq")
    a.place(pixel)
    a.mov(weights, biases)
    a.ldm(weights, register_list(*totals))
    a.mov(PC, entry)
    if loops:
        a.place(again)
        a.movs(first, 4 * UNROLL)
        a.add(window, first)
        a.jump(turn)
    a.place(done)
    if loops:
        a.add_sp(8)
