"""Convolution that skips zeros, which are about half of what a ReLU gives. lanes.py has the arithmetic.

The input's columns are listed one after the other, so a window is the end of the list, and a step to the right lists
only the new columns. When the list is full it starts again. Padding is zero, and so is never listed.

A prepared block is its channels' biases, then their constants, then their weights. If the last has at most 8
channels, it is half a block. `work` holds a block's totals, a *mark* for the start of each listed column, and the list.
"""

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.int8 import finish, lanes
from kernlet_native.int8.finish import CONSTANTS_BYTES
from kernlet_native.int8.lanes import ENTRY, LANES
from kernlet_native.int8.step import BIAS, WEIGHTS, Params, Step, thumb_pinned

_TOTALS_BYTES = 4 * LANES
_HEAD = 4 + CONSTANTS_BYTES  # for each channel
_MARK = 8  # where a column's entries start, and the sum of the inputs before them
_SPARE_MARKS = 16
_SAMPLES = 32


class SparseConvolution:
    group, prepare_work = LANES, 0

    def __init__(self, f: Function, p: Params) -> None:
        self.f, self.p = f, p
        self.depth = p.kernel_height * p.kernel_width * p.channels
        self.prepared = (self.depth * 2 + _HEAD) * LANES
        self._marks_bytes = (p.kernel_width + _SPARE_MARKS) * _MARK if f.takes("overlaps") else 0

    def least_work(self) -> Value:
        return self.depth * ENTRY + self._marks_bytes + (_TOTALS_BYTES + lanes.END_BYTES)

    def ample_work(self) -> Value:
        f, p, work = self.f, self.p, self.least_work()
        with f.when(p.stride_x < p.kernel_width):
            work += f.smaller(self.depth * (3 * ENTRY), 2048)
        return work

    def unless_faster(self, step: Step, label: Label) -> None:
        """Jump unless this method applies, and a sample of the input says that it beats multiplying everything."""
        f, p = self.f, self.p
        f.jump(label, (p.channels << 30 | p.zero_point + 128).differs(0))
        f.jump(label, self.depth < 32)
        top = f.larger(step.first_row * p.stride_y - p.pad_top, 0)
        bottom = (step.end_row - 1) * p.stride_y - p.pad_top + (p.kernel_height - 1) * p.dilation_y + 1
        size = (f.smaller(bottom, p.height) - top) * p.width * p.channels
        f.jump(label, size <= 0)
        rows, cost, at = step.input + top * p.width * p.channels, f.variable(0), f.variable(0)
        with f.weighted(1 / 8), f.repeat(_SAMPLES):
            word = f.load("i32", rows, at) ^ 0x80808080
            with f.do_while(lambda: word.differs(0)):
                value = word & 255
                with f.when(value.differs(0)):
                    cost += value + 88  # an input costs as much as adding 88 to the lanes' sum does
                word.set(word.unsigned_shift(8))
            at += (size >> 7 | 1) << 2  # an odd step visits different channels
            with f.when(at >= size):
                at -= size
        channels = step.end_channel - step.first_channel
        f.jump(label, (cost + 2048) * (channels + (LANES - 1) >> 4) > channels * 960)

    def prepare(self, step: Step) -> None:
        f, p = self.f, self.p
        left = step.end_channel - step.first_channel
        record, block, record_bytes = f.variable(step.input), f.variable(step.out), self.depth + WEIGHTS
        with f.weighted(1 / 64), f.do_while(lambda: left > 0):
            width = f.variable(LANES)
            with f.when(left <= LANES // 2):
                width.set(LANES // 2)
            bias_at, constants, column = f.variable(block), block + (width << 2), block + width * _HEAD
            first_constants, floor = f.variable(constants), f.variable(0)
            with f.count(0, f.smaller(left, LANES)) as lane:
                scaling = finish.scaling(f, p, record)
                finish.store(f, scaling, constants)
                floor.set(floor | scaling("floor"))
                # The list's inputs are 128 too large, and so are the packed weights.
                bias = f.load("i32", record, BIAS) + scaling("lift") + (self.depth << 14)
                f.store("i32", bias, bias_at, (lane & 1) << 2)
                left -= 1
                unpaired = Label()
                with f.when(left.differs(0)):
                    f.jump(unpaired, (lane << 31).equals(0))
                upper = record + WEIGHTS  # an odd channel out is its own partner
                sums = lanes.pack_two(f, width < LANES, upper - (lane & 1) * record_bytes, upper, self.depth, column)
                f.put(bias_at, f.load("i32", bias_at) + (bias << 16) - (sums[0] << 7))
                f.put(bias_at, bias - (sums[1] << 7))
                column += 4
                f.place(unpaired)
                record += record_bytes
                constants += CONSTANTS_BYTES
            if f.takes("left shifts"):  # else the channels' floors are the same
                f.store("i32", floor, first_constants, 4 * finish.CONSTANTS.index("floor"))
            block += self.prepared

    def run(self, step: Step) -> None:
        f, p = self.f, self.p
        window = _Window(self, step, step.work + _TOTALS_BYTES, self._marks_bytes)
        out = step.first_row * p.out_width * p.out_channels + step.out + step.first_channel
        channels = step.end_channel - step.first_channel
        with f.weighted(1 / 64), f.count(step.first_row, step.end_row) as row:
            window.start_row(row)
            with f.repeat(p.out_width):
                entries, shift, input_sum = window.advance()
                block, target, end, excess = f.variable(step.records), f.variable(out), out + channels, input_sum << 7
                with f.do_while(lambda: target < end):
                    constants = f.variable()

                    def multiply(width: int) -> None:
                        weights = block + width * _HEAD - (shift if width == LANES else shift >> 1)
                        lanes.multiply(f, width // 2, entries, weights, block, step.work)
                        constants.set(block + 4 * width)

                    f.either(end - target > LANES // 2, lambda: multiply(LANES), lambda: multiply(LANES // 2))
                    self._finish(step.work, constants, excess, target, f.smaller(target + LANES, end))
                    target += LANES
                    block += self.prepared
                out += p.out_channels

    def _finish(self, totals: Value, first_constants: Value, excess: Value, out: Value, end: Value) -> None:
        """A block of one pixel's channels. `excess` is what the weights' being unsigned added to each."""
        f, p = self.f, self.p
        low_excess, total_at, constants, target = thumb_pinned(f, 4, 5, 6, 7)
        for register, start in (total_at, totals), (constants, first_constants), (target, out), (low_excess, excess):
            register.set(start)
        floor, low = finish.floor(f, p, finish.stored(f, constants)), p.low & 255
        slow, sites = Label(), [(Label(), Label()) for _ in range(2)]
        (byte,), lifted, which = thumb_pinned(f, 0), f.variable(), f.variable()
        last = end - 1
        with f.weighted(4), f.do_while(lambda: target <= last) as loop:
            whole, upper = f.take(total_at, into=thumb_pinned(f, 2, 3))
            whole -= upper << 16
            for lane, (total, (unusual, done)) in enumerate(zip((whole, upper), sites, strict=True)):
                scaling = finish.stored(f, constants, lane * CONSTANTS_BYTES)
                byte.set(low)
                total -= low_excess
                f.jump(done, total < floor)
                f.jump(unusual, ~total.unsigned_below(scaling("span")))
                finish.quickly(f, total, scaling, unusual, byte)
                f.place(done)
                f.store("u8", byte, target, lane)
                if not lane and f.takes("odd channels"):
                    f.jump(loop.end, target.equals(last))
                with f.rarely(unusual):
                    lifted.set(total)
                    which.set(lane * CONSTANTS_BYTES)
                    f.jump(slow)
            with f.rarely(slow):
                record = constants + which
                byte.set(finish.exact(f, p, lifted - finish.stored(f, record)("lift"), record))
                f.jump(sites[0][1], which.equals(0))
                f.jump(sites[1][1])
            target += 2
            constants += 2 * CONSTANTS_BYTES


class _Window:
    """Keeps the list as it moves along a row of the output."""

    def __init__(self, layer: SparseConvolution, step: Step, marks: Value, marks_bytes: Value | int) -> None:
        f, p = self.f, self.p = layer.f, layer.p
        self.step, self.lister, self.marks, self.entries = step, lanes.Lister(f), marks, marks + marks_bytes
        self.column_rows = p.channels * lanes.ROW  # the weights of one tap
        self.y, self.x, self.row_start = f.variable(), f.variable(), f.variable()
        # Counted from the list's start, in marks: the window's first column, and the first that is not yet listed.
        self.first, self.listed = f.variable(), f.variable()
        # The list may go on to the next window while its end is at most here.
        self.fullest = step.work + step.work_bytes - lanes.END_BYTES
        self.fullest -= p.stride_x * p.kernel_height * p.channels * ENTRY
        with f.when((p.dilation_x - 1 | p.kernel_width - 1 - p.stride_x >> 31).differs(0)):
            self.fullest.set(0)

    def start_row(self, row: Value) -> None:
        p = self.p
        self.y.set(row * p.stride_y - p.pad_top)
        self.x.set(-p.pad_left)
        self.row_start.set(self.y * p.width * p.channels + self.step.input)
        self.first.set(_SPARE_MARKS + 1)
        self.listed.set(0)
        self.lister.restart(self.entries)

    def advance(self) -> tuple[Value, Value | int, Value]:
        """Lists the next window. Returns its first entry, what its offsets are too large by, and its inputs' sum."""
        f, p, lister = self.f, self.p, self.lister
        if not f.takes("overlaps"):
            lister.restart(self.entries)
            with f.weighted(1 / 4), f.count(0, p.kernel_width) as column:
                self._list_column(self.x + column * p.dilation_x, column)
            self.x += p.stride_x
            lister.end(0)
            return self.entries, 0, lister.input_sum()
        goes_on = Label()
        with f.when(self.first <= _SPARE_MARKS):
            f.jump(goes_on, lister.target <= self.fullest)
        lister.restart(self.entries)
        self.first.set(0)
        self.listed.set(0)
        f.place(goes_on)
        with f.weighted(1 / 4), f.do_while(lambda: self.listed - self.first < p.kernel_width):
            f.put(self.marks + self.listed * _MARK, lister.target, lister.input_sum())
            self._list_column(self.x + (self.listed - self.first) * p.dilation_x, self.listed)
            self.listed += 1
        shift = self.first * self.column_rows
        lister.end(shift)
        entries, earlier_sum = f.take(self.marks + self.first * _MARK, 2)
        self.x += p.stride_x
        self.first += p.stride_x
        return entries, shift, lister.input_sum() - earlier_sum

    def _list_column(self, x: Value, number: Value) -> None:
        f, p = self.f, self.p
        with f.when(*[x.unsigned_below(p.width)] * f.takes("borders")), f.weighted(2):
            source, first_row, y = x * p.channels + self.row_start, number * self.column_rows, f.variable(self.y)
            with f.weighted(1 / 2), f.repeat(p.kernel_height):
                with f.when(*[y.unsigned_below(p.height)] * f.takes("borders")), f.weighted(2):
                    self.lister.add(source, p.channels, first_row)
                y += p.dilation_y
                source += p.width * p.channels * p.dilation_y
                first_row += p.kernel_width * self.column_rows
