"""Layers with weights. A quantised layer's bias is an integer, in steps of the input's scale times the weights'."""

from dataclasses import replace
from typing import Any

import numpy as np
from kernlet import _operators
from kernlet._operators import float32, int8
from kernlet_sim.oracles.int16 import RECORD_HEAD

from kernlet_tools.graph.values import NO_CLAMP, NO_PADDING, Node, Shape, Type, Value, constant
from kernlet_tools.operations import geometry, int16, wide
from kernlet_tools.operations.base import FLOAT_CYCLES, Emitter, Operation, Rewriter, Trait, operation, require

BIASES = {"int8": ("int32", 2.0**30), "int16": ("int64", 2.0**40)}  # Their dtype and their largest size
_CYCLES_A_MAC = {"conv_i8": 2.7, "depthwise_i8": 8, "dense_i8": 5}
_ROWS_WORTH_PACKING = 4  # conv_i8 repacks its weights, which pays once each is used this often


class Layer(Operation):
    def quantise(self, rewriter: Rewriter, node: Node, wanted: Type) -> Value | None:
        x, (_, weights, bias) = rewriter.get(node.inputs[0]), node.inputs
        assert weights.data is not None and bias.data is not None
        if weights not in rewriter.types:
            return None
        type = rewriter.types[weights]
        scales = np.array(type.scale)
        steps = np.rint(weights.data.T / scales).T
        biases = np.rint(bias.data / (x.type.scale * scales))
        bias_dtype, largest_bias = BIASES[x.type.dtype]
        nine_bits = steps.min() < -128 or steps.max() > 127  # As weights with a zero point have
        if nine_bits and self.name == "depthwise":
            type = replace(type, dtype="int16")
        elif nine_bits:  # Their halves, on the input taken twice, give the same sums.
            if weights.shape[-1] != x.shape[-1] or np.abs(steps).max() > 254:
                return None
            x = rewriter.add(node, x, x, op="concatenate", axis=len(x.shape) - 1)
            steps = np.concatenate([steps // 2, steps - steps // 2], -1)
        if np.abs(biases).max() > largest_bias:
            return None
        integers = replace(constant(steps, type, weights.name), packing="int4" if weights.packing == "int4" else None)
        return rewriter.add(node, x, integers, constant(biases, Type(bias_dtype)), type=wanted)

    def float32_steps(self, emitter: Emitter, node: Node) -> None:
        geometry.check_floats(node, 1)
        x, weights, bias = node.inputs
        if self.name == "dense":
            step = float32.dense(*geometry.rows(x), bias.size, node["clamp"])
        else:
            step = float32.conv(geometry.window(node), node["clamp"], depthwise=self.name == "depthwise")
        records = float32.records(step, *(geometry.elements(value, "float32").tobytes() for value in (weights, bias)))
        macs = geometry.work(node)
        cost = FLOAT_CYCLES * (macs + 3 * node.output.size)
        emitter.step(node, step, node.output, x, cost=cost, macs=macs, records=records)

    def int8_steps(self, emitter: Emitter, node: Node) -> None:
        source, weights, bias = node.inputs
        x, out = geometry.operand(source), geometry.result(node)
        elements, biases = _symmetric(weights), geometry.elements(bias, "int32")
        depthwise = self.name == "depthwise" and source.shape[-1] > 1
        rows, inputs = node.output.size // len(biases), weights.size // len(biases)
        if self.name != "dense" and (depthwise or rows >= _ROWS_WORTH_PACKING or not _is_dense(node)):
            step = int8.conv(geometry.window(node), x, out, depthwise)
        elif rows >= _ROWS_WORTH_PACKING:
            step = int8.conv(_operators.window((rows, 1, inputs), len(biases), (1, 1)), x, out)
        else:
            step = int8.dense(rows, inputs, len(biases), x, out)
        scales = weights.type.scale if isinstance(weights.type.scale, tuple) else (weights.type.scale,)
        records = int8.records(step, elements.tobytes(), scales, biases.tolist(), x, out)
        macs = geometry.work(node)
        cost = _CYCLES_A_MAC[step.operator] * macs + 25 * node.output.size
        if step.operator == "conv_i8":
            cost += 8 * weights.size
        emitter.step(node, step, node.output, source, cost=cost, macs=macs, records=records)

    def int16_steps(self, emitter: Emitter, node: Node) -> None:
        x, _, bias = node.inputs
        long_sum, dense = bias.type.dtype == "int64", self.name == "dense"
        rows, inputs = geometry.rows(x)
        window = _operators.window((rows, 1, inputs), bias.size, (1, 1)) if dense else geometry.window(node)
        depth = 1 if self.name == "depthwise" else inputs
        values = {"depth": depth, "group_outputs": bias.size * depth // inputs, "long_sum": int(long_sum)}
        step = int16.step("conv_i16", node, window["out_height"], **window, **values)
        records = _int16_records(node, long_sum)
        step.channels, step.record = records.shape
        macs = geometry.work(node)
        cost = (18 if depth == 1 else 10) * macs + (100 + 80 * window["kernel_height"]) * node.output.size
        emitter.step(node, step, node.output, x, cost=cost, macs=macs, records=records.tobytes())


@operation("dense")
class Dense(Layer):
    """x [..., I], weights [O, I] and bias [O]."""

    traits = Trait.WEIGHTED
    defaults = {"clamp": NO_CLAMP}

    def shape(self, x: Shape, weights: Shape, bias: Shape, *, clamp: Any) -> Shape:
        require(len(weights) == 2 and weights[1:] == x[-1:] and bias == weights[:1], "the features differ")
        return (*x[:-1], weights[0])

    def evaluate(self, x: np.ndarray, weights: np.ndarray, bias: np.ndarray, *, clamp: Any) -> np.ndarray:
        return np.clip(x @ weights.T + bias, *clamp)


@operation("conv")
class Conv(Layer):
    """x [N, H, W, I], weights [O, h, w, I / groups] and bias [O]. `stride` and `dilation` are (y, x)."""

    traits = Trait.WEIGHTED | Trait.ONE_IMAGE
    defaults = geometry.SLIDING | {"dilation": (1, 1)}

    def shape(self, x: Shape, weights: Shape, bias: Shape, *, clamp: Any, **sliding: Any) -> Shape:
        require(len(x) == len(weights) == 4 and min(*weights, x[3]) > 0, "expected an image and four axes of weights")
        groups = x[3] // weights[3] or 1
        require(x[3] % weights[3] == weights[0] % groups == 0 and bias == weights[:1], "channels differ")
        return (*geometry.slide(x, weights[1:3], **sliding), weights[0])

    def evaluate(self, x: np.ndarray, weights: np.ndarray, bias: np.ndarray, *, clamp: Any, **sliding: Any) -> Any:
        windows = geometry.windows(x, weights.shape[1:3], **sliding)
        groups = x.shape[3] // np.prod(weights.shape[3:], dtype=int)
        grouped = windows.reshape(*windows.shape[:3], groups, x.shape[3] // groups, -1)
        weights = weights.reshape(groups, len(bias) // groups, grouped.shape[-1], -1)
        return np.clip(np.einsum("nyxgit,goti->nyxgo", grouped, weights).reshape(*windows.shape[:3], -1) + bias, *clamp)


@operation("depthwise")
class Depthwise(Conv):
    """As conv, with weights [O, h, w]. Output channel c reads input channel c // (O // I)."""

    def shape(self, x: Shape, weights: Shape, bias: Shape, **attributes: Any) -> Shape:
        require(len(weights) == 3, "channels differ")
        return super().shape(x, (*weights, 1), bias, **attributes)

    def lower(self, emitter: Emitter, node: Node) -> None:
        (wide.depthwise_steps if node.inputs[1].type.dtype == "int16" else super().lower)(emitter, node)


def _is_dense(node: Node) -> bool:
    """Whether a convolution's windows are the consecutive runs of its input."""
    image, window = node.inputs[0].shape[1:3], node.inputs[1].shape[1:3]
    return node["padding"] == NO_PADDING and (window == image or window == node["stride"] == (1, 1))


def _symmetric(weights: Value) -> np.ndarray:
    elements = geometry.elements(weights, "int8")
    require(weights.type.scale is not None and not weights.type.zero_point, "its weights need a zero point of 0")
    return elements


def _int16_records(node: Node, long_sum: bool) -> np.ndarray:
    x, weights, bias = node.inputs
    rows = _symmetric(weights).reshape(bias.size, -1).view(np.uint8)
    biases = geometry.elements(bias, "int64" if long_sum else "int32")
    require(-1 << 46 < biases.min() <= biases.max() < 1 << 46, "a bias has more than 47 bits")
    head = np.zeros(bias.size, RECORD_HEAD)
    for channel, scale in enumerate(np.broadcast_to(weights.type.scale, bias.size)):
        multiplier, shift = int16.rescaling(int16.scale(x), scale, int16.scale(node.output), most=7).values()
        if long_sum:
            multiplier = min(multiplier + (1 << 15) >> 16, 32767)
        head[channel] = (biases[channel] >> 16, multiplier, shift, biases[channel] & 0xFFFF)
    return np.hstack([head.view(np.uint8).reshape(bias.size, -1), np.pad(rows, ((0, 0), (0, -rows.shape[1] % 4)))])
