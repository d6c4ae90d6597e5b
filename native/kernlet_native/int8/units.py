"""Packs a convolution's inputs into pairs, so that neighbouring windows share them.

A *unit* is the columns of the input by which a window moves: each column from top to bottom, and the whole padded
to an even number of values. A row of units is packed once, and a pixel's window is a run of consecutive units, cut
short after its last column. Where windows do not overlap, a unit is a whole window.

A unit is read through a table of offsets, a word at a time if the channels make whole words, and else a byte at a time.
"""

from collections.abc import Callable

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.int8.pairs import Pairs
from kernlet_native.int8.step import Params
from kernlet_native.int8.strips import Strip


class Units:
    def __init__(self, f: Function, p: Params, pairs: Pairs) -> None:
        self.f, self.p, self.pairs = f, p, pairs
        column = p.kernel_height * p.channels
        self.depth = column * p.kernel_width
        self.columns = f.variable(p.kernel_width)
        self.extra = f.variable(0)  # how many units a window has after its first
        self.steps = f.variable(self.depth)  # of the multiplication, once it is halved below
        with f.when(p.dilation_x.equals(1), p.stride_x < p.kernel_width), f.weighted(1 / 4):
            odd = column * p.stride_x & 1
            with f.when(odd * p.out_channels <= 2 * column + 6):  # else padding each unit costs more than it saves
                self.columns.set(p.stride_x)
                with f.count(p.stride_x, p.kernel_width, p.stride_x):
                    self.extra += 1
                    self.steps += odd
        self.steps.set(self.steps + 1 >> 1 if pairs.odd_steps else self.steps + 3 >> 2 << 1)
        self.values = column * self.columns
        self.bytes = self.values + 1 >> 1 << 2
        self.element = f.variable(4 if f.takes("words") else 1)  # the bytes for each entry of the table
        self.table_bytes = f.variable(self.values if f.takes("words") else self.bytes << 1)
        if f.takes("words") and f.takes("bytes"):
            with f.when((p.channels << 30).differs(0)):
                self.element.set(1)
                self.table_bytes.set(self.bytes << 1)

    def by_element(self, write: Callable[[int], object]) -> None:
        """Calls write(4) for the case of words and write(1) for that of bytes, where the kernel has each."""
        if self.f.takes("words") and self.f.takes("bytes"):
            self.f.either(self.element.equals(4), lambda: write(4), lambda: write(1))
        else:
            write(4 if self.f.takes("words") else 1)

    def make_table(self, table: Value, row_step: Value, column_step: Value) -> None:
        """Each element's offset from the unit's corner. The padding's weight is zero, so it reads the corner."""
        f, p = self.f, self.p
        target, top = f.variable(table), f.variable(0)
        with f.weighted(1 / 64):
            f.store("i32", 0, table + self.table_bytes - 4)
            with f.repeat(self.columns):
                first = f.variable(top)
                with f.repeat(p.kernel_height):
                    with f.count(first, first + p.channels, self.element) as offset:
                        f.put(target, offset)
                    first += row_step
                top += column_step

    def pack_weights(self, table: Value, weights: Value, first_pair: Value) -> None:
        """One channel's, in the order of the units, and a group's width apart."""
        f, pairs = self.f, self.pairs
        apart, target, unit, left = 4 * pairs.width, f.variable(first_pair), f.variable(weights), f.variable(self.depth)
        if not pairs.odd_steps:
            f.store("i32", 0, target + (self.steps - 1) * apart)

        def pack(element: int) -> None:
            entry, end = f.variable(table), table + count * (4 // element)
            with f.weighted(element), f.do_while(lambda: entry < end):
                first = f.load("i32" if element == 4 else "i8", unit, f.take(entry)[0])
                if element == 4:
                    packed = pairs.of_weights(first)
                else:
                    second = f.variable(0)
                    with f.when(entry < end):
                        second.set(f.load("i8", unit, f.take(entry)[0]))
                    packed = [pairs.of_two_weights(first, second)]
                for pair in packed:
                    f.store("i32", pair, target)
                    target.set(target + apart)

        with f.do_while(lambda: left > 0):
            count = f.smaller(left, self.values)
            self.by_element(pack)
            unit += self.columns * self.p.channels
            left -= count

    def fill(self, image: Value, table: Value, strip: Strip, first_unit: Value) -> None:
        """The strip's rows of units, one after the other."""
        f, p = self.f, self.p
        target, table_end = f.variable(first_unit), table + self.table_bytes
        y, left = strip.row * p.stride_y - p.pad_top, strip.column * p.stride_x - p.pad_left
        row_bytes, corner_step = (strip.columns + self.extra) * self.bytes, p.stride_x * p.channels
        # A unit is inside the image while its corner is below these.
        y_limit = f.larger(p.height - (p.kernel_height - 1) * p.dilation_y, 0)
        x_limit = f.larger(p.width - (self.columns - 1) * p.dilation_x, 0)
        with f.repeat(strip.rows):
            x, top, limit = f.variable(left), f.variable(y), f.variable(x_limit)
            if f.takes("borders"):
                with f.when(~y.unsigned_below(y_limit)), f.weighted(1 / 8):
                    limit.set(0)
                    top.set(self._top_near_the_image(y))
            corner, row_end = (top * p.width + left) * p.channels + image, target + row_bytes

            def row(element: int) -> None:
                border, done, stride = Label(), Label(), p.stride_x
                with f.do_while(lambda: target.differs(row_end)):
                    if f.takes("borders"):
                        f.jump(border, ~x.unsigned_below(limit))
                    self._pack_inside(element, corner, table, table_end, target)
                    f.place(done)
                    corner.set(corner + corner_step)
                    x.set(x + stride)
                    with f.rarely(border), f.weighted(40):
                        self._pack_border(element, image, corner, x, table, table_end, target)
                        f.jump(done)

            self.by_element(row)
            y += p.stride_y

    def make_image_table(self, table: Value) -> None:
        p = self.p
        self.make_table(table, p.width * p.channels * self._row_spacing(), p.channels * p.dilation_x)

    def _row_spacing(self) -> Value:
        """Rows any further apart would give the same window, but their addresses could wrap round into the image."""
        return self.f.smaller(self.p.dilation_y, self.p.height)

    def _top_near_the_image(self, y: Value) -> Value:
        """The top of a window with that spacing, whose rows inside the image are those of the window at `y`."""
        f, p, spacing = self.f, self.p, self._row_spacing()
        top, row, above = f.variable(p.height), f.variable(y), f.variable(0)
        with f.repeat(p.kernel_height):
            with f.when(row.unsigned_below(p.height)):
                top.set(row - above)
            row += p.dilation_y
            above += spacing
        return top

    def _pack_inside(self, element: int, corner: Value, table: Value, end: Value, target: Value) -> None:
        f, entry = self.f, self.f.variable(table)
        with f.do_while(lambda: entry.differs(end)):
            if element == 4:
                f.put(target, *self.pairs.of_inputs(f.load("i32", corner, f.take(entry)[0])))
            else:
                f.put(target, self.pairs.of(*(f.load("i8", corner, offset) for offset in f.take(entry, 2))))

    def _pack_border(
        self, element: int, image: Value, corner: Value, x: Value, table: Value, end: Value, target: Value
    ) -> None:
        """The columns that are inside have consecutive entries, and their rows are inside if their addresses are."""
        f, p = self.f, self.p
        first, inside, column_x = f.variable(table), f.variable(0), f.variable(x)
        column_entries = p.kernel_height * p.channels * (4 // element)
        with f.weighted(1 / 8), f.repeat(self.columns):
            with f.when(column_x < 0):
                first += column_entries
            with f.when(column_x.unsigned_below(p.width)):
                inside += column_entries
            column_x += p.dilation_x
        padding = (p.zero_point & 255) * 0x01010101 if element == 4 else p.zero_point
        start, size, entry, last = corner - image, p.height * p.width * p.channels, table - first, end - first

        def value() -> Value:
            result = f.variable(padding)
            with f.when(entry.unsigned_below(inside)), f.weighted(2):
                at = f.load("i32", first, entry) + start
                with f.when(at.unsigned_below(size)), f.weighted(2):
                    result.set(f.load("i32" if element == 4 else "i8", image, at))
            entry.set(entry + 4)
            return result

        with f.do_while(lambda: entry.differs(last)):
            f.put(target, *(self.pairs.of_inputs(value()) if element == 4 else [self.pairs.of(value(), value())]))
