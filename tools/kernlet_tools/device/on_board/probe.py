"""The board's half of kernlet_tools.device.runner. It also runs on CPython, for the simulator."""

import gc
import io
import os
import time
from binascii import b2a_base64, crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_STEPS_AND_BANDS = 24  # flags of a call: see kernlet/_loader/schedule.py
_SOURCE = ".kernlet-input"


def free_heap() -> int:
    gc.collect()
    return gc.mem_free() if hasattr(gc, "mem_free") else 0


def now() -> "Any":
    return time.ticks_us() if hasattr(time, "ticks_us") else time.perf_counter_ns() // 1000  # type: ignore


def since(start: "Any") -> "Any":
    return time.ticks_diff(time.ticks_us(), start) if hasattr(time, "ticks_us") else now() - start


class Probe:
    def __init__(self, path: str, **loading: "Any") -> None:
        before = free_heap()
        import kernlet

        self.model = kernlet.load(path, **loading)
        self.heap = before - free_heap()
        self.source: Any = None

    def select(self, index: int, streamed: bool) -> None:
        """Make fill() write an input. One that is streamed may not fit a board's RAM, so it goes to a file."""
        self.unfilled = None if streamed else self.model.inputs[index].data
        if streamed:
            self.remove_source()
            self.source = open(_SOURCE, "w+b") if self.heap else io.BytesIO()

    def fill(self, piece: bytes) -> None:
        if self.unfilled is None:
            self.source.write(piece)
        else:
            self.unfilled[: len(piece)] = piece
            self.unfilled = self.unfilled[len(piece) :]

    def rewound(self) -> "Any":
        if self.source:
            self.source.flush()
            self.source.seek(0)
        return self.source

    def remove_source(self) -> None:
        if self.source and self.heap:
            self.source.close()
            os.remove(_SOURCE)
        self.source = None

    def run(self) -> None:
        """The dots tell the host a slow model from one that hangs."""
        for _ in self.model.steps(self.rewound()):
            print(end=".")

    def time(self) -> int:
        source = self.rewound()
        gc.collect()
        start = now()
        self.model.invoke(source)
        return since(start)

    def layers(self) -> "Iterator[int]":
        """Run as far as each of the program's stops in turn, and yield the microseconds."""
        self.model._stops = _STEPS_AND_BANDS
        slices, spent = self.model.steps(self.rewound()), 0
        start = now()
        for stopped in slices:
            spent += since(start)
            print(end="\n" if stopped else ".")
            if stopped:
                yield spent
                spent = 0
            start = now()

    def checksum(self, offset: int, size: int) -> int:
        return crc32(self.model._bytes(offset, size))

    def dump(self, offset: int, size: int) -> None:
        view = self.model._bytes(offset, size)
        for start in range(0, size, 384):
            print(b2a_base64(bytes(view[start : start + 384])).decode(), end="")
