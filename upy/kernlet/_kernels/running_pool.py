"""A pool over a whole int8 or int16 image whose rows come a few at a time."""

import micropython
from micropython import const

from kernlet._kernels import WIDE
from kernlet._kernels._int16 import rescale

_MAXIMUM = const(0)
_MEAN = const(2)
_MULTIPLIER = const(6)


@micropython.viper
def _finish(params: object, out: object):
    """Each result goes over sums that have already been read."""
    p = ptr32(params)
    wide = int(WIDE)
    size = p[0]
    inner = p[3]
    function = p[4]
    bias = p[5] << wide >> wide
    out_zero_point = p[8] << wide >> wide
    low = p[9] << wide >> wide
    high = p[10] << wide >> wide
    places = p[1] * p[2]
    sums = ptr32(out)
    for channel in range(inner):
        value = sums[channel] + bias << wide >> wide
        sums[channel] = 0
        if function == _MEAN:
            if value < 0:
                value = 0 - ((places >> 1) - value) // places
            else:
                value = (value + (places >> 1)) // places
        elif function != _MAXIMUM:
            value = int(rescale(value >> 16, value & 0xFFFF, params, _MULTIPLIER))
        value += out_zero_point
        if value < low:
            value = low
        if value > high:
            value = high
        if size == 1:
            ptr8(sums)[channel] = value
        else:
            ptr16(sums)[channel] = value


@micropython.viper
def run(
    params: object,
    out: object,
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
    size = p[0]
    height = p[1]
    count = p[2]
    inner = p[3]
    function = p[4]
    sums = ptr32(out)
    for channel in range(inner):
        if first_row:
            total = sums[channel] << wide >> wide
        else:
            total = -32768 if function == _MAXIMUM else 0
        i = first_row * count * inner + channel
        end = end_row * count * inner
        while i < end:
            value = (a[i] ^ 128) - 128 if size == 1 else (ptr16(a)[i] ^ 32768) - 32768
            if function != _MAXIMUM:
                total += value
            elif value > total:
                total = value
            i += inner
        sums[channel] = total
    if end_row == height:
        _finish(params, out)
