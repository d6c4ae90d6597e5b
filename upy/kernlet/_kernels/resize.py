"""Converts, crops and resizes a picture as its rows come, and writes it through a table into a tensor.

Each row is resized across into a ring that is as tall as the filter. An output row is made as soon as its last source
row is there. Weights are in 2^15ths, and both passes round to bytes, as Pillow's do.
"""

import micropython
from micropython import const

from kernlet._kernels import WIDE

# The words of the state, which kernlet.image fills
_ROW = const(0)  # The next source row, counted from the top of the crop
_OUT_ROW = const(1)
_SLOT = const(2)  # The next row of the ring
_FORMAT = const(3)
_PITCH = const(4)  # Bytes in a source row
_LEFT = const(5)  # Bytes left of the crop
_CROP_WIDTH = const(6)
_WIDTH = const(7)
_HEIGHT = const(8)
_PLANES = const(9)  # 3 where both sides have colour, otherwise 1
_CHANNELS = const(10)
_TAPS_ACROSS = const(11)
_TAPS_DOWN = const(12)
_SIZE = const(13)  # Bytes in an element
_PIXEL_STEP = const(14)
_CHANNEL_STEP = const(15)
_ROW_STEP = const(16)
_STOP = const(17)  # The first output row that must wait

_GREY = const(0)
_RGB565_BE = const(2)
_RGB888 = const(3)


@micropython.viper
def _unpack(words: object, pixels: object, chunk: object, at: int):
    state = ptr32(words)
    line = ptr8(pixels)
    kind = state[_FORMAT]
    planes = state[_PLANES]
    count = state[_CROP_WIDTH] * planes
    source = ptr8(int(ptr8(chunk)) + at)
    if kind == _GREY or kind == _RGB888 and planes == 3:
        for i in range(count):
            line[i] = source[i]
        return
    swap = 1 if kind == _RGB565_BE else 0
    i = 0
    while i < count:
        if kind == _RGB888:
            red = source[0]
            green = source[1]
            blue = source[2]
            source = ptr8(int(source) + 3)
        else:
            blue = source[swap]
            red = source[swap ^ 1]
            source = ptr8(int(source) + 2)
            # Repeating the top bits makes white 255.
            green = ((red & 7) << 3 | blue >> 5) * 65 >> 4
            red = (red >> 3) * 33 >> 2
            blue = (blue & 31) * 33 >> 2
        if planes == 1:
            line[i] = (red * 19595 + green * 38470 + blue * 7471 + 32768) >> 16
        else:
            line[i] = red
            line[i + 1] = green
            line[i + 2] = blue
        i += planes


@micropython.viper
def _across(words: object, ring: object, pixels: object, table: object):
    """For each output column, the table has its first source column and its weights."""
    state = ptr32(words)
    line = ptr8(pixels)
    planes = state[_PLANES]
    taps = state[_TAPS_ACROSS]
    count = state[_WIDTH] * planes
    for plane in range(planes):
        out = ptr8(int(ptr8(ring)) + state[_SLOT] * count + plane)
        end = int(out) + count
        weights = ptr16(table)
        while int(out) != end:
            source = ptr8(int(line) + weights[0] * planes + plane)
            total = 16384
            for _ in range(taps):
                weights = ptr16(int(weights) + 2)
                total += source[0] * weights[0]
                source = ptr8(int(source) + planes)
            weights = ptr16(int(weights) + 2)
            out[0] = total >> 15
            out = ptr8(int(out) + planes)


@micropython.viper
def _down(words: object, pixels: object, rows: object, table: object):
    """For each output row, the table has its last source row and a weight for each row of the ring."""
    state = ptr32(words)
    line = ptr8(pixels)
    ring = ptr8(rows)
    taps = state[_TAPS_DOWN]
    count = state[_WIDTH] * state[_PLANES]
    weights = ptr16(int(ptr16(table)) + 2 * (state[_OUT_ROW] * (taps + 1) + 1))
    for i in range(count):
        source = ptr8(int(ring) + i)
        total = 16384
        for tap in range(taps):
            total += source[0] * weights[tap]
            source = ptr8(int(source) + count)
        line[i] = total >> 15


@micropython.viper
def _write(words: object, out: object, pixels: object, levels: object):
    """`levels` has 256 elements for each channel."""
    state = ptr32(words)
    line = ptr8(pixels)
    planes = state[_PLANES]
    size = state[_SIZE]
    step = state[_PIXEL_STEP]
    width = state[_WIDTH]
    for channel in range(state[_CHANNELS]):
        at = state[_OUT_ROW] * state[_ROW_STEP] + channel * state[_CHANNEL_STEP]
        i = channel if planes == 3 else 0
        for _ in range(width):
            level = channel << 8 | line[i]
            if size == 1:
                ptr8(out)[at] = ptr8(levels)[level]
            elif size == 2:
                ptr16(out)[at] = ptr16(levels)[level]
            else:
                ptr32(out)[at] = ptr32(levels)[level]
            i += planes
            at += step


@micropython.viper
def resize(
    out: object,
    chunk: object,
    words: object,
    line: object,
    ring: object,
    across: object,
    down: object,
    levels: object,
    rows: int,
):
    wide = int(WIDE)
    state = ptr32(words)
    last_rows = ptr16(down)
    taps = state[_TAPS_DOWN]
    index = 0
    while True:
        row = state[_ROW] << wide >> wide
        out_row = state[_OUT_ROW]
        if out_row < state[_HEIGHT] and last_rows[out_row * (taps + 1)] < row:
            if out_row == state[_STOP]:
                return
            _down(words, line, ring, down)
            _write(words, out, line, levels)
            state[int(_OUT_ROW) + 0] = out_row + 1
        elif index == rows:
            return
        else:
            if row >= 0 and out_row < state[_HEIGHT]:
                _unpack(words, line, chunk, index * state[_PITCH] + state[_LEFT])
                _across(words, ring, line, across)
                state[int(_SLOT) + 0] = state[_SLOT] + 1 if state[_SLOT] + 1 < taps else 0
            state[_ROW] = row + 1
            index += 1
