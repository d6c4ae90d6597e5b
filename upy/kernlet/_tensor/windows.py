"""The geometry of convolution and pooling on Tensors of any dtype.

The kernels take one aligned channels-last image, so anything else is copied to and from that.
"""

from kernlet._operators import Step, same_padding, strides, window
from kernlet._operators.moves import copies
from kernlet._tensor import ITEMSIZE, Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from kernlet._types import Buffer, Extents, Padding

_LAYOUTS = {1: ("NLC", "NCL"), 2: ("NHWC", "NCHW", "HWCN")}


def _axes(layout: str, shape: "tuple[int, ...]", dimensions: int) -> "tuple[list[int], list[int]]":
    """The extents and strides along N, H, W and C. A signal is an image one column wide."""
    if len(shape) != dimensions + 2 or layout not in _LAYOUTS[dimensions]:
        raise ValueError("got %s %s, but the layout must be %s" % (layout, shape, " or ".join(_LAYOUTS[dimensions])))
    places = [layout.replace("L", "H").find(axis) for axis in "NHWC"]
    steps = strides(shape)
    return [shape[i] if i >= 0 else 1 for i in places], [steps[i] if i >= 0 else 0 for i in places]


def _pair(name: str, value: object, dimensions: int, least: int = 1) -> "list[int]":
    values: list[Any] = list(value) if isinstance(value, (tuple, list)) else [value] * dimensions
    if len(values) != dimensions or not all(isinstance(each, int) and least <= each < 32768 for each in values):
        raise ValueError("got %s=%r, not a whole number from %d to 32767, or one for each axis" % (name, value, least))
    return values + [least] * (2 - dimensions)


def _window(
    image: "list[int]",
    outputs: int,
    size: "list[int]",
    stride: "Extents",
    padding: "Padding",
    dilation: "Extents",
    dimensions: int,
) -> "dict[str, int]":
    stride, dilation = _pair("stride", stride, dimensions), _pair("dilation", dilation, dimensions)
    if padding == "same":
        margins = [same_padding(image[i], size[i], stride[i], dilation[i]) for i in (0, 1)]
    elif isinstance(padding, str) and padding != "valid":
        raise ValueError("got padding=%r, not 'valid', 'same' or a number of places" % padding)
    else:
        margins = [(each, each) for each in _pair("padding", 0 if padding == "valid" else padding, dimensions, 0)]
    return window(image, outputs, size, stride, dilation, margins)


def convolution(
    dimensions: int,
    depthwise: bool,
    x: Tensor,
    weights: Tensor,
    stride: "Extents",
    padding: "Padding",
    dilation: "Extents",
) -> "dict[str, int]":
    """WINDOW's values."""
    image = _axes(x.layout, x.shape, dimensions)[0][1:]
    shape = _axes(weights.layout, weights.shape, dimensions)[0]
    outputs = shape[0] * shape[3] if depthwise else shape[0]
    # A depthwise layer's outputs may lie along N, along C, or along both, with C the input's channels.
    if outputs % image[2] if depthwise and 1 in (shape[0], shape[3]) else shape[3] != image[2]:
        got = weights.layout, weights.shape, x.layout, x.shape
        raise ValueError("the weights, %s %s, do not have the channels of %s %s" % got)
    return _window(image, outputs, shape[1:3], stride, padding, dilation, dimensions)


def pooling(x: Tensor, size: "Extents", stride: "Extents | None", padding: "Padding") -> "dict[str, int]":
    """WINDOW's values."""
    dimensions = 1 if len(x.shape) == 3 else 2
    image = _axes(x.layout, x.shape, dimensions)[0][1:]
    extents = _pair("size", size, dimensions)
    values = _window(image, image[2], extents, size if stride is None else stride, padding, 1, dimensions)
    if values["pad_top"] >= extents[0] or values["pad_left"] >= extents[1]:
        raise ValueError("got padding=%r, which must be less than the size, %r" % (padding, size))
    return values


def result_shape(x: Tensor, values: "dict[str, int]") -> "tuple[int, ...]":
    extents = {"N": x.shape[x.layout.find("N")], "W": values["out_width"], "C": values["out_channels"]}
    return tuple(extents.get(axis, values["out_height"]) for axis in x.layout)


def copy(
    t: Tensor,
    out: "Buffer",
    a: "Buffer",
    shape: "Sequence[int]",
    source: "Sequence[int]",
    target: "Sequence[int]",
    starts: "tuple[int, int]" = (0, 0),
) -> None:
    """A strided copy of elements like those of `t`."""
    for step in copies(ITEMSIZE[t.dtype], shape, source, target, starts):
        step.run(out, a)


def gather_weights(out: "Buffer", weights: Tensor, depthwise: bool, record: int, start: int = 0) -> None:
    """Write each output channel's weights in the kernels' order, `record` elements apart."""
    shape, source = _axes(weights.layout, weights.shape, len(weights.shape) - 2)
    target = [record, shape[2], 1, shape[0] * record] if depthwise else [record] + strides(shape[1:])
    copy(weights, out, weights.data, shape, source, target, (0, start))


def slide(step: Step, out: Tensor, x: Tensor, records: "Buffer" = b"") -> Tensor:
    """Run `step` on each image of x."""
    (batch, *image), x_steps = _axes(x.layout, x.shape, len(x.shape) - 2)
    (_, *made), out_steps = _axes(x.layout, out.shape, len(x.shape) - 2)
    x_size, out_size = len(x.data) // batch, len(out.data) // batch
    if x.layout in ("NHWC", "NLC") and (batch == 1 or not (x_size | out_size) & 3):
        for n in range(batch):
            step.run(out.data[n * out_size :], x.data[n * x_size :], records)
        return out
    before, after = bytearray(x_size), bytearray(out_size)
    for n in range(batch):
        copy(x, before, x.data, image, x_steps[1:], strides(image), (n * x_steps[0], 0))
        step.run(after, before, records)
        copy(x, out.data, after, made, strides(made), out_steps[1:], (0, n * out_steps[0]))
    return out
