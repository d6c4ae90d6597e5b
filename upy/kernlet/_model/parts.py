"""Runs a plan whose code and table come in parts, which take turns in RAM with each other and with scratch memory."""

from micropython import const
from uctypes import addressof

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from typing import Any

    from kernlet._model import Model

_TABLE = const(1)  # among the bases
_END = const(6)
_RUN = const(22)  # a word of the state: see Model
_RUNS = const(0xFFFFF)


class Parts:
    def __init__(self, model: "Model", file: "Any", plan: "list[Any]", source: "Any", blocks: "array[int]") -> None:
        """A part is its position in the plan's file, its view's number, and where its frames and entries start."""
        model._files.append(file)
        self.file, self._views, self.parts = file, model._views, [tuple(part) for part in plan]
        self.dispatch, self.blocks, self.index = source, blocks, 0

    def walk(self, state: "array[int]", at: int, flags: int) -> int:
        if not at:
            state[_RUN] = state[_RUN] + 1 & _RUNS
            at = state[_RUN] & 127 | 128
            self.start(state, 0)
        at = self.dispatch.walk(state, at, flags)
        while at & 7 == _END:
            index = self.index + 1
            if at >> 3 & 255 != state[_RUN] & 127 | 128:  # a callback has used the model, which Model._serve reports
                return at & ~7
            if index == len(self.parts):
                break
            self.start(state, index)
            at = self.dispatch.walk(state, at >> 3 & 255, flags)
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
