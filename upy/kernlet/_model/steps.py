"""Runs a model a slice at a time."""

from micropython import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from kernlet._model import Model

# See _loader/schedule.py
_KERNEL = const(0)
_AHEAD = const(2)
_ROWS = const(3)
_END = const(6)
_LAYER = const(8)
_BAND = const(16)


def slices(model: "Model", source: "Any", layers: bool) -> "Iterator[Any]":
    """With `layers`, it stops in chains too, and yields True where a step or a band has ended."""
    run, position, at = object(), 0, 0
    model._begin(run, source)
    while True:
        if position or not at:
            at = model._walk(model._state, position, _LAYER | _BAND * layers)
        kind = at & 7
        if kind == _END:
            break
        position = model._serve(at)
        if kind != _AHEAD or model.cores == 1:  # the other core must not be left working for a model that may go
            yield layers and position > 0 and kind in (_KERNEL, _ROWS) or None
        if model._run is not run:
            raise RuntimeError("the model was run, reset or closed in the middle of these steps()")
    if model._finish:
        model._finish()
