"""Whole pictures through the image front end: the numpy twin of the kernel `resize`, with the board's own tables."""

from functools import lru_cache
from typing import Any

import numpy as np
from kernlet import image

from kernlet_tools.errors import KernletError
from kernlet_tools.frontends.target import Target


class Pictures:
    def __init__(self, settings: dict[str, Any], target: Target) -> None:
        self._target = target
        self._board = lru_cache(16)(lambda *frame: image.Frontend(target.tensor(), *frame, **settings))
        self.settings = self._board(1, 1, "grey").settings
        self.geometry = image._geometry(target.tensor(), self.settings["size"])

    def crop(self, pixels: np.ndarray) -> tuple[int, int, int, int]:
        """The left, top, width and height of the part of a picture that the input shows."""
        return self._for(pixels)._crop

    def _for(self, pixels: np.ndarray) -> Any:
        try:
            return self._board(pixels.shape[1], pixels.shape[0], "grey" if pixels.shape[2] == 1 else "rgb888")
        except ValueError as error:
            raise KernletError(str(error)) from error

    def resize(self, pixels: np.ndarray) -> np.ndarray:
        """The input for [height, width, 1 or 3] bytes."""
        board = self._for(pixels)
        out_width, out_height, channels, planar = self.geometry
        left, top, width, height = board._crop
        pixels = pixels[top : top + height, left : left + width]
        if pixels.shape[2] > channels:
            pixels = (pixels @ np.array([[19595], [38470], [7471]], np.int32) + 32768) >> 16

        across = np.array(board._across, np.int32).reshape(out_width, -1)
        sources = across[:, :1] + np.arange(across.shape[1] - 1)
        pixels = _filter(pixels.swapaxes(0, 1), sources, across[:, 1:]).swapaxes(0, 1)

        down = np.array(board._down, np.int32).reshape(out_height, -1)
        slots = np.arange(down.shape[1] - 1)
        # The row that each slot of the kernel's ring holds when an output row is made
        sources = np.maximum(down[:, :1] - (down[:, :1] - slots) % len(slots), 0)
        pixels = _filter(pixels, sources, down[:, 1:])

        levels = np.frombuffer(board._levels, self._target.type.dtype).reshape(channels, 256)
        elements = levels[np.arange(channels), pixels]
        return np.asarray(elements.transpose(2, 0, 1) if planar else elements).reshape(self._target.shape)


def geometry(target: Target, settings: dict[str, Any] | None) -> tuple[int, int, int, bool] | None:
    """An input's width, height and channels, and whether each channel is a plane. None if it takes no picture."""
    if settings and settings["kind"] != "image":
        return None
    try:
        return image._geometry(target.tensor(), settings and settings.get("size"))
    except (ValueError, TypeError):
        return None


def _filter(pixels: np.ndarray, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Along the first axis. Sources and weights are [output, tap]."""
    total = sum(pixels[rows] * weight[:, None, None] for rows, weight in zip(sources.T, weights.T, strict=True))
    return np.asarray((total + 16384) >> 15)
