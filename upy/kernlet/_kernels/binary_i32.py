"""Element-wise int32 arithmetic, with broadcasting, for the indices that a model computes."""

import micropython

from kernlet._kernels import WIDE


@micropython.viper
def run(
    params: object,
    out: ptr32,
    a: ptr32,
    b: ptr32,
    work: object,
    work_bytes: int,
    first_row: int,
    end_row: int,
    first_channel: int,
    end_channel: int,
):
    p = ptr32(params)
    wide = int(WIDE)
    middle = p[0]
    inner = p[1]
    a_row = p[2]
    a_middle = p[3]
    a_inner = p[4]
    b_row = p[5]
    b_middle = p[6]
    b_inner = p[7]
    operation = p[8]
    for row in range(first_row, end_row):
        for line in range(middle):
            for n in range(inner):
                x = a[row * a_row + line * a_middle + n * a_inner] << wide >> wide
                y = b[row * b_row + line * b_middle + n * b_inner] << wide >> wide
                if operation == 0:
                    x += y
                elif operation == 1:
                    x -= y
                elif operation == 2:
                    x *= y
                elif operation == 4:
                    x = y if y < x else x
                elif operation == 5:
                    x = y if y > x else x
                elif y:
                    # MicroPython's own division can overflow on negative numbers.
                    quotient = 0 - x if y < 0 else x
                    sign = quotient >> 31
                    quotient = (quotient ^ sign) // (0 - y if y < 0 else y) ^ sign
                    x = quotient if operation == 3 else x - quotient * y
                else:
                    x = 0
                out[(row * middle + line) * inner + n] = x
