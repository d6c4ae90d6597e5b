"""Copies the entries of a table that indices name. The indices come from data, so they are clamped."""

import micropython

from kernlet._kernels import WIDE


@micropython.viper
def run(
    params: object,
    out: ptr8,
    a: ptr32,
    b: ptr8,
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
    picks = p[1]
    size = p[2]
    a_row = p[3]
    b_row = p[4]
    b_entry = p[5]
    if not end_channel:  # the table is a tensor, and so is whole
        end_channel = count
    for row in range(first_row, end_row):
        for pick in range(picks):
            index = a[row * a_row + pick] << wide >> wide
            if index < 0:
                index += count
            index = 0 if index < 0 else index if index < count else count - 1
            if index >= first_channel and index < end_channel:
                source = int(b) + row * b_row + (index - first_channel) * b_entry
                target = int(out) + (row * picks + pick) * size
                end = target + size
                if not (source | target | size) & 3:
                    while target != end:
                        ptr32(target)[0] = ptr32(source)[0]
                        source += 4
                        target += 4
                while target != end:
                    ptr8(target)[0] = ptr8(source)[0]
                    source += 1
                    target += 1
