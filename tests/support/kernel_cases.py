"""Seeded random cases for the kernels whose results are exact, with the oracle's answers."""

import functools
import json
import math
import zlib
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
from kernlet import _operators
from kernlet._operators import int8
from kernlet_sim import oracles
from kernlet_sim.klm.program import operator_fields

from tests.support import int16_cases, running_cases, selection_cases

_EDGES = (1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 31, 32, 33)


def _nothing():
    return np.zeros(0, np.int8)


@dataclass
class Case:
    values: dict
    rows: int
    out: np.ndarray  # what it holds beforehand
    a: np.ndarray
    b: np.ndarray = field(default_factory=_nothing)
    channels: int = 0  # if not 0, b has this many records
    in_place: str = ""  # the operand that is also out
    whole: bool = False  # whether out has no rows, so that the case cannot be stopped part-way
    by_rows: bool = False  # whether its calls must come in order, each with the records of its own rows


class Draw:
    """Random choices that favour extremes."""

    def __init__(self, *seed):
        self.random = np.random.default_rng(seed)

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def among(self, *choices):
        return choices[self.between(0, len(choices) - 1)]

    def zero_point(self):
        return self.among(-128, -128, 127, 0, self.between(-128, 127), self.between(-128, 127))

    def bytes(self, *shape):
        values = self.random.integers(-128, 128, shape)
        extremes = self.random.choice([-128, -128, -127, 127, 0, -1], shape)
        sparse = np.where(self.random.random(shape) < 0.7, self.among(0, -128), values)
        return self.among(values, values, values, extremes, sparse, values * 0 + self.among(-128, 127)).astype(np.int8)

    def clamp(self):
        low, high = sorted((self.between(-128, 127), self.between(-128, 127)))
        return {"low": self.among(-128, -128, low), "high": self.among(127, 127, high)}

    def result(self):
        values = {"out_zero_point": self.zero_point(), **self.clamp()}
        if self.among(0, 0, 1) and values["out_zero_point"] <= values["high"]:
            values["low"] = values["out_zero_point"]  # a ReLU
        return values

    def multiplier(self):
        return self.among(1 << 30, (1 << 31) - 1, *[self.between(1 << 30, (1 << 31) - 1)] * 4)

    def scaling(self, spread):
        """Mostly a multiplier and shift that bring `spread` into range; sometimes any."""
        fitting = self.multiplier(), min(30, max(-31, 7 - int(spread).bit_length() + self.between(-1, 1)))
        unusual = self.among((0, 0), *[(self.multiplier(), self.between(-31, 30))] * 3)
        return self.among(*[fitting] * 7, unusual)

    def cuts(self, extent, *steps):
        step = self.among(extent, self.between(1, extent), *steps)
        return [(first, min(first + step, extent)) for first in range(0, extent, step)]

    def window(self, channels, out_channels, budget, taps_deep=1):
        """A window whose multiply-accumulates stay within the budget."""
        while True:
            kernel = self.among((1, 1), (3, 3), (3, 3), (2, 2), (self.between(1, 5), self.between(1, 5)), (10, 4))
            kernel = self.among(*[kernel] * 8, (1, self.between(2, 17)), (self.between(6, 13), self.between(1, 8)))
            stride = self.among((1, 1), (1, 1), (2, 2), (self.between(1, 3), self.between(1, 4)))
            stride = self.among(*[stride] * 15, (32767, self.among(1, 300, 32767)))
            dilation = self.among((1, 1), (1, 1), (1, 1), (self.between(1, 3), self.between(1, 3)))
            image = (self.between(1, 12), self.among(*[self.between(1, 13)] * 5, self.between(14, 70)), channels)
            same = [_operators.same_padding(image[i], kernel[i], stride[i], dilation[i]) for i in (0, 1)]
            # Calls by hand may pad a convolution so widely that a window misses the image.
            widest = [(kernel[i] - 1) * dilation[i] + self.among(0, 0, 0, 4) for i in (0, 1)]
            uneven = [(self.between(0, most), self.between(0, most)) for most in widest]
            padding = self.among(same, same, ((0, 0), (0, 0)), uneven)
            try:
                values = _operators.window(image, out_channels, kernel, stride, dilation, padding)
            except ValueError:
                continue
            outputs = values["out_height"] * values["out_width"] * out_channels
            if outputs * math.prod(kernel) * taps_deep <= budget and max(outputs, math.prod(image)) <= 2000:
                return values

    def records(self, channels, taps, zero_point, folded):
        weights = self.bytes(channels, taps)
        records = np.zeros((channels, 3 + (taps + 3) // 4), "<i4")
        records.view(np.int8)[:, 12 : 12 + taps] = weights
        for record, row in zip(records, weights.astype(np.int64), strict=True):
            spread = int(75 * np.linalg.norm(row) + abs(zero_point * row.sum())) + 1
            bias = self.among(0, *[self.between(-spread, spread)] * 5, self.between(-15 << 27, 15 << 27))
            record[:3] = bias - folded * zero_point * row.sum(), *self.scaling(spread + abs(bias))
        return records.view(np.uint8)

    def broadcast(self):
        """BROADCAST's values, and a case's operands."""
        shape = self.between(1, 4), self.among(1, 1, self.between(2, 5)), self.among(*_EDGES, 65, 130)
        shapes = [self.among(shape, shape, [self.among(1, extent) for extent in shape]) for _ in "ab"]
        shape, values = _operators.broadcast(*shapes)
        a, b = (self.bytes(math.prod(each)) for each in shapes)
        out = self.bytes(math.prod(shape))
        in_place = self.among("", *(name for name, operand in (("a", a), ("b", b)) if operand.size == out.size))
        return Case(values, values["rows"], {"a": a, "b": b, "": out}[in_place], a, b, in_place=in_place)


def windowed(draw, values):
    out = draw.bytes(values["out_height"], values["out_width"], values["out_channels"])
    return Case(values, values["out_height"], out, draw.bytes(values["height"], values["width"], values["channels"]))


def _weighted(draw, case, channels, taps, folded=True):
    case.values.update(draw.result(), zero_point=draw.zero_point())
    case.channels, case.b = channels, draw.records(channels, taps, case.values["zero_point"], folded)
    return case


def conv(draw):
    channels, outputs = draw.among(*_EDGES, 1, 3, 64), draw.among(*_EDGES)
    if draw.between(0, 14):
        values = draw.window(channels, outputs, 30000, channels)
    else:  # a window of thousands of values
        channels, outputs = draw.among(150, 256, 471), draw.between(1, 5)
        values = _operators.window((3, draw.between(3, 4), channels), outputs, (3, 3), padding=((1, 0), (0, 1)))
    taps = values["kernel_height"] * values["kernel_width"] * channels
    return _weighted(draw, windowed(draw, values), outputs, taps)


def depthwise(draw):
    copies = draw.among(1, 1, 1, 2, 3, 8)
    channels = draw.among(*_EDGES) if copies == 1 else draw.between(1, 5)
    values = draw.window(channels, channels * copies, 10000)
    return _weighted(draw, windowed(draw, values), channels * copies, values["kernel_height"] * values["kernel_width"])


def dense(draw):
    rows, inputs = draw.between(1, 3), draw.among(*_EDGES, 64, 129, 700, 2051)
    outputs = draw.among(*_EDGES) if inputs < 700 else draw.between(1, 5)
    case = Case({"inputs": inputs, "outputs": outputs}, rows, draw.bytes(rows, outputs), draw.bytes(rows, inputs))
    return _weighted(draw, case, outputs, inputs, folded=False)


def depthwise_wide(draw):
    copies, size = draw.among(1, 1, 2, 3), draw.among(1, 2)
    channels = draw.among(*_EDGES) if copies == 1 else draw.between(1, 5)
    case = windowed(draw, draw.window(channels, channels * copies, 3000))
    taps = case.values["kernel_height"] * case.values["kernel_width"]
    _weighted(draw, case, channels * copies, 2 * taps, folded=False).values["size"] = size
    for record in case.b.view("<i4"):
        record[1:3] = draw.scaling(10000 * taps**0.5 * 200**size)
    case.a = case.a if size == 1 else draw.bytes(2 * case.a.size).view("<i2")
    return case


def matmul(draw):
    batches, height, width = draw.between(1, 3), draw.between(1, 4), draw.among(*_EDGES, 70)
    depth = draw.among(*_EDGES, 65, draw.among(401, 512, 516) if width < 10 else 1)
    a, b = draw.bytes(draw.among(1, batches), height * depth), draw.bytes(draw.among(1, batches), depth * width)
    values = {"height": height, "width": width, "depth": depth, **draw.result()}
    values.update(
        a_batch=a[1:2].size, b_batch=b[1:2].size, a_zero_point=draw.zero_point(), b_zero_point=draw.zero_point()
    )
    values["b_column"], values["b_step"] = draw.among((1, width), (depth, 1))
    values["multiplier"], values["shift"] = draw.scaling(8000 * depth)
    return Case(values, batches * height, draw.bytes(batches * height, width), a, b)


def matmul_of_whole_floats(draw):
    """Their sums are exact in any order."""
    case = matmul(draw)
    while case.out.size * case.values["depth"] > 2000:
        case = matmul(draw)
    case.out, case.a, case.b = ((x >> 2).astype("<f4") for x in (case.out, case.a, case.b))
    return case


def bilinear(draw):
    images, channels = draw.between(1, 2), draw.among(1, 3, 8)
    values = {name: draw.between(1, 7) for name in ("height", "width", "out_height", "out_width")}
    for axis in "yx":
        step = draw.among(0, 256, 512, 1024, draw.between(1, 3000))
        values |= {f"step_{axis}": step, f"start_{axis}": draw.among(0, step // 2 - 512)}
    rows, a = images * values["out_height"], draw.bytes(images, values["height"], values["width"], channels)
    return Case(values | {"channels": channels}, rows, draw.bytes(rows, values["out_width"], channels), a)


def pool(draw):
    channels = draw.among(*_EDGES, 4, 8)
    return windowed(draw, {**draw.window(channels, channels, 5000), **draw.clamp()})


def total(draw):
    rows, count = draw.between(1, 3), draw.among(1, 2, 7, 25, 300)
    inner = draw.among(*_EDGES, 65) if count < 300 else draw.between(1, 3)
    multiplier, shift = draw.scaling(100 * count)
    values = {"count": count, "inner": inner, "bias": -draw.zero_point() * count, **draw.result()}
    values.update(multiplier=multiplier >> draw.among(0, 0, 1, 5), shift=shift)
    return Case(values, rows, draw.bytes(rows, inner), draw.bytes(rows, count, inner))


def add(draw):
    case, result = draw.broadcast(), draw.result()
    a, b = (draw.among(1.0, 0.5, 2 ** draw.random.uniform(-2, 2), 2 ** draw.random.uniform(-34, 0)) for _ in "ab")
    out = max(a, b) * draw.among(1, 2, *[2 ** draw.random.uniform(-1, 2)] * 4, 2 ** draw.random.uniform(-18, 14))
    operands = (a, draw.zero_point()), (b, draw.zero_point()), (out, *result.values())
    step = int8.add(case.values, *operands, b_sign=draw.among(1, -1))
    case.values = dict(zip(operator_fields()["add_i8"], step.params, strict=True))
    return case


def multiply(draw):
    case = draw.broadcast()
    case.values.update(draw.result(), a_zero_point=draw.zero_point(), b_zero_point=draw.zero_point())
    case.values["multiplier"], case.values["shift"] = draw.scaling(16000)
    return case


def extremum(draw):
    case = draw.broadcast()
    case.values["largest"] = draw.among(0, 1)
    return case


def lookup(draw):
    rows, inner, in_place = draw.between(1, 4), draw.among(*_EDGES), draw.among("", "a")
    a, table = draw.bytes(rows, inner), draw.random.permutation(256).astype(np.int8)
    return Case({"inner": inner}, rows, a if in_place else draw.bytes(rows, inner), a, table, in_place=in_place)


def softmax(draw):
    count = draw.among(1, 2, 2, 3, 4, 10, 12, 33, 33, 600)
    rows = draw.between(1, 6) if count < 600 else 1
    scale = 2 ** draw.among(*[draw.random.uniform(-7, -2)] * 3, draw.random.uniform(-25, 7))
    values = dict(zip(operator_fields()["softmax_i8"], int8.softmax(rows, count, scale).params, strict=True))
    return Case(values, rows, draw.bytes(rows, count), draw.bytes(rows, count) >> draw.among(0, 0, 3))


def copy(draw):
    size, turn = draw.among(1, 1, 2, 4), draw.among(0, 0, 1, 3)
    shape = [draw.between(1, 3), draw.between(1, 2), draw.between(1, 3), draw.among(*_EDGES[:12])]
    values = {"size": size, "outer": shape[1], "middle": shape[2], "inner": shape[3]}
    buffers = {}
    for side in "from", "to":
        strides, stride = [0] * 4, 1
        for axis in draw.among([3, 2, 1, 0], [3, 2, 1, 0], draw.random.permutation(4)):
            strides[axis] = stride * draw.among(1, 1, 1, -1, 0 if side == "from" else 1)
            stride = stride * shape[axis] + draw.among(0, 0, 1)
        reach = [step * (extent - 1) for step, extent in zip(strides, shape, strict=True)]
        each_turn = draw.between(-2, 2) if turn else 0
        start = draw.among(0, 0, 1, 2, 3) - sum(min(0, far) for far in reach)
        names = ("start", "row", "outer", "middle", "inner", "turn")
        numbers = (start - turn * each_turn, *strides, each_turn)
        values.update({f"{side}_{name}": number for name, number in zip(names, numbers, strict=True)})
        elements = start + sum(max(0, far) for far in reach) + 1
        buffers[side] = draw.random.integers(0, 256, elements * size, np.uint8).view(f"<i{size}")
    return Case(values, shape[0], buffers["to"], buffers["from"], np.array([turn], "<i4"), whole=True)


def count(draw):
    return Case({"amount": draw.between(-9, 9)}, 1, np.array([draw.between(-9, 9)], "<i4"), _nothing(), whole=True)


MAKERS = {
    "conv_i8": conv,
    "depthwise_i8": depthwise,
    "dense_i8": dense,
    "max_pool_i8": pool,
    "average_pool_i8": pool,
    "sum_i8": total,
    "add_i8": add,
    "multiply_i8": multiply,
    "extremum_i8": extremum,
    "lookup_8": lookup,
    "softmax_i8": softmax,
    "copy": copy,
    "count": count,
    "depthwise_wide": depthwise_wide,
    "matmul_i8": matmul,
    "matmul_f32": matmul_of_whole_floats,
    "bilinear_i8": bilinear,
    **{
        name: lambda draw, make=make: Case(**make(draw))
        for name, make in (int16_cases.MAKERS | running_cases.MAKERS | selection_cases.MAKERS).items()
    },
}


def dealt(draw, calls, may_reuse):
    """Each call with its work buffer, one of two, and whether that is as a call on the same rows left it."""
    last_rows, result = {}, []
    for call in calls:
        buffer = draw.among(0, 0, 1)
        result.append((*call, buffer, int(may_reuse and last_rows.get(buffer) == call[:2]) * draw.among(0, 1, 1)))
        last_rows[buffer] = call[:2]
    return result


@functools.cache
def encoded_case(operator, seed, number, maker=None):
    """A case as kernel_runner reads it: a line of JSON, then params, out beforehand, a, b and the expected out."""
    draw = Draw(zlib.crc32(operator.encode()), seed, number)
    case = (maker or MAKERS[operator])(draw)
    values = {name: int(case.values[name]) for name in operator_fields()[operator]}
    p = SimpleNamespace(**{"rows": case.rows, "channels": case.channels, **values})
    b = case.b if case.channels else case.b.reshape(1, -1)
    with np.errstate(divide="ignore", invalid="ignore"):  # a dilated window may miss the image, and its mean is then 0
        answer = oracles.table()[operator](p, case.out.reshape(1, -1).copy(), case.a.reshape(1, -1), b)
    expected = np.asarray(answer).astype(case.out.dtype)

    tiles = draw.cuts(case.channels, 4, 8) if case.channels else [(0, 0)]
    bands = draw.cuts(case.rows)
    calls = [(*band, *tile) for tile in tiles for band in bands]
    calls = [calls[index] for index in draw.random.permutation(len(calls))]
    if case.by_rows:
        calls = [(*band, *(row * case.channels // case.rows for row in band)) for band in bands]
    if not case.whole:  # Stopping early shows a call that writes more than its share.
        calls = calls[: draw.among(len(calls), len(calls), draw.between(1, len(calls)))]
        done = np.zeros(expected.size, bool).reshape(case.rows, -1, case.channels or 1)
        for first_row, end_row, first_channel, end_channel in calls:
            done[first_row:end_row, :, first_channel : end_channel or 1] = True
        expected = np.where(done.ravel(), expected.ravel(), case.out.ravel())

    parts = [array.tobytes() for array in (np.array([*values.values()], "<i4"), case.out, case.a, case.b, expected)]
    header = {
        "operator": operator,
        "calls": dealt(draw, calls, may_reuse=bool(case.channels)),
        "record": case.b.shape[1] if case.channels else 0,
        "in_place": case.in_place,
        "spare_work": draw.among(0, 0, 4 * draw.between(1, 300), 4 * draw.between(300, 4000)),
        "sizes": [len(part) for part in parts],
    }
    return json.dumps(header).encode() + b"\n" + b"".join(parts), f"{values} {header}"
