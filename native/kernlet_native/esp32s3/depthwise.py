"""Depthwise convolution: each 16-bit lane is a channel, and QACC adds up the taps of a tile.

A *pack* is a group of eight channels as vectors: their scales, the two digits of their biases, and each tap's weights.
"""

from collections.abc import Callable

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.esp32s3.assembler import Cycle, Pie, Registers, assemble
from kernlet_native.esp32s3.finish import DIGITS, FLIP, LAYER_BYTES, SCALES_BYTES, Finish, Scales
from kernlet_native.esp32s3.memory import ALIGNING, LANES, VECTOR, store_lanes, whole_vectors
from kernlet_native.esp32s3.tile import Blocks, Tile
from kernlet_native.esp32s3.window import Axis, axes
from kernlet_native.int8.step import BIAS, WEIGHTS, Params, Step, whole_words

_BIAS_LOW, _BIAS_HIGH, _TAPS = range(SCALES_BYTES, SCALES_BYTES + 3 * VECTOR, VECTOR)  # in a pack
# In `work`: these, then a pack, the block's sums, and its tile.
_PADDING = LAYER_BYTES
_SAVED_QACC = _PADDING + VECTOR
_PACK = _SAVED_QACC + 3 * VECTOR
_FIXED = ALIGNING + _PACK + _TAPS + VECTOR  # the last is read ahead
PREPARED_BYTES = _TAPS + VECTOR  # for each group, besides a vector for each tap. That leaves room to align it.


def work_within(f: Function, p: Params, budget: int) -> Value:
    """The scratch memory that pays, up to the budget, but enough for one pixel."""
    taps = p.kernel_height * p.kernel_width * VECTOR
    fixed = taps + _FIXED
    return Blocks(f, *axes(f, p), f.larger(budget - fixed, taps + DIGITS.size)).bytes + fixed


def prepare(f: Function, *arguments: Value) -> None:
    step = Step(f, "depthwise_i8", *arguments)
    records, pack, taps = f.variable(step.input), whole_vectors(step.out), step.p.kernel_height * step.p.kernel_width
    scales = Scales(f, step.p, DIGITS, taps)
    with f.count(step.first_channel, step.end_channel, LANES) as channel:
        _pack(f, scales, pack, records, taps, f.smaller(step.end_channel - channel, LANES))
        records += (whole_words(taps) + WEIGHTS) * LANES
        pack += taps * VECTOR + PREPARED_BYTES


def run(f: Function, *arguments: Value, prepared: bool = False) -> None:
    """A layer with an odd channel cannot be `prepared`, since finishing that channel takes its record."""
    step = Step(f, "depthwise_i8", *arguments)
    p, work = step.p, whole_vectors(step.work)
    taps = p.kernel_height * p.kernel_width
    y, x = axes(f, p)
    finish, scales = Finish(step, DIGITS, work), Scales(f, p, DIGITS, taps)
    blocks = Blocks(f, y, x, step.work_bytes - taps * VECTOR - _FIXED)
    sums = taps * VECTOR + work + (_PACK + _TAPS)
    tile = Tile(f, p, (y, x), sums + blocks.bytes - blocks.tile_bytes, blocks.pitch, work + _PADDING)
    store_lanes(f, p.zero_point, work, _PADDING)
    records, record_size = f.variable(step.records), whole_words(taps) + WEIGHTS
    pack = whole_vectors(step.records) if prepared else work + _PACK
    with f.weighted(1 / 64), f.count(step.first_channel, step.end_channel, LANES) as channel:
        channels = f.smaller(step.end_channel - channel, LANES)
        odd = None if prepared else _pack(f, scales, pack, records, taps, channels)
        pixel, end = step.first_row * p.out_width, step.end_row * p.out_width
        with f.do_while(lambda: pixel.differs(end)):
            row = f.divide(pixel, x.outputs)
            column = pixel - row * x.outputs
            columns = f.smaller(f.smaller(x.outputs - column, end - pixel), blocks.columns)
            rows = f.smaller(f.divide(end - pixel, columns), blocks.rows)
            tile.fill(step.input, channel, channels, (row, column), (rows, columns))
            _multiply(f, work, pack, tile, (y, x), (rows, columns), sums)
            count = rows * columns
            if odd:
                finish.settle(odd, records, record_size, sums, count)
            finish.results(pack, sums, count, pixel * p.out_channels + channel + step.out, channels)
            pixel += count
        if prepared:
            pack += taps * VECTOR + PREPARED_BYTES
        else:
            records += record_size * LANES


def _pack(f: Function, scales: Scales, pack: Value, records: Value, taps: Value, channels: Value) -> Value:
    """Returns a bit for each odd channel."""

    def transpose(a: Pie, r: Registers) -> None:
        with a.times(r.taps):
            a.l8ui(r.weight, r.record, WEIGHTS)
            a.addi(r.record, r.record, 1)
            a.sext8(r.weight, r.weight)
            a.s16i(r.weight, r.lane, _TAPS)
            a.addi(r.lane, r.lane, VECTOR)

    def when_odd() -> None:
        odd.set(odd | 1 << (lane >> 1 & LANES - 1))
        bias.set(0)

    odd, record, lane = f.variable(0), f.variable(records), f.variable(pack)
    end, record_size = (channels << 1) + pack, whole_words(taps) + WEIGHTS
    with f.weighted(4), f.do_while(lambda: lane.differs(end)):
        bias = f.load("i32", record, BIAS)
        scales.store(record, lane, when_odd)
        f.store("u16", bias & 32767, lane, _BIAS_LOW)
        f.store("u16", -(bias >> 15), lane, _BIAS_HIGH)  # times FLIP
        assemble(f, transpose, {"taps": taps}, {"record": record, "lane": lane}, scratch="weight")
        record += record_size
        lane += 2
    return odd


