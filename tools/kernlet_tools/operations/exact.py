"""TensorFlow Lite Micro's 8-bit results, for tables. Operands and results have no zero points."""

from typing import Any

import numpy as np
from kernlet._operators.int8 import multiplier
from kernlet_sim.oracles import fixed_point
from kernlet_sim.oracles.fixed_point import rescale, shift_right

from kernlet_tools.graph.values import Node, Type


def scales(node: Node) -> list[np.float32]:
    return [np.float32(value.type.scale) for value in (*node.inputs, node.output)]


def times(x: np.ndarray, first: Any, second: Any = 1, divisor: Any = 1, power: int = 0) -> np.ndarray:
    fraction, shift = multiplier(abs(first), second, divisor, power)
    if np.abs(x).max() << max(shift, 0) >> 31:  # TensorFlow Lite Micro would overflow, and the result saturates.
        return np.sign(x * first).astype(np.int64) << 16
    return rescale(x, -fraction if first < 0 else fraction, shift)


def convert(node: Node, x: np.ndarray) -> np.ndarray:
    scale, out = scales(node)
    return times(x, scale, divisor=out)


def leaky_relu(node: Node, x: np.ndarray) -> np.ndarray:
    scale, out = scales(node)
    return np.where(x >= 0, convert(node, x), times(x, node["alpha"], scale, out))


def sigmoid(node: Node, x: np.ndarray) -> np.ndarray | None:
    function, bits, zero_point = (fixed_point.tanh, 7, 0) if node.op == "tanh" else (fixed_point.logistic, 8, -128)
    fraction, shift = multiplier(node.inputs[0].type.scale, 1, 1, 27)
    if node.output.type != Type("int8", 2.0**-bits, zero_point) or not 0 <= shift <= 30:
        return None
    inside = shift_right(function(rescale(x, fraction, shift)), 31 - bits)
    return np.where(np.abs(x) >= 15 << 27 >> shift, np.where(x > 0, 256, -256), inside)


def rsqrt(node: Node, x: np.ndarray) -> np.ndarray:
    """By way of 2^20 / sqrt x as an integer. Zero gives the largest result."""
    scale, out = map(float, scales(node))
    fraction, shift = np.frexp(1 / (scale**0.5 * out))
    roots = np.rint(2**20 / np.sqrt(np.maximum(x, 1))).astype(np.int64)
    return np.where(x > 0, rescale(roots, round(fraction * 2**31), np.clip(shift - 20, -31, 10)), 1 << 16)


def hard_swish(node: Node, x: np.ndarray) -> np.ndarray | None:
    """x·gate in 16-bit fixed point, where the gate runs from 0 to 1 as x runs from -3 to 3."""
    scale, out = scales(node)
    out_factor, out_shift = _short_multiplier(scale / np.float32(128) / out)
    gate_factor, gate_shift = _short_multiplier(scale / np.float32(128) / np.float32(3 / 32768))
    if out_shift > 0 or gate_shift > 31:
        return None
    x = x << 7
    gate = np.clip(x << max(gate_shift - 1, 0), -32768, 32767) * gate_factor + (1 << 14) >> 15
    gate = np.clip(gate << 1, -32768, 32767) if gate_shift > 0 else shift_right(gate, -gate_shift)
    product = (gate + 32768 >> 1) * (x * out_factor + (1 << 14) >> 15)
    return shift_right(np.sign(product) * (np.abs(product) >> 15), -out_shift)


def _short_multiplier(real: np.float32) -> tuple[int, int]:
    fraction, shift = multiplier(float(real), 1, 1)
    return min(fraction + (1 << 15) >> 16, 32767), shift
