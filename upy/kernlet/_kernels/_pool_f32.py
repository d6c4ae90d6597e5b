"""Both float32 pools, over all the channels of a tap at once."""

import micropython
from micropython import const

from kernlet._kernels import WIDE
from kernlet._kernels._float import add, clamp, divide, extremum, store
from kernlet._kernels._window import taps_before

_MINUS_INFINITY = const(-0x800000)


@micropython.viper
def pool(params: object, out: object, a: object, work: object, first_row: int, end_row: int, average: int):
    p = ptr32(params)
    wide = int(WIDE)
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
    results = ptr32(out)
    for row in range(first_row, end_row):
        y = row * stride_y - pad_top
        rows = kernel_height
        if y < 0 or y + (rows - 1) * dilation_y >= height:
            outside = int(taps_before(0 - y, rows, dilation_y))
            rows = int(taps_before(height - y, rows, dilation_y)) - outside
            y += outside * dilation_y
        for column in range(out_width):
            at = (row * out_width + column) * channels
            for n in range(at, at + channels):
                results[n] = 0 if average else _MINUS_INFINITY
            x = column * stride_x - pad_left
            columns = kernel_width
            if x < 0 or x + (columns - 1) * dilation_x >= width:
                outside = int(taps_before(0 - x, columns, dilation_x))
                columns = int(taps_before(width - x, columns, dilation_x)) - outside
                x += outside * dilation_x
            for down in range(rows):
                for across in range(columns):
                    tap = ((y + down * dilation_y) * width + x + across * dilation_x) * channels
                    if average:
                        add(out, out, a, at, at, 1, tap, 1, channels, 0)
                    else:
                        extremum(out, out, a, at, at, 1, tap, 1, channels, 1)
            if average:
                store(work, 0, 0, rows * columns, 0)
                divide(out, out, work, at, at, 1, 0, 0, channels)
            clamp(out, params, 14, at, channels)
