"""Random layers of the kinds that take the generators' special paths, which wholly random ones seldom do."""

import numpy as np
from kernlet import _operators
from kernlet._operators import int16

from tests.support import int16_cases, kernel_cases
from tests.support.kernel_cases import MAKERS, Case

RELU = {"out_zero_point": -128, "low": -128, "high": 127}


def rectified(draw, shape):
    """As after a ReLU: many zeros, small values, a few large ones, and some pixels with nothing."""
    values = draw.random.exponential(draw.among(3, 20, 60), shape) * (draw.random.random(shape) < draw.among(0.1, 0.5))
    values[draw.random.random(shape) < 0.02] = 255
    values[draw.random.random(shape[:-1]) < 0.1] = draw.among(0, 0, 255)
    return (np.minimum(values, 255).astype(int) - 128).astype(np.int8)


def ordinary(draw, case, taps, folded=True):
    """Give a case rectified inputs, and the scales of a trained layer, so that results fall between the clamps."""
    case.a, case.channels = rectified(draw, case.a.shape), case.out.shape[-1]
    case.values.update(draw.result(), zero_point=-128)
    case.b = draw.records(case.channels, taps, -128, folded)
    records, weights = case.b.view("<i4"), case.b.view(np.int8)[:, 12:].astype(int)
    records[:, 0] = draw.random.integers(-3000, 3000, case.channels) + 128 * folded * weights.sum(axis=1)
    records[:, 2] = -draw.random.integers(draw.among(0, 5, 5, 5), draw.among(9, 9, 17), case.channels)
    return case


def having(maker, **values):
    """The same maker, with these parameters in every case."""

    def make(draw):
        case = maker(draw)
        case.values.update(values)
        return case

    return make


def _layer(draw, image, outputs, kernel, stride=(1, 1), dilation=(1, 1), same=True, depthwise=False):
    padding = [_operators.same_padding(image[i], kernel[i], stride[i], dilation[i]) if same else (0, 0) for i in (0, 1)]
    case = kernel_cases.windowed(draw, _operators.window(image, outputs, kernel, stride, dilation, padding))
    return ordinary(draw, case, kernel[0] * kernel[1] * (1 if depthwise else image[2]))


def sparse_conv(draw):
    channels, outputs = draw.among(4, 12, 16, 16, 20, 32, 64), draw.among(14, 16, 17, 23, 24, 25, 31, 32, 33, 48, 80)
    while True:
        values = draw.window(channels, outputs, 100000, channels)
        taps = values["kernel_height"] * values["kernel_width"] * channels
        if taps * outputs <= 8000:  # the test's copies of them must fit the board
            case = ordinary(draw, kernel_cases.windowed(draw, values), taps)
            case.b.view("<i4")[0, 2] = draw.among(-8, -8, 1)
            return case


def wide_sparse_conv(draw):
    """Rows so long that the list of inputs has to start again."""
    image, stride = (draw.between(1, 3), draw.between(20, 45), 16), draw.among((1, 1), (1, 1), (2, 2))
    return _layer(draw, image, draw.among(16, 18), draw.among((3, 3), (1, 3), (1, 5)), stride)


def deep_pointwise(draw):
    channels = draw.among(36, 64, 256, 260)
    image = draw.between(1, 3), draw.between(1, 4), channels
    return _layer(draw, image, draw.among(16, 24, 26) if channels > 64 else draw.among(16, 40, 64), (1, 1))


def shallow_pointwise(draw):
    image = draw.between(1, 9), draw.between(1, 30), draw.among(4, 8, 16, 24, 32)
    return _layer(draw, image, draw.between(1, 10), (1, 1))


def first_layer(draw, same=True):
    """Few channels, and more pixels than are packed at once."""
    image, kernel = (draw.between(9, 24), draw.between(9, 24), draw.between(1, 3)), draw.among((3, 3), (5, 4), (7, 7))
    stride = draw.among((1, 1), (2, 2)) if same else (1, 1)
    return _layer(draw, image, draw.among(1, 3, 4, 9, 14), kernel, stride, same=same)


def short_window(draw):
    """Up to the longest that the Cortex-M0+ multiplies with no loop."""
    kernel, channels = draw.among(((3, 3), 3), ((3, 3), 1), ((1, 3), 10), ((1, 11), 2), ((5, 5), 1))
    image, stride = (draw.between(3, 7), draw.between(3, 12), channels), draw.among(1, 2)
    return _layer(draw, image, draw.between(1, 10), kernel, (stride, stride))


def far_rows(draw):
    """The last row of the window lies 2^32 bytes below the image, where a wrapped address would be inside it."""
    values = _operators.window((1, 1024, 4), 3, (65, 1), (1, 200), (16384, 1), ((0, 64 * 16384), (0, 0)))
    case = ordinary(draw, kernel_cases.windowed(draw, values), 65 * 4)
    case.a = draw.random.integers(-128, 128, case.a.shape, np.int8)
    return case


def long_row(draw, depthwise=False):
    """A signal of which only a part fits the work memory."""
    image, kernel = (1, draw.among(300, 1030), draw.among(1, 4)), (1, draw.among(3, 5))
    stride, dilation = draw.among(((1, 1), (1, 1)), ((1, 2), (1, 1)), ((1, 1), (1, 40)))
    return _layer(draw, image, image[2], kernel, stride, dilation, depthwise=depthwise)


