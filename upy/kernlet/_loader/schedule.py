"""Turns a model's steps into its list of calls. `build` runs this on the host, and `load` where there is no plan.

A call is `head, kernel, params, out, a, b, work, work_bytes, first_row, end_row, first_channel, end_channel, share,
tile`. `head` is a kind and flags. Buffers are places. `share` says how two cores may split the call: see _share().
`tile` is 0, or counts from 1 the tile that `b` is, for the case that it is resident.

A *lean* schedule streams all weights, through the least RAM. A *roomy* one is faster, and its tiles may be resident.
"""

import struct
from array import array

from micropython import const

from kernlet._loader.contents import require
from kernlet._loader.layout import NOWHERE, SECOND_WORK, STREAM, Layout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from kernlet._loader.contents import Contents, Fields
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

CONVERTS = const(1 << 29)  # in `share`: the kernel turns a tile in `a` into end_row bytes for each channel in `out`

_CHOICE = "key", "least", "ample", "group", "prepared", "preparing", "halves"
_SLICE = const(2000000)  # the cost of the calls between two pauses: 16 ms on an RP2040, but a cost is only a hint
_READING = const(5)  # the cost of a streamed byte
_WORTH_SHARING = const(8000)  # handing a call over costs about a tenth of this
_ROW_TILE = const(12000)  # for a step of one row, which spends its time on reading: larger reads gain little
_WORK = const(12288)  # what ample work memory may cost
_LEAN_WORK = const(4096)


