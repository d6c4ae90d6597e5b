"""The product of two int8 matrices: as many columns of `b` as fit are packed, and each row of `a` runs over them.

The raw values are multiplied. The zero points come in afterwards, through the sums of each row and each column.
`work` holds a row or column as words, a row's pairs, and then each column's sum, correction and pairs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from kernlet._operators.int8 import FIELDS

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.compiler.viper import Generator
from kernlet_native.compiler.walk import Walk
from kernlet_native.int8.finish import exact, quickly, scaling
from kernlet_native.int8.pairs import EVEN_BYTES, Pairs
from kernlet_native.int8.step import MULTIPLIER, Params, Step, whole_words
from kernlet_native.kernels.conv_i8 import PAIRS

_SLACK = 32  # multiplying may pass the last column by a pair
_LONGEST_IN_LANES = 512  # bytes, whose sums fit 16 bits in each half of a word
_MODEST_COLUMNS = 2560  # bytes of them; packing each row again for more columns then costs little
_RECORD = 4 * FIELDS["matmul_i8"].split().index("multiplier") - MULTIPLIER  # where the parameters look like a record


def replacements(isa: str) -> dict[str, Generator]:
    return {"work_size": _work_size, "run": partial(_run, PAIRS[isa])}


def _sizes(p: Params) -> tuple[Value, Value]:
    """The bytes of work that are always needed, and those for each column."""
    depth = whole_words(p.depth)
    return 3 * depth + _SLACK, 2 * depth + 8


def _work_size(f: Function, params: Value) -> Value:
    p = Params(f, "matmul_i8", params)
    fixed, each = _sizes(p)
    return fixed + f.larger(f.smaller(each * whole_words(p.width), _MODEST_COLUMNS), 4 * each)


def _run(pairs: type[Pairs], f: Function, *arguments: Value) -> None:
    product = _Product(Step(f, "matmul_i8", *arguments), pairs(f), arguments[0] + _RECORD)
    step, p = product.step, product.step.p
    row, batch = f.variable(step.first_row), f.divide(step.first_row, p.height)
    with f.weighted(1 / 8), f.do_while(lambda: row < step.end_row):
        top = batch * p.height
        end = f.smaller(top + p.height, step.end_row)
        with f.count(0, p.width, product.block) as column:
            count = f.smaller(product.block, p.width - column)
            product.pack_columns(step.records + batch * p.b_batch + column * p.b_column, count)
            with f.count(row, end) as line:
                left = step.input + batch * p.a_batch + (line - top) * p.depth
                product.multiply_row(left, count, step.out + line * p.width + column)
        row.set(end)
        batch += 1


class _Product:
    def __init__(self, step: Step, pairs: Pairs, record: Value) -> None:
        self.step, self.pairs, self.record = step, pairs, record
        f, p = step.f, step.p
        fixed, each = _sizes(p)
        self.depth = whole_words(p.depth)
        self.block = f.divide(step.work_bytes - fixed, each) >> 2 << 2
        self.row_pairs = step.work + self.depth
        self.sums = self.row_pairs + (self.depth << 1)
        self.columns = self.sums + (self.block << 2)
        self.group_bytes = (2 * self.depth + 4) * pairs.width
        self.scaling = scaling(f, p, record)

    def pack_columns(self, first: Value, count: Value) -> None:
        """As a convolution's weights are, with the corrections for biases."""
        f, p, width = self.step.f, self.step.p, self.pairs.width
        start = f.variable(self.columns)
        with f.count(0, count) as column:
            f.store("i32", -self._gather(first + column * p.b_column, p.b_step) * p.a_zero_point, start)
            target = start + 4 * width
            with self._words() as word:
                for which, pair in enumerate(self.pairs.of_weights(word)):
                    f.store("i32", pair, target, which * 4 * width)
                target += 8 * width
            start += 4
            with f.when((column + 1 & width - 1).equals(0)):
                start.set(target - 4 * (width - 1))

    def multiply_row(self, left: Value, count: Value, out: Value) -> None:
        f, p = self.step.f, self.step.p
        bias = (p.depth * p.a_zero_point - self._gather(left, 1)) * p.b_zero_point + self.scaling("lift")
        target = f.variable(self.row_pairs)
        with self._words() as word:
            f.put(target, *self.pairs.of_inputs(word))
        sums, end, group = f.variable(self.sums), self.sums + (count << 2), f.variable(self.columns)
        with f.do_while(lambda: sums < end):
            row = f.variable(self.row_pairs)
            self.pairs.multiply(sums, sums + 4 * self.pairs.width, row, f.variable(0), group, self.depth >> 1)
            group += self.group_bytes
        self._finish(Walk(f, out, count, 1), bias)

    def _finish(self, results: Walk, bias: Value) -> None:
        """As finish_channel, but a sum far outside the span is clamped at once, since scores often saturate."""
        f, p = self.step.f, self.step.p
        held = {name: f.variable(self.scaling(name)) for name in ("span", "m", "c", "margin")}
        source, outside, slow, write = f.variable(self.sums), Label(), Label(), Label()
        with f.weighted(4), f.forever() as loop:
            lifted = f.take(source)[0] + bias
            f.jump(outside, ~lifted.unsigned_below(held["span"]))
            quickly(f, lifted, held.__getitem__, slow, byte := f.variable())
            f.place(write)
            results.store("u8", byte)
            results.advance(loop.again)
            with f.rarely(outside):
                doubt = (held["span"] >> 5) + 2  # The span's ends fall short by 1% at most.
                f.jump(slow, held["span"].equals(0))
                byte.set(p.low)
                f.jump(write, lifted < -doubt)
                byte.set(p.high)
                f.jump(write, lifted > held["span"] + doubt)
                f.place(slow)
                byte.set(exact(f, p, f.load("i32", source - 4) + bias - self.scaling("lift"), self.record))
                f.jump(write)

    def _gather(self, first: Value, stride: Value | int) -> Value:
        """Copy a row or a column to the start of `work`, padded with zeros. Returns its sum."""
        f, depth = self.step.f, self.step.p.depth
        source, target, total = f.variable(first), f.variable(self.step.work), f.variable(0)
        end, done = target + depth, Label()
        with f.when(((first | depth) & 3 | stride - 1).equals(0), depth <= _LONGEST_IN_LANES):
            with f.weighted(4), f.do_while(lambda: target.differs(end)):
                (word,) = f.take(source)
                f.put(target, word)
                unsigned = word ^ 0x80808080
                total += (unsigned & EVEN_BYTES) + (unsigned.unsigned_shift(8) & EVEN_BYTES)
            total.set((total & 0xFFFF) + total.unsigned_shift(16) - (depth << 7))
            f.jump(done)
        f.store("i32", 0, self.row_pairs - 4)
        index = f.variable(0)
        for count, stop in (4, end - (depth & 3)), (1, end):
            with f.weighted(count), f.while_(partial(target.differs, stop)):
                for offset in range(count):
                    value = f.load("i8", source, index)
                    f.store("u8", value, target, offset)
                    total += value
                    index += stride
                target += count
        f.place(done)
        return total

    @contextmanager
    def _words(self) -> Iterator[Value]:
        """A loop over what was gathered."""
        f = self.step.f
        source = f.variable(self.step.work)
        with f.do_while(lambda: source.differs(self.row_pairs)):
            yield f.take(source)[0]
