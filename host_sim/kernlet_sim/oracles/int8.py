"""The int8 operators. Sums of products are made in float64, which is exact for them and fast."""

from typing import Any

import numpy as np

from kernlet_sim.oracles import fixed_point, matrices, operands, pooled, window_sizes, windows
from kernlet_sim.oracles.fixed_point import high_multiply, rescale, shift_right, wrap


def _result(p: Any, total: np.ndarray, multiplier: Any, shift: Any) -> np.ndarray:
    return np.clip(rescale(wrap(total), multiplier, shift) + p.out_zero_point, p.low, p.high)


def _weights(records: np.ndarray, count: int) -> np.ndarray:
    return records[:, 12 : 12 + count].view(np.int8)


def _layer(p: Any, sums: np.ndarray, records: np.ndarray) -> np.ndarray:
    bias, multiplier, shift = records[:, :12].view("<i4").astype(np.int64).T
    return _result(p, sums.astype(np.int64) + bias, multiplier, shift)


def _conv(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    taps = p.kernel_height * p.kernel_width * p.channels
    patches = windows(p, a, p.zero_point).reshape(-1, taps)
    return _layer(p, patches.astype(float) @ _weights(b, taps).T.astype(float), b)


def _depthwise(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    taps = p.kernel_height * p.kernel_width
    patches = windows(p, a, p.zero_point).reshape(-1, taps, p.channels).repeat(p.out_channels // p.channels, 2)
    return _layer(p, np.einsum("ntc,tc->nc", patches, _weights(b, taps).T.copy(), dtype=np.int32), b)


def _dense(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    x = a.reshape(-1, p.inputs).astype(float) - p.zero_point
    return _layer(p, x @ _weights(b, p.inputs).T.astype(float), b)


def _depthwise_wide(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    taps = p.kernel_height * p.kernel_width
    patches = windows(p, a.astype(np.int64) - p.zero_point, 0).reshape(-1, taps, p.channels)
    weights = b[:, 12:].view("<i2")[:, :taps]
    return _layer(p, np.einsum("ntc,ct->nc", patches.repeat(p.out_channels // p.channels, 2), weights), b)


def _matmul(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    left, right = matrices(p, a.astype(float) - p.a_zero_point, b.astype(float) - p.b_zero_point)
    return _result(p, (left @ right).astype(np.int64), p.multiplier, p.shift)


def _bilinear(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    x = a.reshape(-1, p.height, p.width, p.channels).astype(np.int64)
    for axis, count, start, step in (1, p.out_height, p.start_y, p.step_y), (2, p.out_width, p.start_x, p.step_x):
        near, share = np.divmod(np.clip(start + step * np.arange(count), 0, x.shape[axis] - 1 << 10), 1024)
        share = share.reshape(-1, *[1] * (3 - axis))
        x = x.take(near, axis) * (1024 - share) + x.take(near + 1, axis, mode="clip") * share
    return shift_right(x, 20)


def _max_pool(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.clip(pooled(p, a, -128).max((3, 4)), p.low, p.high)


def _average_pool(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    sums, sizes = pooled(p, a, 0).sum((3, 4), np.int64), window_sizes(p)
    return np.clip(np.sign(sums) * ((np.abs(sums) + sizes // 2) // sizes), p.low, p.high)


def _sum(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _result(p, a.reshape(-1, p.count, p.inner).sum(1, np.int64) + p.bias, p.multiplier, p.shift)


def _centred(p: Any, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return operands(p, a.astype(np.int64) - p.a_zero_point, b.astype(np.int64) - p.b_zero_point)


def _add(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = _centred(p, a, b)
    total = rescale(a << 20, p.a_multiplier, p.a_shift) + p.b_sign * rescale(b << 20, p.b_multiplier, p.b_shift)
    return _result(p, total, p.multiplier, p.shift)


def _multiply(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = _centred(p, a, b)
    return _result(p, a * b, p.multiplier, p.shift)


def _extremum(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (np.maximum if p.largest else np.minimum)(*operands(p, a, b))


def _lookup(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.take_along_axis(b, a.view(np.uint8), 1).view(out.dtype)


def _softmax(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    x = a.reshape(-1, p.count).astype(np.int64)
    difference = x - x.max(1, keepdims=True)
    scaled = rescale(np.maximum(difference, p.diff_min), p.multiplier, p.shift)
    powers = np.where(difference >= p.diff_min, fixed_point.exp(scaled, 5), 0)
    total = shift_right(powers, 12).sum(1, keepdims=True)  # in Q12
    bits = np.frexp(total)[1].astype(np.int64)
    reciprocal = fixed_point.one_over_one_plus((total << 32 - bits) - (1 << 31))
    return np.minimum(shift_right(high_multiply(reciprocal, powers), bits + 3) - 128, 127)


ORACLES = {
    "conv_i8": _conv,
    "depthwise_i8": _depthwise,
    "dense_i8": _dense,
    "depthwise_wide": _depthwise_wide,
    "matmul_i8": _matmul,
    "bilinear_i8": _bilinear,
    "max_pool_i8": _max_pool,
    "average_pool_i8": _average_pool,
    "sum_i8": _sum,
    "add_i8": _add,
    "multiply_i8": _multiply,
    "extremum_i8": _extremum,
    "lookup_8": _lookup,
    "softmax_i8": _softmax,
}
