"""A dense layer uses each weight once, so they stream through the registers, straight from the records.

x - zero_point needs nine bits, so each weight is multiplied twice: by x, and by -zero_point. That is no byte for a zero
point of -128. So if it is negative, x and the zero point both have their bits flipped, which negates the sum.
"""

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.esp32s3.assembler import Pie, Registers, assemble
from kernlet_native.esp32s3.exact import exact
from kernlet_native.esp32s3.memory import ALIGNING, VECTOR, in_every_byte, store_words, whole_vectors
from kernlet_native.int8.step import BIAS, WEIGHTS, Params, Step, whole_words

_OFFSETS, _ROW = 0, VECTOR  # in `work`. A vector past the row is read ahead.


def work_within(f: Function, p: Params, budget: int) -> Value:
    return whole_vectors(p.inputs) + (ALIGNING + _ROW + VECTOR)


def run(f: Function, *arguments: Value) -> None:
    step = Step(f, "dense_i8", *arguments)
    p, work = step.p, whole_vectors(step.work)
    negated = p.zero_point >> 31
    zero_point, record_size, size = p.zero_point ^ negated, whole_words(p.inputs) + WEIGHTS, whole_vectors(p.inputs)
    end_of_records = (step.end_channel - step.first_channel) * record_size + step.records
    last_safe = end_of_records - size - (WEIGHTS + 2 * VECTOR)  # one vector for being unaligned, and one read ahead
    store_words(f, in_every_byte(-zero_point), work, _OFFSETS)
    with f.weighted(1 / 8), f.count(step.first_row, step.end_row) as row:
        with f.when((step.work_bytes & 1 ^ 1 | step.end_row - step.first_row - 1).differs(0)):
            store_words(f, in_every_byte(zero_point), work + size, _ROW - VECTOR)  # past the end, x - zero_point is 0
            _copy_row(f, row * p.inputs + step.input, p.inputs, negated, work)
        record, out = f.variable(step.records), row * p.outputs + step.out
        with f.count(out + step.first_channel, out + step.end_channel) as target:
            total, vectors, summed, near_the_end = f.variable(), size >> 4, Label(), Label()
            f.jump(near_the_end, last_safe < record)
            total.set(_dot(f, record, work, vectors))
            f.place(summed)
            with f.rarely(near_the_end):
                total.set(0)
                vectors.set(f.larger((last_safe - record >> 4) + vectors, 0))
                with f.when(vectors.differs(0)):
                    total.set(_dot(f, record, work, vectors))
                with f.count(vectors << 4, p.inputs) as index:
                    total += (f.load("i8", work + index, _ROW) - zero_point) * f.load("i8", record + index, WEIGHTS)
                f.jump(summed)
            total = (total ^ negated) - negated + f.load("i32", record, BIAS)
            f.store("u8", exact(f, p, total, record) + p.out_zero_point, target)
            record += record_size


def _copy_row(f: Function, row: Value, count: Value, negated: Value, work: Value) -> None:
    def words(a: Pie, r: Registers) -> None:
        with a.times(r.count):
            a.l32i_n(r.word, r.source, 0)
            a.addi(r.source, r.source, 4)
            a.xor(r.word, r.word, r.negated)
            a.s32i_n(r.word, r.target, _ROW)
            a.addi(r.target, r.target, 4)

    index = f.variable(0)
    with f.when((row & 3).equals(0), count >= 4):
        assemble(f, words, {"count": count >> 2, "negated": negated}, {"source": row, "target": work}, scratch="word")
        index.set(count >> 2 << 2)
    with f.while_(lambda: index < count):
        f.store("u8", f.load("u8", row, index) ^ negated, work + index, _ROW)
        index += 1


def _dot(f: Function, record: Value, work: Value, vectors: Value) -> Value:
    def write(a: Pie, r: Registers) -> None:
        older, newer, weights, offsets, inputs = range(5)
        a.vld_usar(older, r.weights, VECTOR)
        a.vld(newer, r.weights, VECTOR)
        a.vld(offsets, r.row, _ROW - _OFFSETS)
        a.vld(inputs, r.row, VECTOR)
        a.zero_accx()
        with a.times(r.vectors):
            a.src_qup(weights, older, newer)
            a.dot_ld(newer, r.weights, VECTOR, weights, offsets)
            a.dot_ld(inputs, r.row, VECTOR, weights, inputs)
        a.rur_accx(r.total)

    changes = {"weights": record + WEIGHTS, "row": work}
    total: Value = assemble(f, write, {"vectors": vectors}, changes, gives="total").total
    return total
