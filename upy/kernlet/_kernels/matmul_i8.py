"""The product of two batches of int8 matrices.

`work` holds a run of sums, and then one row of `a` less its zero point. `b` is read as b + 128.
"""

import micropython
from micropython import const

from kernlet._kernels import WIDE
from kernlet._kernels._requantize import requantize

_RUN = const(32)  # sums between requantisations


@micropython.viper
def work_size(params: object) -> int:
    p = ptr32(params)
    depth = p[2]
    return 4 * (_RUN + depth)


@micropython.viper
def _add_products(left: int, right: int, work: ptr32, b: ptr8, at: int, start: int, step: int, depth: int):
    # The first two arguments only claim the registers.
    left = int(work) + 4 * _RUN
    right = int(b) + start
    end = left + 4 * depth
    total = work[at + 0]
    while left != end:
        total += ptr32(left)[0] * (ptr8(right)[0] ^ 128)
        left += 4
        right += step
    work[at + 0] = total


@micropython.viper
def run(
    params: object,
    out: object,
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
    depth = p[2]
    a_batch = p[3]
    b_batch = p[4]
    b_column = p[5]
    b_step = p[6]
    a_zero_point = p[7] << wide >> wide
    b_zero_point = p[8] << wide >> wide
    words = ptr32(work)
    for row in range(first_row, end_row):
        batch = row // height
        start = batch * a_batch + (row - batch * height) * depth
        excess = 0
        for k in range(depth):
            x = (a[start + k] ^ 128) - 128 - a_zero_point
            words[_RUN + k] = x
            excess += x * (b_zero_point + 128)
        for first in range(0, width, _RUN):
            length = width - first if width - first < _RUN else _RUN
            for n in range(length):
                words[n + 0] = 0 - excess
                _add_products(0, 0, work, b, n, batch * b_batch + (first + n) * b_column, b_step, depth)
            requantize(work, 0, out, row * width + first, 1, length, 1, params, 9, 0, params, 11)
