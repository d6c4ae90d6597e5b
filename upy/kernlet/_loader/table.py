"""Packs a schedule into the table that the machine-code dispatcher walks: kernlet_native/dispatch.py has its format."""

from array import array

from micropython import const

from kernlet._loader.contents import require
from kernlet._loader.layout import ARENA, TABLE
from kernlet._loader.schedule import REPEAT, Schedule

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO

    from kernlet._loader.contents import Contents

_LEAN_TILE = const(2304)  # bytes; smaller reads from flash cost much more for each byte
_FRAME = const(12)  # words
_TILED = const(64)  # a flag in an entry's head
_RECENT = const(48)  # how many frames are searched for one that is near enough


def write(contents: "Contents", lean: bool, file: "BinaryIO", code: "Any" = None, *part: "Any") -> "list[Any]":
    """Add the table to a file. Returns its layout: blocks, tiles, views, and a list of the one table.

    That is its position, then the sizes of its code, and up to the end of its parameters, its frames and its entries.
    `code` has the offset of each kernel whose code is to come before the table, and under None their size. `part`
    is for the Schedule.
    """
    table = _Table(ARENA + len(contents.starts), code or {None: 0})
    schedule = Schedule(contents, _LEAN_TILE * lean, table.add, lean, *part)
    require(len(table.entries) < 1 << 18, "the number of calls")
    table.entries.extend(array("H", [0] * (len(table.entries) & 1)))
    sizes = [file.tell(), table.code[None]]
    for words in table.params, table.frames, table.entries:
        sizes.append(sizes[-1] + file.write(words))
    schedule.blocks[TABLE] = sizes[-1] + 4 * len(schedule.tiles)
    return [schedule.blocks, schedule.tiles, schedule.views, [sizes]]


class _Table:
    def __init__(self, first_kernel: int, code: "dict[int | None, int]") -> None:
        self.frames, self.params, self.entries = array("i"), array("i"), array("H")
        self._offsets: dict[bytes, int] = {}
        self._latest: dict[Any, list[int]] = {}
        self._first_kernel, self.code, self._start = first_kernel, code, 0

    def add(self, head: int, kernel: int, params: "array[int] | None", *rest: "Any") -> None:
        kernel = self.code[kernel] << 6 | TABLE if kernel in self.code else self._first_kernel + kernel
        words = [0, 0] if params is None else [kernel, self._place_of(params)]
        words += [offset + shift << 6 | block for block, offset, _, shift in rest[:4]] + list(rest[4:10])
        if head == REPEAT:
            if not words[7]:
                self._start = len(self.entries)
                return
            words[10] = 2 * self._start
        # Calls that differ only by small amounts share a frame.
        frames = self._latest.setdefault((words[0], words[1], words[11]), [])
        for frame in reversed(frames):
            if changes := self._changes(frame, words):
                break
        else:
            frame, changes = len(self.frames) // _FRAME, [0]
            require(frame < 65536, "the number of calls")
            self.frames.extend(array("i", words))
            frames[:] = frames[-3:] + [frame]
            if len(self._latest) > _RECENT:
                self._latest.clear()
        tile = rest[10]
        for half in [head | changes[0] << 7 | _TILED * bool(tile), frame] + changes[1:] + [tile - 1] * bool(tile):
            self.entries.append(half & 0xFFFF)

    def _changes(self, frame: int, words: "list[int]") -> "list[int] | None":
        """A mask of the words that differ from the frame's and then their differences, if those fit 16 bits."""
        changes = [0]
        for index in range(2, 11):
            if change := words[index] - self.frames[frame * _FRAME + index]:
                if index < 6:  # an address, which must stay in its block
                    if change & 255:
                        return None
                    change >>= 8
                if not -32768 <= change < 32768:
                    return None
                changes[0] |= 1 << index - 2
                changes.append(change)
        return changes

    def _place_of(self, params: "array[int]") -> int:
        if bytes(params) not in self._offsets:
            self._offsets[bytes(params)] = self.code[None] + 4 * len(self.params)
            self.params.extend(params)
        return self._offsets[bytes(params)] << 6 | TABLE
