"""The cheapest way for each instruction set to go through evenly spaced values."""

from collections.abc import Callable

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label


class Walk:
    """From `first`, in steps of so many bytes, until `length` is covered. The step must divide it."""

    def __init__(self, f: Function, first: Value, length: Value, step: Value | int) -> None:
        self._f, self._step, self._end = f, step, first + length
        # Thumb can add an index as it loads or stores, and one that rises to zero needs no comparison.
        self._indexed = f.target.indexes
        self._at = -length if self._indexed else f.variable(first)

    def load(self, kind: str = "i32") -> Value:
        return self._f.load(kind, self._end, self._at) if self._indexed else self._f.load(kind, self._at)

    def beside(self, distance: Value) -> Callable[[], Value]:
        """A function that loads the word so many bytes further on than load() does."""
        base = self._end + distance if self._indexed else distance
        return lambda: self._f.load("i32", base, self._at)

    def store(self, kind: str, value: Value) -> None:
        self._f.store(kind, value, *((self._end, self._at) if self._indexed else (self._at,)))

    def advance(self, unless_done: Label) -> None:
        self._at += self._step
        self._f.jump(unless_done, self._at.differs(0 if self._indexed else self._end))
