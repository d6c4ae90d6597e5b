"""For work that is done once, by code that need not stay in RAM."""

import gc
import sys


class Briefly:
    """On a board, unloads these modules after the block. Within it, frequent collections keep the heap in one piece."""

    def __init__(self, package: str, *modules: str) -> None:
        self._package, self._modules, self._depth = package, modules, 0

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
            for name in list(sys.modules):
                parts = name.split(".")
                depth = self._package.count(".") + 1
                if name.startswith(self._package + ".") and parts[depth] in self._modules:
                    if len(parts) == depth + 1:
                        delattr(sys.modules[self._package], parts[depth])
                    # Cleared, or one number that looks like a pointer into the module would keep all that it holds.
                    sys.modules.pop(name).__dict__.clear()
