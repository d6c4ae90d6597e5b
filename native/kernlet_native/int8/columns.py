"""Slides a 3 x 3 window along a tile's rows, so that a column of taps is loaded once and serves every window it is in.

A tile has a word for each pixel, column after column, with four channels as unsigned bytes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kernlet_native.armv6m.pairs import add_dot
from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.int8.step import WEIGHTS, thumb_pinned


@dataclass
class Rows:
    """What is the same for all the channels of a strip. Distances are in bytes."""

    pitch: Value  # from one column of the tile to the next
    row_step: Value  # from one row's first window to the next one's
    stride: Value  # in columns: 1 or 2
    row_bytes: Value  # of a row's sums
    sums: Value
    sums_end: Value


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

    def slide(self, corner: Value, rows: Rows) -> None:
        """Fills the sums of a strip whose first window is at `corner`.

        Without the path "open edges", the first and last columns of a tile of stride 1 are known to be padding.
        """
        f, pitch, row_bytes = self.f, rows.pitch, rows.row_bytes
        sum_at, start, column_step, at = f.variable(rows.sums), f.variable(corner), f.variable(), f.variable()
        begun, halfway = f.variable(), f.variable()  # the sums of windows that have had one column, and two

        def next_taps() -> list[Value]:
            taps = self.load(at)
            at.set(at + column_step)
            return taps

        def go_on(taps: list[Value], earlier: Value) -> None:
            self.product(taps, 1, earlier, into=halfway)
            self.product(taps, 0, 0, into=begun)

        def windows(length: Value) -> None:
            """Two in each turn. Nothing is made ready before this loop, so an odd number may enter in the middle."""
            first, second, end = Label(), Label(), sum_at + length
            f.jump(second, (length << 29).differs(0))
            with f.weighted(8):
                for label in first, second:
                    f.place(label)
                    taps = next_taps()
                    f.put(sum_at, self.product(taps, 2, halfway))
                    go_on(taps, begun)
                f.jump(first, sum_at.differs(end))

        @contextmanager
        def each_row() -> Iterator[None]:
            column_step.set(pitch)
            with f.do_while(lambda: sum_at.differs(rows.sums_end)):
                at.set(start)
                start.set(at + rows.row_step)
                yield

        def by_ones() -> None:
            with each_row():
                self.product(next_taps(), 0, 0, into=begun)
                go_on(next_taps(), begun)
                windows(row_bytes)

        def by_ones_between_padding() -> None:
            padding = self.load(corner)
            before, after, length = self.product(padding, 0, 0), self.product(padding, 2, 0), row_bytes - 4
            start.set(start + pitch)
            with each_row():
                go_on(next_taps(), before)
                windows(length)
                f.put(sum_at, halfway + after)

        def by_twos() -> None:
            with each_row():
                end = sum_at + row_bytes
                self.product(next_taps(), 0, 0, into=begun)
                with f.do_while(lambda: sum_at.differs(end)):
                    self.product(next_taps(), 1, begun, into=halfway)
                    taps = next_taps()
                    f.put(sum_at, self.product(taps, 2, halfway))
                    self.product(taps, 0, 0, into=begun)

        f.either(rows.stride.equals(1), by_ones if f.takes("open edges") else by_ones_between_padding, by_twos)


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
        middle -= 128
        top -= 128
        top -= middle << 16
        return [top, self.f.load("u8", at, 8)]

    def product(self, taps: list[Value], x: int, total: Value | int, into: Value | None = None) -> Value:
        result = into or self.f.variable()
        result.set(self.f.variable(self.weights[x][1]) * taps[1] + total)
        scratch = self.f.variable(self.weights[x][0])
        self.f.machine(lambda a, *r: add_dot(a, r[0], r[1], r[4]), [result, scratch], [result, scratch, taps[0]])
        return result
