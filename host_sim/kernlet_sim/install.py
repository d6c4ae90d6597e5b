"""Importing this gives CPython `micropython`, `uctypes`, `time`'s ticks and viper's builtins, for board code."""

import builtins
import sys
import time
import types

from kernlet_sim import uctypes, viper


def _unchanged(value: object) -> object:
    return value


def _no_heap_to_lock() -> int:
    return 0


_micropython = types.ModuleType("micropython", "kernlet's stand-in for MicroPython's module.")
vars(_micropython).update(
    viper=viper.simulate,
    native=_unchanged,
    const=_unchanged,
    heap_lock=_no_heap_to_lock,
    heap_unlock=_no_heap_to_lock,
)
sys.modules.update(micropython=_micropython, uctypes=uctypes)

_TICKS = 1 << 30  # MicroPython's ticks wrap here.
vars(time).update(
    ticks_ms=lambda: time.monotonic_ns() // 1_000_000 % _TICKS,
    ticks_us=lambda: time.monotonic_ns() // 1000 % _TICKS,
    ticks_add=lambda ticks, delta: (ticks + delta) % _TICKS,
    ticks_diff=lambda end, start: (end - start + _TICKS // 2) % _TICKS - _TICKS // 2,
    sleep_ms=lambda ms: time.sleep(max(ms, 0) / 1000),
    sleep_us=lambda us: time.sleep(max(us, 0) / 1_000_000),
)

# CPython evaluates annotations. Inside a viper function these names are casts, which the simulator rewrites.
for _name in ("uint", "ptr8", "ptr16", "ptr32"):
    setattr(builtins, _name, type(_name, (), {}))
