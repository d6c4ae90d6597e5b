"""Seeded random cases for the kernels that take rows as they come, as the fields of a kernel_cases.Case."""

import numpy as np
from kernlet._operators.float32 import bits
from kernlet._operators.int16 import MAXIMUM, MEAN, SUM


def _integers(draw, *shape):
    """The values for either size, and an input."""
    if draw.among(True, False):
        return {"size": 1, "zero_point": draw.zero_point()} | draw.result(), draw.bytes(*shape)
    a = draw.among(draw.random.integers(-32768, 32768, shape), np.full(shape, draw.among(-32768, 32767)))
    bounds = {"low": draw.among(-32768, 0), "high": draw.among(32767, 9999)}
    return {"size": 2, "zero_point": 0, "out_zero_point": 0} | bounds, a.astype("<i2")


def _whole_floats(draw, *shape):
    """Their sums are exact in any order."""
    return draw.random.integers(-9, 10, shape).astype("<f4")


def _float_bounds(draw):
    return {"low": bits(draw.among(-np.inf, 0)), "high": bits(draw.among(np.inf, 6))}


def _case(values, rows, out, a, records=None):
    case = {"values": values | {"height": rows}, "rows": rows, "out": out, "a": a, "whole": True, "by_rows": True}
    return case if records is None else case | {"b": records, "channels": len(records)}


def pool(draw):
    rows, count, inner = draw.between(1, 6), draw.between(1, 9), draw.among(1, 2, 3, 5, 17)
    (values, a), function = _integers(draw, rows, count, inner), draw.among(MAXIMUM, MEAN, SUM)
    values |= {
        "count": count,
        "inner": inner,
        "function": function,
        "bias": draw.between(-999, 999) * (function == SUM),
    }
    values["multiplier"], values["shift"] = draw.scaling(100 * rows * count)
    return _case(values, rows, np.full(inner, -7, "<i4"), a)


def pool_f32(draw):
    rows, count, inner = draw.between(1, 6), draw.between(1, 9), draw.among(1, 2, 3, 5, 17)
    values = {"count": count, "inner": inner, "function": draw.among(MAXIMUM, MEAN, SUM)}
    values |= {"divisor": bits(draw.among(1, 4))} | _float_bounds(draw)
    return _case(values, rows, np.full(inner, np.nan, "<f4"), _whole_floats(draw, rows, count, inner))


def dense(draw):
    rows, inputs, outputs = draw.between(1, 4), draw.among(1, 3, 8, 33, 130, 300), draw.between(1, 5)
    values, a = _integers(draw, rows, inputs)
    long_sum = draw.among(0, values["size"] - 1)
    records = np.zeros((rows, outputs, 12 + (inputs + 3 & ~3)), np.uint8)
    records[:, :, 12 : 12 + inputs] = draw.bytes(rows, outputs, inputs).view(np.uint8)
    for head in records[-1, :, :12]:
        multiplier, shift = draw.between(1 << 30, (1 << 31) - 1), draw.between(-14, -7)
        bias = draw.between(-99_999, 99_999)
        if values["size"] == 1:
            head.view("<i4")[:] = bias, multiplier, shift
        else:
            head.view("<i4")[:2] = bias >> 16, multiplier >> 16 * long_sum
            head[8:].view("<u2")[:] = shift & 0xFFFF, bias & 0xFFFF
    values |= {"inputs": inputs, "outputs": outputs, "long_sum": long_sum}
    return _case(values, rows, np.full(2 * outputs, -7, "<i4"), a, records.reshape(rows * outputs, -1))


def dense_f32(draw):
    rows, inputs, outputs = draw.between(1, 4), draw.among(1, 3, 8, 33), draw.between(1, 5)
    records = _whole_floats(draw, rows * outputs, 1 + inputs).view(np.uint8)
    values = {"inputs": inputs, "outputs": outputs} | _float_bounds(draw)
    return _case(values, rows, np.full(outputs, np.nan, "<f4"), _whole_floats(draw, rows, inputs), records)


MAKERS = {"running_pool": pool, "running_pool_f32": pool_f32, "running_dense": dense, "running_dense_f32": dense_f32}
