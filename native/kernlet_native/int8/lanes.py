"""Multiplies a list of non-zero inputs by the weights of a *block* of 16 channels, or of half a block.

The weights are packed as unsigned 16-bit *lanes*, two to a word, so one multiplication by an input serves two channels.
A lane holds 257 times the largest weight, so the lanes are emptied before the inputs add up to more; the list says
where. An emptied word is added whole to one total, and its upper lane alone to another. The lower lane's total is their
difference.

A list's entry is an input plus 128, and the offset of its row of weights in a whole block. An input of 0 ends the list.
"""

from collections.abc import Callable
from itertools import pairwise

from kernlet_native.compiler.builder import Condition, Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.int8.pairs import EVEN_BYTES
from kernlet_native.int8.step import thumb_pinned

LANES = 16
ROW = 2 * LANES  # the bytes of a block's weights for one input
ENTRY = 8
END_BYTES = 2 * ENTRY
_LANE_LIMIT = 257
_EMPTY_FIRST = -1 << 31  # in an entry's offset; no chip has its RAM in the upper half of the addresses


def pack_two(f: Function, half: Condition, lower: Value, upper: Value, depth: Value, first: Value) -> list[Value]:
    """Packs two channels' weights into a column of words. Returns their sums, as an emptied word's two totals."""
    lower_at, upper_at, target, a, b = thumb_pinned(f, 3, 4, 5, 0, 1)
    for pointer, start in (lower_at, lower), (upper_at, upper), (target, first):
        pointer.set(start)
    end, whole_sum, upper_sum = lower + depth, f.variable(0), f.variable(0)

    def pack(row_bytes: int) -> None:
        with f.weighted(8), f.do_while(lambda: lower_at.differs(stop)):
            f.take(lower_at, into=[a])
            f.take(upper_at, into=[b])
            crossed = (a.unsigned_shift(16) ^ b) & 0xFFFF  # swaps the upper half of `a` with the lower half of `b`
            b.set(b ^ crossed)
            a.set(a ^ crossed << 16)
            for row, both in (0, a), (2, b):
                both.set(both ^ 0x80808080)
                odd = both.unsigned_shift(8) & EVEN_BYTES
                both.set(both & EVEN_BYTES)
                for at, word in (row, both), (row + 1, odd):
                    f.store("i32", word, target, at * row_bytes)
                    lanes.set(lanes + word)
            target.set(target + 4 * row_bytes)

    with f.weighted(1 / 4), f.do_while(lambda: lower_at.differs(end)):
        stop, lanes = f.smaller(f.variable(lower_at) + (_LANE_LIMIT - 1), end), f.variable(0)
        f.either(~half, lambda: pack(ROW), lambda: pack(ROW // 2))
        whole_sum += lanes
        upper_sum += lanes.unsigned_shift(16)
    return [whole_sum, upper_sum]


class Lister:
    """Appends to a list. Any part of it may be multiplied, since none is too much for the lanes between two marks."""

    def __init__(self, f: Function) -> None:
        self.f = f
        self.target, self._room, self._emptied = f.variable(), f.variable(), f.variable()

    def restart(self, entries: Value) -> None:
        self.target.set(entries)
        self._room.set(_LANE_LIMIT)
        self._emptied.set(_LANE_LIMIT)

    def input_sum(self) -> Value:
        return self._emptied - self._room

    def add(self, inputs: Value, count: Value, first_row: Value) -> None:
        """Lists a run of whole words, whose rows of weights are consecutive."""
        f = self.f
        value, row = thumb_pinned(f, 0, 1)
        source, end = f.variable(inputs), inputs + count
        target, room = f.variable(self.target), f.variable(self._room)
        row.set(first_row)
        with f.weighted(4), f.do_while(lambda: source.differs(end)):
            word = f.take(source)[0] ^ 0x80808080
            for byte in range(4):
                full, listed = Label(), Label()
                if byte == 3 or f.target.name == "armv6m":  # there a shift sets the flags, and a mask does not
                    value.set((word << 24 - 8 * byte).unsigned_shift(24))
                else:
                    value.set(word >> 8 * byte & 255)
                f.jump(listed, value.equals(0))
                room -= value
                f.jump(full, room < 0)
                f.put(target, value, row)
                f.place(listed)
                row += ROW
                with f.rarely(full), f.weighted(8):
                    self._emptied -= room
                    room.set(_LANE_LIMIT - value)
                    self._emptied += room
                    f.put(target, value)
                    value.set(row + _EMPTY_FIRST)
                    f.put(target, value)
                    f.jump(listed)
        self.target.set(target)
        self._room.set(room)

    def end(self, any_row: Value | int) -> None:
        """Twice, since a list's first entry is always multiplied. What is added next overwrites it."""
        for word, ending in enumerate((0, any_row + _EMPTY_FIRST) * 2):
            self.f.store("i32", ending, self.target, 4 * word)


def multiply(f: Function, words: int, entries: Value, first_weights: Value, biases: Value, totals: Value) -> None:
    """Fills `totals` with the biases plus the list's products with rows of so many words."""
    value, row, *two, weights, entry = thumb_pinned(f, 0, 1, 2, 3, 4, 5)
    lanes = thumb_pinned(f, 6, 7, 8, 9, 10, 11, 12, 14)[:words]
    so_far = f.variable(biases)
    entry.set(entries)
    weights.set(first_weights)
    # The totals are variables where at least half of them can have registers.
    held = [f.load("i32", biases, 4 * word) for word in range(2 * words)] if len(f.target.registers) > 3 * words else []

    half = words < LANES // 2

    def products(use: Callable[[Value, Value], object]) -> None:
        if half:
            row.set(row + weights)
        loaded = two if f.target.name == "armv6m" else two[:1]  # elsewhere a second would only take a register
        for first in range(0, words, len(loaded)):
            f.take(row, into=loaded)
            for lane, product in zip(lanes[first:], loaded, strict=False):
                product *= value
                use(lane, product)

    def fetch() -> None:
        f.take(entry, into=[value, row])
        row.set(row >> 1 if half else row + weights)

    def empty_into_memory() -> None:
        source, target, scratch = thumb_pinned(f, 0, 1, 4)
        source.set(so_far)
        target.set(totals)
        so_far.set(target)
        for first, end in pairwise((0, 1, *range(2, words + 1, 2))):
            # Once the first two lanes are empty, their registers serve for two more totals.
            some = f.take(source, into=[*two, *lanes[:2]][: 2 * (end - first)])
            for whole, upper, lane in zip(some[::2], some[1::2], lanes[first:], strict=False):
                whole += lane
                if first >= 2:  # Thumb cannot shift a high register
                    scratch.set(lane)
                scratch.set((scratch if first >= 2 else lane).unsigned_shift(16))
                upper += scratch
            f.put(target, *some)
        entry.set(entry - ENTRY)
        weights.set(first_weights)
        fetch()

    fetch()
    with f.do_while(lambda: value.differs(0)):
        row.set((row << 1 + half).unsigned_shift(1 + half))
        products(Value.set)
        fetch()
        with f.while_(lambda: row >= 0) as loop:
            products(Value.__iadd__)
            fetch()
            f.jump(loop.end, row < 0)
            products(Value.__iadd__)
            fetch()
        for whole, upper, lane in zip(held[::2], held[1::2], lanes, strict=False):
            whole += lane
            upper += lane.unsigned_shift(16)
        if not held:
            empty_into_memory()
    for word, total in enumerate(held):
        f.store("i32", total, totals, 4 * word)
