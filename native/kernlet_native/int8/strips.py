"""Cuts a call's output pixels into strips that fit the work memory: several whole rows, or else a part of one row."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.int8.step import Params, Step

# size(rows, columns) is the bytes that a strip needs. It must be linear in each.
Size = Callable[[Value | int, Value | int], Value]


@dataclass
class Strip:
    """Its pixels are consecutive in the output."""

    row: Value
    column: Value
    rows: Value
    columns: Value
    pixels: Value
    out: Value  # its first pixel's channel 0


def size_for(f: Function, p: Params, size: Size, pixels: Value | int) -> Value:
    """The bytes for strips of about this many pixels, and at least one."""
    rows = f.larger(f.smaller(f.divide(pixels, p.out_width), p.out_height), 1)
    return size(rows, f.larger(f.smaller(p.out_width, pixels), 1))


@contextmanager
def strips(step: Step, size: Size, room: Value) -> Iterator[Strip]:
    f, p = step.f, step.p
    most_rows, most_columns = step.end_row - step.first_row, f.variable(p.out_width)
    # No strip gains from more than 256 rows or 1024 columns, and these limits keep the sizes small.
    most_rows.set(f.smaller(most_rows, 256))
    with f.when(most_columns > 1024):
        most_rows.set(1)
        most_columns.set(1024)
    with f.weighted(1 / 8), f.while_(lambda: size(most_rows, most_columns) > room):
        f.either(most_rows > 1, lambda: _shrink(most_rows), lambda: _shrink(most_columns))
    with f.weighted(1 / 8), f.count(step.first_row, step.end_row, most_rows) as row:
        rows = f.smaller(step.end_row - row, most_rows)
        with f.weighted(1 / 4), f.count(0, p.out_width, most_columns) as column:
            columns = f.smaller(p.out_width - column, most_columns)
            out = (row * p.out_width + column) * p.out_channels + step.out
            yield Strip(row, column, rows, columns, rows * columns, out)


def _shrink(extent: Value) -> None:
    """By about a quarter. A few turns of this take less code and time than a division does on the Cortex-M0+."""
    extent -= extent + 3 >> 2