def depthwise_3x3(draw):
    """At times an image of which only some rows fit the work memory."""
    most, stride = draw.among(7, 7, 13, 44), draw.among((1, 1), (1, 1), (2, 2), (2, 1))
    image = draw.between(4, most), draw.between(4, most), 4 if most > 13 else draw.among(4, 8, 20)
    return _layer(draw, image, image[2], (3, 3), stride, depthwise=True)


def spread_depthwise(draw):
    """With its padding, the image is far larger than any memory."""
    image, dilation = (draw.between(2, 8), draw.between(2, 8), 4), draw.among(5, 11, 100)
    return _layer(draw, image, 4, (3, 3), dilation=(dilation, dilation), depthwise=True)


def long_dense(draw):
    """Inputs around the lengths at which their list must be made in parts, or more channels than one batch."""
    rows, inputs = draw.among(1, 1, 2), draw.among(40, 255, 256, 257, 258, 1023, 1024, 1025, 2049)
    outputs = draw.between(1, 5) if inputs > 258 else draw.among(3, 33) if inputs > 40 else 70
    case = Case({"inputs": inputs, "outputs": outputs}, rows, draw.bytes(rows, outputs), draw.bytes(rows, inputs))
    ordinary(draw, case, inputs, folded=False).a |= draw.among(0, 1, 1)
    return case


def dense_i16(draw):
    while True:
        case = Case(**int16_cases.conv(draw))
        p = case.values
        plain = p["kernel_height"] * p["kernel_width"] * p["stride_y"] * p["stride_x"] == 1
        if plain and p["depth"] == p["channels"] and not p["long_sum"]:
            return case


def _where(maker, holds):
    def make(draw):
        while not holds((case := maker(draw)).values):
            pass
        return case

    return make


def whole_image_mean(draw):
    image = draw.between(1, 20), draw.between(1, 9), draw.between(1, 9)
    return kernel_cases.windowed(draw, _operators.window(image, image[2], image[:2]) | draw.clamp())


def small_max_pool(draw):
    image, kernel = (draw.between(2, 9), draw.between(4, 9), draw.between(1, 9)), draw.among((2, 2), (2, 2), (1, 3))
    values = _operators.window(image, image[2], kernel, (draw.between(1, 2), draw.between(1, 3)))
    return kernel_cases.windowed(draw, values | {"low": -128, "high": 127})


def _unstrided(p):
    return p["a_inner"] == p["b_inner"] == p["middle"] == 1


def _runs_of_words(draw):
    rows, inner, turn = draw.between(1, 3), draw.between(1, 13), draw.between(0, 2)
    values = {"size": 4, "outer": 1, "middle": 1, "inner": inner}
    for side in "from", "to":
        numbers = draw.between(0, 3), inner + draw.between(0, 2), 0, 0, 1, draw.between(0, 2)
        values |= dict(
            zip((f"{side}_{name}" for name in "start row outer middle inner turn".split()), numbers, strict=True)
        )
    out, a = draw.random.integers(0, 1 << 31, (2, 60), np.int32)
    return Case(values, rows, out, a, np.array([turn], "<i4"), whole=True)


_HALVES = {"a_multiplier": 1 << 30, "a_shift": 0, "b_multiplier": 1 << 30, "b_shift": 0, "b_sign": 1}
_UNSCALED = {"multiplier": 1 << 30, "shift": 1, "below_multiplier": 1 << 30, "below_shift": 1}

# The layers of a family are chosen for together, as those of one model are, and so share their variants.
FAMILIES = {
    "any convolution": ("conv_i8", [MAKERS["conv_i8"], sparse_conv, wide_sparse_conv, first_layer, long_row]),
    "pointwise": ("conv_i8", [having(maker, **RELU) for maker in (shallow_pointwise, deep_pointwise)]),
    "unpadded first layer": ("conv_i8", [lambda draw: first_layer(draw, same=False)]),
    "short windows": ("conv_i8", [short_window]),
    "any depthwise": (
        "depthwise_i8",
        [MAKERS["depthwise_i8"], depthwise_3x3, spread_depthwise, lambda draw: long_row(draw, depthwise=True)],
    ),
    "3 x 3 depthwise": ("depthwise_i8", [having(depthwise_3x3, **RELU)]),
    "dense": ("dense_i8", [MAKERS["dense_i8"], long_dense]),
    "int16 dense": ("conv_i16", [dense_i16]),
    "sum": ("add_i8", [having(_where(MAKERS["add_i8"], _unstrided), b_sign=1, low=-128, high=127)]),
    "product": ("multiply_i8", [having(_where(MAKERS["multiply_i8"], _unstrided), low=-128, high=127)]),
    "int16 arithmetic": ("binary_i16", [_where(MAKERS["binary_i16"], _unstrided)]),
    "gates": ("binary_i16", [having(_where(MAKERS["binary_i16"], lambda p: p["function"] == int16.SUM), **_HALVES)]),
    "widening": ("rescale_i16", [having(MAKERS["rescale_i16"], **_UNSCALED)]),
    "max pool": (
        "max_pool_i8",
        [having(_where(MAKERS["max_pool_i8"], lambda p: p["dilation_y"] * p["dilation_x"] == 1), low=-128, high=127)],
    ),
    "small max pool": ("max_pool_i8", [small_max_pool]),
    "mean": ("average_pool_i8", [whole_image_mean]),
    "copy": ("copy", [_runs_of_words]),
}
