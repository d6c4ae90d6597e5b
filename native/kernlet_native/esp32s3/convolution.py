"""Convolution: a channel's weights stay in registers, and run over a block of gathered patches.

Six registers hold 96 weights, so a deeper record goes in *chunks*, each adding to the sums that the last one left.
Weights are loaded from where they lie in their records, so nothing is packed.
"""

from itertools import pairwise

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.esp32s3.assembler import Pie, Registers, assemble
from kernlet_native.esp32s3.finish import LAYER_BYTES, SCALES_BYTES, SLOTS, Finish, Scales
from kernlet_native.esp32s3.memory import ALIGNING, LANES, VECTOR, whole_vectors
from kernlet_native.esp32s3.patches import FILLERS_BYTES, Patches
from kernlet_native.int8.step import BIAS, WEIGHTS, Params, Step, whole_words

_CHUNK = 6  # vectors
_SLOT = SLOTS.size // LANES
# In `work`: these, then the block's sums, its patches, and room for a patch that is only read ahead.
_SCALES = LAYER_BYTES
_FILLERS = _SCALES + SCALES_BYTES
_LAST_CHUNK = _FILLERS + FILLERS_BYTES
_BIASES = _LAST_CHUNK + (_CHUNK + 1) * VECTOR
_SUMS = _BIASES + SLOTS.size
_AMPLE_PIXELS = 128


def work_within(f: Function, p: Params, budget: int) -> Value:
    """The scratch memory that pays, up to the budget, but enough for one pixel."""
    patch = whole_vectors(p.kernel_height * p.kernel_width * p.channels)
    fixed, each = patch + (ALIGNING + _SUMS), patch + SLOTS.size
    fitting = f.divide(f.larger(budget - fixed, each), each)
    return f.smaller(f.smaller(p.out_height * p.out_width, _AMPLE_PIXELS), fitting) * each + fixed


def run(f: Function, *arguments: Value) -> None:
    step = Step(f, "conv_i8", *arguments)
    p, work = step.p, whole_vectors(step.work)
    depth = p.kernel_height * p.kernel_width * p.channels
    record_size = whole_words(depth) + WEIGHTS
    finish, scales = Finish(step, SLOTS, work), Scales(f, p, SLOTS, depth)
    patches = Patches(step, depth, work + _FILLERS)
    block = f.divide(step.work_bytes - patches.size - (ALIGNING + _SUMS), patches.size + SLOTS.size)
    sums = work + _SUMS
    gathered = block * SLOTS.size + sums
    end_of_records = (step.end_channel - step.first_channel) * record_size + step.records
    end = step.end_row * p.out_width
    with f.weighted(1 / 64), f.count(step.first_row * p.out_width, end, block) as pixel:
        count = f.smaller(end - pixel, block)
        patches.gather(pixel, count, gathered)
        records, out = f.variable(step.records), pixel * p.out_channels + step.out
        with f.count(step.first_channel, step.end_channel, LANES) as channel:
            channels = f.smaller(step.end_channel - channel, LANES)
            odd = _start_channels(f, scales, work, records, record_size, channels)
            _multiply(f, work, records, record_size, end_of_records, channels, gathered, patches.size, count)
            finish.settle(odd, records, record_size, sums, count)
            finish.results(work + _SCALES, sums, count, out + channel, channels)
            records += record_size * LANES


def _start_channels(f: Function, scales: Scales, work: Value, records: Value, size: Value, channels: Value) -> Value:
    """Store a group's scales and biases. Returns a bit for each odd channel."""
    odd, record, lane, slot = f.variable(0), f.variable(records), work + _SCALES, work + _BIASES
    end = (channels << 1) + lane
    with f.weighted(4), f.do_while(lambda: lane.differs(end)):
        scales.store(record, lane, lambda: odd.set(odd | 1 << (lane >> 1 & LANES - 1)))
        f.store("i32", f.load("i32", record, BIAS) + 32768, slot)
        f.store("i32", 1 << 6, slot, 4)  # keeps ACCX positive: the sources differ on whether it is loaded with its sign
        record += size
        lane += 2
        slot += _SLOT
    return odd


