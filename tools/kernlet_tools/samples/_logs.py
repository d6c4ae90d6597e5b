"""Reads a motion sensor's log: a table with a reading in each row. docs/logs.md gives the rules."""

import math
import re
from itertools import groupby
from pathlib import Path

import numpy as np

from kernlet_tools.errors import KernletError
from kernlet_tools.frontends.motion import GRAVITY, LogFormat
from kernlet_tools.samples._batch import Reading, Samples, TooShort
from kernlet_tools.samples._score import plain
from kernlet_tools.samples._table import Table
from kernlet_tools.samples.clock import Clock, agree, names_time, read_time

_MOST_FILLED = 2  # readings in a row; after a longer gap, windows start afresh
_UNIT_IN_NAME = re.compile(r"[ _(\[]+(g|mg|counts|m/s(?:\^?2|²)|m/s/s)[)\]]?$")
_GYROSCOPE = re.compile(r"g_?[xyz]|.*(gyr|deg|dps|rad/s|°/s).*")


def read_log(path: Path, reading: Reading) -> Samples:
    table = Table.read(path, reading)
    _drop_untimed_ends(table, reading)
    columns, label_column, clock = _choose_columns(table, reading)
    counts = _counts(table.numbers(columns), [table.name(column) for column in columns], reading)
    missing, ratio = _timing(clock, table, reading)
    labels, lines = table.labels(label_column), np.array([line for line, _ in table.rows])
    window, hop = (reading.frontend.settings[name] for name in ("window", "hop"))

    stretches = np.cumsum([0, *(missing > _MOST_FILLED)])
    places = np.cumsum([0, *(1 + np.where(missing > _MOST_FILLED, 0, missing))])
    parts = []
    for _, run in groupby(range(len(labels)), lambda row: (stretches[row], plain(labels[row] or ""))):
        rows = list(run)
        grid = np.arange(places[rows[0]], places[rows[-1]] + 1)
        readings = np.column_stack([np.interp(grid, places[rows], axis) for axis in counts[rows].T])
        readings = _resample(readings, ratio) if ratio != 1 else readings
        if len(readings) < window:
            reading.note(f"left out runs of readings that are shorter than a window of {window}")
            continue
        batch = reading.frontend.windows(np.clip(np.rint(readings), -32768, 32767).astype(np.int16))
        firsts = np.searchsorted(places[rows], grid[0] + np.arange(len(batch)) * hop * ratio, side="right") - 1
        parts.append(Samples([f":{line}" for line in lines[rows][firsts]], [batch], [labels[rows[0]]] * len(batch)))
    if not parts:
        raise TooShort(f"a window takes {window} rows with one label and no gap, and it has no run that long")
    return Samples.join(parts)


def _drop_untimed_ends(table: Table, reading: Reading) -> None:
    """A spreadsheet may have a row of units under its header, or one of totals at its end."""
    for column in range(len(table.header or ())):
        for end, next_to_it in ((0, 1), (-1, -2)):
            if names_time(table.name(column)) and len(table.rows) > 2:
                (line, cells), (_, others) = table.rows[end], table.rows[next_to_it]
                if cells[column] and math.isnan(read_time(cells[column])) and math.isfinite(read_time(others[column])):
                    reading.note(f"line {line} has {cells[column]!r} for a time, and was left out")
                    table.drop(end)


