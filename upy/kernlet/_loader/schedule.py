"""Turns a model's steps into its list of calls. `build` runs this on the host, and `load` where there is no plan.

A call is `head, kernel, params, out, a, b, work, work_bytes, first_row, end_row, first_channel, end_channel, share,
tile`. `head` is a kind and flags. Buffers are places. `share` says how two cores may split the call: see Step.share().
`tile` is 0, or counts from 1 the tile that `b` is, for the case that it is resident.

A *lean* schedule streams all weights, through the least RAM. A *roomy* one is faster, and its tiles may be resident.
"""

import struct

from micropython import const

from kernlet._loader.contents import require
from kernlet._loader.layout import NOWHERE, SECOND_WORK, STREAM, Layout
from kernlet._loader.step import Step

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from kernlet._loader.contents import Contents
    from kernlet._loader.layout import Place

# The kinds of call. A walk runs kernels until it meets another kind, which is Python's to serve.
KERNEL = const(0)
READ = const(1)  # a tile of weights
AHEAD = const(2)  # the same, into a buffer that the last kernel does not use, so the second core may still be at that
ROWS = const(3)  # of a streamed input
LOOP = const(4)  # a loop's start, or its end and its number of turns
PAUSE = const(5)  # lets callbacks and Ctrl-C in
END = const(6)
REPEAT = const(7)  # the start of a tile's calls, or their end: how many tiles they serve, and how far apart those are
# Flags. A walk can be told to stop after a call with one of the first two.
LAYER = const(8)  # the last call of a step
BAND = const(16)  # the last call for a band of rows in a chain
WARM = const(32)  # `work` is as an earlier call of this step left it, for the same rows

_SLICE = const(2000000)  # the cost of the calls between two pauses: 16 ms on an RP2040, but a cost is only a hint
_READING = const(5)  # the cost of a streamed byte
_WORTH_SHARING = const(8000)  # handing a call over costs about a tenth of this


