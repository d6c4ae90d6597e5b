"""A dense layer uses each weight once, so nothing is packed: four rows at a time run over a list of non-zero inputs.

`work` holds the end of the list if it covers the whole input (else 0), then a sum for each channel, then the list.
"""

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.compiler.viper import Generator
from kernlet_native.int8.finish import exact
from kernlet_native.int8.step import BIAS, WEIGHTS, Params, Step, thumb_pinned, whole_words

_ROWS = 4
_ENTRY = 8  # an input's index and its value
_MODEST_ENTRIES = 1024  # a longer list is made in parts, and again for each call


def replacements(isa: str) -> dict[str, Generator]:
    return {"work_size": _work_size, "run": _run}


def _list_offset(p: Params) -> Value:
    return (whole_words(p.outputs) << 2) + 4


def _work_size(f: Function, params: Value) -> Value:
    p = Params(f, "dense_i8", params)
    return _list_offset(p) + (f.smaller(p.inputs, _MODEST_ENTRIES) + 1) * _ENTRY


def _run(f: Function, *arguments: Value) -> None:
    step = Step(f, "dense_i8", *arguments)
    p, work = step.p, step.work
    record_size, count = whole_words(p.inputs) + WEIGHTS, step.end_channel - step.first_channel
    sums, entries = work + 4, work + _list_offset(p)
    with f.count(step.first_row, step.end_row) as row:
        target = f.variable(sums)
        with f.repeat(count):
            f.put(target, 0)
        inputs, unlisted = step.input + row * p.inputs, f.variable(p.inputs)
        end, listed = f.variable(f.load("i32", work)), Label()
        # An earlier call on the same rows left the list of its last.
        with f.when((step.work_bytes << 31).differs(0), (step.end_row - step.first_row).equals(1), end.differs(0)):
            unlisted.set(-1)
        with f.do_while(lambda: unlisted > 0):
            f.jump(listed, unlisted < 0)
            whole = unlisted - p.inputs
            end.set(_list_inputs(step, inputs, unlisted, entries))
            f.store("i32", 0, work)
            with f.when((whole | unlisted).equals(0)):
                f.store("i32", end, work)
            f.place(listed)
            with f.when(end.differs(entries)):
                _multiply(f, step.records, record_size, count, entries, end, sums)
        source, record = f.variable(sums), f.variable(step.records)
        out = step.out + row * p.outputs
        with f.count(step.first_channel, step.end_channel) as channel:
            f.store("u8", exact(f, p, f.take(source)[0] + f.load("i32", record, BIAS), record), out + channel)
            record += record_size


def _list_inputs(step: Step, inputs: Value, unlisted: Value, entries: Value) -> Value:
    """List as many as fit, from index `unlisted` - 1 down. Returns the end of the list, whose length is even."""
    f, zero = step.f, step.p.zero_point
    index, value = thumb_pinned(f, 0, 1)
    target, last = f.variable(entries), step.work + step.work_bytes - 2 * _ENTRY
    index.set(unlisted - 1)
    with f.forever() as loop:
        following = Label()
        value.set(f.load("i8", inputs, index) - zero)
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
    first, last, sum_at = records + WEIGHTS, records + WEIGHTS + (count - 1) * size, f.variable(sums)
    with f.do_while(lambda: first <= last):
        starts = [f.smaller(first + row * size, last) for row in range(_ROWS)]  # past the end, the last row again
        index, value, *rows = thumb_pinned(f, 0, 1, 4, 5, 6, 7)
        for row, start in zip(rows, starts, strict=True):
            row.set(start)
        totals, entry = [f.variable(0) for _ in rows], f.variable(entries)
        with f.weighted(8), f.do_while(lambda: entry.differs(end)):
            for _ in range(2):
                f.take(entry, into=[index, value])
                for total, row in zip(totals, rows, strict=True):
                    total += f.load("i8", row, index) * value
        for word, total in enumerate(totals):
            f.store("i32", f.load("i32", sum_at, 4 * word) + total, sum_at, 4 * word)
        sum_at += 4 * _ROWS
        first += _ROWS * size
