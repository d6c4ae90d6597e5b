"""Average pooling of int8 images."""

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
    step_x = dilation_x * channels
    step_y = dilation_y * width * channels
    target = int(out) + first_row * out_width * channels
    count = reciprocal = 0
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
            taps = rows * columns if rows and columns else 1
            if taps != count:
                count = taps
                reciprocal = (1 << 23) // count
            for channel in range(channels):
                total = 0
                start = (y * width + x) * channels + channel
                for _y in range(rows):
                    i = start
                    start += step_y
                    end = i + columns * step_x
                    while i != end:
                        total += (a[i] ^ 128) - 128
                        i += step_x
                # Division is slow on some chips. The reciprocal errs on the low side, which the loop makes good.
                size = (total if total > 0 else 0 - total) + (count >> 1)
                mean = size * reciprocal >> 23
                while (mean + 1) * count <= size:
                    mean += 1
                if total < 0:
                    mean = 0 - mean
                ptr8(target)[channel] = low if mean < low else high if mean > high else mean
            target += channels
