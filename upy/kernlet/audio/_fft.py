"""The spectrum of one buffer of samples."""

from kernlet._frontend import choice, plan, whole, zeros
from kernlet._frontend.stream import Stream, fft_tables
from kernlet._kernels import fft, ring
from kernlet._kernels.store import store
from kernlet._tensor import Tensor, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlet._types import Buffer


class FFT:
    """A fixed-point FFT of `size` 16-bit samples, scaled as numpy.fft.rfft is. Each result is reused by the next."""

    def __init__(self, size: int, window: "str | None" = None) -> None:
        self._size = choice("size", whole("size", size, 16, 4096), [16 << shift for shift in range(9)])
        self._sines, self._window = fft_tables(size, size)
        if choice("window", window, (None, "hann")) is None:
            ring.clear(self._window, size, 32768)
        self._stream = Stream(size, size, size)
        self._values = zeros("i", size + 2)
        self._bins = wrap((size // 2 + 1, 2))
        self._magnitudes = wrap((size // 2 + 1,), "float32", self._bins.data[: 2 * size + 4])
        self._plan = plan(self._bins, [(1, 1)])

    def transform(self, pcm: "Buffer") -> Tensor:
        """The real and imaginary parts of bins 0 to size / 2."""
        exponent = self._run(pcm)
        store(self._bins.data, self._plan, self._values, 0, self._size + 2, exponent, 0, 0, 1)
        return self._bins

    def magnitudes(self, pcm: "Buffer") -> Tensor:
        """The magnitudes of bins 0 to size / 2."""
        exponent = self._run(pcm)
        fft.magnitudes(self._values, 0, self._size // 2 + 1)
        store(self._magnitudes.data, self._plan, self._values, 0, self._size // 2 + 1, exponent, 0, 0, 1)
        return self._magnitudes

    def _run(self, pcm: "Buffer") -> int:
        nbytes = self._stream.size(pcm)
        if nbytes != 2 * self._size:
            raise ValueError("the buffer has %d bytes: expected %d 16-bit samples" % (nbytes, self._size))
        self._stream.push(pcm, 0, nbytes)
        self._stream.gather(self._values, self._size)
        exponent: int = fft.prepare(self._values, self._window, self._size, self._size)
        fft.transform(self._values, self._sines, self._size)
        return exponent
