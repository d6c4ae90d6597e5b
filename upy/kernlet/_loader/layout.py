"""Finds a place for each step's scratch memory and weights: in the part of the arena that is spare, or past its end."""

from micropython import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlet._loader.contents import Contents, Fields

    Place = tuple[int, int, int, int]  # a block, an offset and a size in it, and how far from there a pointer points

# The blocks. The first is never taken: its size is that of the objects that the calls need. Tiles alternate between two
# for streaming, the second core has its own work memory, and the arena has all the rest.
TABLE = const(1)
STREAM = const(2)
SECOND_WORK = const(4)
_SCRATCH = const(5)
ARENA = const(6)
NOWHERE = (0, 0, 0, 0)
_LARGE_BLOCK = const(65536)  # a block that is larger may be hard to place, so it does not grow


class Layout:
    """`blocks` are the sizes of the buffers that all the places given so far need."""

    def __init__(self, contents: "Contents") -> None:
        self._contents, self._starts = contents, contents.starts + [contents.arena + 3 & ~3]
        self.blocks = [0] * ARENA + [end - start for start, end in zip(self._starts, self._starts[1:])]  # noqa: B905
        self.growing = len(self.blocks) - 1 if self.blocks[-1] < _LARGE_BLOCK else _SCRATCH
        self._top = self.blocks[self.growing]

    def tensor(self, index: int, shift: int = 0) -> "Place":
        offset, block = self._contents.offsets[index], 0
        while self._starts[block + 1] <= offset:
            block += 1
        return ARENA + block, offset - self._starts[block], self._contents.sizes[index], shift

    def begin(self, step: "Fields") -> None:
        """Forget what earlier steps took. `mark` says what is still free, and can be set back to an earlier value."""
        offset, size = step.get("spare", (0, 0))
        pieces, top = [], self._top
        for block, (first, last) in enumerate(zip(self._starts, self._starts[1:]), ARENA):  # noqa: B905
            start, end = max(offset, first) - first, (min(offset + size, last) & ~3) - first
            if block == self.growing and start < end == top:
                top = start
            elif start < end:
                pieces.append((end - start, block, start))
        self.mark = sorted(pieces), top  # the spare's part in each block, and the start of what may grow

    def free(self) -> int:
        """The largest place that would cost nothing."""
        pieces, top = self.mark
        return max([self.blocks[self.growing] - top] + [piece[0] for piece in pieces])

    def take(self, size: int) -> "Place":
        (pieces, top), size = self.mark, size + 3 & ~3
        if not size:
            return NOWHERE
        for index, (room, block, start) in enumerate(pieces):
            if size <= room:
                self.mark = pieces[:index] + [(room - size, block, start + size)] + pieces[index + 1 :], top
                return block, start, size, 0
        self.mark = pieces, top + size
        return self.at(self.growing, top, size)

    def at(self, block: int, offset: int, size: int) -> "Place":
        self.blocks[block] = max(self.blocks[block], offset + size)
        return block, offset, size, 0
