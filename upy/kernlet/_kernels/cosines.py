"""Tables of cosines, from cos((k + 1) a) = 2 cos(a) cos(k a) - cos((k - 1) a).

Its errors grow with every step, so numbers have 56 binary places, in four digits of 14 bits. The last has the sign.
"""

import micropython

from kernlet._kernels import WIDE


@micropython.viper
def tabulate(out: ptr16, digits: ptr32, count: int, scale: int, down_from: int):
    """scale * cos, at most 32767, or else down_from - scale * cos. `digits` has two cosines and 2 cos(a), in turn."""
    wide = int(WIDE)
    for i in range(count):
        a = digits[4]
        b = digits[5]
        c = digits[6]
        d = digits[7] << wide >> wide
        x = (((((a * scale >> 14) + b * scale >> 14) + c * scale >> 14) + d * scale) + 8192) >> 14
        out[i] = down_from - x if down_from else x - (x >> 15 if x > 0 else 0)
        # The product's columns, from the lowest. Four are dropped, and the next four are the new cosine's digits.
        x = 0
        for column in range(8):
            x >>= 14
            if column < 4:
                x += a * (digits[column + 8] << wide >> wide)
            if 0 < column and column < 5:
                x += b * (digits[column + 7] << wide >> wide)
            if 1 < column and column < 6:
                x += c * (digits[column + 6] << wide >> wide)
            if 2 < column and column < 7:
                x += d * (digits[column + 5] << wide >> wide)
            if column >= 4:
                x -= digits[column - 4] << wide >> wide
                digits[column - 4] = digits[column + 0]
                digits[column + 0] = x & 16383 if column < 7 else x
