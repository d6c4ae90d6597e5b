"""A loaded model. Every model pays for this module, so what only some need is in those beside it.

invoke() and _serve() have few variables, since MicroPython puts a frame of over 11 words on the heap, which is slow.
"""

import gc

from micropython import const

from kernlet import _use

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from collections.abc import Callable, Iterator
    from typing import Any

    from kernlet._tensor import Tensor

# The kinds of call: see _loader/schedule.py.
_KERNEL = const(0)
_READ = const(1)
_AHEAD = const(2)
_ROWS = const(3)
_LOOP = const(4)
_END = const(6)
_LAYER = const(8)  # a flag
# Words of the state: that call's first number and its view, and a loop's start and its turns so far.
_FIRST = const(7)
_VIEW = const(9)
_LOOP_START = const(20)
_TURNS = const(21)
_RUN = const(22)  # counts the runs, and its low bits | 128 are the mark of the latest

code: "dict[int, Any]" = {}  # the kernels that came with plans, on chips that cannot free them


class Model:
    """What kernlet.load() returns. See docs/model.md."""

    if TYPE_CHECKING:  # The loader sets these.
        labels: list[str] | None
        frontend: dict[str, Any] | None
        _edges: list[tuple[Tensor, ...]] | None
        _checksum: int
        _files: list[Any]  # the model's, and its plan's if that is read in parts
        _source: Any
        _arena: list[tuple[int, memoryview]]  # each block, after its offset
        _states: list[tuple[memoryview, bytes]]  # each with its first value
        _views: list[memoryview]
        _finish: Callable[[], None] | None  # ends a run: see _loader/idf.py
        _memory: list[list[Any]]  # the lists above, and all that the walk knows only by its address
        # walk(state, position, flags) runs kernels until it meets another kind of call, or has run one with those
        # flags. It returns the next position << 3 | that kind. Position 0 starts a run. Any other has its run's mark
        # in its low byte, and only pauses if another run has begun since, as a callback can make one do.
        _walk: Callable[[array[int], int, int], int]
        _state: array[int]
        _stops: int  # The host's tools add a flag for bands. steps() then yields True where a step or a band ends.

    cores = 1

    def _refuse(self, _: object) -> None:
        raise AttributeError("assign to a Tensor's data[:] instead")

    inputs: "tuple[Tensor, ...]" = property(lambda self: self._open()[0], _refuse)  # type: ignore[assignment]
    outputs: "tuple[Tensor, ...]" = property(lambda self: self._open()[1], _refuse)  # type: ignore[assignment]

    def invoke(self, source: "Any" = None) -> None:
        """Run on the inputs as filled, or on rows read from `source` if the input is streamed. Allocates nothing."""
        if self._source or source is not None:
            self._begin(source)
        at = self._walk(self._state, 0, 0)
        while at & 7 != _END:
            if position := self._serve(at):
                at = self._walk(self._state, position, 0)
        if self._finish:
            self._finish()

    def steps(self, source: "Any" = None) -> "Iterator[None]":
        """invoke() in short slices: each turn of `for _ in model.steps()` runs one."""
        if self._source or source is not None:
            self._begin(source)
        state, stops = self._state, self._stops
        at, run = self._walk(state, 0, stops), state[_RUN]
        while (kind := at & 7) != _END:
            position = self._serve(at) if kind else at >> 3
            if kind != _AHEAD or self.cores == 1:  # the other core must not be left working for a model that may go
                yield stops > _LAYER and position and kind in (_KERNEL, _ROWS) or None  # type: ignore[misc]
            if state[_RUN] != run:
                self._serve(0)
            if position:
                at = self._walk(state, position, stops)
        if self._finish:
            self._finish()

    def predict(self, *inputs: "Any") -> "Any":
        """The output as a new float32 Tensor of real numbers, or a tuple of them if the model has several."""
        return _use("_predict").predict(self, inputs)

    def classify(self, *inputs: "Any") -> "tuple[str | int, float]":
        """The label, or else the index, of the largest output, and that output's real value."""
        return _use("_predict").classify(self, inputs)

    def reset(self) -> None:
        """Give a recurrent or streaming model the state that it had when loaded."""
        self._open()
        self._state[_RUN] += 1
        for view, pattern in self._states:
            _use("_model.state").fill(view, pattern)

    def close(self) -> None:
        """Give back the model's memory and its file."""
        self._state[_RUN] += 1
        while self._files:
            self._files.pop().close()
        # The collector takes any number for a pointer, so emptying the lists is surer than dropping them.
        for each in self._memory:
            each.clear()
        self._edges = self._finish = None
        self._source = True  # so that a run begins with its checks
        if hasattr(gc, "mem_free"):
            gc.collect()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> "list[tuple[Tensor, ...]]":
        if not self._edges:
            raise ValueError("the model is closed")
        return self._edges

    def _begin(self, source: "Any") -> None:
        self._open()
        if self._source:
            self._source.start(source)
        elif source is not None:
            raise TypeError("a source needs convert --stream-input")

    def _bytes(self, start: int, size: int) -> memoryview:
        """Those of a tensor, or of a part of one, at an offset that the model's file gives."""
        for offset, block in reversed(self._arena):  # noqa: B007
            if offset <= start:
                break
        return block[start - offset : start - offset + size]

    def _serve(self, at: int) -> int:
        """Do the call that a walk stopped at. Returns where to walk on from, or 0 if a source has no more yet."""
        state = self._state
        if at >> 3 & 255 != state[_RUN] & 127 | 128:
            raise RuntimeError("the model was run, reset or closed in the middle of these steps() or this run")
        if at & 7 == _LOOP:
            state[_TURNS] += 1
            if not state[_FIRST]:
                state[_LOOP_START], state[_TURNS] = at, 0
            elif state[_TURNS] < state[_FIRST]:
                at = state[_LOOP_START]
        elif at & 7 == _ROWS:
            at *= self._source.read(self._views[state[_VIEW]], state)
        elif _READ <= at & 7 <= _AHEAD:
            file, view = self._files[0], self._views[state[_VIEW]]
            file.seek(state[_FIRST] << 2)
            if file.readinto(view) != len(view):
                raise OSError("the model's file has changed: load it again")
        return at >> 3
