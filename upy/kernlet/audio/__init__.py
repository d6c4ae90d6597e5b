"""From a microphone's samples to a model's input."""

from kernlet import _frontend, _use
from kernlet._frontend import whole, zeros
from kernlet._frontend.buffers import Chunks
from kernlet._frontend.stream import Stream
from kernlet._kernels import moments, ring
from kernlet._kernels.store import store
from kernlet._tensor import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from kernlet.audio._detector import Detector
    from kernlet.audio._fft import FFT

__all__ = ["FFT", "Detector", "Frontend", "features"]

_PRESETS = ("micro_speech", "mlperf_kws", "log_mel", "mfcc")


def _settle(target: "Any", preset: "Any", given: "dict[str, Any]") -> "tuple[Any, dict[str, Any], Any]":
    """The tensor to fill, the complete settings, and what turns frames into features."""
    given = dict(preset if isinstance(preset, dict) else {"kind": preset}, **given)
    tensor, settings = _frontend.settle(target, given, _PRESETS)
    whole("rate", settings["rate"], 1000, 192000)
    whole("window", settings["window"], 16, 4096)
    whole("hop", settings["hop"], 1, 65536)
    if settings["kind"] == "micro_speech":
        return tensor, settings, _use("audio._micro_speech").MicroSpeech(settings)
    return tensor, settings, _use("audio._mel").Mel(settings)


class Frontend:
    """Keeps the features of the latest frames of a stream of samples, for a model or a Tensor."""

    def __init__(
        self,
        target: "Any",
        preset: "Any" = None,
        *,
        bits: int = 16,
        gain: float = 1,
        remove_dc: bool = False,
        **settings: "Any",
    ) -> None:
        if target is None:
            raise TypeError("expected a model or a Tensor to fill, got None")
        self._start(_settle(target, preset, settings), bits, gain, remove_dc)
        _frontend.hold(self._tensor)

    def _start(self, settled: "Any", bits: int = 16, gain: float = 1, remove_dc: bool = False) -> None:
        tensor, settings, recipe = settled
        width = _frontend.choice("bits", bits, (16, 32)) // 8
        gain = _frontend.fixed(_frontend.ratio("gain", gain, 0.01, 127), 8)
        if settings["frames"] is None:
            settings["frames"] = max(1, tensor.size // recipe.columns)
        self._frames = whole("frames", settings["frames"], 1, 1 << 22)
        self._row_step, self._column_step = _frontend.steps(tensor, settings, self._frames, recipe.columns)
        self.settings: dict[str, Any] = settings
        self._tensor, self._data = tensor, tensor.data
        self._plan = recipe.plan(tensor)
        self._recipe = recipe
        self._window = settings["window"]
        self._stream = Stream(self._window, self._window, settings["hop"], width, gain, remove_dc)
        self._rows = zeros("h", self._frames * recipe.bands)
        self._peaks = zeros("h", self._frames)
        self.reset()

    def reset(self) -> None:
        """Forget all that was heard."""
        self._stream.reset()
        self._recipe.reset()
        for index in range(len(self._rows)):
            self._rows[index] = self._recipe.silence
        for index in range(self._frames):
            self._peaks[index] = 0
        self._oldest = 0

    def feed(self, chunk: "Any", nbytes: "int | None" = None) -> int:
        """Take a buffer of samples, or its first `nbytes` bytes. Returns the number of frames that they completed."""
        end = self._stream.size(chunk, nbytes)
        at = frames = 0
        while at < end:
            at = self._push(chunk, at, end)
            frames += self._stream.signalled
        return frames

    def _push(self, chunk: "Any", at: int, end: int) -> int:
        at = self._stream.push(chunk, at, end)
        if self._stream.signalled:
            recipe, row = self._recipe, self._oldest
            self._peaks[row] = self._stream.gather(recipe.values, self._window)
            recipe.analyse(self._rows, row * recipe.bands)
            self._oldest = (row + 1) % self._frames
        return at

    def fill(self) -> None:
        """Write the latest frames' features into the input, oldest first."""
        recipe, rows = self._recipe, self._rows
        values, bands, columns = recipe.values, recipe.bands, recipe.columns
        recipe.begin(self._peaks)
        for index in range(self._frames):
            ring.gather(values, rows, len(rows), (self._oldest + index) % self._frames * bands, 1, bands)
            first = recipe.finish()
            store(self._data, self._plan, values, first, columns, 0, 0, index * self._row_step, self._column_step)

    @property
    def rms(self) -> int:
        """The RMS of the latest frame's worth of samples, after the gain. Full scale is 32768."""
        return self._level(0)

    @property
    def peak(self) -> int:
        """The largest magnitude among the same samples."""
        return self._level(2)

    def _level(self, index: int) -> int:
        values = self._recipe.values
        self._stream.gather(values, self._window)
        moments.measure(values, values, self._window)
        exponent = values[index + 1]
        return int(values[index] << exponent if exponent >= 0 else (values[index] >> -1 - exponent) + 1 >> 1)


def _result(samples: int, preset: "Any", model: "Any", given: "dict[str, Any]") -> "tuple[Tensor, dict[str, Any], Any]":
    """As _settle(), with a new Tensor for the features of a clip."""
    like, settings, recipe = _settle(model, preset, given)
    window, hop = settings["window"], settings["hop"]
    heard = (samples - window) // hop + 1
    if settings["frames"] is None:
        if like is None and heard < 1:
            raise ValueError("the clip has %d samples: expected at least a window of %d" % (samples, window))
        settings["frames"] = heard if like is None else max(1, like.size // recipe.columns)
    frames = whole("frames", settings["frames"], 1, 1 << 22)
    if heard > frames:
        raise ValueError(
            "the clip has %d samples, and %d frames hold at most %d" % (samples, frames, window + hop * frames - 1)
        )
    if like is not None:
        return Tensor(like.shape, like.dtype, None, like.layout, like.scale, like.zero_point), settings, recipe
    settings["transposed"] = bool(settings["transposed"])
    return (
        recipe.tensor((recipe.columns, frames) if settings["transposed"] else (frames, recipe.columns)),
        settings,
        recipe,
    )


def features(pcm: "Any", preset: "Any" = None, model: "Any" = None, **settings: "Any") -> Tensor:
    """The features of a whole buffer of 16-bit samples: [frames, features], or as the input of `model` would be."""
    size = Chunks(2).size(pcm)
    if size > 2 * len(pcm):  # A numpy array with a second axis
        raise ValueError("the buffer's shape is %s: expected one channel" % (pcm.shape,))
    if size % 2:
        raise ValueError("the buffer has %d bytes: expected whole 16-bit samples" % size)
    result, settings, recipe = _result(size // 2, preset, model, settings)
    frontend = object.__new__(Frontend)
    frontend._start((result, settings, recipe))
    needed = settings["window"] + settings["hop"] * (settings["frames"] - 1)
    frontend.feed(pcm)
    silence = bytes(256)
    for at in range(size, 2 * needed, 256):
        frontend.feed(silence, min(256, 2 * needed - at))
    frontend.fill()
    return result


def __getattr__(name: str) -> object:
    if name not in ("Detector", "FFT"):
        raise AttributeError("module 'kernlet.audio' has no attribute '%s'" % name)
    return getattr(_use("audio._fft") if name == "FFT" else _use("audio._detector"), name)
