"""Runs a plan whose code and table come in parts, which take turns in RAM with each other and with scratch memory."""

from micropython import const
from uctypes import addressof

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from typing import Any

    from kernlet._model import Model

_TABLE = const(1)  # among the bases
_PAUSE = const(5)
_END = const(6)
_FIRST = const(1)  # a position that no entry has


class Parts:
    def __init__(self, model: "Model", file: "Any", plan: "list[Any]", source: "Any", blocks: "array[int]") -> None:
        """A part is its position in the plan's file, its view's number, and where its frames and entries start."""
        model._files.append(file)
        self.file, self._views, self.parts = file, model._views, [tuple(part) for part in plan]
        self.dispatch, self.blocks, self.index = source, blocks, 0

    def walk(self, state: "array[int]", at: int, flags: int) -> int:
        if not at:  # so that the model knows that it is running before any callback can come
            return _FIRST << 3 | _PAUSE
        if at == _FIRST:
            self.start(state, at := 0)
        at = self.dispatch.walk(state, at, flags)
        while at & 7 == _END and self.index + 1 < len(self.parts):
            self.start(state, self.index + 1)
            at = self.dispatch.walk(state, 0, flags)
        return at

    def start(self, state: "array[int]", index: int) -> None:
        self.index = index
        position, view, frames, entries = self.parts[index]
        view = self._views[view]
        self.file.seek(position)
        if self.file.readinto(view) != len(view):
            raise OSError("the model's plan has changed: load it again")
        self.blocks[_TABLE] = addressof(view)
        self.dispatch.link(state, self.blocks, frames, entries, 0, 1)
