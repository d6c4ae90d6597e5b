"""Convolution that skips zeros, which are about half of what a ReLU gives.

A patch becomes a list of its non-zero inputs. The weights of 16 channels, a *block*, are packed as unsigned 16-bit
*lanes*, two to a word, so one multiplication by an input serves two channels. A lane holds 257 times the largest
weight, so the lanes are emptied before the inputs add up to more; the list says where.

An emptied word is added whole to one total, and its upper lane alone to another. The lower lane's is their difference.
"""

from collections.abc import Callable

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.int8 import finish
from kernlet_native.int8.pairs import EVEN_BYTES
from kernlet_native.int8.patches import Patches
from kernlet_native.int8.step import BIAS, WEIGHTS, Step, thumb_pinned

_WORDS = 8
_LANES = 2 * _WORDS
_ROW = 4 * _WORDS  # the bytes of a block's weights for one input
_LANE_LIMIT = 257
_EMPTY_FIRST = -1 << 31  # in a list entry's offset; no chip has its RAM in the upper half of the addresses
_CONSTANTS = ("span", "m", "c", "margin", "lift", "record")
_CHANNEL = 4 * len(_CONSTANTS)
_SAMPLES = 32


def work_size(padded_depth: Value, blocks: Value | int) -> Value:
    return _fixed_size(padded_depth) + _block_size(padded_depth) * blocks


def _fixed_size(padded_depth: Value) -> Value:
    """For a gathered patch and the list."""
    return 9 * padded_depth + 16


def _block_size(padded_depth: Value) -> Value:
    """For the weights, and each channel's constants, bias and total."""
    return padded_depth * _ROW + _LANES * (_CHANNEL + 8)


def unless_faster(step: Step, patches: Patches, label: Label) -> None:
    """Jump unless this method applies, and a sample of the input says that it beats multiplying everything."""
    f, p = step.f, step.p
    f.jump(label, (p.channels << 30 | p.zero_point + 128).differs(0))
    f.jump(label, step.work_bytes < work_size(patches.padded_depth, 1))
    top = f.larger(step.first_row * p.stride_y - p.pad_top, 0)
    bottom = (step.end_row - 1) * p.stride_y - p.pad_top + (p.kernel_height - 1) * p.dilation_y + 1
    size = (f.smaller(bottom, p.height) - top) * p.width * p.channels
    f.jump(label, size <= 0)
    rows = step.input + top * p.width * p.channels
    cost, at = f.variable(0), f.variable(0)
    with f.repeat(_SAMPLES):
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
    f.jump(label, (cost + 2048) * (channels + (_LANES - 1) >> 4) > channels * 960)


def convolve(step: Step, patches: Patches) -> None:
    f, p = step.f, step.p
    depth = patches.padded_depth
    entries = step.work + depth
    blocks = f.divide(step.work_bytes - _fixed_size(depth), _block_size(depth))
    biases = step.work + _fixed_size(depth)
    totals = biases + blocks * (4 * _LANES)
    constants = totals + blocks * (4 * _LANES)
    weights = constants + blocks * (_CHANNEL * _LANES)
    record = f.variable(step.records)
    with f.weighted(1 / 8), f.count(step.first_channel, step.end_channel, blocks * _LANES) as first:
        count = f.smaller(step.end_channel - first, blocks * _LANES)
        floor = _prepare_channels(step, depth, record, count, biases, constants)
        _pack_weights(f, depth, record, count, weights, biases)
        record += count * (depth + WEIGHTS)
        patches.rewind()
        out = step.first_row * p.out_width * p.out_channels + step.out + first
        with f.repeat((step.end_row - step.first_row) * p.out_width):
            input_sum = _list_inputs(patches, entries)
            patches.advance()
            block = f.variable(weights)
            with f.count(0, count << 2, 4 * _LANES) as offset:
                _multiply(f, entries, block, biases + offset, totals + offset)
                block += depth * _ROW
            _finish(step, totals, constants, floor, input_sum << 7, out, count)
            out += p.out_channels


def _prepare_channels(step: Step, depth: Value, first: Value, count: Value, biases: Value, constants: Value) -> Value:
    """Store each channel's constants and lifted bias. Returns the floor that holds for all of them."""
    f = step.f
    record, constant, bias_at, floor = (f.variable(start) for start in (first, constants, biases, 0))
    with f.count(0, count) as channel:
        scaling = finish.scaling(f, step.p, record)
        for name in _CONSTANTS:
            f.put(constant, record if name == "record" else getattr(scaling, name))
        floor.set(floor | scaling.floor)
        bias = f.load("i32", record, BIAS) + scaling.lift + (depth << 14)  # the last offsets _pack_weights()'s 128s
        with f.when((channel << 31).differs(0)):
            whole = bias_at - 4
            f.store("i32", f.load("i32", whole) + (bias << 16), whole)
        f.store("i32", 0, bias_at, 4)  # an odd channel out has no partner
        f.put(bias_at, bias)
        record += depth + WEIGHTS
    return floor


