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


class Parts:
    def __init__(self, model: "Model", file: "Any", plan: "list[Any]", source: "Any", blocks: "array[int]") -> None:
        """A part is its position in the plan's file, its view's number, and where its frames and entries start."""
        model._files.append(file)
        self.args = file, model._views, [tuple(part) for part in plan], source, blocks
        self.index = 0

    def walk(self, state: "array[int]", at: int, flags: int) -> int:
        file, views, parts, dispatcher, bases = self.args
        self.index *= at > 0
        while True:
            if not at:
                position, view, frames, entries = parts[self.index]
                file.seek(position)
                if file.readinto(views[view]) != len(views[view]):
                    raise OSError("the model's plan has changed: load it again")
                bases[_TABLE] = addressof(views[view])
                dispatcher.link(state, bases, frames, entries, 0, 1)
            at = dispatcher.walk(state, at, flags)
            if at & 7 != _END or self.index + 1 == len(parts):
                return at
            self.index, at = self.index + 1, 0
