"""What came of a recording."""

from dataclasses import dataclass, field

import numpy as np


@dataclass
class Summary:
    kind: str  # motion or sound
    readings: int  # Rows, or samples of sound
    seconds: float
    rate: float | None  # As measured, in Hz
    clock: str  # Whose clock measured it: board or host
    lost: int | None = None  # None where nothing could show a loss
    warnings: list[str] = field(default_factory=list)

    def count_losses(self, missing: np.ndarray, seconds: np.ndarray, what: str) -> None:
        """`missing` readings follow each of those times into the file. Infinite ones are restarts of the clock."""
        gaps, restarts = (missing > 0) & np.isfinite(missing), np.isinf(missing)
        self.lost = int(missing[gaps].sum())
        if gaps.any():
            self.warnings.append(f"about {self.lost:,} {what} were lost, at {_some(seconds[gaps])} into the file")
        if restarts.any():
            self.warnings.append(f"the board's clock went back at {_some(seconds[restarts])}: did it restart?")


def _some(seconds: np.ndarray) -> str:
    return ", ".join(f"{each:.2f} s" for each in seconds[:5]) + f" and {len(seconds) - 5} more" * (len(seconds) > 5)
