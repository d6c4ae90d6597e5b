"""Runs a model on a stream of sound, and turns its scores into words."""

import time
from array import array

from micropython import const

from kernlet._frontend import choice, ratio, whole, zeros

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from kernlet._model import Model
    from kernlet._types import Buffer
    from kernlet.audio import Frontend

_FLOAT_ONE = const(4096)  # A float32 score is summed in 4096ths, since each float would be an allocation
_LIMITS = {"int8": (-128, 127), "uint8": (0, 255), "int16": (-32768, 32767), "float32": (0, 0)}
_TICKS = const(0x3FFFFFFF)  # MicroPython's ticks wrap at 2^30


class Detector:
    """Reports a class when its mean score over the last `smoothing` inferences reaches `threshold`."""

    def __init__(
        self,
        model: "Model",
        frontend: "Frontend",
        *,
        threshold: float = 0.8,
        smoothing: int = 2,
        interval_ms: "int | None" = None,
        hold_off_ms: int = 1000,
        ignore: "str | int | Iterable[str | int] | None" = None,
        logits: "bool | None" = None,
    ) -> None:
        if frontend._data is not model.inputs[0].data:
            raise ValueError("the front end does not fill this model's input: make it with audio.Frontend(model)")
        self._model = model
        self._frontend = frontend
        self._output = output = model.outputs[0]
        if output.dtype not in _LIMITS:
            raise TypeError("the model's output is %s: expected int8, uint8, int16 or float32" % output.dtype)
        self._classes = output.size
        names: list[str | int] = list(model.labels or range(max(2, self._classes)))
        self._names = names[-self._classes :]  # A lone sigmoid scores the second of two classes
        if ignore is None:
            ignore = [name for name in names if str(name).strip("_").lower() in ("silence", "unknown")]
        ignore = [ignore] if isinstance(ignore, (str, int)) else ignore
        for name in ignore:
            if name not in names:
                raise ValueError("ignore has %r, but the model's classes are %s" % (name, names))
        self._wanted = bytes([name not in ignore for name in self._names])

        self._smoothing = whole("smoothing", smoothing, 1, 100)
        top, bottom = ratio("threshold", threshold, -1000, 1000)
        self._scale = self._prepare_softmax(choice("logits", logits, (None, False, True)), 0 < top < bottom) / smoothing
        self._threshold = int(top / bottom / self._scale + 0.999)
        self._history = zeros("i", smoothing * self._classes)

        # Time is counted in samples.
        settings = frontend.settings
        self._rate, self._hop = settings["rate"], settings["hop"]
        span = settings["frames"] * self._hop
        if interval_ms is None:
            self._interval = max(self._hop, min(span, self._rate // 4))
        else:
            self._interval = max(self._hop, whole("interval_ms", interval_ms, 1, 60_000) * self._rate // 1000)
        self._hold_off = whole("hold_off_ms", hold_off_ms, 0, 600_000) * self._rate // 1000
        self._span = span
        self.overruns = 0
        self._restart()

    def _prepare_softmax(self, logits: "bool | None", wants_probabilities: bool) -> float:
        """Settles whether the scores are logits, or may turn out to be. Returns what a step in the history is worth."""
        output = self._output
        step = 1 / _FLOAT_ONE if output.dtype == "float32" else output.scale
        lowest, highest = _LIMITS[output.dtype]
        self._watching = logits is None and wants_probabilities
        if self._watching and highest:
            # No converter gives probabilities such a range.
            logits = output.zero_point not in (0, lowest) or (highest - output.zero_point) * step > 2.1
        self._logits = bool(logits)
        self._powers = int(array("f", (step * 48408812,))[0]) or 1  # A step of a logit, in 2^-25ths of a doubling
        step = 1 / _FLOAT_ONE if logits else step
        self._one = round(1 / step)
        return step

    def reset(self) -> None:
        """Start afresh, as after a pause in listening. The front end and the model are reset too."""
        self._frontend.reset()
        self._model.reset()
        self._restart()

    def _restart(self) -> None:
        for index in range(len(self._history)):
            self._history[index] = 0
        self._until_due = self._span
        self._quiet = self._slot = self._best = self._lag = 0
        self._fed_at = -1

    @property
    def score(self) -> float:
        """The best smoothed score at the last inference, among the classes that are not ignored."""
        return float(self._best * self._scale)

    def feed(self, chunk: "Buffer", nbytes: "int | None" = None) -> "str | int | None":
        """Take samples, and run the model whenever it is due. Returns the label that was heard, or None."""
        end = self._arrive(chunk, nbytes)
        at = 0
        word = None
        while at < end:
            at = self._push(chunk, at, end)
            if self._until_due <= 0:
                self._until_due += self._interval
                self._frontend.fill()
                self._model.invoke()
                if (heard := self.decide()) is not None:
                    word = heard
        return word

    def listen(self, chunk: "Buffer", nbytes: "int | None" = None) -> bool:
        """Take samples without running the model. If this is true, fill(), run the model and call decide()."""
        end = self._arrive(chunk, nbytes)
        at = 0
        while at < end:
            at = self._push(chunk, at, end)
        due = self._until_due <= 0
        while self._until_due <= 0:
            self._until_due += self._interval
        return due

    def decide(self) -> "str | int | None":
        """Take in the model's output. Returns the label that was heard, or None."""
        history, classes = self._history, self._classes
        start, margin = self._slot * classes, (self._one >> 6) + 1
        for index in range(classes):
            score = history[start + index] = self._read(index)
            if self._watching and not -margin <= score <= self._one + margin:
                self._logits = True
        if self._logits:
            self._softmax(start, start + classes)
        best = -1
        for index in range(classes):
            total = 0
            for slot in range(self._smoothing):
                total += history[slot * classes + index]
            if self._wanted[index] and (best < 0 or total > self._best):
                best, self._best = index, total
        self._slot = (self._slot + 1) % self._smoothing
        if best < 0 or self._quiet or self._best < self._threshold:
            return None
        self._quiet = self._hold_off
        return self._names[best]

    def _softmax(self, start: int, end: int) -> None:
        """Makes probabilities of logits in the history. A lone one is set against 0, which gives its sigmoid."""
        history = self._history
        lone = end - start == 1
        highest = 0 if lone else history[start]
        for index in range(start, end):
            highest = max(highest, history[index])
        total = self._exp(highest) if lone else 0
        for index in range(start, end):
            history[index] = self._exp(highest - history[index])
            total += history[index]
        for index in range(start, end):
            history[index] = (history[index] * self._one + (total >> 1)) // total

    def _exp(self, below: int) -> int:
        """Of a logit that is so many steps below 0, in 2^13ths. A cubic gives the fraction of a halving."""
        if below > (14 << 25) // self._powers:
            return 0
        halvings = below * self._powers >> 13
        x = halvings & 4095
        return 16384 - (x * (11328 - (x * (3782 - (x * 646 >> 12)) >> 12)) >> 12) >> (halvings >> 12) + 1

    def _push(self, chunk: "Buffer", at: int, end: int) -> int:
        at = self._frontend._push(chunk, at, end)
        if self._frontend._stream.signalled:
            self._until_due -= self._hop
            self._quiet = max(0, self._quiet - self._hop)
        return at

    def _arrive(self, chunk: "Buffer", nbytes: "int | None") -> int:
        """Counts an overrun whenever the clock has got a whole interval ahead of the sound."""
        stream = self._frontend._stream
        end = stream.size(chunk, nbytes)
        now: int = time.ticks_ms()  # type: ignore[assignment]
        if self._fed_at >= 0:
            samples = end // stream.itemsize
            elapsed = min(now - self._fed_at & _TICKS, 50_000) * (self._rate // 10) // 100
            # A 32nd is forgiven: a microphone's clock is never exactly the rate that was asked for.
            self._lag = max(0, self._lag + elapsed - samples - (elapsed >> 5))
            if self._lag > self._interval:
                self.overruns += 1
                self._lag = 0
        self._fed_at = now
        return end

    def _read(self, index: int) -> int:
        """A score in the output's steps, counted from 0."""
        output = self._output
        data = output.data
        if output.dtype == "float32":
            top, second = data[4 * index + 3], data[4 * index + 2]
            shift = 138 - ((top & 127) << 1 | second >> 7)
            value: int = (second | 128) << 16 | data[4 * index + 1] << 8 | data[4 * index]
            value = value >> min(shift, 24) if shift >= 2 else 1 << 22  # It saturates at 1024.
            return -value if top & 128 else value
        if output.dtype == "int16":
            value = ((data[2 * index + 1] ^ 128) << 8 | data[2 * index]) - 32768
        else:
            value = (data[index] ^ 128) - 128 if output.dtype == "int8" else data[index]
        return value - int(output.zero_point)
