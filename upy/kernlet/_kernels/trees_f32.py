"""Walks decision trees, and copies out the leaves that they lead to. docs/steps.md gives a tree's words."""

import micropython
from micropython import const

from kernlet._kernels import WIDE

_MAGNITUDE = const(0x7FFFFFFF)
_INFINITY = const(0x7F800000)


@micropython.viper
def run(
    params: object,
    out: ptr32,
    a: ptr32,
    b: ptr32,
    work: object,
    work_bytes: int,
    first_row: int,
    end_row: int,
    first_channel: int,
    end_channel: int,
):
    p = ptr32(params)
    wide = int(WIDE)
    magnitude = int(_MAGNITUDE)
    infinity = int(_INFINITY)
    inputs = p[0]
    trees = p[1]
    width = p[2]
    words = p[3]
    for row in range(first_row, end_row):
        for tree in range(first_channel, end_channel):
            at = (tree - first_channel) * words
            node = b[at + 0]
            while node:
                x = a[row * inputs + (node >> 1 & 0x3FFF)] << wide >> wide
                if x & magnitude > infinity:
                    left = node & 1
                else:
                    # Compared as integers, which is exact even where an FPU takes a subnormal for zero.
                    threshold = b[at + 1] << wide >> wide
                    if x < 0:
                        x = 0 - (x & magnitude)
                    if threshold < 0:
                        threshold = 0 - (threshold & magnitude)
                    left = 1 if x <= threshold else 0
                at += 2 if left else node >> 15 & 0x1FFFF
                node = b[at + 0]
            for n in range(width):
                out[(row * trees + tree) * width + n] = b[at + n + 1]