def _multiply(
    f: Function, work: Value, pack: Value, tile: Tile, axes: tuple[Axis, Axis], size: tuple[Value, Value], sums: Value
) -> None:
    (y, x), (rows, columns) = axes, size
    sums, corner, saved = f.variable(sums), f.variable(tile.address), work + _SAVED_QACC
    digit, none, step, row_step = f.variable(15), f.variable(0), x.stride * VECTOR, y.stride * tile.pitch

    def each_row(write: Callable[[], object]) -> None:
        with f.repeat(rows):
            write()
            corner.set(corner + row_step)

    def three_by_three() -> None:
        assemble(f, _hold_weights, {"layer": work}, {"weights": pack + _BIAS_HIGH})
        down, back = tile.pitch - 2 * VECTOR, step - (tile.pitch << 1) - 2 * VECTOR
        reads = {"columns": columns, "down": down, "back": back, "layer": work, "saved": saved, "digit": digit}
        reads |= {"none": none, "weights": pack + _BIAS_LOW}
        each_row(lambda: sums.set(assemble(f, _nine_taps, reads, {"sums": sums, "at": corner}).sums))

    def any_row() -> None:
        window = f.variable(corner)
        with f.weighted(1 / 8), f.repeat(columns):
            changes = {"sums": sums, "weights": pack + _BIAS_LOW, "row": window, "rows": y.taps}
            reads = {"taps": x.taps, "pitch": tile.pitch, "layer": work, "saved": saved, "digit": digit, "none": none}
            sums.set(assemble(f, _any_taps, reads, changes, scratch="at").sums)
            window += step

    f.either((y.taps - 3 | x.taps - 3).equals(0), three_by_three, lambda: each_row(any_row))


_EVEN, _ODD, _WEIGHTS = 5, 6, 7  # inputs of even and odd taps, and the weights that are not held in q0 to q4


def _hold_weights(a: Pie, r: Registers) -> None:
    a.vld(_WEIGHTS, r.weights, VECTOR)
    a.vld(_ODD, r.layer, FLIP)
    for register in range(5):
        a.vld(register, r.weights, 2 * VECTOR)


def _nine_taps(a: Pie, r: Registers) -> None:
    """A row of pixels. Even taps' weights stay in registers. The bias is one more odd tap, whose input is FLIP."""
    streamed = [_BIAS_LOW, *range(_TAPS + VECTOR, _TAPS + 9 * VECTOR, 2 * VECTOR), _BIAS_HIGH]
    weights = Cycle(r.weights, streamed)

    def load_input(name: str, tap: int, *factors: int) -> None:
        step = {2: r.down, 5: r.down, 8: r.back}.get(tap)
        a.write(name + "_by" * (step is not None), _ODD if tap % 2 else _EVEN, r.at, step or VECTOR, *factors)

    with a.times(r.columns):
        a.ldqa(*weights.load(_BIAS_LOW))
        load_input("vld", 0)
        for tap in range(0, 8, 2):
            a.mac_ld(_WEIGHTS, *weights.load(_TAPS + (tap + 1) * VECTOR), _ODD, _WEIGHTS)
            load_input("vld", tap + 1)
            load_input("mac_ld", tap + 2, _EVEN, tap // 2)
        a.mac_ld(_ODD, r.layer, FLIP, _ODD, _WEIGHTS)
        a.mac(_EVEN, 4)
        a.vld(_WEIGHTS, *weights.load(_BIAS_HIGH))
        _store_digits(a, r, flip=_ODD, scratch=_EVEN)


def _any_taps(a: Pie, r: Registers) -> None:
    """One pixel."""
    flip, bias, value, weight = range(4)
    a.vld(flip, r.layer, FLIP)
    a.ldqa(r.weights, VECTOR)
    a.vld(bias, r.weights, VECTOR)
    a.mac(flip, bias)
    a.place(row := Label())
    a.mov_n(r.at, r.row)
    a.vld(value, r.at, VECTOR)
    a.add_n(r.row, r.row, r.pitch)
    a.addi(r.rows, r.rows, -1)
    with a.times(r.taps):
        a.vld(weight, r.weights, VECTOR)
        a.mac_ld(value, r.at, VECTOR, value, weight)
    a.go("bnez", row, r.rows)
    _store_digits(a, r, flip, scratch=value)


def _store_digits(a: Pie, r: Registers, flip: int, scratch: int) -> None:
    """Only a shift that spoils QACC can read it. So save it, take the high digit, restore it, and subtract that."""

    def move(direction: str) -> None:
        for part, step in enumerate((VECTOR, VECTOR, 4, -2 * VECTOR - 4)):
            a.write(f"{direction}_qacc_{part}", r.saved, step)

    move("st")
    a.srcmb(scratch, r.digit)
    move("ld")
    a.mac(scratch, flip)
    a.vst(scratch, r.sums, VECTOR)
    a.srcmb(scratch, r.none)
    a.vst(scratch, r.sums, VECTOR)
