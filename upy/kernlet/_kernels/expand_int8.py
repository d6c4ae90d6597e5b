"""Expands records of scaled int8 weights to float32. first_row and end_row are a record's bytes before and after.

A weight times the scale's 24 bits fits a word, and the scale is so modest that the result is a normal number.
"""

import micropython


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
    source = int(a)
    target = int(out)
    for _ in range(end_channel - first_channel):
        ptr32(target)[0] = ptr32(source)[0]
        scale = ptr32(source)[1]
        mantissa = scale & 0x7FFFFF | 0x800000
        largest = (scale >> 23) + 6  # one short, since the leading bit is added to it
        weights = source + 8
        end = target + end_row
        target += 4
        while target != end:
            x = ptr8(weights)[0]
            if x:
                exponent = largest
                if x > 127:
                    x = 256 - x
                    exponent += 256  # the sign
                x *= mantissa
                while not x >> 30:
                    x <<= 1
                    exponent -= 1
                x = (exponent << 23) + int(uint(x + 63 + (x >> 7 & 1)) >> 7)
            ptr32(target)[0] = x
            weights += 1
            target += 4
        source += first_row
