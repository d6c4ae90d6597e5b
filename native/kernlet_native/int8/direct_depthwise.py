"""Depthwise convolution straight from the image, for few output pixels, or a window too widely spread for a tile.

`work` holds the address of each tap of one window, and a pixel of padding for the taps outside the image.
"""

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.int8.finish import exact
from kernlet_native.int8.step import BIAS, WEIGHTS, Params, Step, whole_words


class DirectDepthwise:
    def __init__(self, f: Function, p: Params) -> None:
        self.f, self.p = f, p
        self.taps = p.kernel_height * p.kernel_width

    def least_work(self) -> Value:
        return (self.taps << 2) + whole_words(self.p.channels)

    ample_work = least_work

    def run(self, step: Step) -> None:
        f, p = self.f, self.p
        padding = step.work + (self.taps << 2)
        target, end, word = f.variable(padding), padding + p.channels, (p.zero_point & 255) * 0x01010101
        with f.weighted(1 / 64), f.do_while(lambda: target < end):
            f.put(target, word)
        first_source = f.variable(step.first_channel)
        with f.when(p.channels.differs(p.out_channels)):
            first_source.set(f.divide(first_source * p.channels, p.out_channels))
        out = step.first_row * p.out_width * p.out_channels + step.out
        with f.weighted(1 / 64), f.count(step.first_row, step.end_row) as row, f.count(0, p.out_width) as column:
            self._locate(step, row * p.stride_y - p.pad_top, column * p.stride_x - p.pad_left, padding)
            record, source = f.variable(step.records), f.variable(first_source)
            with f.count(step.first_channel, step.end_channel) as channel:
                with f.when((source + 1) * p.out_channels <= channel * p.channels):
                    source += 1
                total, tap = f.load("i32", record, BIAS), f.variable(step.work)
                weights_end, index = record + WEIGHTS + self.taps, -self.taps
                with f.forever() as loop:
                    total += f.load("i8", f.take(tap)[0], source) * f.load("i8", weights_end, index)
                    index += 1
                    f.jump(loop.again, index.differs(0))
                f.store("u8", exact(f, p, total, record), out + channel)
                record.set(whole_words(weights_end))
            out += p.out_channels

    def _locate(self, step: Step, top: Value, left: Value, padding: Value) -> None:
        f, p = self.f, self.p
        tap, y = f.variable(step.work), f.variable(top)
        with f.weighted(1 / 8), f.do_while(lambda: tap.differs(padding)):
            x = f.variable(left)
            with f.repeat(p.kernel_width):
                address = f.variable(padding)
                with f.when(y.unsigned_below(p.height), x.unsigned_below(p.width)):
                    address.set((y * p.width + x) * p.channels + step.input)
                f.put(tap, address)
                x += p.dilation_x
            y += p.dilation_y
