"""An int8 or int16 dense layer whose input comes a few rows at a time, each with its own records.

Until the last row, `out` holds each sum as its upper 32 bits and its lower 16.
"""

import micropython
from micropython import const

from kernlet._kernels import WIDE
from kernlet._kernels._int16 import rescale, rescale_long

_HEAD = const(12)  # bytes of a record before its weights
_RUN = const(128)  # products whose sum is sure to fit


@micropython.viper
def _finish(params: object, out: object, b: object, word: int, words: int):
    """The last row's records start at b[word]. Each result goes over sums that have already been read."""
    p = ptr32(params)
    wide = int(WIDE)
    size = p[0]
    outputs = p[3]
    long_sum = p[5]
    out_zero_point = p[6] << wide >> wide
    low = p[7] << wide >> wide
    high = p[8] << wide >> wide
    sums = ptr32(out)
    records = ptr32(b)
    for channel in range(outputs):
        upper = sums[2 * channel] << wide >> wide
        lower = sums[2 * channel + 1]
        sums[2 * channel] = 0
        sums[2 * channel + 1] = 0
        bias = records[word] << wide >> wide
        if size == 1:
            upper += bias >> 16
            lower += bias & 0xFFFF
        else:
            upper += bias
            lower += records[word + 2] >> 16 & 0xFFFF
        upper += lower >> 16
        lower &= 0xFFFF
        if long_sum:
            shift = ((records[word + 2] & 255) ^ 128) - 128
            value = int(rescale_long(upper >> 16, upper & 0xFFFF, lower, records[word + 1], shift))
        else:
            value = int(rescale(((upper & 0xFFFF) ^ 32768) - 32768, lower, b, word + 1))
        value += out_zero_point
        if value < low:
            value = low
        if value > high:
            value = high
        if size == 1:
            ptr8(sums)[channel] = value
        else:
            ptr16(sums)[channel] = value
        word += words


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
    inputs = p[2]
    outputs = p[3]
    zero_point = p[4] << wide >> wide
    offset = zero_point + 128
    words = _HEAD + inputs + 3 >> 2
    sums = ptr32(out)
    word = 0
    for row in range(first_row, end_row):
        x = ptr8(int(a) + row * inputs * size)
        for channel in range(outputs):
            upper = sums[2 * channel] if row else 0
            lower = sums[2 * channel + 1] if row else 0
            w = ptr8(int(ptr8(b)) + (word << 2) + _HEAD)
            i = 0
            while i < inputs:
                end = i + _RUN if i + _RUN < inputs else inputs
                if size == 1:
                    while i < end:
                        lower += ((x[i] ^ 128) - offset) * ((w[i] ^ 128) - 128)
                        i += 1
                while i < end:
                    lower += ((ptr16(x)[i] ^ 32768) - 32768) * ((w[i] ^ 128) - 128)
                    i += 1
                upper += lower >> 16
                lower &= 0xFFFF
            sums[2 * channel] = upper
            sums[2 * channel + 1] = lower
            word += words
    if end_row == height:
        _finish(params, out, b, word - outputs * words, words)
