"""The board's half of kernlet_tools.device.runner. It also runs on CPython, for the simulator."""

import gc
import time
from binascii import b2a_base64, crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


def free_heap() -> int:
    gc.collect()
    return gc.mem_free() if hasattr(gc, "mem_free") else 0


def now() -> "Any":
    return time.ticks_us() if hasattr(time, "ticks_us") else time.perf_counter_ns() // 1000  # type: ignore


def since(start: "Any") -> "Any":
    return time.ticks_diff(time.ticks_us(), start) if hasattr(time, "ticks_us") else now() - start


def dump(view: memoryview) -> None:
    for start in range(0, len(view), 384):
        print(b2a_base64(bytes(view[start : start + 384])).decode(), end="")


class Probe:
    def __init__(self, path: str, resident: "bool | None") -> None:
        before = free_heap()
        import kernlet

        self.model = kernlet.load(path, resident)
        self.heap = before - free_heap()

    def select(self, index: int) -> None:
        self.unfilled = self.model.inputs[index].data

    def fill(self, piece: bytes) -> None:
        self.unfilled[: len(piece)] = piece
        self.unfilled = self.unfilled[len(piece) :]

    def run(self) -> None:
        """The dots tell the host a slow model from one that hangs."""
        for _ in self.model.steps():
            print(end=".")

    def time(self) -> int:
        gc.collect()
        start = now()
        self.model.invoke()
        return since(start)

    def layers(self) -> "Iterator[tuple[int, int]]":
        """Run a step at a time. Yields its microseconds and its output's checksum, and leaves the output in `out`."""
        calls = self.model._calls
        first_calls: dict[int, Any] = {}
        for call in calls:
            first_calls.setdefault(id(call[1]), call)  # a step's calls share their parameters
        idle = since(now())
        spent = 0
        for position in range(len(calls)):
            run, params, out, a, b, work, work_bytes, first_row, end_row, first, end = calls[position]
            start = now()
            run(params, out, a, b, work, work_bytes, first_row, end_row, first, end)
            spent += max(since(start) - idle, 0)
            print(end=".")
            following = calls[(position + 1) % len(calls)]
            if first_calls[id(following[1])] is following:
                self.out = out
                print()
                yield spent, crc32(out)
                spent = 0
