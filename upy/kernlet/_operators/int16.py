"""The parameters of the int16 operators, which only the converter builds.

An int16 tensor's zero point is 0. rescale(v, multiplier, shift) is as for int8: it rounds twice.
"""

from kernlet._operators import BROADCAST, WINDOW

MAXIMUM, MINIMUM, MEAN, SUM, PRODUCT = range(5)

FIELDS = {
    # Convolution of any number of groups, and so a depthwise or a dense layer too. Output channel c reads `depth` input
    # channels from c // group_outputs·depth on. A record is int32 bias >> 16, int32 multiplier, int16 shift and uint16
    # bias & 65535, then int8 weights [y][x][depth], padded with zeros to a multiple of four bytes.
    # If `long_sum` is 0, the result is rescale(bias + Σ x·w), in 32 bits. If it is 1 the sum has 48 bits, the
    # multiplier has 15, and the result is sum·multiplier >> 15 - shift, rounded with ties up.
    "conv_i16": WINDOW + "depth group_outputs long_sum low high",
    # The MAXIMUM, the MEAN (rounded half away from zero) or the rescaled SUM of the window's part inside the image.
    "pool_i16": WINDOW + "function multiplier shift low high",
    # The MAXIMUM, the MINIMUM, the rescaled PRODUCT, or the rescaled SUM rescale(a << 15) + b_sign·rescale(b << 15).
    "binary_i16": BROADCAST + "function a_multiplier a_shift b_multiplier b_shift b_sign multiplier shift low high",
    # [rows, inner] elements of in_size bytes to ones of out_size bytes: rescale(a - zero_point) + out_zero_point.
    # What lies below zero_point has a multiplier and a shift of its own. An input is read as (a ^ sign) - sign.
    "rescale_i16": "inner in_size out_size sign zero_point multiplier shift below_multiplier below_shift "
    "out_zero_point low high",
    # [rows, inner]. b holds 513 int16 knots, 2^bits apart, with the middle one at 0. They are interpolated at
    # a·multiplier >> shift (rounded), to `bits` more bits. The result is that + bias - (1 left of 0) >> out_shift.
    "lookup_i16": "inner multiplier shift bits bias out_shift low high",
    # [rows, count], to a scale of 2^-15. b holds 513 int16 knots of e^x from -10 to 0, then 513 of 1/x from 1 to 2.
    # rescale(a - the row's largest) is x in units of 10/65535.
    "softmax_i16": "count multiplier shift",
    # These two take int8 too, by `size`, and their input's rows as they come: see "Running sums" in docs/steps.md.
    "running_pool": "size height count inner function bias multiplier shift out_zero_point low high",
    "running_dense": "size height inputs outputs zero_point long_sum out_zero_point low high",
}
