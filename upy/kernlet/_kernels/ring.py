"""A ring of int16 values: a sensor's bytes go in, and int32 runs come out."""

import micropython
from micropython import const

from kernlet._kernels import WIDE

# The words of push()'s state. kernlet._frontend.stream gives their first values.
_DUE = const(0)  # Samples until push() stops
_POSITION = const(1)
_WIDTH = const(2)  # Bytes in a sample
_GAIN = const(3)  # In 256ths
_SWAP = const(4)  # For big-endian 16-bit samples
_DC_STAGE = const(5)  # 0: off, 1: before the first sample, 2: tracking
_DC = const(6)
_HELD = const(7)  # The last three bytes that came
_HELD_COUNT = const(8)


@micropython.viper
def push(state: ptr32, ring: ptr16, chunk: ptr8, size: int, at: int, end: int) -> int:
    """Takes bytes from `at` until the end, or until no more samples are due. Returns where it stopped."""
    wide = int(WIDE)
    due = state[_DUE]
    position = state[_POSITION]
    held = state[_HELD]
    count = state[_HELD_COUNT]
    if state[_WIDTH] == 2 and state[_GAIN] == 256 and state[_DC_STAGE] == 0 and count == 0:
        # Whole samples that need no change are only copied, up to the end of the ring each time.
        swap = state[_SWAP]
        while end - at > 1 and due > 0:
            run = (end - at) >> 1
            if run > due:
                run = due
            if run > size - position:
                run = size - position
            due -= run
            source = ptr8(int(chunk) + at)
            out = ptr16(int(ring) + 2 * position)
            stop = int(out) + 2 * run
            while int(out) != stop:
                x = source[0] | source[1] << 8
                out[0] = x >> 8 | x << 8 if swap else x
                source = ptr8(int(source) + 2)
                out = ptr16(int(out) + 2)
            at += 2 * run
            position = position + run if position + run < size else 0
    while at < end and due > 0:
        held = held >> 8 | chunk[at] << 16
        at += 1
        count += 1
        if count < state[_WIDTH]:
            continue
        if count == 2:
            held = held >> 16 << 8 | (held & 0xFF00) << 8 if state[_SWAP] else held & 0xFFFF00
        count = 0
        x = (held ^ 0x800000) - 0x800000
        if state[_DC_STAGE]:
            # Starting from the first sample spares the model a thump.
            dc = x << 6 if state[_DC_STAGE] == 1 else state[_DC] << wide >> wide
            dc += ((x << 6) - dc + 128) >> 8
            state[int(_DC) + 0] = dc
            state[int(_DC_STAGE) + 0] = 2
            x -= dc >> 6
        gain = state[_GAIN]
        x = ((x >> 8) * gain + ((x & 255) * gain >> 8) + 128) >> 8
        if x > 32767:
            x = 32767
        elif x < -32768:
            x = -32768
        ring[position] = x
        position += 1
        if position == size:
            position = 0
        due -= 1
    state[_DUE] = due
    state[int(_POSITION) + 0] = position
    state[int(_HELD) + 0] = held
    state[int(_HELD_COUNT) + 0] = count
    return at


@micropython.viper
def gather(values: ptr32, ring: ptr16, size: int, at: int, stride: int, count: int) -> int:
    """Copies every stride-th value from `at` on, around the ring. Returns the highest, or 0."""
    highest = 0
    for i in range(count):
        x = (ring[at] ^ 32768) - 32768
        values[i] = x
        if x > highest:
            highest = x
        at += stride
        if at >= size:
            at -= size
    return highest


@micropython.viper
def clear(ring: ptr16, size: int, value: int):
    for i in range(size):
        ring[i] = value
