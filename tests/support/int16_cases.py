"""Seeded random cases for the int16 kernels. Each maker takes a kernel_cases.Draw, and gives a Case's fields."""

import math

import numpy as np
from kernlet import _operators
from kernlet._operators.int16 import MAXIMUM, MEAN, MINIMUM, PRODUCT, SUM
from kernlet_sim.oracles.int16 import RECORD_HEAD
from kernlet_tools.operations import int16_tables


def _halves(draw, *shape):
    values = draw.random.integers(-32768, 32768, shape)
    extremes = draw.random.choice([-32768, -32767, 32767, 0, 1, -1], shape)
    return draw.among(values, values, values >> 6, extremes, values * 0 + draw.among(-32768, 32767)).astype(np.int16)


def _clamp(draw, least=-32768, most=32767):
    low, high = sorted(draw.between(least, most) for _ in "lh")
    return {"low": draw.among(least, least, low), "high": draw.among(most, most, high)}


def _scaling(draw, spread, most=30):
    """Mostly a multiplier and a shift that bring `spread` into range; sometimes any."""
    fitting = 15 - int(spread).bit_length() + draw.between(-1, 1)
    return {
        "multiplier": draw.multiplier(),
        "shift": max(-31, min(most, draw.among(*[fitting] * 5, draw.between(-31, most)))),
    }


def _windowed(draw, values):
    out = _halves(draw, values["out_height"], values["out_width"], values["out_channels"])
    a = _halves(draw, values["height"], values["width"], values["channels"])
    return {"values": values | _clamp(draw), "rows": values["out_height"], "out": out, "a": a}


def _elementwise(draw, values, b=None):
    rows, inner = draw.between(1, 3), draw.between(1, 40)
    a, in_place = _halves(draw, rows, inner), draw.among("", "a")
    case = {"values": values | {"inner": inner}, "rows": rows, "a": a, "in_place": in_place}
    return case | {"out": a if in_place else _halves(draw, rows, inner)} | ({} if b is None else {"b": b})


def conv(draw):
    groups, depth, each = draw.among(
        (1, draw.between(1, 9), draw.between(1, 6)), (draw.between(2, 5), draw.among(1, 1, 3), draw.between(1, 2))
    )
    if draw.between(0, 5):
        values = draw.window(groups * depth, groups * each, 3000, depth)
    else:  # a sum beyond 32 bits
        groups, depth = 1, draw.among(256, 257, 1100)
        values = _operators.window((2, 1, depth), each, (1, 1))
    long_sum, taps = draw.among(0, 1, 1), values["kernel_height"] * values["kernel_width"] * depth
    weights = draw.bytes(groups * each, taps)
    head = np.zeros(len(weights), RECORD_HEAD)
    for channel in range(len(weights)):
        spread = draw.among(int(math.sqrt(taps) * 2**21), taps << 22, 1 << 16)
        bias = draw.among(
            0, draw.between(-spread, spread), draw.between(-spread, spread), draw.between(-1 << 45, 1 << 45)
        )
        multiplier, shift = _scaling(draw, spread + abs(bias), 7).values()
        head[channel] = bias >> 16, multiplier >> 16 * long_sum, shift, bias & 0xFFFF
    records = np.hstack([head.view(np.uint8).reshape(-1, 12), np.pad(weights, ((0, 0), (0, -taps % 4))).view(np.uint8)])
    values |= {"depth": depth, "group_outputs": each, "long_sum": long_sum}
    return _windowed(draw, values) | {"b": records, "channels": len(weights)}


def pool(draw):
    channels = draw.between(1, 5)
    values = draw.window(channels, channels, 1500) | _scaling(draw, 1 << 17)
    return _windowed(draw, values | {"function": draw.among(MAXIMUM, MEAN, SUM)})


def binary(draw):
    case, function = draw.broadcast(), draw.among(MAXIMUM, MINIMUM, SUM, SUM, PRODUCT, PRODUCT)
    values = (
        case.values | _clamp(draw) | _scaling(draw, 1 << 29, 0) | {"function": function, "b_sign": draw.among(1, -1)}
    )
    for side in "ab":
        multiplier, shift = draw.among((1 << 30, 0), (draw.multiplier(), draw.between(-20, -1)))
        values |= {f"{side}_multiplier": multiplier, f"{side}_shift": shift}
    a, b, out = (_halves(draw, each.size) for each in (case.a, case.b, case.out))
    out = {"a": a, "b": b, "": out}[case.in_place]
    return {"values": values, "rows": case.rows, "out": out, "a": a, "b": b, "in_place": case.in_place}


def rescale(draw):
    source, target = (np.iinfo(draw.among("int16", "int16", "int8", "uint8")) for _ in "st")
    zero_points = [0 if each.bits == 16 else draw.between(each.min, each.max) for each in (source, target)]
    values = {"in_size": source.bits // 8, "out_size": target.bits // 8, "sign": -source.min}
    values |= {"zero_point": zero_points[0], "out_zero_point": zero_points[1]} | _clamp(draw, target.min, target.max)
    for prefix in ("", "below_"):
        multiplier, shift = _scaling(draw, 1 << 15 + source.bits - target.bits, 15).values()
        values |= {f"{prefix}multiplier": multiplier * draw.among(1, 1, -1), f"{prefix}shift": shift}
    case = _elementwise(draw, values)
    case["a"], case["out"] = case["a"].astype(source.dtype), case["out"].astype(target.dtype)
    return case | {"in_place": case["in_place"] if source.dtype == target.dtype else ""}


def lookup(draw):
    bits = draw.between(7, 9)
    values = {
        "multiplier": draw.among(1, 32767, draw.between(1, 32767)),
        "shift": draw.among(0, 12, draw.between(0, 31)),
    }
    values |= {"bits": bits, "bias": draw.among(64, (1 << 24) + 512), "out_shift": bits + draw.between(0, 1)}
    return _elementwise(draw, values | _clamp(draw), draw.among(int16_tables.sigmoid(), _halves(draw, 513)))


def softmax(draw):
    rows, count = draw.between(1, 3), draw.among(1, 2, 3, 10, 33, 200)
    values = {"count": count, "multiplier": draw.multiplier(), "shift": draw.between(-6, 8)}
    out, a = _halves(draw, rows, count), _halves(draw, rows, count)
    return {"values": values, "rows": rows, "out": out, "a": a, "b": int16_tables.softmax()}


MAKERS = {f"{maker.__name__}_i16": maker for maker in (conv, pool, binary, rescale, lookup, softmax)}
