"""From a microphone's samples to a model's input."""

from kernlet import _use
from kernlet._frontend import choice, fixed, hold, ratio, settle, steps, whole, zeros
from kernlet._frontend.buffers import Chunks
from kernlet._frontend.stream import TRIES, Stream, interrupted
from kernlet._kernels import moments, ring
from kernlet._kernels.store import store
from kernlet._tensor import Tensor, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from kernlet._types import Buffer, Setting, Settings, Target
    from kernlet.audio._detector import Detector
    from kernlet.audio._fft import FFT
    from kernlet.audio._mel import Mel
    from kernlet.audio._micro_speech import MicroSpeech

    Preset = str | Settings | None
    Settled = tuple[Any, Settings, Mel | MicroSpeech]

__all__ = ["FFT", "Detector", "Frontend", "features"]

_PRESETS = ("micro_speech", "mlperf_kws", "log_mel", "mfcc")
_listed = False


def _settle(target: "Target | None", preset: "Preset", given: "Settings") -> "Settled":
    """The tensor to fill, the complete settings, and what turns frames into features."""
    given = dict(preset if isinstance(preset, dict) else {"kind": preset}, **given)
    tensor, settings = settle(target, given, _PRESETS)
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
        target: "Target",
        preset: "Preset" = None,
        *,
        bits: int = 16,
        gain: float = 1,
        remove_dc: bool = False,
        **settings: "Setting",
    ) -> None:
        if target is None:
            raise TypeError("expected a model or a Tensor to fill, got None")
        self._start(_settle(target, preset, settings), bits, gain, remove_dc)
        hold(self._tensor)

    def _start(self, settled: "Settled", bits: int = 16, gain: float = 1, remove_dc: bool = False) -> None:
        tensor, settings, recipe = settled
        width = choice("bits", bits, (16, 32)) // 8
        gain = fixed(ratio("gain", gain, 0.01, 127), 8)
        if settings["frames"] is None:
            settings["frames"] = max(1, tensor.size // recipe.columns)
        self._frames = whole("frames", settings["frames"], 1, 1 << 22)
        self._row_step, self._column_step = steps(tensor, settings, self._frames, recipe.columns)
        self.settings: Settings = settings
        self._tensor, self._data = tensor, tensor.data
        self._plan = recipe.plan(tensor)
        self._recipe = recipe
        self._window = settings["window"]
        self._stream = Stream(self._window, self._window, settings["hop"], width, gain, remove_dc)
        self._rows = zeros("h", self._frames * recipe.bands)
        self._peaks = zeros("h", self._frames)
        self._row = zeros("i", 2 * recipe.bands)  # fill()'s own scratch
        # Whether the recipe's scratch is in use. Scheduled callbacks run only at branches, and there is none in
        # that time, so only a hard interrupt or another thread can find it so.
        self._busy = False
        self.reset()

    def reset(self) -> None:
        """Forget all that was heard."""
        self._stream.reset()
        self._recipe.reset()
        ring.clear(self._rows, len(self._rows), self._recipe.silence)
        ring.clear(self._peaks, self._frames, 0)
        self._oldest = 0

    def feed(self, chunk: "Buffer", nbytes: "int | None" = None) -> int:
        """Take a buffer of samples, or its first `nbytes` bytes. Returns the number of frames that they completed."""
        end = self._stream.size(chunk, nbytes)
        at = frames = 0
        while at < end:
            at = self._push(chunk, at, end)
            frames += self._stream.signalled
        return frames

    def _push(self, chunk: "Buffer", at: int, end: int) -> int:
        if self._busy:
            raise interrupted()
        at = self._stream.push(chunk, at, end)
        if self._stream.signalled:
            self._busy = True
            try:
                self._analyse()
            finally:
                self._busy = False
        return at

    def _analyse(self) -> None:
        # Apart from _push(), since a frame of over 11 words is allocated, and that can search the heap.
        recipe, row = self._recipe, self._oldest
        self._peaks[row] = self._stream.gather(recipe.values, self._window)
        recipe.analyse(self._rows, row * recipe.bands)
        self._oldest = (row + 1) % self._frames

    def fill(self) -> None:
        """Write the latest frames' features into the input, oldest first."""
        for _ in range(TRIES):
            if not self._busy and self._fill():
                self._stream.spoil()  # for a fill() that this one has interrupted
                return
        raise interrupted()

    def _fill(self) -> bool:
        """Whether it stayed ahead of any callback's feed(), which overwrites the rows in the same order."""
        recipe, rows, stream = self._recipe, self._rows, self._stream
        values, bands, columns = self._row, recipe.bands, recipe.columns
        signals, oldest = stream.signals, self._oldest
        recipe.begin(self._peaks)
        for index in range(self._frames):
            ring.gather(values, rows, len(rows), (oldest + index) % self._frames * bands, 1, bands)
            first = recipe.finish(values)
            store(self._data, self._plan, values, first, columns, 0, 0, index * self._row_step, self._column_step)
            if stream.since(signals) > index:
                return False
        return True

    @property
    def rms(self) -> int:
        """The RMS of the latest frame's worth of samples, after the gain. Full scale is 32768."""
        return self._level(0)

    @property
    def peak(self) -> int:
        """The largest magnitude among the same samples."""
        return self._level(2)

    def _level(self, index: int) -> int:
        if self._busy:
            raise interrupted()
        values = self._recipe.values
        self._busy = True
        try:
            self._stream.gather(values, self._window)
            moments.measure(values, values, self._window)
            value, exponent = values[index], values[index + 1]
        finally:
            self._busy = False
        return value << exponent if exponent >= 0 else (value >> -1 - exponent) + 1 >> 1


def _result(samples: int, preset: "Preset", model: "Target | None", given: "Settings") -> "Settled":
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
        return wrap(like.shape, like.dtype, None, like.layout, like.scale, like.zero_point), settings, recipe
    settings["transposed"] = bool(settings["transposed"])
    return (
        recipe.tensor((recipe.columns, frames) if settings["transposed"] else (frames, recipe.columns)),
        settings,
        recipe,
    )


def features(pcm: "Buffer", preset: "Preset" = None, model: "Target | None" = None, **settings: "Setting") -> Tensor:
    """The features of a whole buffer of 16-bit samples: [frames, features], or as the input of `model` would be."""
    size = Chunks(2).size(pcm)
    if size > 2 * len(pcm):  # A numpy array with a second axis
        raise ValueError("the buffer's shape is %s: expected one channel" % (memoryview(pcm).shape,))  # type: ignore[attr-defined]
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
    # For dir() and Tab, MicroPython asks for every string that it knows, a newline among the first.
    global _listed
    _listed = _listed or name == "\n"
    if name not in ("Detector", "FFT"):
        raise AttributeError("module 'kernlet.audio' has no attribute '%s'" % name)
    if _listed:  # It may only be being listed, so its module waits for a call.
        return lambda *arguments, **options: _load(name)(*arguments, **options)
    return _load(name)


def _load(name: str) -> "Any":
    loaded = globals()[name] = _use("audio._fft").FFT if name == "FFT" else _use("audio._detector").Detector
    return loaded
