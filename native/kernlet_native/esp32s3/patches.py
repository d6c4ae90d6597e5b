"""Gathers a convolution's patches: what each output pixel reads, in the order of a record's weights."""

from kernlet_native.compiler.builder import Value
from kernlet_native.esp32s3.memory import (
    VECTOR,
    copy_runs,
    fill,
    in_every_byte,
    store_words,
    whole_vectors,
    widest_piece,
)
from kernlet_native.esp32s3.window import axes, inside
from kernlet_native.int8.step import Step

FILLERS_BYTES = 2 * VECTOR
_PIECES = (16, 8, 4, 3, 1)


class Patches:
    """Each is `size` bytes: whole vectors that end in zeros. `fillers` is the address of FILLERS_BYTES."""

    def __init__(self, step: Step, depth: Value, fillers: Value) -> None:
        f, p = self.f, self.p = step.f, step.p
        self.input, self.size, self.fillers = step.input, whole_vectors(depth), fillers
        self.y, self.x = axes(f, p)
        self.overhang = self.y.overhang() | self.x.overhang()
        self.piece = widest_piece(f, _PIECES, p.channels, step.input)
        self.ragged = depth & VECTOR - 1
        # A vector of padding, and the same for a patch's last vector.
        store_words(f, in_every_byte(p.zero_point), fillers, 0)
        with f.when(self.ragged.differs(0)), f.weighted(1 / 8):
            store_words(f, 0, fillers, VECTOR)
            with f.count(fillers, fillers + self.ragged) as at:
                f.store("u8", p.zero_point, at, VECTOR)

    def gather(self, first: Value, count: Value, patches: Value) -> None:
        """The patches of `count` output pixels from `first` on."""
        f = self.f
        with f.when(self.overhang < 0):
            fill(f, self.fillers, patches, VECTOR, count * self.size >> 4)
        with f.when(self.ragged.differs(0)):
            fill(f, self.fillers + VECTOR, patches + self.size - VECTOR, self.size, count)
        row = f.divide(first, self.x.outputs)
        column, left, target = first - row * self.x.outputs, f.variable(count), f.variable(patches)
        with f.do_while(lambda: left.differs(0)):
            columns = f.smaller(left, self.x.outputs - column)
            self._gather_row(row, column, columns, target)
            target += columns * self.size
            left -= columns
            row += 1
            column.set(0)

    def _gather_row(self, row: Value, column: Value, columns: Value, patches: Value) -> None:
        """Each tap in turn, for all the pixels in whose windows it lies inside the image."""
        f, y, x, channels = self.f, self.y, self.x, self.p.channels
        top, pitch, run = y.start(row), x.extent * channels, x.taps * channels
        above, rows = inside(f, top, y.dilation, y.taps, y.extent)
        with f.when(rows > 0):
            image = (top + above * y.dilation) * pitch + self.input
            left, tap = x.start(column), above * run + patches
            source_step, row_step = x.stride * channels, y.dilation * pitch
            with f.repeat(x.taps):
                before, count = inside(f, left, x.stride, columns, x.extent)
                with f.when(count > 0):
                    source, target = (left + before * x.stride) * channels + image, before * self.size + tap
                    with f.repeat(rows):
                        copy_runs(f, (target, self.size), (source, source_step), channels, count, self.piece, _PIECES)
                        source += row_step
                        target += run
                left += x.dilation
                tap += channels
