"""A dense layer uses each weight once, so nothing is packed: four rows at a time run over a list of non-zero inputs.

`work` holds the end of the list if it covers the whole input (else 0), the sums of a batch of channels, and the list.
A list that does not fit is made in parts, and again for each batch.
"""

from collections.abc import Callable
from dataclasses import dataclass

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.int8.step import WEIGHTS, Step, thumb_pinned, whole_words

ROWS = 4
_BATCH = 32
_ENTRY = 8  # an input's index and its value
_LIST_AT = 4 + 4 * _BATCH


def work_size(f: Function, inputs: Value, most_entries: int) -> Value:
    return (f.smaller(inputs, most_entries) + 1) * _ENTRY + _LIST_AT


@dataclass
class Dense:
    step: Step
    inputs: Value
    outputs: Value
    size: int  # of an input and of an output, in bytes
    zero_point: Value | int
    result: Callable[[Value, Value], Value]  # given a sum without its bias, and the channel's record

    def run(self, first_row: Value, end_row: Value) -> None:
        step, f = self.step, self.step.f
        record_bytes, sums, entries = whole_words(self.inputs) + WEIGHTS, step.work + 4, step.work + _LIST_AT
        whole_end = f.variable(0)
        # An earlier call on the same rows left the list of its last.
        with f.when((step.work_bytes << 31).differs(0), (end_row - first_row).equals(1)):
            whole_end.set(f.load("i32", step.work))
        with f.weighted(1 / 64), f.count(first_row, end_row) as row:
            record, out = f.variable(step.records), (row * self.outputs + step.first_channel) * self.size + step.out
            with f.count(step.first_channel, step.end_channel, _BATCH) as first:
                count = f.smaller(step.end_channel - first, _BATCH)
                sums_end, target = sums + (count << 2), f.variable(sums)
                with f.do_while(lambda: target.differs(sums_end)):
                    f.put(target, 0)
                unlisted, end = f.variable(self.inputs), f.variable(whole_end)
                with f.weighted(1 / 4), f.do_while(lambda: unlisted > 0):

                    def make_list() -> None:
                        done_before = self.inputs - unlisted
                        end.set(self._list(step.input + row * self.inputs * self.size, unlisted, entries))
                        with f.when((done_before | unlisted).equals(0)):
                            whole_end.set(end)

                    f.either(whole_end.equals(0), make_list, lambda: unlisted.set(0))
                    with f.when(end.differs(entries)), f.weighted(2):
                        _multiply(f, record, record_bytes, count, entries, end, sums)
                source = f.variable(sums)
                with f.do_while(lambda: source.differs(sums_end)):
                    f.store(f"i{8 * self.size}", self.result(f.take(source)[0], record), out)
                    out += self.size
                    record += record_bytes
            f.store("i32", whole_end, step.work)
            whole_end.set(0)

    def _list(self, inputs: Value, unlisted: Value, entries: Value) -> Value:
        """List as many as fit, from index `unlisted` - 1 down. Returns the end of the list, whose length is even."""
        f, step = self.step.f, self.step
        index, value = thumb_pinned(f, 0, 1)
        target, last = f.variable(entries), step.work + step.work_bytes - 2 * _ENTRY
        index.set(unlisted - 1)
        with f.weighted(4), f.forever() as loop:
            following = Label()
            value.set(f.load(f"i{8 * self.size}", inputs, index * self.size) - self.zero_point)
            f.jump(following, value.equals(0))
            f.jump(loop.end, last < target)
            f.put(target, index, value)
            f.place(following)
            index -= 1
            f.jump(loop.again, index >= 0)
        unlisted.set(index + 1)
        with f.when((target - entries << 28).differs(0)):
            f.put(target, 0)
            f.put(target, 0)
        return target


def _multiply(f: Function, records: Value, size: Value, count: Value, entries: Value, end: Value, sums: Value) -> None:
    start, sum_at = records + WEIGHTS, f.variable(sums)
    last = start + (count - 1) * size
    with f.do_while(lambda: start <= last):
        index, value, *rows = thumb_pinned(f, 0, 1, 4, 5, 6, 7)
        for row in rows:
            row.set(start)
            start += size
        short, ready = Label(), Label()
        f.jump(short, rows[-1] > last)
        f.place(ready)
        with f.rarely(short):  # past the end, the last row again
            for row in rows[1:]:
                with f.when(row > last):
                    row.set(last)
            f.jump(ready)
        totals, entry = [f.load("i32", sum_at, 4 * word) for word in range(ROWS)], f.variable(entries)
        again, halfway, stop = Label(), Label(), f.variable(end)
        f.jump(halfway, (stop - entry << 27).differs(0))
        with f.weighted(64):
            for label in again, None, halfway, None:
                if label:
                    f.place(label)
                f.take(entry, into=[index, value])
                for total, row in zip(totals, rows, strict=True):
                    total += f.load("i8", row, index) * value
            f.jump(again, entry.differs(stop))
        for word, total in enumerate(totals):
            f.store("i32", total, sum_at, 4 * word)
        sum_at += 4 * ROWS
