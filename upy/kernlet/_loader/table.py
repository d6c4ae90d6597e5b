"""Packs a schedule into the table that the machine-code dispatcher walks: kernlet_native/dispatch.py has its format."""

from array import array

from micropython import const

from kernlet._loader.layout import ARENA, TABLE
from kernlet._loader.schedule import Schedule

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO

    from kernlet._loader.contents import Contents

_LEAN_TILE = const(2688)  # bytes; smaller tiles would save less than their entries take
_FRAME = const(12)  # words
_TILED = const(64)  # a flag in an entry's head
_RECENT = const(48)  # how many frames are searched for one that is near enough


def write(contents: "Contents", lean: bool, file: "BinaryIO") -> "list[Any]":
    """Add the table to a file. Returns its layout: blocks, tiles, views, and where the table and its parts start."""
    table = _Table(ARENA + len(contents.starts))
    schedule = Schedule(contents, _LEAN_TILE * lean, table.add)
    table.entries.extend(array("H", [0] * (len(table.entries) & 1)))
    starts = [file.tell()]
    for part in table.params, table.frames, table.entries:
        file.write(part)
        starts.append(file.tell() - starts[0])
    schedule.blocks[TABLE] = starts[-1] + 4 * len(schedule.tiles)
    return [schedule.blocks, schedule.tiles, schedule.views, starts]


class _Table:
    def __init__(self, first_kernel: int) -> None:
        self.frames, self.params, self.entries = array("i"), array("i"), array("H")
        self._offsets: dict[bytes, int] = {}
        self._latest: dict[Any, list[int]] = {}
        self._first_kernel = first_kernel

    def add(self, head: int, kernel: int, params: "array[int] | None", *rest: "Any") -> None:
        words = [self._first_kernel + kernel if params is not None else 0, self._place_of(params)]
        words += [offset + shift << 6 | block for block, offset, _, shift in rest[:4]] + list(rest[4:10])
        # Calls that differ only by small amounts share a frame.
        frames = self._latest.setdefault((words[0], words[1], words[11]), [])
        for frame in reversed(frames):
            if changes := self._changes(frame, words):
                break
        else:
            frame, changes = len(self.frames) // _FRAME, [0]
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

    def _place_of(self, params: "array[int] | None") -> int:
        if params is None:
            return 0
        if bytes(params) not in self._offsets:
            self._offsets[bytes(params)] = len(self.params)
            self.params.extend(params)
        return self._offsets[bytes(params)] << 8 | TABLE
