"""The steps of the float32 operators. A parameter that is a float holds its bits.

+ - * / and sqrt round as IEEE 754 says, subnormals included. Σ is as accurate as a float32 sum in some order, and may
take a subnormal for zero. A NaN passes through everything: min, max and clamps too. A result is clamp(..., low, high).
"""

import struct
from array import array

from kernlet._operators import BROADCAST, MATRICES, WINDOW, Step, even_rows

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

INFINITY = float("inf")
UNBOUNDED = (-INFINITY, INFINITY)

FIELDS = {
    # A record is the float32 bias, then the channel's weights [y][x][input channel]: the result of bias + Σ x·w.
    # What lies outside the image is left out.
    "conv_f32": WINDOW + "low high",
    # The same with weights [y][x]. Output channel c reads input channel c // (out_channels // channels).
    "depthwise_f32": WINDOW + "low high",
    # [rows, inputs] to [rows, outputs], with the same records.
    "dense_f32": "inputs outputs low high",
    "matmul_f32": MATRICES,
    # [rows, inputs] to [rows, trees, width]: the leaf that each tree leads to. A record is a tree of `words` words.
    "trees_f32": "inputs trees width words",
    # Picks the best of `count` boxes that do not overlap. See docs/steps.md.
    "suppress_f32": "count columns classes most most_each least overlap",
    # Pools leave out what lies outside the image, from the mean's count as well.
    "max_pool_f32": WINDOW + "low high",
    "average_pool_f32": WINDOW + "low high",
    # [rows, count, inner] to [rows, inner]: Σ x / divisor.
    "sum_f32": "count inner divisor",
    # The result of a and b under BINARY[operation].
    "binary_f32": BROADCAST + "operation low high",
    # [rows, inner] elements, each the value of a formula: see formula(). text0 to text5 hold a byte for each word, its
    # index in WORDS, and then zeros.
    "formula_f32": "inner k0 k1 k2 k3 k4 k5 text0 text1 text2 text3 text4 text5",
    # [rows, count]: with d = (x - max x)·beta, exp d / Σ exp d; or d - log Σ exp d if `logarithm` is 1.
    "softmax_f32": "count beta logarithm",
    # [rows, inner] floats to integers of `size` bytes: clamp(round(x / scale) + zero_point, low, high). The division is
    # in float32 and halves round away from zero, as in TensorFlow Lite Micro. A NaN gives zero_point.
    "quantize": "inner size scale zero_point low high",
    # The reverse: float32(q - zero_point)·scale. Integers of one byte are unsigned if `signed` is 0.
    "dequantize": "inner size signed scale zero_point",
    # These take their input's rows as they come: see "Running sums" in docs/steps.md.
    "running_pool_f32": "height count inner function divisor low high",
    "running_dense_f32": "height inputs outputs low high",
}

BINARY = ("add", "sub", "mul", "div", "min", "max")

# A formula is words in reverse Polish order, on a stack of at most 4. x and y are the elements of the operands a and b,
# and z is what `out` held. `c p q select` is p where c >= 0, q where c < 0, and NaN where c is.
WORDS = "end + - * / min max select neg abs sqrt exp expm1 log dup x y z k0 k1 k2 k3 k4 k5".split()

# The functions of one value. k0 and k1 are unary()'s alpha and beta.
UNARY = {
    "clamp": "x k0 max k1 min",
    "leaky_relu": "x x x k0 * select",
    "elu": "x x x expm1 k0 * select",
    "sigmoid": "1 x neg exp 1 + /",
    "tanh": "x 2 * 40 min expm1 dup 2 + /",
    "softsign": "x 1000000000 min -1000000000 max dup abs 1 + /",
    "hard_swish": "x x 3 + 0 max 6 min * 6 /",
    "hard_sigmoid": "x k0 * k1 + 0 max 1 min",
    "exp": "x exp",
    "log": "x log",
    "sqrt": "x sqrt",
    "rsqrt": "1 x sqrt /",
    "square": "x x *",
    "abs": "x abs",
    "neg": "x neg",
}

_RANGES = {
    "int8": (1, -128, 127),
    "uint8": (1, 0, 255),
    "int16": (2, -32768, 32767),
    "int32": (4, -1 << 31, ~(-1 << 31)),
}


def bits(value: float) -> int:
    """The nearest float32's bits, as a parameter."""
    return struct.unpack("<i", array("f", (value,)))[0]


def _step(
    operator: str, values: "dict[str, int]", rows: int, clamp: "Sequence[float]", outputs: int = 0, taps: int = 0
) -> Step:
    values = dict(values, low=bits(clamp[0]), high=bits(clamp[1]))
    return Step(operator, FIELDS[operator], values, rows, outputs, outputs and 4 + 4 * taps)