def _multiply(
    f: Function,
    work: Value,
    records: Value,
    record_size: Value,
    end_of_records: Value,
    channels: Value,
    patches: Value,
    patch_size: Value,
    pixels: Value,
) -> None:
    """Fill the sums of a group. The first chunk starts from the biases, and is the one that may be short."""
    offset, length = f.variable(0), patch_size - f.divide(patch_size - 1, _CHUNK * VECTOR) * (_CHUNK * VECTOR)
    with f.do_while(lambda: offset.differs(patch_size)):
        weights, left, slot = records + offset + WEIGHTS, f.variable(channels), work + _SUMS
        last_safe = end_of_records - length - VECTOR  # unaligned vectors take one more load
        with f.weighted(1 / 8), f.do_while(lambda: left.differs(0)):
            source, count = f.variable(weights), f.variable(left)
            with f.when(last_safe < (left - 1) * record_size + weights), f.weighted(1 / 8):
                f.either(
                    weights <= last_safe,
                    lambda: count.set(f.divide(last_safe - weights, record_size) + 1),
                    lambda: _copy_last(f, source, count, f.smaller(end_of_records - weights, length), work),
                )
            changes = {"weights": source, "channels": count, "slot": slot, "skip": patch_size}
            reads = {"size": record_size, "patches": patches + offset, "pixels": pixels}
            reads |= {"later": offset, "length": length}
            assemble(f, _chunks, reads, changes, scratch="at sum bias")
            weights += count * record_size
            slot += count * _SLOT
            left -= count
        offset += length
        length.set(_CHUNK * VECTOR)


def _copy_last(f: Function, source: Value, count: Value, size: Value, work: Value) -> None:
    """Loading this chunk as vectors would pass the end of the records, so it is loaded from a copy."""
    with f.count(0, size, 4) as offset:
        f.store("i32", f.load("i32", source, offset), work + offset, _LAST_CHUNK)
    source.set(work + _LAST_CHUNK)
    count.set(1)


def _chunks(a: Pie, r: Registers) -> None:
    done = Label()
    with a.unless("beqz", r.later):
        _chunk(a, r, _CHUNK, first=False)
        a.go("j", done)
    for vectors in range(1, _CHUNK + 1):
        a.addi(r.at, r.length, -vectors * VECTOR)
        with a.unless("bnez", r.at):
            _chunk(a, r, vectors, first=True)
            a.go("j", done)
    a.place(done)


def _chunk(a: Pie, r: Registers, vectors: int, first: bool) -> None:
    """For each channel, load `vectors` of weights and run them over every pixel."""
    # q6 and q7 take turns to hold a patch's vectors. Each multiplication loads what its register will hold next:
    # a vector of this pixel (0) or of the following one (1). One step between loads depends on the patches' size.
    loads = [(0, index + 2) if index + 2 < vectors else (1, index % 2) for index in range(vectors)]
    ahead = [(0, index) for index in range(min(vectors, 2))]
    visits = [*ahead, *loads, (loads[0][0] + 1, loads[0][1])]
    steps = [(then[0] - now[0], (then[1] - now[1]) * VECTOR) for now, then in pairwise(visits)]
    (rest,) = {offset for patches, offset in steps if patches}
    a.addi(r.skip, r.skip, rest)

    def load(name: str, register: int, step: tuple[int, int], *factors: int) -> None:
        a.write(name + "_by" * step[0], register, r.at, r.skip if step[0] else step[1], *factors)

    a.place(channel := Label())
    a.mov_n(r.at, r.weights)
    a.vld_usar(0, r.at, VECTOR)
    for register in range(1, min(vectors, 2) + 1):
        a.vld(register, r.at, VECTOR)
    a.add_n(r.weights, r.weights, r.size)
    for register in range(vectors):
        if register + 3 <= vectors:
            a.src_ld(register + 3, r.at, VECTOR, register, register + 1)
        else:
            a.src(register, register, register + 1)
    a.mov_n(r.at, r.patches)
    for index in range(len(ahead)):
        load("vld", 6 + index, steps[index])
    a.mov_n(r.sum, r.slot)
    if first:
        a.addi(r.bias, r.slot, _BIASES - _SUMS)
    with a.times(r.pixels):
        a.ld_accx(r.bias if first else r.sum, 0)
        for index, step in enumerate(steps[len(ahead) :]):
            load("dot_ld", 6 + index % 2, step, index, 6 + index % 2)
        a.st_accx(r.sum, SLOTS.size)
    a.addi(r.slot, r.slot, _SLOT)
    a.addi(r.channels, r.channels, -1)
    a.go("bnez", channel, r.channels)
