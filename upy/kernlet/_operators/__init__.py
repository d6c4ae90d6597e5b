"""Turns shapes and scales into the steps that kernels run, for the converter and for calls by hand.

A module for each dtype names its operators' parameters in FIELDS, in the order that the kernels read them.
Running a model needs none of this.
"""

from array import array

from kernlet import _use
from kernlet._kernels import work_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

# A window that slides over one channels-last image. A step's rows are the output's rows.
WINDOW = (
    "height width channels out_height out_width out_channels kernel_height kernel_width "
    "stride_y stride_x dilation_y dilation_x pad_top pad_left "
)
# An output of [rows, middle, inner], and each operand's stride along those axes, in elements. 0 repeats it.
BROADCAST = "middle inner a_row a_middle a_inner b_row b_middle b_inner "
# Matrices of [height, depth] in a times ones of [depth, width] in b. A step's rows are those of all the results in
# turn. The rest are strides in elements: from one matrix to the next, and in b to the next column and down a column.
MATRICES = "height width depth a_batch b_batch b_column b_step "


class Step:
    """One operator with its parameters. `record` is the size in bytes of each of `channels` weight records."""

    def __init__(
        self, operator: str, fields: str, values: "dict[str, int]", rows: int, channels: int = 0, record: int = 0
    ) -> None:
        self.operator = operator
        self.params = array("i", [values[name] for name in fields.split()])
        self.rows = rows
        self.channels = channels
        self.record = record

    def run(self, out: "Any", a: "Any", b: "Any" = b"") -> None:
        """Run on buffers that the caller has checked. `b` is the second operand, or the weight records."""
        kernel = _use("_kernels." + self.operator)
        work = bytearray(work_size(kernel, self.params))
        kernel.run(self.params, out, a, b, work, len(work), 0, self.rows, 0, self.channels)


def same_padding(extent: int, kernel: int, stride: int, dilation: int = 1) -> "tuple[int, int]":
    """Before and after one axis, so that the output has ⌈extent / stride⌉ places."""
    total = max((extent - 1) // stride * stride + (kernel - 1) * dilation + 1 - extent, 0)
    return total // 2, total - total // 2


def window(
    image: "Sequence[int]",
    out_channels: int,
    kernel: "Sequence[int]",
    stride: "Sequence[int]" = (1, 1),
    dilation: "Sequence[int]" = (1, 1),
    padding: "Sequence[Sequence[int]]" = ((0, 0), (0, 0)),
) -> "dict[str, int]":
    """WINDOW's values. `image` is (height, width, channels), and `padding` is ((top, bottom), (left, right))."""
    out = [(image[i] + sum(padding[i]) - (kernel[i] - 1) * dilation[i] - 1) // stride[i] + 1 for i in (0, 1)]
    if min(out) < 1:
        raise ValueError("a window of %s does not fit in an image of %s" % (tuple(kernel), tuple(image[:2])))
    values = list(image) + out + [out_channels] + list(kernel) + list(stride) + list(dilation)
    return dict(zip(WINDOW.split(), values + [padding[0][0], padding[1][0]]))  # noqa: B905


def strides(shape: "Sequence[int]") -> "list[int]":
    """Of a row-major tensor, in elements. An axis of one element gets 0, which lets it broadcast."""
    result, stride = [], 1
    for extent in reversed(shape):
        result.append(stride if extent > 1 else 0)
        stride *= extent
    return result[::-1]


def walk(shape: "Sequence[int]", a: "Sequence[int]", b: "Sequence[int]") -> "list[tuple[int, int, int]]":
    """The fewest (extent, a's stride, b's stride) axes that visit the same elements in the same order."""
    axes: list[tuple[int, int, int]] = []
    for axis in zip(shape, a, b):  # noqa: B905
        extent, a_stride, b_stride = axis
        if axes and axes[-1][1:] == (extent * a_stride, extent * b_stride):
            axes[-1] = (axes[-1][0] * extent, a_stride, b_stride)
        elif extent > 1:
            axes.append(axis)
    return axes or [(1, 1, 1)]


def even_rows(count: int) -> int:
    """How many equal rows to cut a long run into, so that a step can be split. Each row is a multiple of 4 long."""
    rows = min(count >> 8, 64)
    while rows > 1 and count % (4 * rows):
        rows -= 1
    return rows or 1


def broadcast(a: "Sequence[int]", b: "Sequence[int]") -> "tuple[tuple[int, ...], dict[str, int]]":
    """The result's shape, and BROADCAST's values with `rows`, for operands of these shapes."""
    rank = max(len(a), len(b))
    wide_a, wide_b = ([1] * (rank - len(shape)) + list(shape) for shape in (a, b))
    shape = tuple(max(wide_a[i], wide_b[i]) for i in range(rank))
    if any(wide_a[i] not in (1, shape[i]) or wide_b[i] not in (1, shape[i]) for i in range(rank)):
        raise ValueError("shapes %s and %s do not broadcast" % (tuple(a), tuple(b)))
    axes = walk(shape, strides(wide_a), strides(wide_b))
    if len(axes) > 3:
        raise ValueError("shapes %s and %s broadcast along too many separate axes" % (tuple(a), tuple(b)))
    if len(axes) == 1:
        count, a_stride, b_stride = axes[0]
        inner = count // even_rows(count)
        axes = [(count // inner, inner * a_stride, inner * b_stride), (inner, a_stride, b_stride)]
    if len(axes) == 2:
        axes.insert(1, (1, 0, 0))
    values = [axis[column] for column in range(3) for axis in axes]
    return shape, dict(zip(("rows " + BROADCAST).split(), values))  # noqa: B905
