"""Where the largest or the smallest elements lie along an axis. Each pass finds the next, so nothing is sorted."""

import micropython
from micropython import const

from kernlet._kernels import WIDE

_MAGNITUDE = const(0x7FFFFFFF)
_INFINITY = const(0x7F800000)


@micropython.viper
def run(
    params: object,
    out: ptr32,
    a: ptr8,
    b: object,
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
    count = p[0]
    inner = p[1]
    picks = p[2]
    size = p[3]
    signed = p[4]
    floating = p[5]
    largest = p[6]
    flip = largest - 1
    for row in range(first_row, end_row):
        for column in range(inner):
            last = magnitude  # the last pick's rank, and its index
            last_index = -1
            for pick in range(picks):
                best = 0
                best_index = -1
                source = int(a) + (row * count * inner + column) * size
                for index in range(count):
                    if size == 1:
                        rank = ptr8(source)[0] ^ signed << 7 ^ flip
                    elif size == 2:
                        rank = ptr16(source)[0] ^ signed << 15 ^ flip
                    else:
                        rank = ptr32(source)[0] << wide >> wide
                        if floating and rank & magnitude > infinity:
                            rank = magnitude
                        else:
                            rank = (0 - (rank & magnitude) if floating and rank < 0 else rank) ^ flip
                    if (rank > best or best_index < 0) and (rank < last or (rank == last and index > last_index)):
                        best = rank
                        best_index = index
                    source += inner * size
                out[(row * picks + pick) * inner + column] = best_index
                last = best
                last_index = best_index