class Schedule:
    """Passes each call to `emit`. `tiles` are positions in the file and sizes. `views` are what Python fills.

    `lean` is as for a Step. With `repeats`, the calls for a step's middle tiles are given only once. A `part` is the
    first and the end of some steps, the list that their views are to join, and the scratch memory that is free to them.
    """

    def __init__(
        self, contents: "Contents", lean: int, emit: "Callable[..., object]", repeats: bool = False, *part: "Any"
    ) -> None:
        self._contents, self._lean, self._emit, self._repeats = contents, lean, emit, repeats
        self._layout = Layout(contents)
        self.blocks = self._layout.blocks
        self.tiles: list[tuple[int, int]] = []
        index, stop, self.views, free = part or (0, len(contents.steps), [], 0)
        self.blocks[self._layout.growing] += free
        self._cost = self._turn = 0
        while index < stop:
            tag, end, count, position = contents.groups.get(index, (b"", index + 1, 0, 0))
            if tag == b"BAND":
                self._chain([Step(contents, each, lean) for each in range(index, end)], position, count)
            else:
                if tag:
                    self._event(LOOP)
                for each in range(index, end):
                    self._whole(Step(contents, each, lean))
                if tag:
                    self._event(LOOP, count)
            index = end
        self._event(END)

    def _whole(self, step: Step) -> None:
        """A tile of channels at a time, and each tile in as few bands of rows as keep a call short."""
        require(step.op != "read_rows", "a step's operator")
        layout, rows, channels = self._layout, step.rows, step.channels
        layout.begin(step.fields)
        calls, tile = step.cost // _SLICE + 1, 1
        if channels:
            tile = step.tile(channels * rows // calls + 3, layout.free())
            calls = -(-calls // -(-channels // tile))
        prepared = step.prepared and layout.take(step.size(tile))
        mark, band, resident, first = layout.mark, -(-rows // calls), 0, 0
        work = layout.take(step.work(layout.free() - (0 if prepared else tile * step.raw)))
        mark = mark if prepared else layout.mark  # records that are prepared leave their place to the work memory
        operands = [layout.tensor(step.operand(name)) for name in ("out", "a", "b")]
        while first < (channels or 1):
            times = (channels - 1) // tile - 1 if self._repeats and first == tile else 1
            if times > 1:
                self._event(REPEAT)
            end, warm = min(first + tile, channels), WARM * (first > 0 and band == rows and not prepared)
            if channels:
                layout.mark, self._turn = mark, 1 - self._turn
                size = (end - first) * step.stored
                stream = layout.take(size) if self._lean else layout.at(STREAM + self._turn, 0, size)
                operands[2], resident = self._bring(step, first, end, stream, READ if self._lean else AHEAD, prepared)
            for row in range(0, rows, band):
                last = LAYER * (end == channels and row + band >= rows)
                self._run(last | warm, step, operands, work, row, min(row + band, rows), first, end, resident)
            if times > 1:
                self._emit(REPEAT, 0, None, *[NOWHERE] * 4, 0, times, size >> 2, tile, 0, 0, 0)
            first += tile * max(times, 1)

    def _chain(self, steps: "list[Step]", position: int, count: int) -> None:
        """The weights are brought once, and stay while the file's own list of calls runs."""
        layout, file = self._layout, self._contents.file
        layout.begin(steps[0].fields)
        self._hold([step for step in steps if step.channels and not step.serial])
        work = layout.take(max(step.work(layout.free()) for step in steps))
        mark, self._turn = layout.mark, 0
        for number in range(count):
            file.seek(position + 24 * number)
            index, row, end_row, *shifts = struct.unpack("<6i", file.read(24))
            require(0 <= index < len(steps) and 0 <= row < end_row <= steps[index].rows, "a chain's call")
            require(all(abs(shift) < 1 << 24 and not shift & 3 for shift in shifts), "a chain's shift")
            layout.mark = mark
            self._band(steps[index], row, end_row, shifts, work)

    def _hold(self, steps: "list[Step]") -> None:
        """Bring a chain's weights. Those that are expanded or prepared pass through one tile."""
        layout, streamed = self._layout, 0
        places = [(s.prepared or s.packing or self._lean) and layout.take(s.size(s.channels)) for s in steps]
        mark = layout.mark
        for index, step in enumerate(steps):
            held: Any = places[index]
            if not step.prepared and not step.packing:
                size = step.channels * step.stored
                step.weights = self._bring(step, 0, step.channels, held or layout.at(STREAM, streamed, size), READ)
                streamed += size
                continue
            step.weights = held, 0
            tile = max((self._lean or self._contents.tile) // step.stored // step.group, 1) * step.group
            for first in range(0, step.channels, tile):
                layout.mark, end = mark, min(first + tile, step.channels)
                size, done = (end - first) * step.stored, first and step.size(first)
                stream = layout.take(size) if self._lean else layout.at(STREAM, streamed, size)
                self._bring(step, first, end, stream, READ, (held[0], held[1] + done, held[2] - done, 0))
        layout.mark = mark

    def _band(self, step: Step, row: int, end_row: int, shifts: "list[int]", work: "Place") -> None:
        """One of a chain's calls, which becomes several if it is long."""
        operands = [self._layout.tensor(step.operand(name), shifts[at]) for at, name in enumerate(("out", "a", "b"))]
        rows, first, end, resident = end_row - row, 0, step.channels, 0
        if step.op == "read_rows":
            self._event(ROWS | BAND, shifts[0] + row * step.params[0], rows * step.params[0], operands[0])
            return
        if end and step.serial:  # it has records for each row, and so needs each only once
            first, end = end // step.rows * row, end // step.rows * end_row
            step.weights = self._bring(step, first, end, self._layout.take((end - first) * step.stored), READ)
        if end:
            operands[2], resident = step.weights
        band = rows if step.serial else -(-rows // (step.cost * rows // step.rows // _SLICE + 1))
        for start in range(row, end_row, band):
            stop = min(start + band, end_row)
            self._run(BAND * (stop == end_row), step, operands, work, start, stop, first, end, resident)

    def _bring(self, step: Step, first: int, end: int, stream: "Place", kind: int, to: "Any" = None) -> "Any":
        """Read these channels' records into `stream`, and make of them what the kernel takes, `to` there if given.

        Returns its place, and its tile's number.
        """
        layout, kernel = self._layout, self._contents.kernel
        position, count, tile = step.position + first * step.stored, end - first, 0
        if self._lean:
            self._cost = 0  # a read that always happens is a pause too
        else:
            self.tiles.append((position, stream[2]))
            tile = len(self.tiles)
        self._spend(stream[2] * _READING)
        self._event(kind, position >> 2, 0, stream, tile)
        if step.packing:
            out = to if to and not step.prepared else layout.take(count * step.record)
            rest = step.stored, step.record, first, end, step.converting_share(count, step.stored), tile
            expand = kernel("expand_" + step.packing)
            self._emit(KERNEL | WARM, expand, step.params, out, stream, stream, NOWHERE, 0, *rest)
            stream, tile = out, 0
        if step.prepared:
            out, work = to or layout.take(step.size(count)), layout.take(step.preparing)
            rest = 0, step.prepared // step.group, first, end, step.converting_share(count, step.record), tile
            layout.at(SECOND_WORK, 0, work[2])
            self._emit(KERNEL, kernel(step.key, "prepare"), step.params, out, stream, stream, work, work[2], *rest)
            stream, tile = out, 0
        return stream, tile

    def _run(self, flags: int, step: Step, operands: "list[Place]", work: "Place", *span: int) -> None:
        row, end_row, first, end, tile = span
        cost = step.cost * (end_row - row) // step.rows
        if end and not step.serial:
            cost = cost * (end - first) // step.channels
        self._spend(cost)
        share = step.share(operands[0], operands[1], end_row - row, end - first) if cost > _WORTH_SHARING else 0
        if share:
            self._layout.at(SECOND_WORK, 0, work[2])
        kernel = self._contents.kernel(step.key)
        self._emit(KERNEL | flags, kernel, step.params, *operands, work, work[2], *span[:4], share, tile)

    def _spend(self, cost: int) -> None:
        if self._cost and self._cost + cost > _SLICE:
            self._event(PAUSE)
        self._cost += cost

    def _event(self, head: int, first: int = 0, second: int = 0, place: "Place | None" = None, tile: int = 0) -> None:
        """A call that Python serves. It gets two numbers where a kernel gets rows, and then the number of a view."""
        if place and place[:3] not in self.views:
            self.views.append(place[:3])
        view = self.views.index(place[:3]) if place else 0
        self._emit(head, 0, None, NOWHERE, NOWHERE, NOWHERE, NOWHERE, 0, first, second, view, 0, 0, tile)
        if head in (PAUSE, LOOP):
            self._cost = 0
