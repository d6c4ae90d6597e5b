"""Max pooling of int8 images."""

import micropython

from kernlet._kernels import WIDE
from kernlet._kernels._window import taps_before


@micropython.viper
def run(
    params: object,
    out: ptr8,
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
    low = p[14] << wide >> wide
    high = p[15] << wide >> wide
    signs = int(0x80808080)
    target = int(out) + first_row * out_width * channels
    for row in range(first_row, end_row):
        y = row * stride_y - pad_top
        rows = kernel_height
        if y < 0 or y + (rows - 1) * dilation_y >= height:
            outside = int(taps_before(0 - y, rows, dilation_y))
            rows = int(taps_before(height - y, rows, dilation_y)) - outside
            y += outside * dilation_y
        for column in range(out_width):
            empty = 1
            x = column * stride_x - pad_left
            columns = kernel_width
            if x < 0 or x + (columns - 1) * dilation_x >= width:
                outside = int(taps_before(0 - x, columns, dilation_x))
                columns = int(taps_before(width - x, columns, dilation_x)) - outside
                x += outside * dilation_x
            for down in range(rows):
                for across in range(columns):
                    source = int(a) + ((y + down * dilation_y) * width + x + across * dilation_x) * channels
                    i = channels
                    if channels & 3:
                        while i:
                            i -= 1
                            value = (ptr8(source)[i] ^ 128) - 128
                            if empty or value > (ptr8(target)[i] ^ 128) - 128:
                                ptr8(target)[i] = value
                    elif empty:
                        while i:
                            i -= 4
                            ptr32(target + i)[0] = ptr32(source + i)[0]
                    else:
                        # Four channels a word. A byte's top bit comes to say whether the new value is the larger:
                        # by the low seven bits where the signs agree, and by the signs where they differ.
                        while i:
                            i -= 4
                            best = ptr32(target + i)[0]
                            value = ptr32(source + i)[0]
                            change = value ^ best
                            if change:
                                value = (value | signs) - (best & signs ^ best)
                                value = (value ^ (value ^ best) & change) & signs
                                ptr32(target + i)[0] = best ^ change & (value << 1) - int(uint(value) >> 7)
                    empty = 0
            if empty or high - low < 255:
                for i in range(channels):
                    value = low if empty else (ptr8(target)[i] ^ 128) - 128
                    ptr8(target)[i] = low if value < low else high if value > high else value
            target += channels
