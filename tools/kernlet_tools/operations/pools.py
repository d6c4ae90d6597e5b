"""The largest or the mean of each window of x [N, H, W, C]. Padding is left out, from a mean's count as well."""

import math
from typing import Any

import numpy as np
from kernlet._operators import float32, int8
from kernlet._operators.int16 import MAXIMUM, MEAN

from kernlet_tools.graph.values import NO_PADDING, Node, Pair, Shape, Type, Value, constant
from kernlet_tools.operations import geometry, int16
from kernlet_tools.operations.base import FLOAT_CYCLES, Emitter, Operation, Rewriter, Trait, operation, require
from kernlet_tools.operations.layers import BIASES


class Pool(Operation):
    traits = Trait.KEEPS_SCALE | Trait.KEEPS_CHANNELS | Trait.ONE_IMAGE
    defaults = geometry.SLIDING
    function: int  # of pool_i16

    def shape(self, x: Shape, *, window: Pair, stride: Pair, padding: tuple[Pair, Pair], clamp: Any) -> Shape:
        require(all(max(padding[i]) < window[i] for i in (0, 1)), "the padding must be smaller than the window")
        return (*geometry.slide(x, window, stride, padding), x[3])

    def float32_steps(self, emitter: Emitter, node: Node) -> None:
        geometry.check_floats(node)
        step = float32.pool(f"{self.name}_f32", geometry.window(node), node["clamp"])
        cost = FLOAT_CYCLES * (geometry.work(node) + 3 * node.output.size)
        emitter.step(node, step, node.output, *node.inputs, cost=cost)

    def int8_steps(self, emitter: Emitter, node: Node) -> None:
        step = int8.pool(f"{self.name}_i8", geometry.window(node), geometry.result(node))
        emitter.step(node, step, node.output, *node.inputs, cost=10 * geometry.work(node) + 60 * node.output.size)

    def int16_steps(self, emitter: Emitter, node: Node) -> None:
        int16.pool(emitter, node, geometry.window(node), self.function)


@operation("max_pool")
class MaxPool(Pool):
    function = MAXIMUM

    def evaluate(self, x: np.ndarray, *, clamp: Any, **sliding: Any) -> np.ndarray:
        return np.clip(geometry.windows(x, outside=-np.inf, **sliding).max((4, 5)), *clamp)

    def quantise(self, rewriter: Rewriter, node: Node, wanted: Type) -> Value:
        return rewriter.add(node, rewriter.get(node.inputs[0]))


@operation("average_pool")
class AveragePool(Pool):
    function = MEAN

    def evaluate(self, x: np.ndarray, *, clamp: Any, **sliding: Any) -> np.ndarray:
        total, count = (geometry.windows(each, **sliding).sum((4, 5)) for each in (x, np.ones_like(x)))
        return np.clip(total / count, *clamp)

    def quantise(self, rewriter: Rewriter, node: Node, wanted: Type) -> Value | None:
        x = rewriter.get(node.inputs[0])
        if x.type == wanted:
            return rewriter.add(node, x)
        if node["padding"] != NO_PADDING:
            return None
        # The pool kernels keep their input's scale, and converting afterwards would round twice.
        channels, share = x.shape[3], float(np.float32(1 / math.prod(node["window"])))
        ones = constant(np.ones((channels, *node["window"])), Type("int8", (share,) * channels))
        zeros = constant(np.zeros(channels), Type(BIASES[x.type.dtype][0]))
        return rewriter.add(
            node, x, ones, zeros, op="depthwise", type=wanted, stride=node["stride"], clamp=node["clamp"]
        )