def conv(window: "dict[str, int]", clamp: "Sequence[float]" = UNBOUNDED, depthwise: bool = False) -> Step:
    taps = window["kernel_height"] * window["kernel_width"] * (1 if depthwise else window["channels"])
    operator = "depthwise_f32" if depthwise else "conv_f32"
    return _step(operator, window, window["out_height"], clamp, window["out_channels"], taps)


def dense(rows: int, inputs: int, outputs: int, clamp: "Sequence[float]" = UNBOUNDED) -> Step:
    return _step("dense_f32", {"inputs": inputs, "outputs": outputs}, rows, clamp, outputs, inputs)


def records(step: Step, weights: "bytes | memoryview", biases: "bytes | memoryview | None" = None) -> bytearray:
    """The records of a conv() or dense() step, from the bytes of each channel's weights in turn, and of the biases."""
    result = bytearray(step.channels * step.record)
    size = step.record - 4
    for channel in range(step.channels):
        start = channel * step.record + 4
        result[start : start + size] = weights[channel * size : (channel + 1) * size]
        if biases is not None:
            result[start - 4 : start] = biases[4 * channel : 4 * channel + 4]
    return result


def pool(operator: str, window: "dict[str, int]", clamp: "Sequence[float]" = UNBOUNDED) -> Step:
    """`operator` is max_pool_f32 or average_pool_f32."""
    return _step(operator, window, window["out_height"], clamp)


def total(rows: int, count: int, inner: int, mean: bool) -> Step:
    """The sum or the mean along the middle axis."""
    return Step(
        "sum_f32", FIELDS["sum_f32"], {"count": count, "inner": inner, "divisor": bits(count if mean else 1)}, rows
    )


def binary(operation: str, axes: "dict[str, int]", clamp: "Sequence[float]" = UNBOUNDED) -> Step:
    """`operation` is in BINARY, and `axes` comes from broadcast(). `out` may be an operand of its own shape."""
    return _step("binary_f32", dict(axes, operation=BINARY.index(operation)), axes["rows"], clamp)


def formula(text: str, count: int, *constants: float) -> Step:
    """`constants` are k0, k1 and so on. Whole numbers in the text take the places after them. `out` may be a or b."""
    numbers = list(constants)
    code = bytearray()
    depth = 0
    for word in text.split():
        if word not in WORDS:
            if int(word) not in numbers[len(constants) :]:
                numbers.append(int(word))
            word = "k%d" % numbers.index(int(word), len(constants))
        code.append(WORDS.index(word))
        depth += -1 if code[-1] < 7 else -2 if word == "select" else code[-1] >= 14
        if not 0 < depth <= 4:
            break
    if depth != 1 or len(code) > 24 or text.startswith("dup"):
        raise ValueError("the formula %r must leave one value, within 24 words and a stack of 4" % text)
    values = [bits(number) for number in (numbers + [0] * 6)[:6]] + list(
        struct.unpack("<6i", code + bytes(24 - len(code)))
    )
    rows = even_rows(count)
    fields = FIELDS["formula_f32"]
    return Step("formula_f32", fields, dict(zip(fields.split(), [count // rows] + values)), rows)  # noqa: B905


def unary(function: str, count: int, alpha: float = 0, beta: float = 0) -> Step:
    """One of UNARY on `count` elements. relu is unary("clamp", count, 0, INFINITY)."""
    return formula(UNARY[function], count, alpha, beta)


def unary_of(params: "Sequence[int]") -> "tuple[str, float, float] | None":
    """The function, alpha and beta from which unary() made a step with these parameters."""
    for function in UNARY:
        if list(unary(function, 1).params[3:]) == list(params[3:]):
            alpha, beta = struct.unpack("<2f", array("i", params[1:3]))
            return function, alpha, beta
    return None


def softmax(rows: int, count: int, beta: float = 1, logarithm: bool = False) -> Step:
    """`out` may be a."""
    values = {"count": count, "beta": bits(beta), "logarithm": int(logarithm)}
    return Step("softmax_f32", FIELDS["softmax_f32"], values, rows)


def quantize(count: int, dtype: str, scale: float, zero_point: int) -> Step:
    """From float32 to int8, uint8, int16 or int32."""
    return _conversion("quantize", count, dtype, scale, zero_point)


def dequantize(count: int, dtype: str, scale: float, zero_point: int) -> Step:
    """From int8, uint8, int16 or int32 to float32."""
    return _conversion("dequantize", count, dtype, scale, zero_point)


def _conversion(operator: str, count: int, dtype: str, scale: float, zero_point: int) -> Step:
    size, low, high = _RANGES[dtype]
    rows = even_rows(count)
    values = {"inner": count // rows, "size": size, "signed": int(low < 0), "low": low, "high": high}
    return Step(operator, FIELDS[operator], dict(values, scale=bits(scale), zero_point=zero_point), rows)
