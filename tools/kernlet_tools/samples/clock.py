"""What a log's times say: the rate of its readings, and where some are missing."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

TOLERANCE = 0.05  # Sensors' own clocks are a few percent off, and some offer 104 Hz for 100

_UNITS = {  # The words for a unit of time, and its length in seconds
    "s|secs?|seconds?": 1.0,
    "ms|msecs?|millis|milliseconds?": 1e-3,
    "[uµμ]s|usecs?|micros|microseconds?": 1e-6,
    "ns|nanos|nanoseconds?": 1e-9,
}
_TIME_WORDS = "|".join(["t|ts|.*time.*|.*stamp|ticks?|elapsed|epoch|clock|date|zeit.*|temps|tiempo|tempo", *_UNITS])
_TIME_OF_DAY = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")
_WORD = re.compile(r"[^\W\d_]+")
_USUAL_RATE = 100  # Hz, to choose a unit by where nothing else does


@dataclass(frozen=True)
class Clock:
    """A column of times."""

    ticks: np.ndarray
    unit: float | None  # The seconds in a tick, if the column says so
    named: bool  # Whether its name or its form shows it to hold times

    @classmethod
    def read(cls, name: str, cells: Sequence[str]) -> "Clock | None":
        """None unless the cells are times that run one way, apart from a few restarts."""
        named, unit = names_time(name), time_unit(name)
        ticks = np.array([read_time(cell) for cell in cells])
        if not (np.abs(ticks) < 1e20).all():
            return None
        ticks = ticks.round(9)
        if ":" in cells[0]:
            ticks, unit, named = np.unwrap(ticks, period=86400), 1.0, True
        steps = np.diff(ticks)
        rarer, usual = sorted((np.sum(steps > 0), np.sum(steps < 0)))
        if not usual or rarer > usual / 10 or not named and np.mean(steps > 0) < 0.9:
            return None
        return cls(ticks - ticks[0], unit, named)

    @property
    def counts(self) -> bool:
        """Whether it may just number the rows, which shows gaps but no rate."""
        return self.unit is None and bool(np.mean(np.diff(self.ticks) == 1) >= 0.9)

    @property
    def falls(self) -> bool:
        return bool(np.sign(np.diff(self.ticks)).sum() < 0)

    def measure(self, expected: float | None = None) -> "Timing":
        """`expected` is the rate in Hz that the readings should have."""
        steps = np.diff(self.ticks)

        def unit(period: float) -> float:
            usual = expected or _USUAL_RATE
            return self.unit or min(_UNITS.values(), key=lambda unit: abs(math.log(period * unit * usual)))

        # Long steps are gaps, unless readings are stamped in bursts or by a coarse clock. Then they come often.
        usual = float(np.median(steps))
        views = [_in_bursts(steps)]
        if usual > 0:
            often = np.sum(steps > 3 * usual) >= max(5, len(steps) / 40)
            views.insert(bool(often), (_evenly(steps, usual), 1))
        fitting = (view for view in views if expected and agree(view[0] * unit(view[0]) * expected, 1))
        period, burst = next(fitting, views[0])

        restarts = steps <= -period  # Less is jitter
        missing = np.where(restarts, np.inf, 0)
        starts = [0, *np.flatnonzero(restarts) + 1, len(self.ticks)]
        for start, end in zip(starts, starts[1:], strict=False):
            missing[start : end - 1] = _missing(self.ticks[start:end] / period, max(16, burst))
        return Timing(None if self.counts else 1 / (period * unit(period)), missing)


@dataclass(frozen=True)
class Timing:
    rate: float | None  # In Hz
    missing: np.ndarray  # The readings lost after each row but the last. Infinite where time goes back.


def names_time(name: str) -> bool:
    words = _WORD.findall(name.lower())
    return any(re.fullmatch(_TIME_WORDS, word) for word in words[:1]) or bool({"time", "timestamp"} & set(words))


def time_unit(name: str) -> float | None:
    """The seconds in the unit that a column's name gives."""
    words = _WORD.findall(name.lower()) if names_time(name) else []
    return next((_UNITS[each] for word in words for each in _UNITS if re.fullmatch(each, word)), None)


def read_time(cell: str) -> float:
    """A number, a time of day in seconds, or NaN."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        time = _TIME_OF_DAY.search(cell)
        parts = [float(part.replace(",", ".")) for part in time.groups("0")] if time else [math.nan] * 3
        return 3600 * parts[0] + 60 * parts[1] + parts[2]


def agree(rate: float, expected: float) -> bool:
    return abs(rate - expected) <= TOLERANCE * expected


def _evenly(steps: np.ndarray, usual: float) -> float:
    """The period. Lost readings must not count towards it, but all of a wide jitter must, to cancel out."""
    close = np.abs(steps - usual) <= usual / 8
    return float(steps[close if close.mean() >= 0.8 else (steps > -usual) & (steps <= 3 * usual)].mean())


def _in_bursts(steps: np.ndarray) -> tuple[float, int]:
    """The period, and the readings in a burst."""
    forward = steps[steps > 0]
    blocks = np.array_split(forward, min(len(forward), max(5, len(forward) // 256)))
    longest = float(np.median([block.max() for block in blocks]))
    first, last = np.flatnonzero(steps > longest / 2)[[0, -1]]  # A part of a burst would bias the mean
    whole = steps[first + 1 : last + 1]
    whole = whole[(whole >= 0) & (whole <= 1.5 * longest)]
    period = float(whole.mean()) if whole.any() else longest
    return period, math.ceil(longest / period)


def _missing(periods: np.ndarray, reach: int) -> np.ndarray:
    """A reading that is only late is followed by some that catch up. After a lost one, all are late."""
    lateness = np.pad(periods - np.arange(len(periods)), reach - 1, mode="edge")
    nearby = sliding_window_view(lateness, reach)
    jumps = nearby[reach:].min(axis=1) - nearby[:-reach].max(axis=1)
    return np.where(jumps > 0.6, np.minimum(np.rint(np.diff(periods) - 1), np.ceil(jumps - 0.1)), 0)
