"""Walks a model's calls in Python, where the kernels are viper and there is no machine-code dispatcher."""

from micropython import const
from uctypes import addressof

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from collections.abc import Callable
    from typing import Any

    from kernlet._loader.layout import Place

# See _loader/schedule.py and step.py.
_PAUSE = const(5)
_RUN = const(22)  # a word of the state: see Model
_RUNS = const(0xFFFFF)
_WARM = const(32)
_CONVERTS = const(1 << 29)


def bind(schedule: "Any", functions: "Any", blocks: "Any", tiles: "Any", memory: "list[Any]") -> "Callable[..., int]":
    """A Model's walk, for the calls that `schedule` gives. Their list joins the model's `memory`."""
    calls: list[Any] = []
    views: dict[Any, memoryview] = {}

    def buffer(place: "Place") -> "Any":
        block, offset, size, shift = place
        if place[:3] not in views:
            views[place[:3]] = blocks[block][offset : offset + size]
        return addressof(views[place[:3]]) + shift if shift else views[place[:3]]

    def add(head: int, kernel: int, params: "Any", *rest: "Any") -> None:
        resident = rest[10] and tiles[rest[10] - 1]
        if head & 7:
            if not resident:
                calls.append((head, None, None, None, None, None, None, 0) + rest[5:9])
            return
        out, a, b, work = map(buffer, rest[:4])
        if resident:
            a, b = resident if rest[9] & _CONVERTS else a, resident
        calls.append((head, functions[kernel], params, out, a, b, work, rest[4] | bool(head & _WARM)) + rest[5:9])

    memory.append(calls)
    schedule(add)
    return _walk_of(calls)


def _walk_of(calls: "list[Any]") -> "Callable[..., int]":
    def walk(state: "array[int]", at: int, flags: int) -> int:
        if not at:
            state[_RUN] = state[_RUN] + 1 & _RUNS
            at = state[_RUN] & 127 | 128
        while at & 255 == state[_RUN] & 127 | 128:
            head, run, params, out, a, b, work, work_bytes, first_row, end_row, first, end = calls[at >> 8]
            at += 256
            if not run:
                state[7], state[8], state[9] = first_row, end_row, first
                return at << 3 | head & 7
            run(params, out, a, b, work, work_bytes, first_row, end_row, first, end)
            if head & flags:
                return at << 3
        return at << 3 | _PAUSE

    return walk