def _pack_weights(f: Function, depth: Value, first: Value, count: Value, weights: Value, biases: Value) -> None:
    """Also takes 128 times its unsigned weights from each bias, since the list's inputs are 128 too large."""
    lower, column, bias_at = first + WEIGHTS, f.variable(weights), f.variable(biases)
    with f.count(0, count, 2) as channel:
        upper = f.variable(lower)
        with f.when(channel + 1 < count):
            upper += depth + WEIGHTS
        target, end, whole_sum, upper_sum = f.variable(column), lower + depth, f.variable(0), f.variable(0)
        with f.weighted(8), f.do_while(lambda: lower.differs(end)):
            a, b = (f.take(source)[0] ^ 0x80808080 for source in (lower, upper))
            four = f.variable(0)
            for half, both in enumerate((a & 0xFFFF | b << 16, a.unsigned_shift(16) | b >> 16 << 16)):
                for row, word in enumerate((both & EVEN_BYTES, both >> 8 & EVEN_BYTES), 2 * half):
                    f.store("i32", word, target, row * _ROW)
                    four += word
            whole_sum += four
            upper_sum += four >> 16
            target += 4 * _ROW
        for total in whole_sum, upper_sum:
            f.put(bias_at, f.load("i32", bias_at) - (total << 7))
        lower.set(upper + WEIGHTS)
        column += 4
        with f.when((channel + 2 << 28).equals(0)):
            column += (depth - 1) * _ROW


def _list_inputs(patches: Patches, entries: Value) -> Value:
    """An entry is an input and the offset of its weights in a block. A zero input ends the list. Returns their sum."""
    f = patches.f
    located = patches.locate()
    value, row = thumb_pinned(f, 0, 1)
    target, room, emptied = f.variable(entries), f.variable(_LANE_LIMIT), f.variable(0)
    row.set(0)
    with patches.words(*located) as word:
        word.set(word ^ 0x80808080)
        for byte in range(4):
            full, listed = Label(), Label()
            value.set((word << 24 - 8 * byte).unsigned_shift(24))
            f.jump(listed, value.equals(0))
            room -= value
            f.jump(full, room < 0)
            f.put(target, value, row)
            f.place(listed)
            row += _ROW
            with f.rarely(full), f.weighted(4):
                f.put(target, value)
                f.put(target, row + _EMPTY_FIRST)
                fresh = _LANE_LIMIT - value
                emptied += fresh - room
                room.set(fresh)
                f.jump(listed)
    for ending in (0, _EMPTY_FIRST) * 2:  # twice, since the first entry of a list is always multiplied
        f.put(target, ending)
    return emptied + _LANE_LIMIT - room


def _multiply(f: Function, entries: Value, block: Value, biases: Value, totals: Value) -> None:
    value, row, *two = thumb_pinned(f, 0, 1, 2, 3)
    lanes = thumb_pinned(f, 6, 7, 8, 9, 10, 11, 12, 14)
    entry, block, so_far = f.variable(entries), f.variable(block), f.variable(biases)

    def fetch() -> None:
        f.take(entry, into=[value, row])
        row.set(row + block)

    def products(use: Callable[[Value, Value], object]) -> None:
        for first in range(0, _WORDS, 2):
            f.take(row, into=two)
            for lane, product in zip(lanes[first:], two, strict=False):
                product *= value
                use(lane, product)

    with f.forever() as batch:
        fetch()
        row.set((row << 1).unsigned_shift(1))
        products(Value.set)
        fetch()
        with f.while_(lambda: row >= 0) as loop:
            products(Value.__iadd__)
            fetch()
            f.jump(loop.end, row < 0)
            products(Value.__iadd__)
            fetch()
        source, target = f.variable(so_far), f.variable(totals)
        for lane in lanes:
            whole, upper = f.take(source, into=two)
            whole += lane
            upper += f.variable(lane).unsigned_shift(16)
            f.put(target, whole, upper)
        so_far.set(totals)
        entry -= 8
        f.jump(batch.again, f.load("i32", entry).differs(0))


def _finish(step: Step, totals: Value, constants: Value, floor: Value, excess: Value, out: Value, count: Value) -> None:
    """One pixel's channels. `excess` is what the weights' being unsigned added to each."""
    f, low = step.f, step.p.low
    total, constant, target, end = f.variable(totals), f.variable(constants), f.variable(out), out + count
    with f.do_while(lambda: target.differs(end)) as loop:
        whole, upper = f.take(total, 2)
        for which, lifted in enumerate((whole - (upper << 16), upper)):

            def field(name: str, at: int = which * _CHANNEL) -> Value:
                return floor if name == "floor" else f.load("i32", constant, at + 4 * _CONSTANTS.index(name))

            def slowly(lifted: Value = lifted, field: Callable[[str], Value] = field) -> Value:
                return finish.exact(f, step.p, lifted - field("lift"), field("record"))

            lifted -= excess
            f.store("u8", finish.result(f, lifted, low, field, slowly), target)
            target += 1
            if not which:
                f.jump(loop.end, target.equals(end))
        constant += 2 * _CHANNEL
