"""Whole clips through the audio front end, with the board's own tables."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from kernlet import audio
from numpy.lib.stride_tricks import sliding_window_view

from kernlet_tools.frontends import mel, micro_speech
from kernlet_tools.frontends.integers import store
from kernlet_tools.frontends.target import Target


class Clips:
    def __init__(self, settings: dict[str, Any], target: Target) -> None:
        self._target = target
        self._board = audio.Frontend(target.tensor(), settings)
        self.settings = self._board.settings
        self.seconds = self.settings["frames"] * self.settings["hop"] / self.settings["rate"]

    def windows(self, pcm: np.ndarray) -> np.ndarray:
        """A board's inputs, one after another. Silence completes the last if it is the first, or half full."""
        window, hop, each = (self.settings[name] for name in ("window", "hop", "frames"))
        count = max(1, ((len(pcm) - window) // hop + 1 + each // 2) // each)
        needed = window + hop * (count * each - 1)
        return self.stream(np.pad(pcm[:needed], (0, max(0, needed - len(pcm)))), range(each, count * each + 1, each))

    def stream(self, pcm: np.ndarray, ends: Sequence[int]) -> np.ndarray:
        """The input that a listening board has after each of these numbers of frames."""
        window, hop, each = (self.settings[name] for name in ("window", "hop", "frames"))
        frames = sliding_window_view(pcm, window)[::hop][: ends[-1]]
        recipe, dtype = self._board._recipe, self._target.type.dtype
        if self.settings["kind"] == "micro_speech":
            rows = store(micro_speech.rows(frames, recipe), self._board._plan, dtype)
            inputs = [rows[end - each : end] for end in ends]
        else:
            parts = (frames[first : first + 256].astype(np.int64) for first in range(0, len(frames), 256))
            logs = np.vstack([mel.rows(part, recipe) for part in parts])
            values = (mel.finish(logs[end - each : end], int(frames[end - each : end].max()), recipe) for end in ends)
            inputs = [store(rows, self._board._plan, dtype) for rows in values]
        elements = np.stack(inputs)
        if self.settings["transposed"]:
            elements = elements.swapaxes(1, 2)
        return elements.reshape(len(ends), *self._target.shape)


def features(pcm: np.ndarray, preset: str | dict[str, Any], given: dict[str, Any]) -> np.ndarray:
    pcm = np.asarray(pcm)
    if pcm.dtype.name != "int16" or pcm.ndim != 1:
        raise TypeError(f"expected one axis of int16 samples, got {pcm.dtype} with shape {pcm.shape}")
    key = json.dumps((preset if isinstance(preset, dict) else {"kind": preset}) | given)
    return np.asarray(_clips(key, len(pcm)).windows(pcm)[0])


@lru_cache(maxsize=16)
def _clips(key: str, samples: int) -> Clips:
    """Tables take longer to make than a clip's features do."""
    tensor, settings, _ = audio._result(samples, json.loads(key), None, {})
    return Clips(settings, Target.of(tensor))
