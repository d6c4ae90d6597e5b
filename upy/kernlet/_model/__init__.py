"""A loaded model. Every model pays for this module, so what only some need is in those beside it."""

import gc

from micropython import const

from kernlet import _use

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from collections.abc import Callable, Iterator
    from typing import Any

    from kernlet._tensor import Tensor

# The kinds of call that Python serves: see _loader/schedule.py.
_READ = const(1)
_AHEAD = const(2)
_ROWS = const(3)
_LOOP = const(4)
_END = const(6)
_WAITING = const(7)  # for more of a ROWS call's bytes
# Words of the state: that call's two numbers and its view, and a loop's start and its turns so far.
_FIRST = const(7)
_SECOND = const(8)
_VIEW = const(9)
_LOOP_START = const(20)
_TURNS = const(21)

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
        _copies: list[tuple[memoryview, slice, memoryview]]  # see _loader/idf.py
        _memory: list[list[Any]]  # the lists above, and all that the walk knows only by its address
        # walk(state, position, flags) runs kernels until it meets another kind of call, or has run one with those
        # flags. It returns the next position << 3 | that kind.
        _walk: Callable[[array[int], int, int], int]
        _state: array[int]
        _run: object  # the steps() that may go on

    cores = 1

    @property
    def inputs(self) -> "tuple[Tensor, ...]":
        return self._open()[0]

    @property
    def outputs(self) -> "tuple[Tensor, ...]":
        return self._open()[1]

    def invoke(self, source: "Any" = None) -> None:
        """Run on the inputs as filled, or on rows read from `source` if the input is streamed. Allocates nothing."""
        self._begin(None, source)
        at = 0
        while at := self._advance(at, 0):
            pass

    def steps(self, source: "Any" = None) -> "Iterator[None]":
        """invoke() in short slices: each turn of `for _ in model.steps()` runs one."""
        return _use("_model.steps").slices(self, source, False)

    def predict(self, *inputs: "Any") -> "Any":
        """The output as a new float32 Tensor of real numbers, or a tuple of them if the model has several."""
        return _use("_predict").predict(self, inputs)

    def classify(self, *inputs: "Any") -> "tuple[str | int, float]":
        """The label, or else the index, of the largest output, and that output's real value."""
        return _use("_predict").classify(self, inputs)

    def reset(self) -> None:
        """Give a recurrent or streaming model the state that it had when loaded."""
        self._open()
        self._run = None
        for view, pattern in self._states:
            _use("_model.state").fill(view, pattern)

    def close(self) -> None:
        """Give back the model's memory and its file."""
        while self._files:
            self._files.pop().close()
        # The collector takes any number for a pointer, so emptying the lists is surer than dropping them.
        for each in self._memory:
            each.clear()
        self._edges = self._run = self._source = self._walk = self._state = None  # type: ignore[assignment]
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

    def _begin(self, run: object, source: "Any") -> None:
        self._open()
        if self._source:
            self._source.start(source)
        elif source is not None:
            raise TypeError("a source needs convert --stream-input")
        self._run = run

    def _bytes(self, start: int, size: int) -> memoryview:
        """Those of a tensor, or of a part of one, at an offset that the model's file gives."""
        for offset, block in reversed(self._arena):  # noqa: B007
            if offset <= start:
                break
        return block[start - offset : start - offset + size]

    def _advance(self, at: int, flags: int) -> int:
        """Walk on from where the last walk stopped, and serve the call that stops this one. Returns 0 at the end."""
        state = self._state
        if at & 7 != _WAITING:
            at = self._walk(state, at >> 3, flags)
        kind = at & 7
        if _READ <= kind <= _AHEAD:
            file, view = self._files[0], self._views[state[_VIEW]]
            file.seek(state[_FIRST] << 2)
            if file.readinto(view) != len(view):
                raise OSError("the model's file has changed: load it again")
        elif kind == _LOOP:
            state[_TURNS] += 1
            if not state[_FIRST]:
                state[_LOOP_START], state[_TURNS] = at, 0
            elif state[_TURNS] < state[_FIRST]:
                return state[_LOOP_START]
        elif kind & 3 == _ROWS:
            whole = self._source.read(self._views[state[_VIEW]], state[_FIRST], state[_SECOND])
            return at & ~7 | (_ROWS if whole else _WAITING)
        elif kind == _END:
            for output, whole, view in self._copies:
                output[whole] = view
            return 0
        return at
