"""Reads the rows of a streamed input, allocating nothing however short the reads are."""

from array import array

from micropython import const

from kernlet._kernels import copy
from kernlet._tensor.streamed import Streamed  # noqa: F401  (for the loader)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LARGEST = const(9)  # reads are of 2^this bytes at most
# Among copy's parameters
_INNER = const(3)
_TO_START = const(10)
# Words of a Model's state.
_OFFSET = const(7)
_SIZE = const(8)


class Source:
    def __init__(self) -> None:
        # Slicing allocates, so there is a view of each power of two, and a read never asks for more than is wanted.
        piece = memoryview(bytearray(1 << _LARGEST))
        self._pieces = [piece[: 1 << power] for power in range(_LARGEST + 1)]
        self._params = array("i", [1, 1, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0])
        self._reader: Any = None
        self._done = 0

    def start(self, reader: "Any") -> None:
        if reader is None:
            raise TypeError("this model's input is streamed: call invoke(source) or steps(source)")
        if hasattr(reader, "_rewind"):  # an image front end, which a failed run may have left within a frame
            reader._rewind()
        self._reader, self._done = reader, 0

    def read(self, rows: memoryview, state: "array[int]") -> bool:
        """False if a source that does not block has no more yet. The same call then goes on where this one stopped."""
        while self._done < state[_SIZE]:
            self._params[_TO_START] = state[_OFFSET] + self._done
            if not self._take(state[_SIZE] - self._done):
                return False
            copy.run(self._params, rows, self._pieces[_LARGEST], rows, rows, 0, 0, 1, 0, 0)
        self._done = 0
        return True

    def _take(self, most: int) -> bool:
        power = _LARGEST
        while 1 << power > most:
            power -= 1
        count = self._reader.readinto(self._pieces[power])
        if count is None:
            return False
        if not count:
            raise EOFError("the source ended before the model's input did")
        if not 0 < count <= 1 << power:
            raise ValueError("the source's readinto() gave a count that its buffer cannot hold")
        self._params[_INNER] = count
        self._done += count
        return True
