"""From sums over mel bands to log-mel values and MFCCs. Logarithms are to base 2, in 512ths."""

import micropython
from micropython import const

from kernlet._kernels import WIDE
from kernlet._kernels._signal import _bit_length

_NOTHING = const(-32768)  # Stands for the logarithm of 0


@micropython.viper
def log2(x: int, places: int) -> int:
    """The logarithm of 0 < x < 2^30, cut to that many binary places. Each squaring gives one."""
    result = int(_bit_length(x)) - 1
    x <<= 29 - result
    while places:
        high = x >> 15
        x &= 32767
        x = (high * high << 1) + (high * x >> 13) + (x * x >> 29)
        carry = x >> 30
        x >>= carry
        result = 2 * result + carry
        places -= 1
    return result


@micropython.viper
def logarithms(ring: ptr16, sums: ptr32, bands: int, exponent: int, at: int):
    wide = int(WIDE)
    for band in range(bands):
        x = _NOTHING
        if sums[2 * band]:
            x = ((int(log2(sums[2 * band], 10)) + 1) >> 1) + ((sums[2 * band + 1] << wide >> wide) + exponent) * 512
        ring[at + band] = x if x > _NOTHING else _NOTHING


@micropython.viper
def add_floor(values: ptr32, table: ptr16, bands: int, gain: int, floor: int, mean: int):
    """log(2^(value + gain) + 2^floor) - mean. table[k] is log(1 + 2^(-k / 4)), in 2^14ths."""
    wide = int(WIDE)
    for band in range(bands):
        x = values[band] << wide >> wide
        x = x + gain if x != _NOTHING else x
        apart = x - floor
        if apart < 0:
            apart = 0 - apart
            x = floor
        if apart < 12 * 512:
            near = table[apart >> 7]
            x += ((near << 7) + (table[(apart >> 7) + 1] - near) * (apart & 127) + 2048) >> 12
        values[band] = x - mean


@micropython.viper
def dct(values: ptr32, cosines: ptr16, bands: int, count: int, mean: int):
    """Puts a DCT-II's first coefficients, in 2^15ths, after the values. cosines[k] is 2^14 cos(pi k / 2 bands)."""
    wide = int(WIDE)
    period = 4 * bands
    for k in range(count):
        total = 0
        angle = k
        for band in range(bands):
            total += (values[band] << wide >> wide) * ((cosines[angle] ^ 32768) - 32768) >> 8
            angle += 2 * k
            if angle >= period:
                angle -= period
        values[bands + k] = total - mean


@micropython.viper
def triangles(table: ptr16, places: ptr32, bins: int, bands: int) -> int:
    """The table for fft.band_sums, from each bin's place in 2^15ths of the spacing. Returns its length.

    The end of the last band's bins is left in places[0].
    """
    wide = int(WIDE)
    first = 1  # Bin 0 is in no band.
    at = 0
    for band in range(bands):
        centre = band + 1 << 15
        while first < bins and places[first] << wide >> wide <= centre - 32768:
            first += 1
        end = first
        while end < bins and places[end] < centre + 32768:
            apart = places[end] - centre
            table[at + 2 + end - first] = 32768 + apart if apart < 0 else 32768 - apart
            end += 1
        table[at + 0] = first
        table[at + 1] = end - first
        at += 2 + end - first
        places[0] = end
    return at


@micropython.viper
def locate(places: ptr32, bins: int, offset: int, step: int, start: int, span: int, parts: int):
    """places[k] = (log2(offset + k * step) - start) * parts / span, in 2^15ths. Logarithms are in 2^24ths here."""
    for k in range(bins):
        x = int(log2(offset + k * step, 24)) - start
        place = 0 if x < 0 else parts << 15
        if 0 <= x and x < span:
            # x * (parts << 16) // span, a bit of the second factor at a time
            place = 0
            rest = 0
            for bit in range(23, -1, -1):
                place <<= 1
                rest = 2 * rest + x * (parts << 16 >> bit & 1)
                while rest >= span:
                    rest -= span
                    place += 1
            place = place + 1 >> 1
        places[k + 0] = place
