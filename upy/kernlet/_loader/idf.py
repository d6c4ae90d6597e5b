"""What is particular to the ESP32's heap, whose areas come from ESP-IDF."""

import gc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def free() -> "tuple[int, int]":
    """ESP-IDF's largest free block, and all that it has free. Both are 0 on other chips."""
    try:
        from esp32 import HEAP_DATA, idf_heap_info
    except ImportError:
        return 0, 0
    regions = idf_heap_info(HEAP_DATA)
    return max(region[2] for region in regions), sum(region[1] for region in regions)


def take(blocks: "list[int]", tiles: "list[int]", least: int, in_pieces: "Callable[..., Any]") -> "list[Any] | None":
    """A view for each block and tile, if they leave ESP-IDF a block of `least` bytes.

    They are parts of one buffer if that can be had, so that the heap grows once.
    """
    try:
        whole, views = memoryview(bytearray(sum(blocks) + sum(tiles))), []
        for size in blocks + tiles:
            views.append(whole[:size])
            whole = whole[size:]
        whole = None  # type: ignore[assignment]
    except MemoryError:
        views = in_pieces(blocks, tiles, 0)
    if views and free()[0] >= least:
        return views
    if views:
        views[:] = [None] * len(views)  # or a stale pointer to the list would keep them
    gc.collect()
    return None
