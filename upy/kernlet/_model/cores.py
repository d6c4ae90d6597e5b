"""Shares a model's calls with the second core of an RP2040 or RP2350. One worker there serves all the models."""

import _thread
import time
from array import array

from micropython import const

from kernlet._model import Model, dispatch_shared  # type: ignore[attr-defined]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_ALIVE = const(0)  # the word of the job that is 1 while the worker should go on, and 2 until it has stopped
_STACK = const(4096)

_job = array("i", bytes(192))  # all that the cores tell each other
_users = 0


def start(state: "array[int]") -> "SharedModel | None":
    """A model to be filled, unless the program has the core."""
    global _users
    if not _wake():
        return None
    _users += 1
    dispatch_shared.join(state, _job)
    return SharedModel()


def _wake() -> bool:
    if not _job[_ALIVE]:
        try:
            bytearray(_STACK + 256)  # the firmware would mark the core as taken before it found no room for its stack
            _job[_ALIVE] = 1
            _thread.start_new_thread(dispatch_shared.work, (_job,))
        except (OSError, MemoryError):
            _job[_ALIVE] = 0
    return bool(_job[_ALIVE])


def _stop() -> None:
    dispatch_shared.stop(_job)
    for index in range(len(_job)):  # whose addresses would keep a closed model's memory
        _job[index] = 0
    time.sleep_ms(2)  # the firmware frees the core a little after the worker returns


class SharedModel(Model):
    """A run that fails frees the core, and the next takes it again if it can. Until then this core does it all."""

    _uses_core = True

    @property
    def cores(self) -> int:  # type: ignore[override]
        return 2 if _job[_ALIVE] and self._uses_core else 1

    def invoke(self, source: "Any" = None) -> None:
        try:
            if not _job[_ALIVE] and self._uses_core:
                _wake()
            Model.invoke(self, source)
        except BaseException:
            _stop()
            raise

    def steps(self, source: "Any" = None) -> "Iterator[None]":
        try:
            if self._uses_core:
                _wake()
            yield from Model.steps(self, source)
        except (Exception, KeyboardInterrupt):  # but not the GeneratorExit of a run that is only abandoned
            _stop()
            raise

    def close(self) -> None:
        global _users
        _users -= self._uses_core
        self._uses_core = False
        if not _users:
            _stop()
        Model.close(self)
