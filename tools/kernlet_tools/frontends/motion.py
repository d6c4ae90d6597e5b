"""Whole recordings through the motion front end. A window is small, so its kernels run on the simulator."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from kernlet import motion

from kernlet_tools.frontends.target import Target

LOG_SETTINGS = ("units", "per_g", "columns")  # They describe files, so a board has no use for them
GRAVITY = {"g": 1.0, "mg": 1000.0, "m/s2": 9.80665}  # in each unit
_SPELLINGS = {"m/s^2": "m/s2", "m/s²": "m/s2"}


class Recordings:
    def __init__(self, settings: dict[str, Any], target: Target) -> None:
        self._target = target
        logged = {name: settings[name] for name in LOG_SETTINGS if settings.get(name) is not None}
        own = {name: value for name, value in settings.items() if name not in LOG_SETTINGS}
        if "columns" in logged:
            logged["columns"] = [name.strip() for each in _listed(logged["columns"]) for name in str(each).split("+")]
            own.setdefault("axes", len(logged["columns"]))
        self._board = motion.Frontend(target.tensor(), **own)
        self.settings = self._board.settings | logged
        self.log = LogFormat.of(self.settings)
        if self.settings["rate"] is not None and not _is_positive(self.settings["rate"]):
            raise ValueError(f"rate is {self.settings['rate']!r}: expected the readings in a second, as a number")

    def windows(self, readings: np.ndarray) -> np.ndarray:
        """The input for each whole window of [reading, axis] int16."""
        self._board.reset()
        ends = range(self.settings["window"], len(readings) + 1, self.settings["hop"])
        inputs = []
        for start, end in zip([0, *ends], ends, strict=False):
            self._board.feed(readings[start:end].astype("<i2").tobytes())
            inputs.append(np.frombuffer(bytes(self._board.fill().data), self._target.type.dtype))
        return np.stack(inputs).reshape(-1, *self._target.shape)


@dataclass(frozen=True)
class LogFormat:
    units: list[str | float]  # For each axis, a unit's name or the counts in its unit
    per_g: float | None
    columns: list[str] | None

    @classmethod
    def of(cls, settings: dict[str, Any]) -> "LogFormat":
        axes, per_g, columns = settings["axes"], settings.get("per_g"), settings.get("columns")
        units = [_SPELLINGS.get(unit, unit) for unit in _listed(settings.get("units", "counts"))]
        if len(units) not in (1, axes) or not all(unit in ("counts", *GRAVITY) or _is_positive(unit) for unit in units):
            raise ValueError(
                f"units is {settings['units']!r}: expected counts, g, mg, m/s2 or the counts in the log's unit, "
                f"once or for each of the {axes} axes"
            )
        if not _is_positive(per_g) and (per_g is not None or GRAVITY.keys() & units):
            raise ValueError(f"per_g is {per_g!r}: expected the sensor's counts in 1 g, as in per_g=16384")
        if columns and (len(columns) != axes or not all(columns) or len(set(columns)) != axes):
            raise ValueError(f"columns is {'+'.join(columns)}: expected {axes} different columns, one for each axis")
        return cls(units * (axes // len(units)), per_g, columns)

    def factor(self, unit: str | float) -> float:
        """The counts in one unit."""
        if not isinstance(unit, str):
            return unit
        return self.per_g / GRAVITY[unit] if self.per_g and unit in GRAVITY else 1


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _is_positive(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < math.inf
