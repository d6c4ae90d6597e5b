"""SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND, between which exporters put a convolution to dilate it."""

import math
from collections.abc import Sequence

import numpy as np

from kernlet_tools.graph import Value
from kernlet_tools.importers.choices import producer
from kernlet_tools.importers.tflite.moves import padding
from kernlet_tools.importers.tflite.scope import Call, Rule
from kernlet_tools.operations import NO_PADDING, Pair


def _padded(call: Call, x: Value, sides: Sequence[Pair]) -> Value:
    """`sides` is for the axes that follow the batch."""
    return call.step("pad", x, padding=((0, 0), *sides, *[(0, 0)] * (len(x.shape) - len(sides) - 1)))


def _cropped(call: Call, x: Value, sides: Sequence[Pair]) -> Value:
    ranges = list(map(range, x.shape))
    for axis, (before, after) in enumerate(sides, 1):
        ranges[axis] = range(before, x.shape[axis] - after)
    return call.result("slice", x, ranges=tuple(ranges))


def _space_to_batch(call: Call) -> Value:
    block, sides = call.ints(1), padding(call, 2)
    x, count = _padded(call, call[0], sides), len(block)
    batch, rest = x.shape[0], x.shape[count + 1 :]
    coarse = [extent // size for extent, size in zip(x.shape[1:], block, strict=False)]
    x = call.graph.reshape(x, (batch, *(n for pair in zip(coarse, block, strict=True) for n in pair), *rest))
    order = (*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *range(2 * count + 1, len(x.shape)))
    x = call.result("reshape", call.step("transpose", x, order=order), shape=(batch * math.prod(block), *coarse, *rest))
    call.importer.spaced[x] = call[0], block, sides
    return x


def _batch_to_space(call: Call) -> Value:
    x, block, crops = call[0], call.ints(1), padding(call, 2)
    if dilated := _dilated(call, block, crops):
        return dilated
    count = len(block)
    batch, coarse, rest = x.shape[0] // math.prod(block), x.shape[1 : count + 1], x.shape[count + 1 :]
    x = call.graph.reshape(x, (*block, batch, *coarse, *rest))
    order = (count, *(axis for i in range(count) for axis in (count + 1 + i, i)), *range(2 * count + 1, len(x.shape)))
    fine = [extent * size for extent, size in zip(coarse, block, strict=True)]
    return _cropped(call, call.graph.reshape(call.step("transpose", x, order=order), (batch, *fine, *rest)), crops)


def _dilated(call: Call, block: list[int], crops: Sequence[Pair]) -> Value | None:
    """One dilated convolution, if the input is a plain one of a SPACE_TO_BATCH_ND's result."""
    conv = producer(call.graph, _before_reshapes(call, call[0]))
    if conv is None or conv.op not in ("conv", "depthwise"):
        return None
    spaced = _before_reshapes(call, conv.inputs[0])
    if spaced not in call.importer.spaced or (conv["stride"], conv["dilation"]) != ((1, 1), (1, 1)):
        return None
    x, spacing, sides = call.importer.spaced[spaced]
    if spacing != block or len(x.shape) != len(block) + 2 or conv["padding"] != NO_PADDING or x.type != spaced.type:
        return None
    # A signal's one axis lies along the image's rows or down its columns.
    for axes in ([0, 1],) if len(block) == 2 else ([1], [0]):
        if (_image(spaced, axes), _image(call[0], axes)) == (conv.inputs[0].shape, conv.output.shape):
            net, dilation = np.zeros((2, 2), int), np.ones(2, int)
            net[axes], dilation[axes] = np.subtract(sides, crops), block
            image = _padded(call, call.graph.reshape(x, _image(x, axes)), list(map(tuple, net.clip(0).tolist())))
            result = call.graph.redo(conv, image, *conv.inputs[1:], dilation=tuple(dilation.tolist()))
            shape = result.shape[0], *(result.shape[1 + axis] for axis in axes), result.shape[3]
            return _cropped(call, call.graph.reshape(result, shape), (-net[axes]).clip(0).tolist())
    return None


def _image(x: Value, axes: list[int]) -> tuple[int, ...]:
    extents = dict(zip(axes, x.shape[1:-1], strict=False))
    return x.shape[0], extents.get(0, 1), extents.get(1, 1), x.shape[-1]


def _before_reshapes(call: Call, x: Value) -> Value:
    while x not in call.importer.spaced and (node := producer(call.graph, x)):
        if node.op != "reshape" or node.inputs[0].type != x.type:
            break
        x = node.inputs[0]
    return x


RULES: dict[str, Rule] = {"SPACE_TO_BATCH_ND": _space_to_batch, "BATCH_TO_SPACE_ND": _batch_to_space}
