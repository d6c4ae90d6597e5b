"""The spectrum of one buffer of samples."""

from kernlet._frontend import choice, plan, whole, zeros
from kernlet._frontend.stream import Stream, fft_tables
from kernlet._kernels import fft
from kernlet._kernels.store import store
from kernlet._tensor import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class FFT:
    """A fixed-point FFT of `size` 16-bit samples, scaled as numpy.fft.rfft is. Each result is reused by the next."""

    def __init__(self, size: int, window: "str | None" = None) -> None:
        self._size = choice("size", whole("size", size, 16, 4096), [16 << shift for shift in range(9)])
        self._sines, self._window = fft_tables(size, size)
        if choice("window", window, (None, "hann")) is None:
            for index in range(size):
                self._window[index] = 32768
        self._stream = Stream(size, size, size)
        self._values = zeros("i", size + 2)
        self._bins = Tensor((size // 2 + 1, 2))
        self._magnitudes = Tensor(size // 2 + 1, data=self._bins.data[: 2 * size + 4])
        self._plan = plan(self._bins, [(1, 1)])

    def transform(self, pcm: "Any") -> Tensor:
        """The real and imaginary parts of bins 0 to size / 2."""
        exponent = self._run(pcm)
        store(self._bins.data, self._plan, self._values, 0, self._size + 2, exponent, 0, 0, 1)
        return self._bins

    def magnitudes(self, pcm: "Any") -> Tensor:
        """The magnitudes of bins 0 to size / 2."""
        exponent = self._run(pcm)
        fft.magnitudes(self._values, 0, self._size // 2 + 1)
        store(self._magnitudes.data, self._plan, self._values, 0, self._size // 2 + 1, exponent, 0, 0, 1)
        return self._magnitudes

    def _run(self, pcm: "Any") -> int:
        nbytes = self._stream.size(pcm)
        if nbytes != 2 * self._size:
            raise ValueError("the buffer has %d bytes: expected %d 16-bit samples" % (nbytes, self._size))
        self._stream.push(pcm, 0, nbytes)
        self._stream.gather(self._values, self._size)
        exponent: int = fft.prepare(self._values, self._window, self._size, self._size)
        fft.transform(self._values, self._sines, self._size)
        return exponent
