"""A real FFT on int32 values, in place, and sums over its bins.

A 32-bit value times a 16-bit factor takes two multiplies, since the Cortex-M0+ has no long one. The input is scaled
so that nothing can overflow, and no stage has to shift bits away.
"""

import micropython

from kernlet._kernels import WIDE
from kernlet._kernels._signal import _bit_length, _root, _widest


@micropython.viper
def prepare(buffer: object, window: ptr16, size: int, count: int) -> int:
    """Scales `count` values, applies a window of 2^15ths and pads to `size`. Returns their new exponent."""
    wide = int(WIDE)
    values = ptr32(buffer)
    exponent = int(_widest(buffer, 0, count)) + int(_bit_length(size)) - 30
    up = 0 - exponent if exponent < 0 else 0
    down = exponent + up
    for i in range(count):
        x = values[i] << wide >> wide << up >> down
        weight = window[i]
        values[i] = (x >> 15) * weight + (((x & 32767) * weight + 16384) >> 15)
    for i in range(count, size):
        values[i] = 0
    return exponent


@micropython.viper
def transform(values: ptr32, sines: ptr16, size: int):
    """Leaves bins 0 to size / 2 as pairs, in size + 2 values. sines[k] is -2^15 sin(2 pi k / size)."""
    wide = int(WIDE)
    quarter = size >> 2

    # Even and odd samples are the two parts of half as many complex ones. Put those in bit-reversed order.
    j = 0
    for i in range(0, size, 2):
        if i < j:
            x = values[i]
            y = values[i + 1]
            values[i] = values[j]
            values[i + 1] = values[j + 1]
            values[j] = x
            values[j + 1] = y
        bit = size >> 1
        while j & bit:
            j ^= bit
            bit >>= 1
        j |= bit

    span = 2
    turn = size >> 1
    while span < size:
        angle = 0
        for start in range(0, span, 2):
            sine = (sines[angle] ^ 32768) - 32768
            cosine = 32768 - (sines[angle + quarter] ^ 32768)
            # Rotate in one pass and add in another: a whole butterfly does not fit the registers.
            end = int(values) + 4 * (size + start + span)
            b = ptr32(int(values) + 4 * (start + span))
            while angle and int(b) != end:
                x = b[0] << wide >> wide
                y = b[1] << wide >> wide
                real = ((x & 32767) * cosine - (y & 32767) * sine + 16384) >> 15
                imaginary = ((x & 32767) * sine + (y & 32767) * cosine + 16384) >> 15
                x >>= 15
                y >>= 15
                b[0] = real + x * cosine - y * sine
                b[int(1) + 0] = imaginary + x * sine + y * cosine
                b = ptr32(int(b) + 8 * span)
            angle += turn
        a = values
        while int(a) != int(values) + 4 * size:
            b = ptr32(int(a) + 4 * span)
            end = int(b)
            while int(a) != end:
                x = a[0]
                y = b[0]
                a[0] = x + y
                b[0] = x - y
                x = a[1]
                y = b[1]
                a[int(1) + 0] = x + y
                b[int(1) + 0] = x - y
                a = ptr32(int(a) + 8)
                b = ptr32(int(b) + 8)
            a = b
        span <<= 1
        turn >>= 1

    # Part the even samples' spectrum from the odd ones', and join them with one more butterfly.
    values[size + 0] = values[0]
    values[size + 1] = values[1]
    for angle in range(quarter + 1):
        sine = (sines[angle] ^ 32768) - 32768
        cosine = 32768 - (sines[angle + quarter] ^ 32768)
        i = 2 * angle
        j = size - i
        even_real = (values[i] + values[j]) << wide >> wide
        even_imaginary = (values[i + 1] - values[j + 1]) << wide >> wide
        x = (values[i + 1] + values[j + 1]) << wide >> wide
        y = (values[j] - values[i]) << wide >> wide
        real = (x >> 15) * cosine - (y >> 15) * sine + (((x & 32767) * cosine - (y & 32767) * sine + 16384) >> 15)
        y = (x >> 15) * sine + (y >> 15) * cosine + (((x & 32767) * sine + (y & 32767) * cosine + 16384) >> 15)
        values[i] = (even_real + real) >> 1
        values[i + 1] = (y + even_imaginary) >> 1
        values[j] = (even_real - real) >> 1
        values[j + 1] = (y - even_imaginary) >> 1


@micropython.viper
def magnitudes(values: ptr32, first: int, end: int):
    """values[k] becomes the magnitude of bin k, to 14 bits."""
    wide = int(WIDE)
    for k in range(first, end):
        x = values[2 * k] << wide >> wide
        y = values[2 * k + 1] << wide >> wide
        if x < 0:
            x = 0 - x
        if y < 0:
            y = 0 - y
        shift = int(_bit_length((x | y) >> 14))
        half = 1 << shift >> 1
        x = (x + half) >> shift
        y = (y + half) >> shift
        values[k] = int(_root(x * x + y * y)) << shift


@micropython.viper
def band_sums(sums: ptr32, buffer: object, table: ptr16, bands: int, power: int):
    """Weighted sums of magnitudes to the power 1 or 2, each as a value and an exponent.

    For each band, the table has its first bin, its number of bins, and their weights in 2^15ths.
    """
    values = ptr32(buffer)
    at = 0
    for band in range(bands):
        first = table[at]
        count = table[at + 1]
        at += 2
        exponent = int(_widest(buffer, first, count)) - 15
        up = 0 - exponent if exponent < 0 else 0
        down = exponent + up
        room = int(_bit_length(count))
        total = 0
        for k in range(first, first + count):
            x = values[k] << up >> down
            if power == 2:
                x *= x
                total += ((x >> 15) * table[at] + ((x & 32767) * table[at] >> 15)) >> room
            else:
                total += x * table[at] >> room
            at += 1
        sums[2 * band] = total
        sums[2 * band + 1] = 2 * exponent + room if power == 2 else exponent + room - 15
