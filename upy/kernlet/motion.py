"""From an accelerometer's or gyroscope's readings to a model's input."""

from array import array

from kernlet import _use
from kernlet._frontend import choice, fixed, hold, plan, ratio, ratios, settle, steps, whole, zeros
from kernlet._frontend.stream import TRIES, Stream, fft_tables, interrupted
from kernlet._kernels import moments
from kernlet._kernels.store import store
from kernlet._tensor import Tensor, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlet._types import Buffer, Setting, Settings, Target

__all__ = ["Frontend"]

_FEATURES = ("mean", "rms", "peak", "kurtosis", "bands")


class Frontend:
    """Cuts interleaved int16 readings into windows, and writes one or its features into a model's input or a Tensor."""

    def __init__(self, target: "Target | None" = None, *, byteorder: str = "little", **given: "Setting") -> None:
        tensor, settings = settle(target, given, ("motion",))
        self.settings = settings
        self._axes = axes = whole("axes", settings["axes"], 1, 32)
        features = settings["features"] or []
        self._features = [
            choice("a feature", name, _FEATURES) for name in (features if isinstance(features, list) else [features])
        ]
        settings["features"] = self._features or None
        if settings["window"] is None and tensor is not None and not features:
            settings["window"] = tensor.size // axes
        self._window = window = whole("window", settings["window"], 4 if features else 1, 4096)
        if settings["hop"] is None:
            settings["hop"] = max(1, window // 2)
        hop = whole("hop", settings["hop"], 1, 65536)
        self._center = choice("center", settings["center"], (False, True))
        means = ratios(settings, "mean", axes, -32768, 32768)
        self._means = array("i", [fixed(mean, 12) for mean in means])

        size = window
        self._bands = 0
        if "bands" in self._features:
            size = self._prepare_bands(settings)
        columns = sum(self._bands if name == "bands" else 1 for name in self._features)
        if tensor is None:
            settings["transposed"] = bool(settings["transposed"])
            tensor = wrap(
                (axes * columns,) if features else (axes, window) if settings["transposed"] else (window, axes)
            )
        if not features:
            self._row_step, self._axis_step = steps(tensor, settings, window, axes)
        elif [extent for extent in tensor.shape if extent != 1] not in ([axes * columns], [axes, columns]):
            if tensor.size != 1 or axes * columns != 1:
                raise ValueError(
                    "the input's shape is %s: expected %d features for each of %d axes" % (tensor.shape, columns, axes)
                )
        self._tensor = tensor

        # Gains: the kurtosis's, then each axis's for an amplitude and an energy. A Hann window keeps 3/8 of that.
        gains = [(window, 1)]
        for top, bottom in ratios(settings, "std", axes, 1e-6, 1e6):
            gains += ((bottom, top), (16 * bottom * bottom, 3 * window * size * top * top))
        self._plan = plan(tensor, gains)
        self._values = zeros("i", size + 2)
        self._results = zeros("i", 8)  # The RMS, peak, kurtosis and mean, each a value and an exponent
        self._sums = zeros("i", 2 * self._bands)
        swap = choice("byteorder", byteorder, ("little", "big")) == "big"
        # The ring has room for a hop more, so that a window stays whole until the next one is.
        self._stream = Stream((window + hop) * axes, window * axes, hop * axes, swap=swap)
        self._ready = self._filling = False
        hold(tensor)

    @property
    def tensor(self) -> Tensor:
        """What fill() writes. It may be exchanged for another that is just like it."""
        return self._tensor

    @tensor.setter
    def tensor(self, other: Tensor) -> None:
        forms = [isinstance(t, Tensor) and (t.shape, t.dtype, t.scale, t.zero_point) for t in (self._tensor, other)]
        if forms[0] != forms[1]:
            raise ValueError("expected a Tensor with the shape, dtype, scale and zero point %s" % (forms[0],))
        hold(other)
        self._tensor = other

    def _prepare_bands(self, settings: "Settings") -> int:
        """Makes the tables for the band energies, and returns the size of the FFT."""
        self._fft = _use("_kernels.fft")
        size = 4
        while size < self._window:
            size *= 2
        last = size // 2
        bands = settings["bands"]
        if isinstance(bands, list):
            top, bottom = ratio("rate", settings["rate"], 0.001, 1e6)
            hertz = ratios(settings, "bands", len(bands), 0, 1e6)
            if any(2 * edge * bottom > top * unit for edge, unit in hertz):
                raise ValueError("bands is %s: expected edges up to half the rate of %s Hz" % (bands, settings["rate"]))
            edges = [-(-edge * bottom * size // (unit * top)) for edge, unit in hertz]
            if hertz and 2 * hertz[-1][0] * bottom == top * hertz[-1][1]:
                edges[-1] = last + 1
            edges = [max(1, edge) for edge in edges]
        else:
            edges = [1 + last * band // bands for band in range(whole("bands", bands, 1, last) + 1)]
        self._bands = len(edges) - 1
        if self._bands < 1 or any(edges[band] >= edges[band + 1] for band in range(self._bands)):
            raise ValueError(
                "bands is %s: expected rising edges, with at least rate / %d Hz between them" % (bands, size)
            )
        self._table = array("H")
        for band in range(self._bands):
            bins = range(edges[band], edges[band + 1])
            # Every bin but the last stands for its mirror image too.
            self._table.extend(array("H", [bins[0], len(bins)] + [16384 if k == last else 32768 for k in bins]))
        self._sines, self._hann = fft_tables(size, self._window)
        return size

    def reset(self) -> None:
        """Forget all readings: the next byte starts a new window."""
        self._stream.reset()
        self._ready = False

    def feed(self, chunk: "Buffer", nbytes: "int | None" = None) -> int:
        """Take a buffer of readings, or its first `nbytes` bytes. Returns the number of windows that they completed."""
        end = self._stream.size(chunk, nbytes)
        at = windows = 0
        while at < end:
            at = self._stream.push(chunk, at, end)
            windows += self._stream.signalled
        if windows:
            self._ready = True
        return windows

    def fill(self) -> Tensor:
        """Write the latest whole window, or its features, into the input. Returns that."""
        if self._filling:
            raise interrupted()
        self._filling = True
        try:
            for _ in range(TRIES):
                signals = self._stream.signals
                if not self._ready:
                    raise ValueError("no window is complete: feed() %d readings first" % self._window)
                self._fill()
                # The window has stayed whole, unless a callback has completed the next one.
                if not self._stream.since(signals):
                    return self._tensor
        finally:
            self._filling = False
        raise interrupted()

    def _fill(self) -> None:
        values, window = self._values, self._window
        at = 0
        for axis in range(self._axes):
            self._stream.gather(values, window, self._axes, axis)
            mean = moments.average(values, window) if self._features or self._center else self._means[axis]
            moments.subtract(values, window, mean)
            if self._features:
                at = self._describe(axis, mean, at)
            else:
                data = self._tensor.data
                store(data, self._plan, values, 0, window, -12, 1 + 2 * axis, axis * self._axis_step, self._row_step)

    def _describe(self, axis: int, mean: int, at: int) -> int:
        """Writes one axis's features from `at` on, and returns where they end."""
        values, results, sums = self._values, self._results, self._sums
        data = self._tensor.data
        moments.measure(results, values, self._window)
        results[6] = mean - self._means[axis]
        if self._bands:
            size = len(values) - 2
            exponent = self._fft.prepare(values, self._hann, size, self._window) - 12
            self._fft.transform(values, self._sines, size)
            self._fft.magnitudes(values, 0, size // 2 + 1)
            self._fft.band_sums(sums, values, self._table, self._bands, 2)
        for name in self._features:
            if name == "bands":
                for band in range(self._bands):
                    store(data, self._plan, sums, 2 * band, 1, sums[2 * band + 1] + 2 * exponent, 2 + 2 * axis, at, 1)
                    at += 1
                continue
            if name == "kurtosis":
                store(data, self._plan, results, 4, 1, results[5], 0, at, 1)
            else:
                index = 0 if name == "rms" else 2 if name == "peak" else 6
                store(data, self._plan, results, index, 1, results[index + 1] - 12, 1 + 2 * axis, at, 1)
            at += 1
        return at
