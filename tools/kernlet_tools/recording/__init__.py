"""Turns the lines that a board prints into a recording. docs/recording.md says what they may be."""

import re
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import BinaryIO

from kernlet_tools.errors import KernletError
from kernlet_tools.recording.motion import MotionTake, Opening
from kernlet_tools.recording.sound import SoundTake, read_chunk

_LONGEST_LINE = 1 << 18
_MOST_MESSAGES = 20


class Recorder:
    """Makes its file at the first reading, and writes each as it comes, so that whatever ends it loses nothing."""

    def __init__(
        self, folder: Path, label: str, seconds: float | None, rate: float | None, show: Callable[[str], None]
    ) -> None:
        if not label.isprintable() or not re.fullmatch(r'(?![. ])[^<>:"/\\|?*]+(?<![. ])', label):
            raise KernletError(
                f'the label {label!r} cannot name a folder: leave out <>:"/\\|?*, and dots and spaces at its ends'
            )
        self._folder, self._label, self._seconds, self._rate, self._show = folder / label, label, seconds, rate, show
        self._opening = Opening()
        self._partial = b""
        self._messages = 0
        self._file: BinaryIO | None = None
        self.take: MotionTake | SoundTake | None = None

    @property
    def path(self) -> Path:
        assert self._file
        return Path(self._file.name)

    def feed(self, printed: bytes, now: float) -> bool:
        """Whether a reading came. `now` is the host's clock, in seconds. A line that never ends is never taken."""
        taken = False
        *lines, self._partial = (self._partial + printed).split(b"\n")
        if len(self._partial) > _LONGEST_LINE:
            raise KernletError("the board prints no lines: have it print each reading as text, and check --baud")
        for line in lines:
            text = line.decode(errors="replace").strip()
            if text and self._take(text, now):
                taken = True
            elif text:
                self._messages += 1
                if self._messages <= _MOST_MESSAGES:
                    self._show(text[:200] + " (no more are shown)" * (self._messages == _MOST_MESSAGES))
        if self._file:
            self._file.flush()
        return taken

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _take(self, line: str, now: float) -> bool:
        """False for a line that is only a message."""
        if self.take:
            return self.take.add(line, now)
        if chunk := read_chunk(line):
            self.take = SoundTake(self._create(".wav"), chunk.rate, self._seconds)
            return self.take.add(line, now)
        taken = self._opening.add(line, now)
        if self._opening.is_sure:
            self.take = MotionTake(self._create(".csv"), self._opening, self._seconds, self._rate)
        return taken

    def _create(self, suffix: str) -> BinaryIO:
        """The number after the highest so far, so that names sort by age even when some were deleted."""
        self._folder.mkdir(parents=True, exist_ok=True)
        names = (re.fullmatch(r".*-(\d{1,9})", path.stem) for path in self._folder.iterdir())
        numbers = count(1 + max((int(name[1]) for name in names if name), default=0))
        while True:
            try:
                self._file = (self._folder / f"{self._label}-{next(numbers):03}{suffix}").open("xb")
                return self._file
            except FileExistsError:  # Another recorder was quicker
                continue
