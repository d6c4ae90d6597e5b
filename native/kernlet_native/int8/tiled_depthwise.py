"""Depthwise convolution, four channels at a time.

What a strip reads is copied to a *tile*: a word for each pixel, with the four channels as unsigned bytes, column after
column, and with its padding. The multiplying loops then meet no border, and a column's taps lie at constant offsets.

`work` holds a table of taps for any window but 3 x 3, then the tile, then the sums.
"""

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.walk import Walk
from kernlet_native.int8 import finish
from kernlet_native.int8.columns import Columns, Rows, ThumbColumns
from kernlet_native.int8.step import BIAS, WEIGHTS, Params, Step, thumb_pinned, whole_words
from kernlet_native.int8.strips import Strip, size_for, strips

_TAP = 20  # a tap's offset in the tile, and four weights
WHOLE_ROW = 128  # a 3 x 3 layer's strips are never parts of a row that has at most so many pixels
_LEAST_PIXELS = 16
_AMPLE_PIXELS = 400
_AMPLE_WORK = 6 * 1024


class TiledDepthwise:
    def __init__(self, f: Function, p: Params) -> None:
        self.f, self.p = f, p
        self.taps = p.kernel_height * p.kernel_width
        # How many more rows and columns a tile has than its strip's strides cover.
        self.more_rows = (p.kernel_height - 1) * p.dilation_y + 1 - p.stride_y
        self.more_columns = (p.kernel_width - 1) * p.dilation_x + 1 - p.stride_x
        self.unusual = f.variable(int(f.takes("any window")))
        if f.takes("any window") and f.takes("3 x 3"):
            shape = p.kernel_height - 3 | p.kernel_width - 3
            self.unusual.set(shape | (p.dilation_y | p.dilation_x) - 1 | p.stride_x - 1 >> 1)
        self.table_bytes, self.pixel_sums = f.variable(0), f.variable(4)
        with f.when(self.unusual.differs(0)):
            self.table_bytes.set(self.taps * _TAP)
            self.pixel_sums.set(16)

    def least_work(self) -> Value:
        f, pixels = self.f, self.f.variable(_LEAST_PIXELS)
        with f.when(self.unusual.equals(0), self.p.out_width <= WHOLE_ROW):
            pixels.set(f.larger(pixels, self.p.out_width))
        return self.table_bytes + size_for(f, self.p, self._strip_size, pixels)

    def ample_work(self) -> Value:
        f, ample = self.f, self.table_bytes + size_for(self.f, self.p, self._strip_size, _AMPLE_PIXELS)
        return f.larger(f.smaller(ample, _AMPLE_WORK), self.least_work())

    def _strip_size(self, rows: Value | int, columns: Value | int) -> Value:
        tile = (self.p.stride_y * rows + self.more_rows) * (self.p.stride_x * columns + self.more_columns)
        return (tile << 2) + self.pixel_sums * rows * columns

    def run(self, step: Step) -> None:
        f, p = self.f, self.p
        record_bytes = whole_words(self.taps) + WEIGHTS
        with strips(step, self._strip_size, step.work_bytes - self.table_bytes) as strip:
            tile = _Tile(self, step, strip)
            rows = Rows(
                tile.pitch, p.stride_y << 2, p.stride_x, strip.columns << 2, tile.end, tile.end + (strip.pixels << 2)
            )
            record, filled = f.variable(step.records), f.variable(0)
            with f.count(step.first_channel, step.end_channel) as channel:
                lane = channel & 3
                with f.when(channel >= filled), f.weighted(1 / 2):
                    filled.set(channel - lane + 4)
                    tile.fill(channel - lane)
                    with f.when(self.unusual.differs(0)):
                        self._multiply_any(step, strip, tile, record, record_bytes, channel)
                sums, weight_sum = f.variable(tile.end), f.variable(0)

                def any_window() -> None:
                    sums.set(sums + (lane * strip.pixels << 2))
                    with f.count(0, self.taps) as tap:
                        weight_sum.set(weight_sum + f.load("i8", record + WEIGHTS, tap))

                def three_by_three() -> None:
                    columns = (ThumbColumns if f.target.name == "armv6m" else Columns)(f, record)
                    weight_sum.set(columns.unsigned_weight_sum)
                    columns.slide(tile.start + lane, rows)

                f.either(self.unusual.equals(0), three_by_three, any_window)
                constants = finish.scaling(f, p, record)
                bias = f.load("i32", record, BIAS) - (weight_sum << 7) + constants("lift")
                finish.finish_channel(
                    f, p, constants, record, (sums, strip.pixels, 4), strip.out + channel, p.out_channels, bias
                )
                record += record_bytes

    def _multiply_any(
        self, step: Step, strip: Strip, tile: "_Tile", first: Value, record_bytes: Value, channel: Value
    ) -> None:
        """All four lanes, each into its own plane of sums. One outside the call takes the nearest record's weights."""
        f, p = self.f, self.p
        last = first + (step.end_channel - 1 - channel) * record_bytes
        target, index = f.variable(step.work), f.variable(WEIGHTS)
        with f.weighted(1 / 64), f.count(0, p.kernel_height) as y, f.count(0, p.kernel_width) as x:
            f.put(target, (y * p.dilation_y << 2) + x * p.dilation_x * tile.pitch)
            record = first - (channel & 3) * record_bytes
            with f.repeat(4):
                f.put(target, f.load("i8", f.larger(f.smaller(record, last), first), index))
                record += record_bytes
            index += 1
        sum_at, row_start, plane = f.variable(tile.end), f.variable(tile.start), strip.pixels << 2
        with f.repeat(strip.rows):
            corner = f.variable(row_start)
            with f.repeat(strip.columns):
                totals, tap = [f.variable(0) for _ in range(4)], f.variable(step.work)
                with f.do_while(lambda: tap.differs(tile.start)):
                    pixel = f.take(tap)[0] + corner
                    for lane, total in enumerate(totals):
                        total += f.take(tap)[0] * f.load("u8", pixel, lane)
                target = f.variable(sum_at)
                for total in totals:
                    f.store("i32", total, target)
                    target += plane
                sum_at += 4
                corner += p.stride_x * tile.pitch
            row_start += p.stride_y << 2


