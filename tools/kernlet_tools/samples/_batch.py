"""What the readers share: their result, and the way from real numbers to an input's elements."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from kernlet_sim.oracles import are_indices

from kernlet_tools import frontends
from kernlet_tools.errors import KernletError
from kernlet_tools.frontends.target import Target
from kernlet_tools.graph import INDEX, Type

_VALUES_AT_ONCE = 1 << 18  # Quantising takes several float64 copies
_MOST_NOTES = 10


class TooShort(KernletError):
    """A recording holds no whole window. Among others, it is only left out."""


@dataclass
class Samples:
    names: list[str]
    batches: list[np.ndarray]  # One for each input: [sample, *its shape], in its dtype
    labels: list[str | None]
    notes: list[str] = field(default_factory=list)  # Doubts that the user should hear of

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def numbered(cls, batches: list[np.ndarray], labels: Sequence[str | None] | None = None) -> "Samples":
        """A reader's result, in which a name is what follows the file's."""
        count = len(batches[0])
        if labels is not None and len(labels) != count:
            raise KernletError(f"it has {count} samples but {len(labels)} labels")
        names = [f"[{index}]" for index in range(count)] if count > 1 else [""]
        return cls(names, batches, [None] * count if labels is None else list(labels))

    @classmethod
    def join(cls, parts: Sequence["Samples"]) -> "Samples":
        if len(parts) == 1:
            return parts[0]
        return cls(
            [name for part in parts for name in part.names],
            [np.concatenate(batches) for batches in zip(*(part.batches for part in parts), strict=True)],
            [label for part in parts for label in part.labels],
        )


@dataclass
class Reading:
    """One call of read(): the model's side, and what was noticed on the way."""

    targets: list[Target]
    settings: dict[str, Any] | None
    notes: list[str] = field(default_factory=list)
    headers: dict[frozenset[str], list[str]] = field(default_factory=dict)  # The order in which columns first came
    path: Path = Path()  # The file being read
    rate: float | None = None  # That of the first log with times
    _values: int = 0
    _clipped: int = 0

    @property
    def kind(self) -> str | None:
        return self.settings["kind"] if self.settings else None

    @cached_property
    def frontend(self) -> Any:
        """The host's front end for the first input. Only pictures can do without settings."""
        return frontends.build(self.settings or {"kind": "image"}, self.targets[0])

    def note(self, text: str) -> None:
        self.notes.append(f"{self.path}: {text}")

    def elements(self, real: np.ndarray, target: Target) -> np.ndarray:
        """Real numbers as `target` stores them, unless they are clearly on another scale."""
        kind = INDEX if target.type == Type("int32", 1.0) else target.type  # Ids are exact, and never rounded.
        elements = np.empty(real.shape, kind.dtype)
        low, high = -np.inf, np.inf
        if kind.scale is not None:
            limits = np.iinfo(kind.dtype)
            low, high = ((limit - kind.zero_point) * kind.scale for limit in (limits.min, limits.max))
        far = clipped = 0
        distinct = np.empty(0)
        step = max(1, _VALUES_AT_ONCE // target.size)
        for first in range(0, len(real), step):
            part = real[first : first + step].astype(np.float64)
            with np.errstate(over="ignore"):
                held = kind.dtype if kind.scale is None else np.float32
                usable = are_indices(part) if kind == INDEX else np.isfinite(part.astype(held))
            if not usable.all():
                where = tuple(np.argwhere(~usable)[0])
                raise KernletError(
                    f"sample {first + where[0]} holds {part[where]}, which the model's input cannot take"
                )
            elements[first : first + step] = kind.elements(part)
            beyond = np.maximum(low - part, part - high)
            far += int(np.sum(beyond > high - low))
            clipped += int(np.sum(beyond > (kind.scale or 0)))
            distinct = np.union1d(distinct, part) if len(distinct) <= 16 else distinct
        if kind.scale is None:
            return elements
        ranges = f"run from {real.min():g} to {real.max():g}, and the model's input from {low:g} to {high:g}"
        if far > 0.05 * real.size:
            raise KernletError(
                f"its values {ranges}. They are read as real numbers: scale them as in training, "
                f"or save raw values as {kind.dtype} in a .npy file"
            )
        if int(elements.max()) - int(elements.min()) <= 2 and len(distinct) > 16:
            self.notes.append(f"values {ranges}, which hardly tells them apart: are they scaled as in training?")
        self._values += real.size
        self._clipped += clipped
        return elements

    def finish(self) -> list[str]:
        if self._clipped > self._values / 100:
            self.notes.insert(
                0,
                f"{self._clipped / self._values:.0%} of the values lie outside the input's range and were clipped: "
                "are they real numbers, scaled as in training?",
            )
        notes = list(dict.fromkeys(self.notes))
        if len(notes) > _MOST_NOTES:
            notes[_MOST_NOTES:] = [f"and {len(notes) - _MOST_NOTES} more: give fewer files at a time to see them"]
        return notes