def _choose_columns(table: Table, reading: Reading) -> tuple[list[int], int | None, Clock | None]:
    """The columns of the axes and of the labels, and the best column of times."""
    axes, wanted = reading.frontend.settings["axes"], reading.frontend.log.columns
    every = range(len(table.rows[0][1]))
    clocks = {
        column: clock
        for column in every
        if column != table.label_column and (clock := Clock.read(table.name(column), table.cells(column)))
    }
    if wanted and (table.header or all(name.isdecimal() for name in wanted)):
        columns, label = [_find(name, table) for name in wanted], table.label_column
    else:
        # A column that merely rises is an axis, unless there are columns to spare.
        named = {column for column, clock in clocks.items() if clock.named}
        spare = named | {column for column in every if names_time(table.name(column)) and column not in clocks}
        for times in (named, spare, spare | clocks.keys() & {0}, spare | clocks.keys()):
            columns, label = table.value_columns([axes], times)
            if len(columns) <= axes:
                break
        if len(columns) != axes:
            example = "+".join(table.name(column) or str(column + 1) for column in columns[:axes])
            advice = f"Choose with the motion front end's setting `columns`, as in columns={example}"
            raise table.wrong_width(columns, [axes], advice if len(columns) > axes else "Set `axes` if that is right")
        if wanted:
            reading.note(f"it has no header, so its columns are taken for {', '.join(wanted)} in that order")
        table.check_names(columns, label, reading)
    unused = [clock for column, clock in clocks.items() if column not in columns]
    if not unused and len(table.rows) > 1:
        for column in set(every) - set(columns):
            if names_time(name := table.name(column)):
                odd = [
                    (line, cells[column]) for line, cells in table.rows if not math.isfinite(read_time(cells[column]))
                ]
                why = f"line {odd[0][0]} has {odd[0][1]!r}" if odd else "they do not rise"
                reading.note(f"the column {name!r} gives no usable times, since {why}: rate and gaps are unchecked")
    return columns, label, min(unused, key=lambda clock: (clock.counts, not clock.named), default=None)


def _find(wanted: str, table: Table) -> int:
    """A column by its name, with or without its unit, or by its number from 1."""
    header = table.header or []
    names = [re.sub(r"\s*[(\[].*", "", name) for name in header]
    for known in (header, names):
        if known.count(wanted.lower()) > 1:
            raise KernletError(f"several columns are named {wanted!r}: give `columns` their numbers, counted from 1")
        if wanted.lower() in known:
            return known.index(wanted.lower())
    width = len(table.rows[0][1])
    if wanted.isdecimal() and 1 <= int(wanted) <= width:
        return int(wanted) - 1
    raise KernletError(f"`columns` asks for {wanted!r}, but its columns are {', '.join(header) or f'1 to {width}'}")


def _counts(values: np.ndarray, names: list[str], reading: Reading) -> np.ndarray:
    """The values as the sensor itself would have given them."""
    log: LogFormat = reading.frontend.log
    stated = [match and re.sub("m/s.*", "m/s2", match[1]) for match in map(_UNIT_IN_NAME.search, names)]
    if log.per_g is None and (said := next((unit for unit in stated if unit in GRAVITY), None)):
        remedy = f"its header says {said}: set per_g in --frontend, to the sensor's counts in 1 g"
        if (values != np.rint(values)).any():
            raise KernletError(remedy)
        reading.note(f"its whole numbers were taken for counts, though {remedy}")
    units = [own if own and log.per_g else unit for own, unit in zip(stated, log.units, strict=True)]
    for name, own, unit in zip(names, stated, units, strict=True):
        if unit in GRAVITY and not own and _GYROSCOPE.fullmatch(name) and not all(map(_GYROSCOPE.fullmatch, names)):
            raise KernletError(
                f"{name!r} looks like a gyroscope's, which is not in {unit}: give a unit for each axis, with the "
                "gyroscope's counts in its unit as a number, as in units=g:g:g:131:131:131"
            )
    raw = values[:, [unit == "counts" for unit in units]]
    if (wrong := (raw != np.rint(raw)) | (raw < -32768) | (raw > 32767)).any():
        raise KernletError(
            f"it holds {raw[wrong][0]:g}, but the motion front end takes the sensor's own int16 counts. Say what the "
            "log holds in --frontend, as in units=g,per_g=16384 or units=m/s2,per_g=16384, where per_g is the "
            "sensor's counts in 1 g"
        )
    counts = np.rint(values * [log.factor(unit) for unit in units])
    shown = ":".join(dict.fromkeys(map(str, units)))
    if (beyond := np.mean(np.abs(counts) > 32768)) > 0.1:
        raise KernletError(
            f"read with units={shown}, {beyond:.0%} of its values are beyond the sensor's range, up to "
            f"{np.abs(counts).max():g} counts: check `per_g`, and `units` or the header. Counts take units=counts"
        )
    if beyond:
        reading.note(f"{beyond:.1%} of its values are beyond the sensor's range, and were clipped as it would")
    if log.per_g and len(names) >= 3:
        pull = float(np.linalg.norm(counts[:, :3].mean(axis=0))) / log.per_g
        if pull > 5 or abs(pull * GRAVITY["m/s2"] - 1) < 0.1 or abs(pull * GRAVITY["mg"] - 1) < 0.1:
            reading.note(f"read with units={shown}, gravity comes to {pull:.2g} g: check `units` and `per_g`")
    return np.clip(counts, -32768, 32767)


