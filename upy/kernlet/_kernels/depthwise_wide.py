"""A depthwise layer with int16 weights, from int8 or int16 values to int8 ones.

`work` holds a group of sums, and then where each tap of one window lies: in the image, and in a record.
"""

import micropython
from micropython import const

from kernlet._kernels import WIDE
from kernlet._kernels._requantize import requantize

_GROUP = const(16)  # outputs between requantisations


@micropython.viper
def work_size(params: object) -> int:
    p = ptr32(params)
    kernel_height = p[6]
    kernel_width = p[7]
    return 4 * _GROUP + 8 * kernel_height * kernel_width


@micropython.viper
def _locate(params: object, work: ptr32, y: int, left: int) -> int:
    """Lists the taps that lie inside the image, and returns the list's end in bytes."""
    p = ptr32(params)
    height = p[0]
    width = p[1]
    channels = p[2]
    kernel_height = p[6]
    kernel_width = p[7]
    dilation_y = p[10]
    dilation_x = p[11]
    size = p[14]
    end = _GROUP
    weight = 12
    for _ in range(kernel_height):
        x = left
        for _tap in range(kernel_width):
            if uint(y) < uint(height) and uint(x) < uint(width):
                work[end + 0] = (y * width + x) * channels * size
                work[end + 1] = weight
                end += 2
            x += dilation_x
            weight += 2
        y += dilation_y
    return 4 * end


@micropython.viper
def _sums(
    params: object, a: ptr8, b: ptr32, work: ptr32, listed: int, start: int, words: int, channel: int, count: int
):
    """Of `count` channels, whose records of `words` words begin at word `start`."""
    p = ptr32(params)
    wide = int(WIDE)
    channels = p[2]
    out_channels = p[5]
    size = p[14]
    zero_point = p[15] << wide >> wide
    offset = zero_point + (128 if size == 1 else 32768)
    end = int(work) + listed
    for n in range(count):
        record = int(b) + 4 * (start + n * words)
        source = (
            int(a) + (channel + n if channels == out_channels else (channel + n) // (out_channels // channels)) * size
        )
        total = ptr32(record)[0]
        tap = int(work) + 4 * _GROUP
        if size == 1:
            while tap != end:
                x = ptr8(source)[ptr32(tap)[0]] ^ 128
                total += (x - offset) * ((ptr16(record + ptr32(tap)[1])[0] ^ 32768) - 32768)
                tap += 8
        while tap != end:
            x = ptr16(source + ptr32(tap)[0])[0] ^ 32768
            total += (x - offset) * ((ptr16(record + ptr32(tap)[1])[0] ^ 32768) - 32768)
            tap += 8
        work[n + 0] = total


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
    out_width = p[4]
    out_channels = p[5]
    kernel_height = p[6]
    kernel_width = p[7]
    stride_y = p[8]
    stride_x = p[9]
    pad_top = p[12]
    pad_left = p[13]
    record = 3 + (kernel_height * kernel_width + 1 >> 1)  # words
    for row in range(first_row, end_row):
        for column in range(out_width):
            at = (row * out_width + column) * out_channels
            listed = int(_locate(params, work, row * stride_y - pad_top, column * stride_x - pad_left))
            for channel in range(first_channel, end_channel, _GROUP):
                group = end_channel - channel if end_channel - channel < _GROUP else _GROUP
                start = (channel - first_channel) * record
                _sums(params, a, b, work, listed, start, record, channel, group)
                requantize(work, 0, out, at + channel, 0, 1, group, b, start + 1, record, params, 16)
