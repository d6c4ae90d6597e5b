"""An image front end as a source: it reads a camera's rows as a model asks for its own. It allocates nothing."""

from micropython import const

from kernlet._frontend.buffers import Chunks
from kernlet._kernels.move import move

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
        size = self.size(buffer)
        if not self._left:
            try:
                ready = self._make_row()
            except BaseException:
                self._frontend.reset()
                raise
            if not ready:
                if ready is not None:
                    self._frontend.reset()
                return ready
        count = min(size, self._left)
        try:
            buffer[0] = 0  # type: ignore[index]  # The kernel would not notice that it is read-only.
        except IndexError:
            return 0
        move(buffer, 0, self._made, len(self._made) - self._left, count)
        self._left -= count
        if not self._left:
            if self._state[_OUT_ROW] == self._state[_HEIGHT]:
                self._frontend.reset()
            else:
                self._state[_STOP] += 1
        return count

    def _make_row(self) -> "int | None":
        """Gives 1, or what the source gave in place of bytes. The last row waits for the frame's end."""
        state = self._state
        self._frontend._resize(self._made, self._pixels, 0)
        while state[_OUT_ROW] < state[_STOP] or state[_OUT_ROW] == state[_HEIGHT] and state[_ROW] < self._end:
            while self._have < len(self._pixels):
                if not (count := self._read()):
                    return count
            self._have = 0
            self._frontend._resize(self._made, self._pixels, 1)
        self._left = len(self._made)
        return 1

    def _read(self) -> "int | None":
        pitch = len(self._pixels)
        for end in self._ends:
            if len(end) <= pitch - self._have:
                break
        count = self._source.readinto(end)
        if count:
            if not 0 < count <= len(end):
                raise ValueError("the source says that it put %d bytes in a buffer of %d" % (count, len(end)))
            if self._have != pitch - len(end):
                move(self._pixels, self._have, end, 0, count)
            self._have += count
        return count
