"""Max and average pools, eight channels at a time, where those lie in eight aligned bytes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.esp32s3.assembler import Pie, Registers, assemble
from kernlet_native.esp32s3.memory import LANES, VECTOR, in_every_byte, on_stack, store_words
from kernlet_native.esp32s3.window import axes, inside
from kernlet_native.int8.step import Step

_MOST_AVERAGED = 255  # taps, whose sum must fit a lane
_RESULT, _FIRST, _SECOND, _ZERO, _LOW, _HIGH = range(6)


def maximum(f: Function, otherwise: Label, *arguments: Value) -> None:
    step = Step(f, "max_pool_i8", *arguments)
    f.jump(otherwise, ((step.input | step.out | step.p.channels) & 7).differs(0))
    limits = on_stack(f, 2 * VECTOR)
    store_words(f, in_every_byte(step.p.low), limits, 0)
    store_words(f, in_every_byte(step.p.high), limits, VECTOR)
    assemble(f, lambda a, r: (a.vld(_LOW, r.at, VECTOR), a.vld(_HIGH, r.at, 0)), changes={"at": limits})

    def take(a: Pie, r: Registers, taps: int) -> None:
        for register in (_FIRST, _SECOND)[:taps]:
            a.vld_low_by(register, r.at, r.step)
        for register in (_FIRST, _SECOND)[:taps]:
            a.vmax_s8(_RESULT, _RESULT, register)

    def store(a: Pie, r: Registers) -> None:
        a.vmin_s8(_RESULT, _RESULT, _HIGH)
        a.vst_low_by(_RESULT, r.out, r.step)

    with _each_window(step, lambda a: a.vmax_s8(_RESULT, _LOW, _LOW), take) as (out, _):
        out.set(assemble(f, store, {"step": LANES}, {"out": out}).out)


def average(f: Function, otherwise: Label, *arguments: Value) -> None:
    step = Step(f, "average_pool_i8", *arguments)
    p, sums = step.p, on_stack(f, VECTOR)
    f.jump(otherwise, ((step.input | p.channels) & 7).differs(0))
    f.jump(otherwise, p.kernel_height * p.kernel_width > _MOST_AVERAGED)
    assemble(f, lambda a, r: a.zero_q(_ZERO))

    def take(a: Pie, r: Registers, taps: int) -> None:
        for name in ("vld_low_by", "vld_high_by")[:taps]:
            a.write(name, _FIRST, r.at, r.step)
        a.vcmp_lt_s8(_SECOND, _FIRST, _ZERO)
        a.vzip_8(_FIRST, _SECOND)
        for register in (_FIRST, _SECOND)[:taps]:
            a.vadds_s16(_RESULT, _RESULT, register)

    with _each_window(step, lambda a: a.zero_q(_RESULT), take) as (out, taps):
        assemble(f, lambda a, r: a.vst(_RESULT, r.sums, 0), {"sums": sums})
        with f.count(sums, sums + VECTOR, 2) as lane:
            total = f.load("i16", lane)
            sign = total >> 31
            mean = (f.divide((total ^ sign) - sign + (taps >> 1), taps) ^ sign) - sign
            f.store("u8", f.larger(f.smaller(mean, p.high), p.low), out)
            out += 1


@contextmanager
def _each_window(
    step: Step, start: Callable[[Pie], object], take: Callable[[Pie, Registers, int], None]
) -> Iterator[tuple[Value, Value]]:
    """Loops over pixels and groups of channels. Gives the place for the results, to move on, and the count of taps."""
    f, p = step.f, step.p
    y, x = axes(f, p)

    def take_all(a: Pie, r: Registers) -> None:
        a.place(row := Label())
        a.mov_n(r.at, r.source)
        a.in_pairs(r.columns, r.pairs, lambda taps: take(a, r, taps))
        a.add_n(r.source, r.source, r.row_step)
        a.addi(r.rows, r.rows, -1)
        a.go("bnez", row, r.rows)

    steps = {"step": x.dilation * p.channels, "row_step": y.dilation * x.extent * p.channels}
    out = step.first_row * p.out_width * p.channels + step.out
    with f.count(step.first_row * p.out_width, step.end_row * p.out_width) as pixel:
        row = f.divide(pixel, x.outputs)
        top, left = y.start(row), x.start(pixel - row * x.outputs)
        above, rows = inside(f, top, y.dilation, y.taps, y.extent)
        before, columns = inside(f, left, x.dilation, x.taps, x.extent)
        corner = ((top + above * y.dilation) * x.extent + left + before * x.dilation) * p.channels + step.input
        taps = rows * columns
        with f.when((rows - 1 | columns - 1) < 0):  # a dilated window may miss the image
            rows.set(0)
            taps.set(1)
        with f.count(corner, corner + p.channels, LANES) as source:
            assemble(f, lambda a, r: start(a))
            with f.when(rows.differs(0)), f.weighted(2):
                changes = {"source": source, "rows": rows}
                assemble(f, take_all, steps | {"columns": columns}, changes, scratch="at pairs")
            yield out, taps
