"""For work that is done once, by code that need not stay in RAM."""

import gc

from kernlet import _unload


class Briefly:
    """On a board, unloads these modules after the block. Within it, frequent collections keep the heap in one piece."""

    def __init__(self, *modules: str) -> None:
        self._modules, self._depth = modules, 0

    def __enter__(self) -> None:
        self._depth += 1
        if self._depth == 1 and hasattr(gc, "threshold"):
            self._threshold = gc.threshold()
            gc.collect()
            gc.threshold(6144)

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if self._depth == 0 and hasattr(gc, "threshold"):
            gc.threshold(self._threshold)
            for name in self._modules:
                _unload("nn." + name)
