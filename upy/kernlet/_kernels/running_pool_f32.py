"""A pool over a whole float32 image whose rows come a few at a time."""

import micropython
from micropython import const

from kernlet._kernels._float import add, clamp, divide, extremum

_MAXIMUM = const(0)
_MINUS_INFINITY = const(-0x800000)


@micropython.viper
def run(
    params: object,
    out: object,
    a: object,
    b: object,
    work: object,
    work_bytes: int,
    first_row: int,
    end_row: int,
    first_channel: int,
    end_channel: int,
):
    p = ptr32(params)
    height = p[0]
    count = p[1]
    inner = p[2]
    function = p[3]
    results = ptr32(out)
    if first_row == 0:
        for channel in range(inner):
            results[channel] = _MINUS_INFINITY if function == _MAXIMUM else 0
    for place in range(first_row * count, end_row * count):
        if function == _MAXIMUM:
            extremum(out, out, a, 0, 0, 1, place * inner, 1, inner, 1)
        else:
            add(out, out, a, 0, 0, 1, place * inner, 1, inner, 0)
    if end_row == height:
        divide(out, out, params, 0, 0, 1, 4, 0, inner)
        clamp(out, params, 5, 0, inner)
