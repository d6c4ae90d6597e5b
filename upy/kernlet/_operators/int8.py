"""The steps of the int8 operators.

rescale(v, multiplier, shift) is TensorFlow Lite Micro's MultiplyByQuantizedMultiplier, which rounds twice. A positive
shift is to the left, and shifts lie from -31 to 30. A result is clamp(rescale(...) + out_zero_point, low, high).

Below, `x`, `a` and `b` are an operand's (scale, zero point), and `out` is the result's (scale, zero point, low, high).
A board's floats have 32 bits, so multipliers are derived from the scales' bits in integers.
"""

import struct
from array import array

from kernlet._operators import BROADCAST, MATRICES, WINDOW, Step, even_rows

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    Operand = tuple[float, int]
    Result = tuple[float, int, int, int]

_RESULT = "out_zero_point low high"

FIELDS = {
    # A record is int32 bias, multiplier and shift, then the channel's weights [y][x][input channel], padded with zeros
    # to a multiple of four bytes. The sum is bias + Σ x·w, where x is zero_point outside the image. So the stored bias
    # is the layer's less zero_point·Σ w.
    "conv_i8": WINDOW + "zero_point " + _RESULT,
    # The same with weights [y][x]. Output channel c reads input channel c // (out_channels // channels).
    "depthwise_i8": WINDOW + "zero_point " + _RESULT,
    # The same records, with the layer's own bias: the sum is bias + Σ (x - zero_point)·w.
    "dense_i8": "inputs outputs zero_point " + _RESULT,
    # A depthwise layer whose records hold int16 weights, and whose input has `size` bytes. Its sum is as dense_i8's.
    "depthwise_wide": WINDOW + "size zero_point " + _RESULT,
    # The result of Σ (a - a_zero_point)·(b - b_zero_point).
    "matmul_i8": MATRICES + "a_zero_point b_zero_point multiplier shift " + _RESULT,
    # Output row y of each image lies at start_y + y·step_y in the input, in 1024ths of a pixel. Columns are alike.
    "bilinear_i8": "height width channels out_height out_width start_y step_y start_x step_x",
    # Pools leave out what lies outside the image. The mean rounds half away from zero.
    "max_pool_i8": WINDOW + "low high",
    "average_pool_i8": WINDOW + "low high",
    # [rows, count, inner] to [rows, inner]: the result of bias + Σ x.
    "sum_i8": "count inner bias multiplier shift " + _RESULT,
    # The result of rescale(a - a_zero_point << 20) + b_sign·rescale(b - b_zero_point << 20).
    "add_i8": BROADCAST
    + "a_zero_point a_multiplier a_shift b_zero_point b_multiplier b_shift b_sign multiplier shift "
    + _RESULT,
    # The result of (a - a_zero_point)·(b - b_zero_point).
    "multiply_i8": BROADCAST + "a_zero_point b_zero_point multiplier shift " + _RESULT,
    # The larger of a and b if `largest` is 1, the smaller if it is 0.
    "extremum_i8": BROADCAST + "largest",
    # [rows, inner] bytes: out = b[a], where b has 256 bytes and a is read as unsigned.
    "lookup_8": "inner",
    # [rows, count], to a scale of 1/256 and a zero point of -128. The parameters are TensorFlow Lite Micro's.
    "softmax_i8": "count multiplier shift diff_min",
}


def _binary(scale: float) -> "tuple[int, int]":
    """The nearest float32, as an integer and the power of two that multiplies it."""
    (bits,) = struct.unpack("<I", struct.pack("<f", scale))
    if bits >= 0x7F800000:
        raise ValueError("a scale must be positive and finite, not %r" % scale)
    return (bits & 0x7FFFFF | 0x800000, (bits >> 23) - 150) if bits >> 23 else (bits, -149)


