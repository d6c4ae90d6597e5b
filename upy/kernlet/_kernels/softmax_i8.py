"""Softmax of int8 rows, in the fixed-point arithmetic of TensorFlow Lite Micro.

Fractions have 31 bits, which a call between viper functions would put on the heap. So they stay in the first two
words of `work`, X and Y.
"""

import micropython
from micropython import const

from kernlet._kernels import WIDE

_KNOWN_AT = const(8)  # the exponential of each distance from a row's largest value, or 0 until it is needed


@micropython.viper
def work_size(params: object) -> int:
    return _KNOWN_AT + 4 * 256


@micropython.viper
def _multiply(words: ptr32):
    # X = (X * Y + 2^30) >> 31, from 16-bit halves
    wide = int(WIDE)
    x = words[0] << wide >> wide
    y = words[1] << wide >> wide
    middle = int(uint((x & 0xFFFF) * (y & 0xFFFF)) >> 16) + (x >> 16) * (y & 0xFFFF)
    carry = (middle & 0xFFFF) + (x & 0xFFFF) * (y >> 16) + 0x4000 >> 15
    words[0] = ((x >> 16) * (y >> 16) + (middle >> 16) << 1) + carry


@micropython.viper
def _exponential(work: object, p: ptr32, distance: int):
    # X = exp(-distance * scale): a Taylor series about -1/8 for the last quarter, times a factor for each other bit.
    wide = int(WIDE)
    x_word = ptr32(work)
    y_word = ptr32(int(x_word) + 4)
    multiplier = p[1]
    shift = p[2]
    x_word[0] = 0 - distance << shift
    y_word[0] = multiplier
    _multiply(work)
    power = x_word[0] << wide >> wide  # 26 bits of fraction
    if power == 0:
        x_word[0] = int(0x7FFFFFFF)
        return
    x = ((power & 0xFFFFFF) << 5) - (1 << 28)
    x_word[0] = x
    y_word[0] = x
    square = cube = 0
    for turn in range(5):  # a loop, so that the compiler inlines one multiplication and not five
        _multiply(work)
        product = x_word[0] << wide >> wide
        if turn == 0:
            square = product
        elif turn == 1:
            cube = product
            x_word[0] = square
            y_word[0] = square
        elif turn == 2:
            x_word[0] = (product + 2 >> 2) + cube
            y_word[0] = 715827883  # 1/3
        elif turn == 3:
            x_word[0] = x + (product + square + 1 >> 1)
            y_word[0] = int(1895147668)  # exp(-1/8)
        else:
            x_word[0] = product + int(1895147668)
    quarters = (power >> 24) ^ -1
    while quarters:
        bit = quarters & 0 - quarters
        quarters -= bit
        # exp(-bit / 4)
        if bit < 8:
            y_word[0] = int(1672461947) if bit == 1 else int(1302514674) if bit == 2 else 790015084
        else:
            y_word[0] = 290630308 if bit == 8 else 39332535 if bit == 16 else 720401 if bit == 32 else 242
        _multiply(work)


@micropython.viper
def _reciprocal(work: object):
    # X = 1 / (2 X), for X from 1/2 to 1, by Newton's method with 29 bits of fraction.
    wide = int(WIDE)
    x_word = ptr32(work)
    y_word = ptr32(int(x_word) + 4)
    divisor = x_word[0]
    y_word[0] = -1010580540  # -32/17
    estimate = int(1515870810)  # 48/17
    for turn in range(7):
        _multiply(work)
        product = x_word[0] << wide >> wide
        if turn & 1:
            x_word[0] = (1 << 29) - product
        else:
            estimate += product << 2 if turn else product
            x_word[0] = divisor
            y_word[0] = estimate
    x_word[0] = int(0x7FFFFFFF) if estimate >> 30 else estimate << 1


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
    count = p[0]
    diff_min = p[3] << wide >> wide
    x_word = ptr32(work)
    y_word = ptr32(int(x_word) + 4)
    known = ptr32(int(x_word) + _KNOWN_AT)
    cleared = (end_row - first_row) * count > 128  # else clearing each row's own distances is quicker
    if cleared:
        for distance in range(256):
            known[distance] = 0
    for row in range(first_row, end_row):
        first = row * count
        end = first + count
        largest = 0
        for i in range(first, end):
            if a[i] ^ 128 > largest:
                largest = a[i] ^ 128
        if not cleared:
            for i in range(first, end):
                known[largest - (a[i] ^ 128)] = 0
        total = 0  # 19 bits of fraction
        for i in range(first, end):
            distance = largest - (a[i] ^ 128)
            if not known[distance] and distance + diff_min <= 0:
                _exponential(work, params, distance)
                known[distance] = x_word[0]
            if total < 1 << 28:  # from there on, every share rounds to zero
                total += (known[distance] >> 11) + 1 >> 1
        right = 33
        while total < 1 << 29:
            total <<= 1
            right -= 1
        x_word[0] = total << 1
        _reciprocal(work)
        y_word[0] = x_word[0]
        for i in range(first, end):
            share = known[largest - (a[i] ^ 128)] if right < 32 else 0
            if share:
                x_word[0] = share
                _multiply(work)
                share = (x_word[0] >> right - 1) + 1 >> 1
            out[i] = 127 if share > 255 else share - 128
