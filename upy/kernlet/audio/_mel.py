"""Log-mel and MFCC features, by the definitions of tf.signal. Frontend drives this and MicroSpeech alike."""

from array import array

from kernlet._frontend import choice, fixed, plan, ratios, whole, zeros
from kernlet._frontend.stream import cosines, fft_tables
from kernlet._kernels import fft, mel
from kernlet._tensor import Tensor, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlet._types import Settings

_LN_2 = 744261118  # In 2^30ths
# log2(1 + 2^(-k / 4)), in 2^14ths
_FLOOR_TABLE = (
    16384, 14425, 12641, 11030, 9584, 8296, 7156, 6152, 5274, 4510, 3848, 3276, 2784, 2362, 2002, 1695, 1433, 1211,
    1022, 862, 727, 613, 517, 435, 366, 309, 260, 219, 184, 155, 130, 110, 92, 78, 65, 55, 46, 39, 33, 27, 23, 19, 16,
    14, 12, 10, 8, 7, 6,
)  # fmt: skip


class Mel:
    silence = -32768

    def __init__(self, settings: "Settings") -> None:
        rate = settings["rate"]
        self._window = settings["window"]
        size = 16
        while size < self._window:
            size *= 2
        if settings["fft"] is None:
            settings["fft"] = size
        if settings["high"] is None:
            settings["high"] = rate // 2
        sizes = [size << shift for shift in range(9) if size << shift <= 4096]
        self.size = choice("fft", whole("fft", settings["fft"], 16, 4096), sizes)
        self.bands = self.columns = whole("bands", settings["bands"], 1, 128)
        low = whole("low", settings["low"], 0, rate // 2 - 1)
        high = whole("high", settings["high"], low + 1, rate // 2)
        self.power = whole("power", settings["power"], 1, 2)
        self.normalize = choice("normalize", settings["normalize"], (False, True))
        top, bottom = ratios(settings, "floor", 1, 0.99e-12, 1000)[0]
        self.floor = (_log2(top) - _log2(bottom) + 16384) >> 15
        self.sines, self.hann = fft_tables(self.size, self._window)
        self.values = zeros("i", self.size + 2)
        self.table = _band_table(rate, self.size, self.bands, low, high, self.values)
        self._first, self._end = self.table[0], self.values[0]
        self.floor_table = array("H", _FLOOR_TABLE)

        # What one unit of a finished value is worth
        unit = (_LN_2, 1 << 39)
        self.cosines: array[int] | None = None
        if "coefficients" in settings:
            self.columns = whole("coefficients", settings["coefficients"], 1, self.bands)
            self.cosines = cosines(4 * self.bands, 4 * self.bands, 16384)
            unit = (_LN_2 * _root((2 << 60) // self.bands), 1 << 75)
        top, bottom = ratios(settings, "mean", 1, -500, 500)[0]
        self.mean = fixed((top * unit[1], bottom * unit[0]), 0)
        top, bottom = ratios(settings, "std", 1, 1e-6, 1e6)[0]
        self._unit = (unit[0] * bottom, unit[1] * top)
        self._sums = zeros("i", 2 * self.bands)
        self._gain = 0

    def tensor(self, shape: "tuple[int, int]") -> Tensor:
        return wrap(shape)

    def plan(self, tensor: Tensor) -> "array[int]":
        return plan(tensor, [self._unit])

    def reset(self) -> None:
        pass

    def analyse(self, rows: "array[int]", at: int) -> None:
        values = self.values
        exponent = fft.prepare(values, self.hann, self.size, self._window) - 15
        fft.transform(values, self.sines, self.size)
        fft.magnitudes(values, self._first, self._end)
        fft.band_sums(self._sums, values, self.table, self.bands, self.power)
        mel.logarithms(rows, self._sums, self.bands, exponent * self.power, at)

    def begin(self, peaks: "array[int]") -> None:
        # Dividing the samples by their peak moves every logarithm alike, so it can wait until the window is known.
        if self.normalize:
            self._gain = self.power * ((15 << 10) - mel.log2(max(max(peaks), 1), 10)) >> 1

    def finish(self, values: "array[int]") -> int:
        if self.cosines is None:
            mel.add_floor(values, self.floor_table, self.bands, self._gain, self.floor, self.mean)
            return 0
        mel.add_floor(values, self.floor_table, self.bands, self._gain, self.floor, 0)
        mel.dct(values, self.cosines, self.bands, self.columns, self.mean)
        return self.bands


def _log2(x: int) -> int:
    """In 2^24ths."""
    shift = 0
    while x >> 30:
        x >>= 1
        shift += 1
    return int(mel.log2(x, 24)) + (shift << 24)


def _root(x: int) -> int:
    root = 1 << 32
    while (better := (root + x // root) >> 1) < root:
        root = better
    return root


def _band_table(rate: int, size: int, bands: int, low: int, high: int, places: "array[int]") -> "array[int]":
    """Triangles that are evenly spaced in log(700 + Hz), for fft.band_sums. `places` is scratch."""
    start, bins = _log2((700 + low) * size), size // 2 + 1
    mel.locate(places, bins, 700 * size, rate, start, _log2((700 + high) * size) - start, bands + 1)
    table = zeros("H", 2 * (bands + bins))  # A bin is in two bands at most.
    return table[: mel.triangles(table, places, bins, bands)]
