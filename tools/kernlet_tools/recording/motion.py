"""Readings that a board prints a line each, saved as CSV."""

import math
import re
from typing import BinaryIO

import numpy as np

from kernlet_tools.recording.summary import Summary
from kernlet_tools.samples.clock import Clock, agree, read_time, time_unit

_CELL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|\d+:\d\d:\d\d(\.\d+)?", re.IGNORECASE | re.ASCII)
_NAME = re.compile(r"""["']?([^\W\d]\w*)["']?\s*[:=]\s*""")
_BRACKET = re.compile(r"array\('\w', |[()\[\]{}]")
_HEADING = re.compile(r"[^\W\d][\w ()\[\]/^.-]*")


def _split(line: str) -> tuple[list[str], list[str]]:
    """The names and cells of `1,2`, `1 2`, `0 (1, 2)`, `x:1 y:2` or `{'x': 1, 'y': 2}`."""
    names, bare = _NAME.findall(line), _NAME.sub("", line).strip(",; ")
    cells = _BRACKET.sub(" ", bare).replace(",", " ").split()
    if not (_BRACKET.search(bare) and cells and all(map(_CELL.fullmatch, cells))):
        cells = re.split(r"\s*[,;\t]\s*" if re.search("[,;\t]", bare) else r"\s+", bare)
    return names, cells


def _is_reading(names: list[str], cells: list[str]) -> bool:
    return all(map(_CELL.fullmatch, cells)) and (not names or len(names) == len(cells) > 1)


class Opening:
    """The lines before it is sure what a reading looks like. A script may first print a countdown, or an address."""

    def __init__(self) -> None:
        self.header: list[str] = []
        self.rows: list[tuple[list[str], float]] = []

    def add(self, line: str, now: float) -> bool:
        names, cells = _split(line)
        if not _is_reading(names, cells):
            # Only commas, or the axes' names, tell a header from a message.
            is_header = re.search("[,;\t]", line) or "xyz" in "".join(cell[-1:] for cell in cells).lower()
            if is_header and not names and all(map(_HEADING.fullmatch, cells)):
                self.header, self.rows = cells, []
                return True
            return False
        if self.rows and len(cells) != len(self.rows[0][0]):
            self.rows = []
        self.header = names or self.header
        self.rows.append((cells, now))
        return len(cells) > 1

    @property
    def is_sure(self) -> bool:
        width = len(self.rows[0][0]) if self.rows else -1
        return len(self.rows) >= (1 if width == len(self.header) else 10 if width == 1 else 3)


class MotionTake:
    def __init__(self, file: BinaryIO, opening: Opening, seconds: float | None, rate: float | None) -> None:
        self._file, self._limit, self._rate = file, seconds or math.inf, rate
        self._width = len(opening.rows[0][0])
        self._header = opening.header if len(opening.header) == self._width else []
        units = [(column, unit) for column, name in enumerate(self._header) if (unit := time_unit(name))]
        self._time = units[0] if units else None
        self._rows: list[list[str]] = []
        self._first = self._last = opening.rows[0][1]
        self._damaged = 0
        self.seconds = 0.0
        self.is_full = False
        if self._header:
            self._write(self._header)
        for cells, now in opening.rows:
            self._add(cells, now)

    def add(self, line: str, now: float) -> bool:
        """False for a line that is only a message."""
        names, cells = _split(line)
        if _is_reading(names, cells) and len(cells) == self._width and names in ([], self._header):
            self._add(cells, now)
        elif cells == self._header:  # The board started again, and the header tells readers so
            self._write(cells)
        elif (
            "\ufffd" in line
            or 2 * sum(map(bool, map(_CELL.fullmatch, cells))) > len(cells)
            and (not names or set(names) & set(self._header))
        ):
            self._damaged += not self.is_full
        else:
            return False
        return True

    def _add(self, cells: list[str], now: float) -> None:
        if self._time and self._rows:
            column, unit = self._time
            seconds = self.seconds + max(0, read_time(cells[column]) - read_time(self._rows[-1][column])) * unit
        else:
            seconds = len(self._rows) / self._rate if self._rate else now - self._first
        self.is_full |= seconds >= self._limit - 1e-9
        if not self.is_full:
            self.seconds, self._last = seconds, now
            self._write(cells)
            self._rows.append(cells)

    def _write(self, cells: list[str]) -> None:
        if not self.is_full:
            self._file.write(",".join(cells).encode() + b"\n")

    def status(self) -> str:
        rate = f", {(len(self._rows) - 1) / self.seconds:.1f} Hz" if self.seconds else ""
        return f"{self.seconds:.1f} s, {len(self._rows):,} readings{rate}"

    def summary(self) -> Summary:
        count, span = len(self._rows), self._last - self._first
        columns = list(zip(*self._rows, strict=True))
        clocks = [Clock.read(name, cells) for name, cells in zip(self._header or [""], columns, strict=False)]
        # A first column that merely rises holds times if the others make whole sensors.
        spare = self._width > 1 and self._width % 3 > 0
        timed = [index for index, clock in enumerate(clocks) if clock and (clock.named or spare and not index)]
        clock = clocks[timed[0]] if timed else None
        timing = clock.measure(self._rate) if clock and not clock.falls else None
        if timing and timing.rate:
            result = Summary("motion", count, count / timing.rate, timing.rate, "board")
        else:
            result = Summary("motion", count, span, (count - 1) / span if span > 0.2 else None, "host")
        if timing:
            result.count_losses(timing.missing, np.arange(1, count) / (result.rate or math.inf), "readings")
        elif count > 1:
            result.warnings.append(
                "the lines hold no time, so lost readings cannot be seen: print time.ticks_ms() first"
            )
        if self._damaged:
            result.warnings.append(f"{self._damaged} line(s) came damaged, and were left out")
        if self._rate and result.rate and not agree(result.rate, self._rate):
            result.warnings.append(f"readings came at {result.rate:.1f} Hz, and not at the {self._rate:g} Hz of --rate")
        if count > 20 and all(len(set(cells)) == 1 for index, cells in enumerate(columns) if index not in timed):
            result.warnings.append("all readings are the same: check the sensor's wiring")
        return result