def _timing(clock: Clock | None, table: Table, reading: Reading) -> tuple[np.ndarray, float]:
    """The readings that are missing after each row, and the log's rate over the model's."""
    missing, ratio = np.zeros(len(table.rows) - 1), 1.0
    if clock and clock.falls:
        raise KernletError("its times fall from row to row: sort it with the oldest reading first")
    if clock:
        timing = clock.measure(reading.frontend.settings["rate"])
        missing, ratio = timing.missing, _ratio(timing.rate, clock, reading)
    missing[[row - 1 for row in table.restarts]] = np.inf
    for found, what, remedy in (
        ((missing > 0) & (missing <= _MOST_FILLED), "a reading or two are missing", "they were interpolated"),
        ((missing > _MOST_FILLED) & (missing < np.inf), "its times have a gap", "windows start afresh there"),
        (missing == np.inf, "the log starts again", "windows start afresh there"),
    ):
        if found.any():
            others = f" and at {found.sum() - 1} more place(s)" if found.sum() > 1 else ""
            reading.note(f"{what} before line {table.rows[found.argmax() + 1][0]}{others}: {remedy}")
    return missing, ratio


def _ratio(rate: float | None, clock: Clock, reading: Reading) -> float:
    wanted = reading.frontend.settings["rate"]
    if rate is None:
        if wanted and clock.named and not (agree(1, wanted) or agree(1000, wanted)):
            reading.note("its times rise by 1, so they were taken for row numbers: head them time_ms if they are ms")
        return 1
    if not wanted:
        reading.rate = reading.rate or rate
        if not agree(rate, reading.rate):
            reading.note(f"its rate is {rate:.4g} Hz and an earlier log's {reading.rate:.4g}: set `rate` to resample")
        return 1
    if agree(rate, wanted):
        return 1
    mismatch = f"its times give a rate of {rate:.4g} Hz, and the model takes {wanted:g} Hz"
    if not clock.named:
        reading.note(f"if the rising column holds times, {mismatch}: head it `time` to have the log resampled")
        return 1
    if rate < wanted / 4 or rate > (128 if clock.unit else 16) * wanted:
        raise KernletError(
            f"{mismatch}: record at that rate, or give the times' true unit in the header, as in time_ms"
        )
    reading.note(
        f"{mismatch}, so it was resampled" + f". It lacks all motion above {rate / 2:.4g} Hz" * (rate < wanted)
    )
    return rate / wanted


def _resample(readings: np.ndarray, ratio: float, lobes: int = 4) -> np.ndarray:
    """A reading for every `ratio` given, through a Lanczos filter that removes what the lower rate cannot hold."""
    places = np.arange(int((len(readings) - 1) / ratio + 1e-6) + 1) * ratio
    stretch = max(ratio, 1)
    total, weights = np.zeros((len(places), readings.shape[1])), np.zeros((len(places), 1))
    reach = math.ceil(lobes * stretch)
    for offset in range(1 - reach, reach + 1):
        sources = places.astype(int) + offset
        distance = (sources - places)[:, None] / stretch
        weight = np.sinc(distance) * np.sinc(distance / lobes) * (np.abs(distance) < lobes)
        total += weight * readings[np.clip(sources, 0, len(readings) - 1)]
        weights += weight
    return total / weights
