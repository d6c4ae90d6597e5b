"""A depthwise layer's tile: eight channels of a block's input, widened to 16 bits and padded, a vector for each place.

A block is whole rows of output pixels, or part of one row. Along an axis whose windows skip places, it is one output
long, and the tile holds only the taps. So a window's taps are always neighbours in the tile.
"""

from collections.abc import Callable
from functools import partial

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.esp32s3.assembler import Pie, Registers, assemble
from kernlet_native.esp32s3.finish import DIGITS
from kernlet_native.esp32s3.memory import LANES, VECTOR, fill
from kernlet_native.esp32s3.window import Axis, inside
from kernlet_native.int8.step import Params

_ZERO = 2  # the register


def _span(axis: Axis, outputs: Value) -> Value:
    return (outputs - 1) * axis.stride + axis.taps


class Blocks:
    """The largest block whose tile and sums fit `room`, which is enough for one pixel."""

    def __init__(self, f: Function, y: Axis, x: Axis, room: Value) -> None:
        self.columns, self.rows = f.variable(1), f.variable(1)
        column, one = y.taps * VECTOR, y.taps * x.taps * VECTOR + DIGITS.size
        with f.when(x.dilation.equals(1), x.stride <= x.taps):
            self.columns.set(f.smaller(f.divide(room - one, column * x.stride + DIGITS.size) + 1, x.outputs))
        self.pitch = _span(x, self.columns) * VECTOR
        sums = self.columns * DIGITS.size
        with f.when(y.dilation.equals(1), y.stride <= y.taps, self.columns.equals(x.outputs)):
            more = f.divide(room - self.pitch * y.taps - sums, self.pitch * y.stride + sums)
            self.rows.set(f.smaller(more + 1, y.outputs))
        self.tile_bytes = _span(y, self.rows) * self.pitch
        self.bytes = self.rows * sums + self.tile_bytes


class Tile:
    """It lies at `address`, with rows `pitch` apart. `padding` is the address of a vector of the zero point."""

    def __init__(
        self, f: Function, p: Params, axes: tuple[Axis, Axis], address: Value, pitch: Value, padding: Value
    ) -> None:
        self.f, self.p, self.address, self.pitch, self.padding = f, p, address, pitch, padding
        self.y, self.x = axes

    def fill(
        self, image: Value, channel: Value, channels: Value, at: tuple[Value, Value], size: tuple[Value, Value]
    ) -> None:
        """For up to eight output channels, and `size` rows and columns of output pixels from row and column `at`."""
        f, p, y, x = self.f, self.p, self.y, self.x
        top, left, height, width = y.start(at[0]), x.start(at[1]), _span(y, size[0]), _span(x, size[1])
        above, rows = inside(f, top, y.dilation, height, y.extent)
        before, columns = inside(f, left, x.dilation, width, x.extent)
        with f.when((rows - height | columns - width).differs(0)):
            fill(f, self.padding, self.address, VECTOR, height * self.pitch >> 4)
        with f.when(rows > 0, columns > 0):
            corner = ((top + above * y.dilation) * x.extent + left + before * x.dilation) * p.channels + image
            target = above * self.pitch + before * VECTOR + self.address
            step, row_step = x.dilation * p.channels, y.dilation * x.extent * p.channels

            def widen(write: Callable[[Pie, Registers], None], source: Value, target: Value, **more: Value) -> None:
                changes = {"source": source, "target": target, "rows": rows}
                reads = {"columns": columns, "step": step, "row_step": row_step, "pitch": self.pitch, **more}
                assemble(f, partial(_each_row, write), reads, changes, scratch="at to value")

            source, by_words, by_bytes, done = corner + channel, Label(), Label(), Label()
            f.jump(by_bytes, ((source | p.channels) << 30 | p.out_channels - p.channels).differs(0))
            whole = p.channels - channel >= LANES
            f.jump(by_words, ~whole)
            f.jump(by_words, ((source | p.channels) & 4).differs(0))
            widen(_widen_halves, source, target)
            f.jump(done)
            f.place(by_words)
            second = f.variable(0)  # the tensor's last four channels have no others after them
            with f.when(whole):
                second.set(4)
            widen(_widen_words, source, target, second=second)
            f.jump(done)
            f.place(by_bytes)
            with f.weighted(1 / 8), f.count(0, channels) as lane:
                own = f.divide(channel + lane, f.divide(p.out_channels, p.channels))
                widen(_widen_bytes, corner + own, (lane << 1) + target)
            f.place(done)


def _each_row(write: Callable[[Pie, Registers], None], a: Pie, r: Registers) -> None:
    a.zero_q(_ZERO)
    a.place(row := Label())
    a.mov_n(r.at, r.source)
    a.mov_n(r.to, r.target)
    write(a, r)
    a.add_n(r.source, r.source, r.row_step)
    a.add_n(r.target, r.target, r.pitch)
    a.addi(r.rows, r.rows, -1)
    a.go("bnez", row, r.rows)


def _store_widened(a: Pie, r: Registers, places: int) -> None:
    a.vcmp_lt_s8(1, 0, _ZERO)
    a.vzip_8(0, 1)
    for register in range(places):
        a.vst(register, r.to, VECTOR)


def _widen_halves(a: Pie, r: Registers) -> None:
    def write(places: int) -> None:
        for name in ("vld_low_by", "vld_high_by")[:places]:
            a.write(name, 0, r.at, r.step)
        _store_widened(a, r, places)

    a.in_pairs(r.columns, r.value, write)


def _widen_words(a: Pie, r: Registers) -> None:
    with a.times(r.columns):
        a.add_n(r.value, r.at, r.second)
        a.vldbc_32(0, r.at, 0)
        a.vldbc_32(1, r.value, 0)
        a.add_n(r.at, r.at, r.step)
        a.vzip_32(0, 1)
        _store_widened(a, r, 1)


def _widen_bytes(a: Pie, r: Registers) -> None:
    with a.times(r.columns):
        a.l8ui(r.value, r.at, 0)
        a.add_n(r.at, r.at, r.step)
        a.sext8(r.value, r.value)
        a.s16i(r.value, r.to, 0)
        a.addi(r.to, r.to, VECTOR)
