"""A node's shapes and types, as the builders take them."""

import math
from typing import Any

import numpy as np
from kernlet import _operators
from numpy.lib.stride_tricks import sliding_window_view

from kernlet_tools import limits
from kernlet_tools.graph.values import FLOAT, NO_CLAMP, NO_PADDING, Node, Pair, Shape, Value
from kernlet_tools.operations.base import require

SLIDING: dict[str, Any] = {"stride": (1, 1), "padding": NO_PADDING, "clamp": NO_CLAMP}
_LONG = 100_000  # MACs or comparisons; a step this large should have rows to be split along


def slide(x: Shape, window: Shape, stride: Pair, padding: tuple[Pair, Pair], dilation: Pair = (1, 1)) -> Shape:
    """The batch, height and width of a window's results."""
    require(len(x) == 4, "expected an image of [batch, height, width, channels]")
    require(min(*window, *stride, *dilation) > 0, "windows, strides and dilations must be positive")
    require(min(*padding[0], *padding[1]) >= 0, "padding must not be negative")
    require(max(*window, *stride, *dilation, *padding[0], *padding[1]) < 1 << 15, "the window is too large")
    extents = [(x[1 + i] + sum(padding[i]) - (window[i] - 1) * dilation[i] - 1) // stride[i] + 1 for i in (0, 1)]
    require(min(extents) > 0, "the window is larger than the image")
    return (x[0], *extents)


def windows(x: np.ndarray, window: Shape, stride: Pair, padding: Any, dilation: Pair = (1, 1), outside: Any = 0) -> Any:
    """Of images, as [image, y, x, channel, y in the window, x in the window]."""
    spans = [(size - 1) * gap + 1 for size, gap in zip(window, dilation, strict=True)]
    every = sliding_window_view(np.pad(x, ((0, 0), *padding, (0, 0)), constant_values=outside), spans, (1, 2))
    return every[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]


def window(node: Node) -> dict[str, int]:
    """Of a convolution or a pool, on a batch of one."""
    image = node.inputs[0].shape[1:]
    kernel = node["window"] if "window" in node.attributes else node.inputs[1].shape[1:3]
    seen = map(min, kernel, image) if "window" in node.attributes else kernel  # The oracle holds them all at once.
    depth = max(image[2], node.output.shape[3]) if node.op == "depthwise" else image[2]
    limits.check("values in the windows of one layer", math.prod((*node.output.shape[1:3], *seen, depth)))
    sliding: list[Any] = [kernel, node["stride"], node.attributes.get("dilation", (1, 1)), node["padding"]]
    if image[0] == kernel[0] == node.output.shape[1] == 1 and work(node) > _LONG:
        # A signal that lies along one row has the same bytes as one that runs down a column.
        image, sliding = (image[1], 1, image[2]), [pair[::-1] for pair in sliding]
    return _operators.window(image, node.output.shape[3], *sliding)


def work(node: Node) -> int:
    """The MACs of a layer with weights, or the elements that a pool reads."""
    pool = "window" in node.attributes
    taps = map(min, node["window"], node.inputs[0].shape[1:3]) if pool else node.inputs[1].shape[1:]
    return node.output.size * math.prod(taps)


def axes(node: Node) -> dict[str, int]:
    """Of an operation on two broadcast operands."""
    return _operators.broadcast(node.inputs[0].shape, node.inputs[1].shape)[1]


def rows(value: Value) -> tuple[int, int]:
    """How many runs along the last axis there are, and their length."""
    return math.prod(value.shape[:-1]), value.shape[-1]


def bounds(node: Node) -> tuple[int, int]:
    """The node's clamp, in elements of its quantised output."""
    low, high = node.output.type.elements(np.array(node.attributes.get("clamp", NO_CLAMP)))
    return int(low), int(high)


def check_floats(node: Node, count: int = 2) -> None:
    for value in (*node.inputs[:count], node.output):
        require(value.type == FLOAT, f"it mixes float32 with {value.type.dtype}")


def operand(value: Value) -> tuple[float, int]:
    """The scale and the zero point of an int8 tensor."""
    usable = value.type.dtype == "int8" and isinstance(value.type.scale, float)
    require(usable, f"it has a {value.type.dtype} tensor, where int8 with one scale was expected")
    return value.type.scale, value.type.zero_point


def result(node: Node) -> tuple[float, int, int, int]:
    return *operand(node.output), *bounds(node)


def elements(value: Value, dtype: str) -> np.ndarray:
    """Of weights or biases."""
    if value.data is None:
        raise ValueError("its weights are computed while the model runs, and must be constants")
    if value.type.dtype != dtype:
        raise ValueError(f"it has {value.type.dtype} weights or biases, where {dtype} was expected")
    return value.data
