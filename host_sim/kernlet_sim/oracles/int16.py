"""The int16 operators."""

from typing import Any

import numpy as np
from kernlet._operators.int16 import MAXIMUM, MEAN, MINIMUM, PRODUCT

from kernlet_sim.oracles import operands, pooled, window_sizes, windows
from kernlet_sim.oracles.fixed_point import rescale, wrap

RECORD_HEAD = np.dtype([("upper_bias", "<i4"), ("multiplier", "<i4"), ("shift", "<i2"), ("lower_bias", "<u2")])


def _conv(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    taps, groups = p.kernel_height * p.kernel_width, p.out_channels // p.group_outputs
    patches = (
        windows(p, a, 0).reshape(-1, taps, groups, p.depth).transpose(2, 0, 1, 3).reshape(groups, -1, taps * p.depth)
    )
    weights = b[:, 12 : 12 + taps * p.depth].view(np.int8).reshape(groups, p.group_outputs, -1)
    sums = (patches.astype(float) @ weights.astype(float).mT).transpose(1, 0, 2).reshape(-1, p.out_channels)
    head = b[:, :12].copy().view(RECORD_HEAD)[:, 0]
    upper_bias, multiplier, shift, lower_bias = (head[name].astype(np.int64) for name in RECORD_HEAD.fields or ())
    total = sums.astype(np.int64) + (upper_bias << 16) + lower_bias
    if p.long_sum:
        return np.clip(total * multiplier + (1 << 14 - shift) >> 15 - shift, p.low, p.high)
    return np.clip(rescale(wrap(total), multiplier, shift), p.low, p.high)


def _pool(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if p.function == MAXIMUM:
        return np.clip(pooled(p, a, -32768).max((3, 4)), p.low, p.high)
    sums, sizes = pooled(p, a, 0).sum((3, 4), np.int64), window_sizes(p)
    if p.function == MEAN:
        return np.clip(np.sign(sums) * ((np.abs(sums) + sizes // 2) // sizes), p.low, p.high)
    return np.clip(rescale(sums, p.multiplier, p.shift), p.low, p.high)


def _binary(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = operands(p, a.astype(np.int64), b.astype(np.int64))
    if p.function in (MAXIMUM, MINIMUM):
        return np.clip(np.maximum(a, b) if p.function == MAXIMUM else np.minimum(a, b), p.low, p.high)
    if p.function == PRODUCT:
        total = a * b
    else:
        total = rescale(a << 15, p.a_multiplier, p.a_shift) + p.b_sign * rescale(b << 15, p.b_multiplier, p.b_shift)
    return np.clip(rescale(total, p.multiplier, p.shift), p.low, p.high)


def _rescale(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    x = a.astype(np.int64) - p.zero_point
    scaled = np.where(x < 0, rescale(x, p.below_multiplier, p.below_shift), rescale(x, p.multiplier, p.shift))
    return np.clip(scaled + p.out_zero_point, p.low, p.high)


def _interpolate(knots: np.ndarray, position: np.ndarray, bits: int) -> np.ndarray:
    """Between 513 knots 2^bits apart, with `bits` bits of fraction."""
    knot, fraction = np.divmod(np.clip(position, 0, (512 << bits) - 1), 1 << bits)
    knots = knots.astype(np.int64)
    return knots[knot] * ((1 << bits) - fraction) + knots[knot + 1] * fraction


def _lookup(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    x = a.astype(np.int64) * p.multiplier + (1 << p.shift >> 1) >> p.shift
    return np.clip(_interpolate(b[0], x + (256 << p.bits), p.bits) + p.bias - (x < 0) >> p.out_shift, p.low, p.high)


def _softmax(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    x = a.reshape(-1, p.count).astype(np.int64)
    exponent = rescale(x - x.max(1, keepdims=True), p.multiplier, p.shift)
    powers = _interpolate(b[0, :513], exponent + 65535, 7) + 64 >> 7
    total = powers.sum(1, keepdims=True)
    bits = np.frexp(total)[1].astype(np.int64) - 1
    fraction = ((total << 30 - bits) + (1 << 13) >> 14) - 65536
    reciprocal = _interpolate(b[0, 513:], fraction, 7) + 64 >> 7
    return np.minimum(powers * reciprocal + (1 << bits - 1) >> bits, 32767)


ORACLES = {
    "conv_i16": _conv,
    "pool_i16": _pool,
    "binary_i16": _binary,
    "rescale_i16": _rescale,
    "lookup_i16": _lookup,
    "softmax_i16": _softmax,
}
