"""ONNX's convolutions and pools."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernlet_tools.graph import FLOAT, Type, Value, constant
from kernlet_tools.importers import compose
from kernlet_tools.importers.onnx.arithmetic import reduce_axes
from kernlet_tools.importers.onnx.tensors import OPERATORS, Builder, Tensor, operator, require
from kernlet_tools.operations import geometry


@dataclass
class Weights:
    """Output channels first. `scales` has one for each element, if the file quantises them."""

    data: np.ndarray
    scales: np.ndarray | None

    @staticmethod
    def of(b: Builder, x: Tensor) -> "Weights":
        return Weights(x.data, x.view(b.steps[x.value][0]) if x.value in b.steps else None)

    def moved(self, move: Any) -> "Weights":
        return Weights(move(self.data), None if self.scales is None else move(self.scales))

    def value(self) -> Value:
        value = constant(np.ascontiguousarray(self.data, np.float32))
        if self.scales is not None:
            rows = self.scales.reshape(len(self.scales), -1)
            if not np.ptp(rows, axis=1).any():
                value.packing = "int8"
                value.grid = Type("int8", tuple(rows[:, 0].tolist()))
        return value


def _pairs(x: Tensor, values: Sequence[Any] | None, default: Any) -> tuple[Any, Any]:
    """An attribute with an entry for each of the one or two axes of x's signal. A signal is an image of one row."""
    if values is None:
        return (default, default)
    if len(values) != x.rank - 2:
        raise ValueError(f"{list(values)} does not suit a tensor of shape {list(x.shape)}")
    return (default, *values)[-2:]


def _image(b: Builder, x: Tensor) -> Value:
    require(x.rank in (3, 4), f"a window over {x.rank - 2} axes", "use a 1-D or a 2-D layer")
    return b.arrange(x, _channels_last(x), (x.shape[0], *_pairs(x, x.shape[2:], 1), x.shape[1]))


def _channels_last(x: Tensor) -> tuple[int, ...]:
    return (0, *range(2, x.rank), 1)


def _like(x: Tensor, image: Value) -> Tensor:
    return Tensor(image, (image.shape[0], image.shape[3], *image.shape[5 - x.rank : 3]), _channels_last(x))


def _padding(x: Tensor, spans: Sequence[int], stride: Sequence[int], pads: Any, auto_pad: str) -> list[tuple[int, int]]:
    if auto_pad in ("NOTSET", "VALID"):
        half = x.rank - 2
        return list(_pairs(x, list(zip(pads[:half], pads[half:], strict=True)) if pads else None, (0, 0)))
    require(auto_pad in ("SAME_UPPER", "SAME_LOWER"), f"auto_pad={auto_pad!r}", "give the padding in numbers")
    sides = []
    for extent, span, step in zip(_pairs(x, x.shape[2:], 1), spans, stride, strict=True):
        total = max(0, (extent - 1) // step * step + span - extent)
        before = (total + (auto_pad == "SAME_LOWER")) // 2
        sides.append((before, total - before))
    return sides


def _biases(bias: Tensor | None, outputs: int) -> Value:
    return constant(np.zeros(outputs) if bias is None else bias.data, FLOAT)


def _convolve(b: Builder, image: Value, weights: Weights, bias: Tensor | None, groups: int, **window: Any) -> Value:
    """`weights` are [output, y, x, input of the group]."""
    outputs, *_, depth = weights.data.shape
    if image.shape[3] != groups * depth or outputs % groups:
        raise ValueError(f"its weights do not suit {image.shape[3]} channels in {groups} groups")
    if groups > 1 and depth == 1:
        return b.add("depthwise", image, weights.moved(lambda w: w[..., 0]).value(), _biases(bias, outputs), **window)
    return b.add("conv", image, weights.value(), _biases(bias, outputs), **window)


def _kernel(x: Tensor, w: Tensor, kernel_shape: Sequence[int] | None) -> tuple[int, int]:
    if kernel_shape is not None and tuple(kernel_shape) != w.shape[2:]:
        raise ValueError(f"kernel_shape={list(kernel_shape)} is not that of its weights")
    return _pairs(x, w.shape[2:], 1)


@operator("Conv")
def _conv(
    b: Builder,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Tensor:
    image = _image(b, x)
    kernel, stride, dilation = _kernel(x, w, kernel_shape), _pairs(x, strides, 1), _pairs(x, dilations, 1)
    spans = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilation, strict=True)]
    padding = tuple(_padding(x, spans, stride, pads, auto_pad))
    weights = Weights.of(b, w).moved(lambda w: w.reshape(*w.shape[:2], *kernel).transpose(0, 2, 3, 1))
    return _like(x, _convolve(b, image, weights, bias, group, stride=stride, dilation=dilation, padding=padding))


