"""Packs a schedule into the table that the machine-code dispatcher walks: kernlet_native/dispatch.py has its format."""

from array import array

from micropython import const

from kernlet._loader.layout import ARENA, TABLE
from kernlet._loader.schedule import Schedule

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from kernlet._loader.contents import Contents

_FRAME = const(12)  # words
_TILED = const(64)  # a flag in an entry's head
_RECENT = const(48)  # how many frames are searched for one that is near enough


class Table:
    def __init__(self, contents: "Contents", lean: bool) -> None:
        self._frames, self._params, self._entries = array("i"), array("i"), array("H")
        self._offsets: dict[bytes, int] = {}
        self._latest: dict[Any, list[int]] = {}
        self._first_kernel = ARENA + len(contents.starts)
        schedule = Schedule(contents, lean, self._add)
        self._entries.extend(array("H", [0] * (len(self._entries) & 1)))
        self.parts = [self._params, self._frames, self._entries]
        frames = 4 * len(self._params)
        entries = frames + 4 * len(self._frames)
        tiles = entries + 2 * len(self._entries)
        schedule.blocks[TABLE] = tiles + 4 * len(schedule.tiles)
        # The first of the four numbers is for where the table lies in a plan's file.
        self.layout = [schedule.blocks, schedule.tiles, schedule.views, [0, frames, entries, tiles]]

    def _add(self, head: int, kernel: int, params: "array[int] | None", *rest: "Any") -> None:
        words = [self._first_kernel + kernel if params is not None else 0, self._place_of(params)]
        words += [offset + shift << 6 | block for block, offset, _, shift in rest[:4]] + list(rest[4:10])
        # Calls that differ only by small amounts share a frame.
        frames = self._latest.setdefault((words[0], words[1], words[11]), [])
        for frame in reversed(frames):
            if changes := self._changes(frame, words):
                break
        else:
            frame, changes = len(self._frames) // _FRAME, [0]
            self._frames.extend(array("i", words))
            frames[:] = frames[-3:] + [frame]
            if len(self._latest) > _RECENT:
                self._latest.clear()
        tile = rest[10]
        for half in [head | changes[0] << 7 | _TILED * bool(tile), frame] + changes[1:] + [tile - 1] * bool(tile):
            self._entries.append(half & 0xFFFF)

    def _changes(self, frame: int, words: "list[int]") -> "list[int] | None":
        """A mask of the words that differ from the frame's and then their differences, if those fit 16 bits."""
        changes = [0]
        for index in range(2, 11):
            if change := words[index] - self._frames[frame * _FRAME + index]:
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
            self._offsets[bytes(params)] = len(self._params)
            self._params.extend(params)
        return self._offsets[bytes(params)] << 8 | TABLE
