"""What is particular to the ESP32's heap, whose areas come from ESP-IDF.

A model's buffers are parts of one, so that the heap grows once. But a view of an input or an output that the program
has finished with often stays on its stack, and would keep that whole buffer after close(). So those lie apart if small.
"""

import gc

from esp32 import HEAP_DATA, idf_heap_info  # type: ignore[import-not-found, unused-ignore]
from micropython import const

from kernlet._loader.memory import _pieces, buffer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from kernlet._model import Model

_INPUTS = const(6)  # the arena's first block
_WIFI = const(45056)
_SMALL_OUTPUT = const(1024)


def free() -> "tuple[int, int]":
    """ESP-IDF's largest free block, and all that it has free."""
    regions = idf_heap_info(HEAP_DATA)
    return max(region[2] for region in regions), sum(region[1] for region in regions)


def room(inside: int, largest: int, others: int, later: int) -> "tuple[int, int]":
    """For a model's buffers, given what the heap has free, what the largest block can spare, and the other blocks.

    The program will take `later` bytes more. Where a second new area for those would leave Wi-Fi nothing, the first
    must hold them too, and the second result is the most that it may have.
    """
    heap, area = gc.mem_alloc() + inside, largest * 31 >> 5
    if largest < heap:  # there must be no new area
        return min(inside // 2, inside - later), 0
    return (area - later, area) if others < _WIFI and largest < 3 * heap else (area, 0)


def take(blocks: "list[int]", tiles: "list[int]", least: int, area: int) -> "list[Any] | None":
    """A view for each block and tile, if they leave ESP-IDF a block of `least` bytes. A new area has `area` or more."""
    views: Any = []
    try:
        if area > max(sum(blocks + tiles), gc.mem_alloc() + gc.mem_free() - free()[0]):
            anchor = [0] * (area >> 2)
            anchor.clear()  # which frees all but its first block, and that keeps the area
        _in_one(views, blocks + tiles, [_INPUTS] * (3 * blocks[_INPUTS] < gc.mem_free() - free()[0]))
    except MemoryError:
        views.clear()
        views = _pieces(blocks, tiles, 0) or _in_largest_block(blocks + tiles)
    if views and free()[0] >= least:
        return views
    if views:
        views.clear()  # or a stale pointer to the list would keep them
    gc.collect()
    return None


def _in_one(views: "list[Any]", sizes: "list[int]", apart: "list[int]") -> None:
    """Those at the indices `apart` have their own buffers."""
    own = [buffer(sizes[index]) for index in apart]
    for index in apart:
        sizes[index] = 0
    # Each starts as a block of the heap would, on 16 bytes, which vector kernels gain by.
    whole, start = buffer(sum(size + 15 & ~15 for size in sizes)), 0
    for size in sizes:
        views.append(whole[start : start + size] if size else buffer(0))
        start += size + 15 & ~15
    for index in apart:
        views[index] = own.pop(0)


def _in_largest_block(sizes: "list[int]") -> "list[Any]":
    """Pieces waste the end of each new area. So one area takes all that it can hold, and the heap's gaps the rest."""
    gc.collect()
    views: list[Any] = []
    left, apart = free()[0] * 31 >> 5, []
    for index in sorted(range(len(sizes)), key=lambda x: -sizes[x]):
        if sizes[index] + 16 > left:
            apart.append(index)
        else:
            left -= sizes[index] + 16
    try:
        _in_one(views, sizes, apart)
    except MemoryError:
        views.clear()
    return views


class _Slices:
    def __getitem__(self, index: slice) -> slice:
        return index


def apart(model: "Model", view: memoryview) -> memoryview:
    """An output's own buffer, which is filled as each run ends. Making the slice then would allocate."""
    if len(view) > _SMALL_OUTPUT:
        return view
    output, whole, earlier = buffer(len(view)), _Slices()[:], model._finish

    def finish() -> None:
        output[whole] = view
        if earlier:
            earlier()

    model._finish = finish
    return output
