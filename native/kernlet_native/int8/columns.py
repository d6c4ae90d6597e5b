"""Slides a 3 x 3 window along a tile's rows, so that a column of taps is loaded once and serves every window it is in.

A tile has a word for each pixel, column after column, with four channels as unsigned bytes.
"""

from collections.abc import Callable

from kernlet_native.armv6m.pairs import add_dot
from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.int8.step import WEIGHTS, thumb_pinned
from kernlet_native.int8.strips import Strip


class Columns:
    """Multiplies three taps, one above the other, by a column of one channel's window."""

    def __init__(self, f: Function, record: Value) -> None:
        self.f = f
        self.unsigned_weight_sum: Value | int = 0  # of the weights whose taps are multiplied as they lie, 128 too large
        self.weights = [
            self.arrange(x, [f.load("i8", record, WEIGHTS + 3 * y + x) for y in range(3)]) for x in range(3)
        ]

    def arrange(self, x: int, column: list[Value]) -> list[Value]:
        self.unsigned_weight_sum = sum(column, self.unsigned_weight_sum)
        return column

    def load(self, at: Value) -> list[Value]:
        return [self.f.load("u8", at, 4 * y) for y in range(3)]

    def product(self, taps: list[Value], x: int, total: Value | int, into: Value | None = None) -> Value:
        for tap, weight in zip(taps, self.weights[x], strict=True):
            total = tap * weight + total
        result = into or self.f.variable()
        result.set(total)
        return result

    def slide(self, corner: Value, pitch: Value, row_step: Value, stride: Value, strip: Strip, sums: Value) -> None:
        """Fills `sums` for the strip, whose first window is at `corner`. The stride is 1 or 2."""
        f = self.f
        sum_at, start, row_bytes = f.variable(sums), f.variable(corner), strip.columns << 2
        last = sums + (strip.pixels << 2)

        column_step = f.variable()

        def next_taps(at: Value) -> list[Value]:
            taps = self.load(at)
            at += column_step
            return taps

        def by_ones(at: Value, end: Value, begun: Value) -> None:
            taps = next_taps(at)
            halfway = self.product(taps, 1, begun)
            self.product(taps, 0, 0, into=begun)
            second, odd = Label(), f.variable(row_bytes << 29)

            def window() -> None:
                taps = next_taps(at)
                f.put(sum_at, self.product(taps, 2, halfway))
                self.product(taps, 1, begun, into=halfway)
                self.product(taps, 0, 0, into=begun)

            # Nothing is made ready before this loop, which an odd row may therefore enter in the middle.
            f.jump(second, odd.differs(0))
            again = Label()
            with f.weighted(8):
                f.place(again)
                window()
                f.place(second)
                window()
                f.jump(again, sum_at.differs(end))

        def by_twos(at: Value, end: Value, begun: Value) -> None:
            with f.do_while(lambda: sum_at.differs(end)):
                halfway = self.product(next_taps(at), 1, begun)
                taps = next_taps(at)
                f.put(sum_at, self.product(taps, 2, halfway))
                self.product(taps, 0, 0, into=begun)

        def rows(row: Callable[[Value, Value, Value], None]) -> None:
            column_step.set(pitch)
            with f.do_while(lambda: sum_at.differs(last)):
                at = f.variable(start)
                start.set(start + row_step)
                row(at, sum_at + row_bytes, self.product(next_taps(at), 0, 0))  # its first column has `begun` a window

        f.either(stride.equals(1), lambda: rows(by_ones), lambda: rows(by_twos))


class ThumbColumns(Columns):
    """Nine weights do not fit the Cortex-M0+'s registers, but three pairs and three singles do."""

    def arrange(self, x: int, column: list[Value]) -> list[Value]:
        self.unsigned_weight_sum = column[2] + self.unsigned_weight_sum
        pair, single = thumb_pinned(self.f, *((8, 9), (10, 11), (12, 14))[x])
        pair.set((column[0] << 16) - column[1])
        single.set(column[2])
        return [pair, single]

    def load(self, at: Value) -> list[Value]:
        top, middle = self.f.load("u8", at, 0), self.f.load("u8", at, 4)
        pair = (top - (middle - 128 << 16)) - 128
        return [pair, self.f.load("u8", at, 8)]

    def product(self, taps: list[Value], x: int, total: Value | int, into: Value | None = None) -> Value:
        result = into or self.f.variable()
        result.set(self.f.variable(self.weights[x][1]) * taps[1] + total)
        scratch = self.f.variable(self.weights[x][0])
        self.f.machine(lambda a, *r: add_dot(a, r[0], r[1], r[4]), [result, scratch], [result, scratch, taps[0]])
        return result