class Schedule:
    """Passes each call to `emit`. `tiles` are positions in the file and sizes. `views` are what Python fills.

    `lean` is 0 for the roomy schedule, and for the lean one the bytes that a tile may cost. With `repeats`, the calls
    for a step's middle tiles are given only once. A `part` is the first and the end of some steps, the list
    that their views are to join, and the scratch memory that they may take as free.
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
                self._chain([self._read_step(each) for each in range(index, end)], position, count)
            else:
                if tag:
                    self._event(LOOP)
                for each in range(index, end):
                    self._whole(self._read_step(each))
                if tag:
                    self._event(LOOP, count)
            index = end
        self._event(END)

    def _read_step(self, index: int) -> "Fields":
        step = {"cost": 0, "channels": 0, "prepared": 0, "least": 0, "ample": 0}
        step.update(self._contents.step(index))
        step["params"] = array("i", step["params"])  # type: ignore[call-overload]
        if step["op"] != "read_rows":
            step.update(zip(_CHOICE, self._contents.choose(index, step)))  # noqa: B905
        return step

    def _whole(self, step: "Fields") -> None:
        """A tile of channels at a time, and each tile in as few bands of rows as keep a call short."""
        require(step["op"] != "read_rows", "a step's operator")
        layout, rows, channels = self._layout, step["rows"], step["channels"]
        layout.begin(step)
        calls, tile = step["cost"] // _SLICE + 1, 1
        if channels:
            tile = self._tile(step, channels * rows // calls + 3)
            calls = -(-calls // -(-channels // tile))
        # Prepared weights leave their records' place to the work memory.
        prepared = step["prepared"] and layout.take(_used_size(step, tile))
        mark, band, resident, first = layout.mark, -(-rows // calls), 0, 0
        work = self._work([step], 0 if prepared or not channels else tile * self._raw(step))
        mark = mark if prepared else layout.mark
        operands = [layout.tensor(step.get(name, step["out"])) for name in ("out", "a", "b")]
        while first < (channels or 1):
            times = (channels - 1) // tile - 1 if self._repeats and first == tile else 1
            if times > 1:
                self._event(REPEAT)
            end, warm = min(first + tile, channels), WARM * (first > 0 and band == rows and not step["prepared"])
            if channels:
                layout.mark, self._turn = mark, 1 - self._turn
                size = (end - first) * step["stored"]
                stream = layout.take(size) if self._lean else layout.at(STREAM + self._turn, 0, size)
                operands[2], resident = self._bring(step, first, end, stream, READ if self._lean else AHEAD, prepared)
            for row in range(0, rows, band):
                last = LAYER * (end == channels and row + band >= rows)
                self._run(last | warm, step, operands, work, row, min(row + band, rows), first, end, resident)
            if times > 1:
                self._emit(REPEAT, 0, None, *[NOWHERE] * 4, 0, times, size >> 2, tile, 0, 0, 0)
            first += tile * max(times, 1)

    def _raw(self, step: "Fields") -> int:
        """The scratch memory that a channel's record takes before any preparing."""
        return step["stored"] * bool(self._lean) + step["record"] * ("packing" in step)

    def _tile(self, step: "Fields", most: int) -> int:
        """Channels for one call: whole groups where those cost little more, and tiles of much the same size."""
        channels, group, prepared, free = step["channels"], step["group"], step["prepared"], self._layout.free()
        most = min(most, (self._contents.tile if step["rows"] > 1 else _ROW_TILE) // step["record"])
        if self._lean:
            room, each = max(free - step["ample"], self._lean), prepared // group
            most = min(most, room // (each or self._raw(step)), (room + step["ample"]) // (each + self._raw(step)))
            if step["halves"] and prepared + max(group * self._raw(step), step["least"]) > free + _WORK:
                return min(group // 2, channels)
        while not prepared and group > max(most + (most >> 1), 1):
            group = 4 if group > 4 else 1
        tiles = -(-channels // max(most // group * group, group))
        return min(-(-channels // (tiles * group)) * group, channels)

    def _chain(self, steps: "list[Fields]", position: int, count: int) -> None:
        """The weights are brought once, and stay while the file's own list of calls runs."""
        layout, file = self._layout, self._contents.file
        layout.begin(steps[0])
        self._hold([step for step in steps if step["channels"] and not step.get("serial")])
        work = self._work(steps, 0)
        mark, self._turn = layout.mark, 0
        for number in range(count):
            file.seek(position + 24 * number)
            index, row, end_row, *shifts = struct.unpack("<6i", file.read(24))
            require(0 <= index < len(steps) and 0 <= row < end_row <= steps[index]["rows"], "a chain's call")
            require(all(abs(shift) < 1 << 24 and not shift & 3 for shift in shifts), "a chain's shift")
            step, first, end, resident = steps[index], 0, steps[index]["channels"], 0
            names = ("out", "a") if end else ("out", "a", "b")
            operands = [layout.tensor(step.get(name, step["out"]), shifts[at]) for at, name in enumerate(names)]
            if step["op"] == "read_rows":
                size = step["params"][0]
                self._event(ROWS | BAND, shifts[0] + row * size, (end_row - row) * size, operands[0])
                continue
            if end:
                if step.get("serial"):  # it has records for each row, and so needs each only once
                    layout.mark, each = mark, end // step["rows"]
                    first, end = row * each, end_row * each
                    stream = layout.take((end - first) * step["stored"])
                    step["b"] = self._bring(step, first, end, stream, READ)
                operands.append(step["b"][0])
                resident = step["b"][1]
            band = -(-(end_row - row) // (step["cost"] * (end_row - row) // step["rows"] // _SLICE + 1))
            for row in range(row, end_row, end_row if step.get("serial") else band):  # noqa: B020
                stop = end_row if step.get("serial") else min(row + band, end_row)
                self._run(BAND * (stop == end_row), step, operands, work, row, stop, first, end, resident)

    def _hold(self, steps: "list[Fields]") -> None:
        """Bring a chain's weights, and leave each step's place and tile under "b"."""
        layout, streamed = self._layout, 0
        for step in steps:
            converted = step["prepared"] or "packing" in step
            step["b"] = layout.take(_used_size(step, step["channels"])) if converted or self._lean else None
        mark = layout.mark
        for step in steps:
            held, channels, stored = step["b"], step["channels"], step["stored"]
            if not step["prepared"] and "packing" not in step:
                step["b"] = self._bring(step, 0, channels, held or layout.at(STREAM, streamed, channels * stored), READ)
                streamed += channels * stored
                continue
            step["b"], tile = (
                (held, 0),
                max((self._lean or self._contents.tile) // stored // step["group"], 1) * step["group"],
            )
            for first in range(0, channels, tile):
                layout.mark, end = mark, min(first + tile, channels)
                size, done = (end - first) * stored, first and _used_size(step, first)
                stream = layout.take(size) if self._lean else layout.at(STREAM, streamed, size)
                self._bring(step, first, end, stream, READ, (held[0], held[1] + done, held[2] - done, 0))
        layout.mark = mark

    def _work(self, steps: "list[Fields]", weights: int) -> "Place":
        """As much as serves these steps, if it is free or costs little, after leaving room for `weights` bytes."""
        least, ample = max(step["least"] for step in steps), max(step["ample"] for step in steps)
        allowed = _WORK
        if isinstance(steps[0].get("key"), str):  # a general kernel, whose least is a good amount already
            allowed = 0
        elif self._lean:  # A model with chains was planned for little RAM.
            allowed = least + 1536 if self._contents.chains else _LEAN_WORK
            if steps[0]["op"].startswith("dense"):  # which gains only if its list of inputs fits whole
                allowed = ample * (ample < 1280)
        return self._layout.take(max(least, min(ample, max(self._layout.free() - weights, allowed))))

    def _bring(
        self, step: "Fields", first: int, end: int, stream: "Place", kind: int, to: "Any" = None
    ) -> "tuple[Place, int]":
        """Read these channels' records into `stream`, and make of them what the kernel takes, `to` there if given.

        Returns its place, and its tile's number.
        """
        position, tile = step["position"] + first * step["stored"], 0
        if not self._lean:
            self.tiles.append((position, stream[2]))
            tile = len(self.tiles)
        self._cost *= not self._lean  # a read that always happens is a pause too
        self._spend(stream[2] * _READING)
        self._event(kind, position >> 2, 0, stream, tile)
        kernel, params, count = self._contents.kernel, step["params"], end - first
        if "packing" in step:
            out = to if to and not step["prepared"] else self._layout.take(count * step["record"])
            span = step["stored"], step["record"], first, end, _halving(step, count, step["stored"]), tile
            self._emit(
                KERNEL | WARM, kernel("expand_" + step["packing"]), params, out, stream, stream, NOWHERE, 0, *span
            )
            stream, tile = out, 0
        if step["prepared"]:
            out, prepare = to or self._layout.take(_used_size(step, count)), kernel(step["key"], "prepare")
            span = 0, step["prepared"] // step["group"], first, end, _halving(step, count, step["record"]), tile
            work = self._layout.take(step["preparing"])
            self._layout.at(SECOND_WORK, 0, work[2])
            self._emit(KERNEL, prepare, params, out, stream, stream, work, work[2], *span)
            stream, tile = out, 0
        return stream, tile

    def _run(self, flags: int, step: "Fields", operands: "list[Place]", work: "Place", *span: int) -> None:
        row, end_row, first, end, tile = span
        cost = step["cost"] * (end_row - row) // step["rows"]
        if end and not step.get("serial"):
            cost = cost * (end - first) // step["channels"]
        self._spend(cost)
        share = _share(step, operands, end_row - row, end - first) if cost > _WORTH_SHARING else 0
        if share:
            self._layout.at(SECOND_WORK, 0, work[2])
        kernel = self._contents.kernel(step["key"])
        self._emit(KERNEL | flags, kernel, step["params"], *operands, work, work[2], *span[:4], share, tile)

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


def _used_size(step: "Fields", channels: int) -> int:
    """Of these channels' weights as the kernel takes them."""
    if step["halves"] and channels <= step["group"] // 2:
        return step["prepared"] // 2
    return -(-channels // step["group"]) * step["prepared"] or channels * step["record"]


def _halving(step: "Fields", channels: int, record: int) -> int:
    """The `share` of a call that converts records of this size."""
    group = step["group"]
    piece = -(-channels // (2 * group)) * group
    even = piece < min(channels, 8192) and not step["prepared"] % group and 512 < piece * record < 65536
    return CONVERTS | (piece << 16 | piece * record) * even


def _share(step: "Fields", operands: "list[Place]", rows: int, channels: int) -> int:
    """0 if one core must run the call, 1 to halve its rows, or else a piece's channels << 16 | their bytes in `b`."""
    (block, start, size, _), source = operands[:2]
    if step.get("serial") or step["op"] == "copy" and source[0] == block and -source[2] < source[1] - start < size:
        return 0
    group, uneven = step["group"], rows & 1 and rows < (6 if step["prepared"] else 24)
    if uneven and channels > group:
        piece = -(-channels // ((2 if step["prepared"] or rows > 1 else 4) * group)) * group
        if piece < 8192 and _used_size(step, piece) < 65536:
            return piece << 16 | _used_size(step, piece)
    return int(rows > 1)
