"""Copies bytes between places in buffers, where slices would allocate."""

import micropython


@micropython.viper
def move(out: ptr8, at: int, source: ptr8, start: int, count: int):
    """The two may overlap if `out` comes first."""
    for i in range(count):
        out[at + i] = source[start + i]
