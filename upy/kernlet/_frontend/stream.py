"""The latest samples of a sensor, and the tables for their spectrum."""

from kernlet._frontend import zeros
from kernlet._frontend.buffers import Chunks
from kernlet._kernels import ring

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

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
        self.samples = zeros("h", size)
        self._state = zeros("i", 9)
        self._start = (first, 0, width, gain, 1 if swap else 0, 1 if remove_dc else 0, 0, 0, 0)
        self._hop = hop
        self.reset()

    def reset(self) -> None:
        for index in range(9):
            self._state[index] = self._start[index]
        for index in range(len(self.samples)):
            self.samples[index] = 0
        self.mark = 0  # Where the ring stood at the last signal
        self.signalled = False

    def push(self, chunk: "Any", at: int, end: int) -> int:
        """Takes bytes up to the next signal, and returns where it stopped."""
        state = self._state
        at = ring.push(state, self.samples, chunk, len(self.samples), at, end)
        self.signalled = not state[0]
        if self.signalled:
            state[0] = self._hop
            self.mark = state[1]
        return at

    def gather(self, values: "Any", count: int, axes: int = 1, axis: int = 0) -> int:
        """Copies one axis of the `count` readings before the last signal. Returns the highest, or 0."""
        size = len(self.samples)
        return ring.gather(values, self.samples, size, (self.mark - count * axes + axis) % size, axes, count)


def cosines(period: int, count: int, scale: int, first: int = 0, step: int = 1) -> "Iterator[int]":
    """scale * cos(2 pi k / period), rounded, for `count` values of k."""
    current, before, factor = (_cosine(2 * _PI * k // period) for k in (first, first - step, step))
    for _ in range(count):
        yield (current * scale + (_ONE >> 1)) >> 56
        current, before = (current * factor >> 55) - before, current


def _cosine(angle: int) -> int:
    total = term = _ONE
    for k in range(2, 50, 2):
        term = -(term * angle * angle >> 112) // (k * (k - 1))
        total += term
    return total


def fft_tables(size: int, window: int) -> "tuple[Any, Any]":
    """The sines for the kernel fft.transform, and a periodic Hann window in 2^15ths."""
    sines = zeros("h", 3 * size // 4)
    for index, value in enumerate(cosines(size, len(sines), 32768, size // 4)):
        sines[index] = min(value, 32767)
    hann = zeros("H", window)
    for index, value in enumerate(cosines(window, window, 16384)):
        hann[index] = 16384 - value
    return sines, hann
