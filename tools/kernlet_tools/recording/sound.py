"""Sound that a board prints a chunk to a line, saved as WAV."""

import base64
import re
import struct
from typing import BinaryIO, NamedTuple

import numpy as np

from kernlet_tools.recording.summary import Summary
from kernlet_tools.samples.clock import Clock

_LINE = re.compile(r"pcm ([1-9]\d{3,5}) (\d+) ([A-Za-z0-9+/]+={0,2})", re.ASCII)
_SLACK = 1 / 32  # A microphone's clock is never exactly the rate that was asked for


class Chunk(NamedTuple):
    rate: int
    milliseconds: int
    pcm: bytes


def read_chunk(line: str) -> Chunk | None:
    match = _LINE.fullmatch(line)
    if not match or len(match[3]) % 4 or len(pcm := base64.b64decode(match[3])) % 2:
        return None
    return Chunk(int(match[1]), int(match[2]), pcm)


class SoundTake:
    def __init__(self, file: BinaryIO, rate: int, seconds: float | None) -> None:
        self._file, self._rate = file, rate
        self._limit = max(1, round(seconds * rate)) if seconds else 1 << 30  # A WAV file's sizes have 32 bits
        self._times: list[int] = []
        self._sizes: list[int] = []
        self._samples = self._damaged = self._clipped = self._peak = self._recent_peak = 0

    @property
    def seconds(self) -> float:
        return self._samples / self._rate

    @property
    def is_full(self) -> bool:
        return self._samples >= self._limit

    def add(self, line: str, now: float) -> bool:
        """False for a line that is only a message."""
        chunk = read_chunk(line)
        if chunk is None or chunk.rate != self._rate:
            damaged = line.startswith("pcm") or bool(re.search(r"[\w+/]{40}", line))
            self._damaged += damaged and not self.is_full
            return damaged
        if not self.is_full:
            self._times.append(chunk.milliseconds)
            self._sizes.append(len(chunk.pcm) // 2)
            self._write(chunk.pcm[: 2 * (self._limit - self._samples)])
        return True

    def _write(self, pcm: bytes) -> None:
        """The header follows the samples to the disk, so the file is whole at every moment."""
        levels = np.abs(np.frombuffer(pcm, "<i2").astype(int))
        self._recent_peak = max(int(levels.max()), self._recent_peak * 9 // 10)
        self._peak = max(self._peak, self._recent_peak)
        self._clipped += int(np.sum(levels >= 32767))
        self._file.seek(44 + 2 * self._samples)
        self._file.write(pcm)
        self._samples += len(levels)
        size = 2 * self._samples
        form = struct.pack("<IHHIIHH", 16, 1, 1, self._rate, 2 * self._rate, 2, 16)
        self._file.seek(0)
        self._file.write(b"RIFF%bWAVEfmt %bdata%b" % (struct.pack("<I", 36 + size), form, struct.pack("<I", size)))

    def status(self) -> str:
        return f"{self.seconds:.1f} s of sound, peak {self._recent_peak:,} of 32,767"

    def summary(self) -> Summary:
        result = Summary("sound", self._samples, self.seconds, None, "board")
        each = int(np.median(self._sizes))
        if (clock := Clock.read("time_ms", list(map(str, self._times)))) and not clock.falls:
            timing = clock.measure(self._rate / each)
            result.rate = (timing.rate or 0) * each
            result.count_losses(timing.missing * each, np.cumsum(self._sizes[:-1]) / self._rate, "samples")
            if result.rate < self._rate * (1 - _SLACK):
                result.lost = round((self._times[-1] - self._times[0]) * self._rate / 1000) - sum(self._sizes[1:])
                result.warnings.append(
                    f"only {result.rate / self._rate:.0%} of the sound arrived, so the link is too slow for "
                    f"{self._rate} Hz: have the script hold a clip in RAM, and print it afterwards"
                )
            elif result.rate > self._rate * (1 + _SLACK) and self.seconds >= 1:
                result.warnings.append(f"sound came at {result.rate:.0f} Hz, but its lines say {self._rate} Hz")
        if damaged := self._damaged + sum(size != each for size in self._sizes[:-1]):
            result.warnings.append(f"{damaged} line(s) came damaged, so sound is missing there")
        if self._clipped > self._samples / 1000:
            result.warnings.append(f"{self._clipped / self._samples:.1%} of the samples are clipped: lower the gain")
        if self._peak < 16:
            result.warnings.append("the sound is silent: check the microphone's wiring")
        return result
