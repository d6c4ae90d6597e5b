"""An image front end as a source: it reads a camera's rows as a model asks for its own. It allocates nothing."""

from micropython import const

from kernlet._frontend.buffers import Chunks
from kernlet._kernels.move import move
from kernlet._kernels.resize import resize

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlet._types import Buffer, Source
    from kernlet.image import Frontend

# Words of the kernel's state
_ROW = const(0)
_OUT_ROW = const(1)
_HEIGHT = const(8)
_ROW_STEP = const(16)
_STOP = const(17)


class Reader(Chunks):
    def __init__(self, frontend: "Frontend", source: "Source", row_bytes: int) -> None:
        if not hasattr(source, "readinto"):
            raise TypeError("source is %s: expected a camera or file, with readinto()" % type(source).__name__)
        super().__init__(1)
        self._frontend, self._source = frontend, source
        self._state = frontend._state
        self._state[_ROW_STEP] = 0  # Every row is made in the same place.
        self._end = frontend._height - frontend._crop[1]  # _ROW at the end of a frame
        self._made = bytearray(row_bytes)
        self._pixels = bytearray(frontend._pitch)
        # After a short read, the rest of a row comes by way of its end. So no read asks for more than the frame has.
        self._ends: list[Buffer] = [self._pixels]
        while len(self._ends[-1]) > 1:
            self._ends.append(memoryview(self._pixels)[-(len(self._ends[-1]) // 2) :])

    def reset(self) -> None:
        self._state[_STOP] = 1
        self._have = self._left = 0

    def readinto(self, buffer: "Buffer") -> "int | None":
        # One function does most of it, since each call with a frame of over 11 words searches the heap for room.
        f, state, made = self._frontend, self._state, self._made
        count = self.size(buffer)
        if count:
            buffer[0] = 0  # type: ignore[index]  # The kernel would not notice that it is read-only.
        rows = 0  # At first none, since the last one may have completed several of the model's.
        while not self._left:
            resize(made, self._pixels, state, f._line, f._ring, f._across, f._down, f._levels, rows)
            # The last row waits for the frame's end.
            if state[_OUT_ROW] == state[_STOP] and (state[_STOP] < state[_HEIGHT] or state[_ROW] == self._end):
                self._left = len(made)
                break
            while self._have < len(self._pixels):
                try:
                    came = self._read() if self._have else self._source.readinto(self._pixels)
                    if came is None:
                        return None
                    if not came:
                        f.reset()
                        return 0
                    if not 0 < came <= len(self._pixels) - self._have:
                        raise ValueError("the source's readinto() gave %r, more than it was asked for" % came)
                    self._have += came
                except BaseException:
                    f.reset()
                    raise
            self._have, rows = 0, 1
        count = min(count, self._left)
        move(buffer, 0, made, len(made) - self._left, count)
        self._left -= count
        if not self._left:
            state[_STOP] += 1
            if state[_STOP] > state[_HEIGHT]:
                f.reset()
        return count

    def _read(self) -> "int | None":
        """More of a row that came short."""
        for end in self._ends:
            if len(end) <= len(self._pixels) - self._have:
                break
        count = self._source.readinto(end)
        if count:
            move(self._pixels, self._have, end, 0, max(0, min(count, len(end))))
        return count
