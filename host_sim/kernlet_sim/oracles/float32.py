"""The float32 operators. Sums are made in float64, so a board's results differ by its rounding alone."""

from collections.abc import Callable
from typing import Any

import numpy as np
from kernlet._operators.float32 import BINARY, WORDS

from kernlet_sim.oracles import matrices, operands, pooled, quantize, window_sizes, windows


def _float(bits: int) -> np.float32:
    return np.int32(bits).view(np.float32)


def _clamp(p: Any, x: np.ndarray) -> np.ndarray:
    return np.clip(x, _float(p.low), _float(p.high))


def _layer(p: Any, rows: np.ndarray, records: np.ndarray) -> np.ndarray:
    numbers = records.view("<f4").astype(float)
    return _clamp(p, rows.reshape(-1, numbers.shape[1] - 1).astype(float) @ numbers[:, 1:].T + numbers[:, 0])


def _conv(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _layer(p, windows(p, a, 0), b)


def _depthwise(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    numbers = b.view("<f4").astype(float)
    patches = windows(p, a, 0).reshape(-1, numbers.shape[1] - 1, p.channels).repeat(p.out_channels // p.channels, 2)
    return _clamp(p, np.einsum("ntc,ct->nc", patches, numbers[:, 1:]) + numbers[:, 0])


def _dense(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _layer(p, a, b)


def _matmul(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.asarray(np.matmul(*matrices(p, a.astype(float), b.astype(float))) + 0.0)  # A sum is never -0.


def _max_pool(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _clamp(p, pooled(p, a, -np.inf).max((3, 4)))


def _average_pool(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _clamp(p, pooled(p, a, 0).sum((3, 4), float) / window_sizes(p))


def _sum(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a.reshape(-1, p.count, p.inner).sum(1, float) / _float(p.divisor)


_PAIRS = (np.add, np.subtract, np.multiply, np.divide, np.minimum, np.maximum)
_FUNCTIONS: dict[str, tuple[int, Callable[..., Any]]] = {
    **{word: (2, function) for word, function in zip("+ - * / min max".split(), _PAIRS, strict=True)},
    "select": (3, lambda c, p, q: np.where(c >= 0, p, np.where(c < 0, q, c))),
    "neg": (1, np.negative),
    **{word: (1, getattr(np, word)) for word in ("abs", "sqrt", "exp", "expm1", "log")},
}


def _binary(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    functions = dict(zip("add sub mul div min max".split(), _PAIRS, strict=True))
    return _clamp(p, functions[BINARY[p.operation]](*operands(p, a, b)))


def words(p: Any) -> list[str]:
    """A formula's text."""
    codes = np.array([getattr(p, f"text{index}") for index in range(6)], "<i4").tobytes()
    return [WORDS[code] for code in codes.partition(b"\0")[0]]


def _formula(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    leaves = {"x": a, "y": b, "z": out} | {f"k{index}": _float(getattr(p, f"k{index}")) for index in range(6)}
    stack: list[Any] = []
    for word in words(p):
        if word in _FUNCTIONS:
            count, function = _FUNCTIONS[word]
            stack[-count:] = [function(*stack[-count:])]
        else:
            stack.append(stack[-1] if word == "dup" else leaves[word])
    return np.broadcast_to(stack[0], out.shape)


def _softmax(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    x = a.reshape(-1, p.count).astype(float)
    difference = (x - x.max(1, keepdims=True)) * _float(p.beta)
    total = np.exp(difference).sum(1, keepdims=True)
    return difference - np.log(total) if p.logarithm else np.exp(difference) / total


def _quantize(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.clip(quantize(np.where(np.isnan(a), 0, a), _float(p.scale), p.zero_point, "int32"), p.low, p.high)


def _dequantize(p: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a.astype(np.int32) - p.zero_point).astype(np.float32) * _float(p.scale)


ORACLES = {
    "conv_f32": _conv,
    "depthwise_f32": _depthwise,
    "dense_f32": _dense,
    "matmul_f32": _matmul,
    "max_pool_f32": _max_pool,
    "average_pool_f32": _average_pool,
    "sum_f32": _sum,
    "binary_f32": _binary,
    "formula_f32": _formula,
    "softmax_f32": _softmax,
    "quantize": _quantize,
    "dequantize": _dequantize,
}
