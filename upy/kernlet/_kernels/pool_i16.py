"""The largest value, the mean or the sum of each window of an int16 image."""

import micropython
from micropython import const

from kernlet._kernels import WIDE
from kernlet._kernels._int16 import rescale
from kernlet._kernels._window import taps_before

_MAXIMUM = const(0)
_MEAN = const(2)
_MULTIPLIER = const(15)


@micropython.viper
def _pool(params: object, a: object, start: int, rows: int, columns: int) -> int:
    p = ptr32(params)
    width = p[1]
    channels = p[2]
    dilation_y = p[10]
    dilation_x = p[11]
    function = p[14]
    values = ptr16(a)
    largest = -32768
    total = 0
    count = rows * columns
    step = dilation_x * channels
    for _ in range(rows):
        i = start
        end = i + columns * step
        while i != end:
            value = (values[i + 0] ^ 32768) - 32768
            if value > largest:
                largest = value
            total += value
            i += step
        start += dilation_y * width * channels
    if function == _MAXIMUM:
        return largest
    if function != _MEAN:
        return int(rescale(total >> 16, total & 0xFFFF, params, _MULTIPLIER))
    if count == 0:
        return 0
    if total < 0:
        return 0 - ((count >> 1) - total) // count
    return (total + (count >> 1)) // count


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
    wide = int(WIDE)
    p = ptr32(params)
    height = p[0]
    width = p[1]
    channels = p[2]
    out_width = p[4]
    kernel_height = p[6]
    kernel_width = p[7]
    stride_y = p[8]
    stride_x = p[9]
    dilation_y = p[10]
    dilation_x = p[11]
    pad_top = p[12] << wide >> wide
    pad_left = p[13] << wide >> wide
    low = p[17] << wide >> wide
    high = p[18] << wide >> wide
    results = ptr16(out)
    at = first_row * out_width * channels
    for row in range(first_row, end_row):
        y = row * stride_y - pad_top
        rows = kernel_height
        if y < 0 or y + (rows - 1) * dilation_y >= height:
            outside = int(taps_before(0 - y, rows, dilation_y))
            rows = int(taps_before(height - y, rows, dilation_y)) - outside
            y += outside * dilation_y
        for column in range(out_width):
            x = column * stride_x - pad_left
            columns = kernel_width
            if x < 0 or x + (columns - 1) * dilation_x >= width:
                outside = int(taps_before(0 - x, columns, dilation_x))
                columns = int(taps_before(width - x, columns, dilation_x)) - outside
                x += outside * dilation_x
            for channel in range(channels):
                value = int(_pool(params, a, (y * width + x) * channels + channel, rows, columns))
                if value < low:
                    value = low
                results[at + 0] = high if value > high else value
                at += 1
