"""Resizing images."""

import math
from typing import Any

import numpy as np

from kernlet_tools.graph.values import FLOAT, INDEX, Node, Pair, Shape, Type, Value, constant
from kernlet_tools.operations import geometry
from kernlet_tools.operations.base import Emitter, Operation, Rewriter, Trait, operation, require
from kernlet_tools.operations.stages import built, stage


@operation("bilinear")
class Bilinear(Operation):
    """x [N, H, W, C] to `size`, which like `step` is (y, x). A step is the input's pixels for each of the output's.

    Steps count from the centre of the first pixel, or with `centres` from its edge. Positions stop at the last centre.
    """

    traits = Trait.FOLDS | Trait.KEEPS_SCALE | Trait.KEEPS_CHANNELS
    defaults = {"centres": False}

    def shape(self, x: Shape, *, size: Pair, step: Any, centres: bool) -> Shape:
        require(len(x) == 4, "expected an image of [batch, height, width, channels]")
        require(len(size) == 2 and 0 < min(*size, *x) and max(*size, *x[1:3]) < 1 << 15, "a size is out of range")
        require(all(0 <= each * count < 1 << 17 for each, count in zip(step, size, strict=True)), "a step is too long")
        return (x[0], *size, x[3])

    def evaluate(self, x: np.ndarray, **attributes: Any) -> np.ndarray:
        for axis in 1, 2:
            near, far, share = _neighbours(x.shape, axis, **attributes)
            x = x.take(near, axis) * (1 - share) + x.take(far, axis) * share
        return x

    def quantise(self, rewriter: Rewriter, node: Node, wanted: Type) -> Value:
        return rewriter.add(node, rewriter.get(node.inputs[0]))

    def float32_steps(self, emitter: Emitter, node: Node) -> None:
        """The columns come first, since they are picked pixel by pixel and the image usually grows."""
        geometry.check_floats(node)
        (x,) = node.inputs
        for axis, out in (2, None), (1, node.output):
            *sides, share = _neighbours(x.shape, axis, **node.attributes)
            near, far = (stage(emitter, node, "gather", x, constant(side, INDEX), axis=axis) for side in sides)
            rise = stage(emitter, node, "multiply", stage(emitter, node, "subtract", far, near), constant(share, FLOAT))
            x = stage(emitter, node, "add", near, rise, out=out)

    def int8_steps(self, emitter: Emitter, node: Node) -> None:
        geometry.operand(node.output)
        (x,), out = node.inputs, node.output
        names = "height width channels out_height out_width".split()
        values = dict(zip(names, (*x.shape[1:], *node["size"]), strict=True))
        for axis, real in zip("yx", node["step"], strict=True):
            step = math.floor(1024 * real + 0.5)
            values |= {f"step_{axis}": step, f"start_{axis}": step // 2 - 512 if node["centres"] else 0}
        cost = 50 * out.size + 40 * out.size / out.shape[3]
        emitter.step(node, built("bilinear_i8", math.prod(out.shape[:2]), **values), out, x, cost=cost)


def _neighbours(x: Shape, axis: int, *, size: Pair, step: Any, centres: bool) -> tuple[np.ndarray, ...]:
    """For each place along an axis of the output: the input's two nearest, and the second's share."""
    places = np.clip((np.arange(size[axis - 1]) + centres / 2) * step[axis - 1] - centres / 2, 0, x[axis] - 1)
    return np.floor(places).astype(int), np.ceil(places).astype(int), (places % 1).reshape(-1, *[1] * (3 - axis))
