"""The latest samples of a sensor, and the tables for their spectrum."""

from array import array

from micropython import const

from kernlet._frontend import zeros
from kernlet._frontend.buffers import Chunks
from kernlet._kernels import ring
from kernlet._kernels.cosines import tabulate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlet._types import Buffer

TRIES = const(8)  # To read a window while callbacks overwrite it
_WRAP = const(0xFFFFFFF)
_ONE = 1 << 56
_PI = 0x3243F6A8885A309  # In 2^56ths


class Stream(Chunks):
    """A ring of `size` int16 samples, which signals after the first `first` samples and then after every `hop`."""

    def __init__(
        self,
        size: int,
        first: int,
        hop: int,
        width: int = 2,
        gain: int = 256,
        remove_dc: bool = False,
        swap: bool = False,
    ) -> None:
        super().__init__(width)
        self._size = size
        self.samples = bytearray(2 * size)  # An array would be made from a copy, and this may be most of the heap.
        self._state = zeros("i", 9)
        self._start = (first, 0, width, gain, 1 if swap else 0, 1 if remove_dc else 0, 0, 0, 0)
        self._hop = hop
        self.signals = 0  # By this count, a reader can tell that a callback has been here
        self.reset()

    def reset(self) -> None:
        for index in range(9):
            self._state[index] = self._start[index]
        ring.clear(self.samples, self._size, 0)
        self.mark = 0  # Where the ring stood at the last signal
        self.signalled = False
        self.spoil()

    def spoil(self) -> None:
        """Counts more signals than a window has rows."""
        self.signals = self.signals + (1 << 23) & _WRAP

    def since(self, signals: int) -> int:
        return self.signals - signals & _WRAP

    def push(self, chunk: "Buffer", at: int, end: int) -> int:
        """Takes bytes up to the next signal, and returns where it stopped."""
        state = self._state
        at = ring.push(state, self.samples, chunk, self._size, at, end)
        self.signalled = not state[0]
        if self.signalled:
            state[0] = self._hop
            self.mark = state[1]
            self.signals = self.signals + 1 & _WRAP
        return at

    def gather(self, values: "Buffer", count: int, axes: int = 1, axis: int = 0) -> int:
        """Copies one axis of the `count` readings before the last signal. Returns the highest, or 0."""
        size = self._size
        return ring.gather(values, self.samples, size, (self.mark - count * axes + axis) % size, axes, count)


def interrupted() -> RuntimeError:
    return RuntimeError("a callback got in the front end's way: make it a soft one that only feeds, and less often")


def cosines(period: int, count: int, scale: int, first: int = 0, step: int = 1, down_from: int = 0) -> "array[int]":
    """scale * cos(2 pi k / period), rounded, for `count` values of k. With `down_from`, that less each of them."""
    before, current, turn = (_cosine(2 * _PI * k // period) for k in (first - step, first, step))
    digits = array("i")
    for x in before, current, 2 * turn:
        high, low = divmod(x, 1 << 28)
        digits.extend(array("i", (low & 16383, low >> 14, high & 16383, high >> 14)))
    table = zeros("H" if down_from else "h", count)
    tabulate(table, digits, count, scale, down_from)
    return table


def _cosine(angle: int) -> int:
    total = term = _ONE
    square, k = angle * angle, 0
    while term:
        k += 2
        term = -(term * square >> 112) // (k * (k - 1))
        total += term
    return total


def fft_tables(size: int, window: int) -> "tuple[array[int], array[int]]":
    """The sines for the kernel fft.transform, and a periodic Hann window in 2^15ths."""
    return cosines(size, 3 * size // 4, 32768, size // 4), cosines(window, window, 16384, down_from=16384)
