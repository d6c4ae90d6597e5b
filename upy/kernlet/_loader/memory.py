"""Takes a model's buffers from the heap, and keeps as many weights there as leave the program enough.

An ESP32's heap grows by areas that it takes from ESP-IDF, whose memory Wi-Fi, TLS and machine code need too. An area is
at least as large as the heap so far, and goes back only when it is empty. So there a model takes one buffer if it can.
"""

import gc
import sys

from micropython import const

from kernlet import _use

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Blocks: see layout.py
_STREAM = const(2)
_OTHER_STREAM = const(3)
_SECOND_WORK = const(4)
_HEADROOM = const(40960)
_RADIO = const(65536)  # of ESP-IDF's memory: Wi-Fi takes 43 KB, and its connections more
_PROGRAM = const(20480)  # what a program on an ESP32 imports and makes after the load
_FRONTEND = const(28672)  # and for a model that has one, its front end with the gaps that it leaves
_OBJECTS = const(3072)  # what a model takes beside its buffers
_LOADER = const(11264)  # what is free again once this package is unloaded


def heap() -> "tuple[int, int, int]":
    """The free bytes. On an ESP32 they include ESP-IDF's largest free block, which follows, then all it has free."""
    if not hasattr(gc, "mem_free"):  # CPython
        return 1 << 32, 0, 0
    gc.threshold(-1)  # until load() ends: each large buffer would set off a collection
    gc.collect()
    try:
        largest, outside = (0, 0) if sys.platform == "rp2" else _use("_loader.idf").free()
    except ImportError:  # no ESP32
        largest = outside = 0
    return gc.mem_free(), largest, outside


def room(size: int) -> int:
    """For weights, of so many free bytes, by default: they leave the headroom, or a third if that is more."""
    return size - max(_HEADROOM, size // 3)


def take(
    plan: "Any", resident: "bool | None", reserve: "int | None", cores: int, frontend: bool
) -> "tuple[Any, list[Any], list[Any]]":
    """The roomy layout of a plan, or else the lean one, with a view of each of its blocks and of each resident tile."""
    later = _PROGRAM + _FRONTEND * frontend
    for lean in (False, True) if resident is None else (not resident,):
        layout, last = plan[lean], lean or resident
        objects, sizes, tiles = layout[0][0] + _OBJECTS, [0] + layout[0][1:], [size for _, size in layout[1]]
        if cores == 1:  # which finishes with one tile before it reads the next
            sizes[_STREAM : _SECOND_WORK + 1] = [max(sizes[_STREAM], sizes[_OTHER_STREAM]), 0, 0]
        free, largest, outside = heap()
        left = _RADIO - outside + largest if reserve is None else reserve + (reserve >> 5)  # of that largest block
        if outside:
            spare, area = _use("_loader.idf").room(free - largest, largest - left, outside - largest, later)
            spare -= sum(sizes) + objects
        else:
            spare = free - sum(sizes) - objects
            if reserve is None:  # the second core's blocks come out of the third, but not out of the headroom
                second = sizes[_OTHER_STREAM] + sizes[_SECOND_WORK]
                spare = min(room(spare + _LOADER + second), spare + _LOADER - _HEADROOM)
            else:
                spare -= reserve
        if resident or sum(tiles) <= spare + sizes[_STREAM] + sizes[_OTHER_STREAM]:
            sizes[_STREAM] = sizes[_OTHER_STREAM] = 0
        elif spare < 0 and not last:
            continue
        else:
            for index, size in enumerate(tiles):
                tiles[index] = size * (size <= spare)
                spare -= tiles[index]
        needed, views = sum(sizes) + sum(tiles) + layout[0][0], None
        if outside:
            least = min(left, largest) if reserve is None else left
            area = min(area, needed + later) * (resident is None)
            views = _use("_loader.idf").take(sizes, tiles, least * (bool(reserve) or not last), area)
        elif needed <= free:
            views = _pieces(sizes, tiles, _HEADROOM // 2 * (not last) if reserve is None else reserve + _OBJECTS)
        if views:
            if cores == 1:
                views[_OTHER_STREAM] = views[_STREAM]
            tiles = [views.pop(len(sizes)) or None for _ in tiles]
            return layout, views, tiles
    raise _use("_loader.shortage").of_heap(needed, max(sizes), resident, reserve)


def buffer(size: int) -> memoryview:
    """It starts past the first 16 bytes. An address of those, left on a stack by a kernel, would outlast close()."""
    return memoryview(bytearray(size and size + 16))[16:]


def _pieces(blocks: "list[int]", values: "list[int]", reserve: int) -> "list[Any] | None":
    """A buffer for each block, and for each tile that has room or cannot stream. `reserve` bytes stay in one piece."""
    views: list[Any] = [None] * (len(blocks) + len(values) + 1)
    try:
        for index in sorted(range(len(blocks)), key=lambda x: -blocks[x]):
            views[index] = buffer(blocks[index])
        views[-1] = bytearray(reserve)
        for index, size in enumerate(values, len(blocks)):
            views[index] = size and buffer(size)
    except MemoryError:
        if not blocks[_STREAM] or views[-1] is None:
            views.clear()  # or a stale pointer to the list would keep them
            return None
    views.pop()
    return views
