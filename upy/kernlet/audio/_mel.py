"""Log-mel and MFCC features, by the definitions of tf.signal. Frontend drives this and MicroSpeech alike."""

from array import array

from kernlet._frontend import choice, fixed, plan, ratios, whole, zeros
from kernlet._frontend.stream import cosines, fft_tables
from kernlet._kernels import fft, mel
from kernlet._tensor import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LN_2 = 744261118  # In 2^30ths


class Mel:
    silence = -32768

    def __init__(self, settings: "dict[str, Any]") -> None:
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
        self.table, self._first, self._end = _band_table(rate, self.size, self.bands, low, high)
        self.floor_table = _floor_table()

        # What one unit of a finished value is worth
        unit = (_LN_2, 1 << 39)
        self.cosines: Any = None
        if "coefficients" in settings:
            self.columns = whole("coefficients", settings["coefficients"], 1, self.bands)
            self.cosines = array("h", cosines(4 * self.bands, 4 * self.bands, 16384))
            unit = (_LN_2 * _root((2 << 60) // self.bands), 1 << 75)
        top, bottom = ratios(settings, "mean", 1, -500, 500)[0]
        self.mean = fixed((top * unit[1], bottom * unit[0]), 0)
        top, bottom = ratios(settings, "std", 1, 1e-6, 1e6)[0]
        self._unit = (unit[0] * bottom, unit[1] * top)
        self.values = zeros("i", max(self.size + 2, 2 * self.bands))
        self._sums = zeros("i", 2 * self.bands)
        self._gain = 0

    def tensor(self, shape: "tuple[int, int]") -> Tensor:
        return Tensor(shape)

    def plan(self, tensor: Tensor) -> "Any":
        return plan(tensor, [self._unit])

    def reset(self) -> None:
        pass

    def analyse(self, rows: "Any", at: int) -> None:
        values = self.values
        exponent = fft.prepare(values, self.hann, self.size, self._window) - 15
        fft.transform(values, self.sines, self.size)
        fft.magnitudes(values, self._first, self._end)
        fft.band_sums(self._sums, values, self.table, self.bands, self.power)
        mel.logarithms(rows, self._sums, self.bands, exponent * self.power, at)

    def begin(self, peaks: "Any") -> None:
        # Dividing the samples by their peak moves every logarithm alike, so it can wait until the window is known.
        if self.normalize:
            self._gain = self.power * ((15 << 10) - mel.log2(max(max(peaks), 1), 10)) >> 1

    def finish(self) -> int:
        if self.cosines is None:
            mel.add_floor(self.values, self.floor_table, self.bands, self._gain, self.floor, self.mean)
            return 0
        mel.add_floor(self.values, self.floor_table, self.bands, self._gain, self.floor, 0)
        mel.dct(self.values, self.cosines, self.bands, self.columns, self.mean)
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


def _band_table(rate: int, size: int, bands: int, low: int, high: int) -> "tuple[Any, int, int]":
    """Triangles that are evenly spaced in log(700 + Hz), for fft.band_sums, and the range of the bins in them."""
    start = _log2((700 + low) * size)
    span = _log2((700 + high) * size) - start
    # Each bin's place, in 2^15ths of the spacing. Bin 0 is in no band.
    places = [-1] + [
        fixed(((_log2(700 * size + k * rate) - start) * (bands + 1), span), 15) for k in range(1, size // 2 + 1)
    ]
    table = array("H")
    first = end = 0
    for band in range(bands):
        centre = band + 1 << 15
        while first < len(places) and places[first] <= centre - 32768:
            first += 1
        end = max(end, first)
        while end < len(places) and places[end] < centre + 32768:
            end += 1
        table.extend(array("H", [first, end - first] + [32768 - abs(place - centre) for place in places[first:end]]))
    return table, table[0], end


def _floor_table() -> "Any":
    table = zeros("H", 49)
    fraction = 1 << 28
    for index in range(49):
        table[index] = (_log2((1 << 28) + fraction) - (28 << 24) + 512) >> 10
        fraction = fraction * 902905651 >> 30  # 2^(-1/4)
    return table