def multiplier(first: float, second: float, divisor: float, power: int = 0) -> "tuple[int, int]":
    """The multiplier and shift for first·second / divisor·2^power, rounded to float64 and then to 31 bits."""
    (top, shift), (factor, up), (bottom, down) = _binary(first), _binary(second), _binary(divisor)
    if not bottom:
        raise ValueError("a scale must be positive and finite, not %r" % divisor)
    top *= factor
    if not top:
        return 0, 0
    shift += up - down + power
    while top >= bottom:
        bottom <<= 1
        shift += 1
    while top << 1 < bottom:
        top <<= 1
        shift -= 1
    # The quotient has at most 48 bits or never ends, so it is no tie at 53.
    fraction = ((top << 54) // bottom + 1 >> 1) + (1 << 21) >> 22
    if fraction >> 31:
        fraction, shift = fraction >> 1, shift + 1
    return (fraction, shift) if shift >= -31 else (0, 0)


def rescaling(first: float, second: float, divisor: float, power: int = 0) -> "tuple[int, int]":
    fraction, shift = multiplier(first, second, divisor, power)
    if shift > 30:
        raise ValueError("the output's scale, %g, is too small for the inputs'" % divisor)
    return fraction, shift


def _step(operator: str, values: "dict[str, int]", rows: int, out: "Result", channels: int = 0, taps: int = 0) -> Step:
    values = dict(values, out_zero_point=out[1], low=out[2], high=out[3])
    return Step(operator, FIELDS[operator], values, rows, channels, channels and 12 + (taps + 3 & ~3))


def conv(window: "dict[str, int]", x: "Operand", out: "Result", depthwise: bool = False) -> Step:
    taps = window["kernel_height"] * window["kernel_width"] * (1 if depthwise else window["channels"])
    operator = "depthwise_i8" if depthwise else "conv_i8"
    return _step(operator, dict(window, zero_point=x[1]), window["out_height"], out, window["out_channels"], taps)


def dense(rows: int, inputs: int, outputs: int, x: "Operand", out: "Result") -> Step:
    return _step("dense_i8", {"inputs": inputs, "outputs": outputs, "zero_point": x[1]}, rows, out, outputs, inputs)


def records(
    step: Step,
    weights: "bytes | memoryview",
    scales: "Sequence[float]",
    biases: "Sequence[int]",
    x: "Operand",
    out: "Result",
) -> bytearray:
    """The records of a conv() or dense() step. `weights` has each channel's in turn; `scales` may have one for all."""
    result = bytearray(step.channels * step.record)
    taps = len(weights) // step.channels
    for channel in range(step.channels):
        row = bytes(weights[channel * taps : (channel + 1) * taps])
        bias = biases[channel] - (0 if step.operator == "dense_i8" else x[1] * sum(array("b", row)))
        if channel < len(scales):
            fraction, shift = rescaling(x[0], scales[channel], out[0])
        start = channel * step.record
        struct.pack_into("<Iii", result, start, bias & 0xFFFFFFFF, fraction, shift)
        result[start + 12 : start + 12 + taps] = row
    return result


def pool(operator: str, window: "dict[str, int]", out: "Result") -> Step:
    """`operator` is max_pool_i8 or average_pool_i8. The result has the input's scale and zero point."""
    return _step(operator, window, window["out_height"], out)


def total(rows: int, count: int, inner: int, x: "Operand", out: "Result", mean: bool) -> Step:
    """The sum or the mean along the middle axis."""
    fraction, shift = rescaling(x[0], 1, out[0])
    if mean:
        extra = 0  # bits that the division would lose
        while count >> extra + 1 and extra < 31 + shift:
            extra += 1
        fraction, shift = (fraction << extra) // count, shift - extra
    values = {"count": count, "inner": inner, "bias": -x[1] * count, "multiplier": fraction, "shift": shift}
    return _step("sum_i8", values, rows, out)


def add(axes: "dict[str, int]", a: "Operand", b: "Operand", out: "Result", b_sign: int = 1) -> Step:
    """`axes` comes from broadcast()."""
    larger = max(a[0], b[0])
    values = dict(axes, a_zero_point=a[1], b_zero_point=b[1], b_sign=b_sign)
    values["a_multiplier"], values["a_shift"] = multiplier(a[0], 1, larger, -1)
    values["b_multiplier"], values["b_shift"] = multiplier(b[0], 1, larger, -1)
    values["multiplier"], values["shift"] = multiplier(larger, 1, out[0], -19)
    if values["shift"] > 0:
        raise ValueError("the output's scale, %g, is too small for the inputs'" % out[0])
    return _step("add_i8", values, axes["rows"], out)


def multiply(axes: "dict[str, int]", a: "Operand", b: "Operand", out: "Result") -> Step:
    values = dict(axes, a_zero_point=a[1], b_zero_point=b[1])
    values["multiplier"], values["shift"] = rescaling(a[0], b[0], out[0])
    return _step("multiply_i8", values, axes["rows"], out)


def extremum(axes: "dict[str, int]", largest: bool) -> Step:
    return Step("extremum_i8", FIELDS["extremum_i8"], dict(axes, largest=int(largest)), axes["rows"])


def lookup(count: int) -> Step:
    rows = even_rows(count)
    return Step("lookup_8", FIELDS["lookup_8"], {"inner": count // rows}, rows)


def softmax(rows: int, count: int, scale: float, beta: float = 1) -> Step:
    fraction, shift = multiplier(scale, beta, 1, 26)
    if shift > 31:
        fraction, shift = 0x7FFFFFFF, 31
    if shift < 1:
        raise ValueError("the input's scale, %g, is too small for a softmax" % scale)
    values = {"count": count, "multiplier": fraction, "shift": shift, "diff_min": -(31 << 26 >> shift)}
    return Step("softmax_i8", FIELDS["softmax_i8"], values, rows)
