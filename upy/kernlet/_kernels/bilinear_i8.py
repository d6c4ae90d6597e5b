"""Bilinear resizing of int8 images, in TensorFlow Lite Micro's fixed point."""

import micropython

from kernlet._kernels import WIDE


@micropython.viper
def _position(wanted: int, extent: int) -> int:
    last = extent - 1 << 10
    return 0 if wanted < 0 else last if wanted > last else wanted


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
    out_height = p[3]
    out_width = p[4]
    start_y = p[5] << wide >> wide
    step_y = p[6]
    start_x = p[7] << wide >> wide
    step_x = p[8]
    target = int(out) + first_row * out_width * channels
    for row in range(first_row, end_row):
        image = row // out_height
        y = int(_position(start_y + (row - image * out_height) * step_y, height))
        line = (image * height + (y >> 10)) * width
        y &= 1023
        down = width * channels if y else 0
        for column in range(out_width):
            x = int(_position(start_x + column * step_x, width))
            source = int(a) + (line + (x >> 10)) * channels
            x &= 1023
            right = channels if x else 0
            end = target + channels
            while target != end:
                near = ptr8(source)[0] ^ 128
                upper = (near << 10) + ((ptr8(source)[right] ^ 128) - near) * x
                near = ptr8(source + down)[0] ^ 128
                lower = (near << 10) + ((ptr8(source + down)[right] ^ 128) - near) * x
                total = (upper << 10) + (lower - upper) * y - (128 << 20)
                ptr8(target)[0] = total + (total >> 31) + (1 << 19) >> 20  # ties away from zero
                source += 1
                target += 1
