"""A depthwise layer with int16 weights, from int8 or int16 values to int8 ones."""

import micropython
from micropython import const

from kernlet._kernels import WIDE
from kernlet._kernels._requantize import requantize
from kernlet._kernels._window import taps_before

_GROUP = const(16)  # outputs between requantisations


@micropython.viper
def work_size(params: object) -> int:
    return 4 * _GROUP


@micropython.viper
def _pixel(params: object, a: ptr8, b: ptr32, sums: ptr32, top: int, left: int, start: int, channel: int, count: int):
    """The sums of `count` channels, whose records begin at word `start`."""
    p = ptr32(params)
    wide = int(WIDE)
    height = p[0]
    width = p[1]
    channels = p[2]
    out_channels = p[5]
    kernel_height = p[6]
    kernel_width = p[7]
    dilation_y = p[10]
    dilation_x = p[11]
    size = p[14]
    zero_point = p[15] << wide >> wide
    first_y = int(taps_before(0 - top, kernel_height, dilation_y))
    end_y = int(taps_before(height - top, kernel_height, dilation_y))
    first_x = int(taps_before(0 - left, kernel_width, dilation_x))
    span = int(taps_before(width - left, kernel_width, dilation_x)) - first_x << 1
    record = 12 + (kernel_height * kernel_width + 1 >> 1 << 2)
    pixel = channels * size
    corner = int(a) + ((top + first_y * dilation_y) * width + left + first_x * dilation_x) * pixel
    copies = out_channels // channels
    step = dilation_x * pixel
    offset = zero_point + (128 if size == 1 else 32768)
    for n in range(count):
        head = int(b) + 4 * start + n * record
        total = ptr32(head)[0]
        line = corner + (channel + n if copies == 1 else (channel + n) // copies) * size
        for y in range(first_y, end_y):
            weight = head + 12 + (y * kernel_width + first_x << 1)
            end = weight + span
            source = line
            while weight != end:
                x = ptr8(source)[0] ^ 128 if size == 1 else ptr16(source)[0] ^ 32768
                total += (x - offset) * ((ptr16(weight)[0] ^ 32768) - 32768)
                weight += 2
                source += step
            line += dilation_y * width * pixel
        sums[n + 0] = total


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
            for channel in range(first_channel, end_channel, _GROUP):
                group = end_channel - channel if end_channel - channel < _GROUP else _GROUP
                start = (channel - first_channel) * record
                _pixel(
                    params, a, b, work, row * stride_y - pad_top, column * stride_x - pad_left, start, channel, group
                )
                requantize(work, 0, out, at + channel, 0, 1, group, b, start + 1, record, params, 16)