@operator("ConvTranspose")
def _conv_transpose(
    b: Builder,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    output_padding: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Tensor:
    require(auto_pad in ("NOTSET", "VALID"), f"auto_pad={auto_pad!r}", "give the padding in numbers")
    image = _image(b, x)
    kernel, stride, dilation = _kernel(x, w, kernel_shape), _pairs(x, strides, 1), _pairs(x, dilations, 1)
    cuts, extra = _padding(x, kernel, stride, pads, auto_pad), _pairs(x, output_padding, 0)
    if group == 1 and dilation == (1, 1):
        ends = [(image.shape[1 + i] - 1) * stride[i] + kernel[i] + extra[i] for i in (0, 1)]
        crops = [range(before, end - after) for (before, after), end in zip(cuts, ends, strict=True)]
        weights = Weights.of(b, w).moved(lambda w: w.reshape(*w.shape[:2], *kernel).transpose(1, 2, 3, 0))
        parameters = weights.value(), _biases(bias, w.shape[1])
        return _like(x, compose.transposed_conv(b.graph, image, *parameters, stride, crops, name=b.name))
    # A convolution, with the kernel reversed, of the input with zeros between its elements
    for axis in (0, 1):
        shape = image.shape
        if stride[axis] > 1:
            apart = b.graph.reshape(image, (math.prod(shape[: axis + 2]), 1, math.prod(shape[axis + 2 :])))
            apart = b.add("pad", apart, padding=((0, 0), (0, stride[axis] - 1), (0, 0)))
            image = b.graph.reshape(apart, (*shape[: axis + 1], shape[axis + 1] * stride[axis], *shape[axis + 2 :]))
    padding, ranges = [], list(map(range, image.shape))
    for axis, (cut_before, cut_after) in enumerate(cuts):
        reach = (kernel[axis] - 1) * dilation[axis]
        before, after = reach - cut_before, reach - cut_after + extra[axis] - stride[axis] + 1
        ranges[axis + 1] = range(max(0, -before), image.shape[axis + 1] + min(0, after))
        padding.append((max(0, before), max(0, after)))
    if ranges != list(map(range, image.shape)):
        image = b.add("slice", image, ranges=tuple(ranges))

    def reverse(w: np.ndarray) -> np.ndarray:
        grouped = w.reshape(group, -1, w.shape[1], *kernel)[..., ::-1, ::-1]
        return grouped.transpose(0, 2, 3, 4, 1).reshape(group * w.shape[1], *kernel, -1)

    weights = Weights.of(b, w).moved(reverse)
    return _like(x, _convolve(b, image, weights, bias, group, dilation=dilation, padding=tuple(padding)))


def _pool(
    b: Builder,
    op: str,
    x: Tensor,
    count_include_pad: int,
    *,
    kernel_shape: Any,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Tensor:
    image = _image(b, x)
    require(_pairs(x, dilations, 1) == (1, 1), f"dilations={dilations}", "use a pool without dilation")
    window, stride = _pairs(x, kernel_shape, 1), _pairs(x, strides, 1)
    padding = _padding(x, window, stride, pads, auto_pad)
    overhang = [0, 0]
    for axis, (before, after) in enumerate(padding):
        extent = image.shape[axis + 1]
        spare = extent + before + after - window[axis]
        # With ceil_mode a last window may overhang, if it starts before the image ends.
        if ceil_mode and spare + -spare % stride[axis] < extent + before:
            overhang[axis] = -spare % stride[axis]
    wide = (np.max(padding, 1) > image.shape[1:3]).any() and not any(
        overhang
    )  # Spelt out, it would be most of the work.
    if count_include_pad and any(map(any, padding)) and not wide:
        image, padding = b.add("pad", image, padding=((0, 0), *padding, (0, 0))), [(0, 0), (0, 0)]
    sides = tuple((before, after + more) for (before, after), more in zip(padding, overhang, strict=True))
    pooled = b.add(op, image, window=window, stride=stride, padding=sides)
    if count_include_pad and wide:
        inside = geometry.windows(np.ones((1, *image.shape[1:3], 1)), window, stride, sides).mean((4, 5))
        pooled = b.add("multiply", pooled, constant(inside, FLOAT))
    return _like(x, pooled)


@operator("MaxPool")
def _max_pool(b: Builder, x: Tensor, *, storage_order: int = 0, **window: Any) -> Tensor:
    """storage_order concerns only the second output, the indices, which is refused if anything reads it."""
    return _pool(b, "max_pool", x, 0, **window)


@operator("AveragePool")
def _average_pool(b: Builder, x: Tensor, *, count_include_pad: int = 0, **window: Any) -> Tensor:
    return _pool(b, "average_pool", x, count_include_pad, **window)


OPERATORS["GlobalAveragePool"] = lambda b, x: reduce_axes(b, "mean", x, set(range(2, x.rank)))
OPERATORS["GlobalMaxPool"] = lambda b, x: reduce_axes(b, "reduce_max", x, set(range(2, x.rank)))