class _Tile:
    """It starts as all padding, and fill() overwrites the part that is inside the image."""

    def __init__(self, layer: TiledDepthwise, step: Step, strip: Strip) -> None:
        f, p = layer.f, layer.p
        self.step = step
        rows, columns = strip.rows * p.stride_y + layer.more_rows, strip.columns * p.stride_x + layer.more_columns
        self.start, self.pitch = step.work + layer.table_bytes, rows << 2
        self.end = self.start + self.pitch * columns
        padding, target = (p.zero_point + 128) * 0x01010101, f.variable(self.start)
        two = thumb_pinned(f, 0, 1)
        for word in two:
            word.set(padding)
        with f.do_while(lambda: target < self.end):  # which may run a word into the sums
            f.put(target, *two)
        top, left = strip.row * p.stride_y - p.pad_top, strip.column * p.stride_x - p.pad_left
        y, x = f.larger(top, 0), f.larger(left, 0)
        self._height = f.smaller(top + rows, p.height) - y
        self._row_bytes = (f.smaller(left + columns, p.width) - x) * p.channels
        self._image = (y * p.width + x) * p.channels + step.input
        self._corner = (x - left) * self.pitch + (y - top << 2) + self.start

    def fill(self, channel: Value) -> None:
        """With the inputs of four output channels, from this multiple of four on."""
        f, p, step = self.step.f, self.step.p, self.step

        def lane_by_lane() -> None:
            with f.weighted(1 / 16), f.count(0, f.smaller(step.end_channel - channel, 4)) as lane:
                source = channel + lane
                with f.when(p.channels.differs(p.out_channels)):
                    source.set(f.divide(source * p.channels, p.out_channels))
                self._copy("u8", self._image + source, self._corner + lane, 128)

        def words() -> None:
            self._copy("i32", self._image + channel, self._corner, 0x80808080)

        with f.when(self._height > 0, self._row_bytes > 0), f.weighted(4):
            if f.takes("bytes"):
                f.either((p.channels << 30 | p.out_channels - p.channels).equals(0), words, lane_by_lane)
            else:
                words()

    def _copy(self, kind: str, first_source: Value, first_target: Value, signs: int) -> None:
        f, p = self.step.f, self.step.p
        row, row_target = f.variable(first_source), f.variable(first_target)
        source_step, source_pitch, last = p.channels, p.width * p.channels, first_target + (self._height << 2)
        if kind == "i32":
            # Two rows at a time, for as long as there are two.
            next_column = self.pitch - 8
            with f.weighted(1 / 2), f.while_(lambda: last - row_target >= 8):
                walk, target = Walk(f, row, self._row_bytes, source_step), f.variable(row_target)
                below, two = walk.beside(source_pitch), thumb_pinned(f, 0, 1)
                with f.forever() as loop:
                    for word, load in zip(two, (walk.load, below), strict=True):
                        word.set(load())
                        word.set(word ^ signs)
                    f.put(target, *two)
                    target += next_column
                    walk.advance(loop.again)
                row += source_pitch << 1
                row_target += 8
        with f.weighted(1 / 4), f.while_(lambda: row_target.differs(last)):
            walk, target = Walk(f, row, self._row_bytes, source_step), f.variable(row_target)
            with f.forever() as loop:
                f.store(kind, walk.load(kind) ^ signs, target)
                target += self.pitch
                walk.advance(loop.again)
            row += source_pitch
            row_target += 4
