"""From a detection model's outputs to the objects that it found. See docs/detect.md."""

import struct
from array import array

from kernlet import _use
from kernlet._kernels.detect import groups
from kernlet._tensor import ITEMSIZE, Tensor, tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlet._types import Values

    Box = tuple[int, float, float, float, float, float]

__all__ = ["HEADS", "boxes", "centroids"]

HEADS = ("yolov5", "yolov8", "ssd", "postprocessed")


def centroids(output: "Values", threshold: float = 0.5) -> "list[tuple[int, float, float, float]]":
    """(class, x, y, score) for each group of touching cells in a map of [1, height, width, classes]."""
    output = _readable(output)
    shape = output.shape
    if len(shape) != 3 and (len(shape) != 4 or shape[0] != 1):
        raise ValueError("got shape %s, not a map of (1, height, width, classes)" % (shape,))
    if output.layout == "NCHW":
        classes, height, width = shape[-3], shape[-2], shape[-1]
        plan = _plan(output, threshold, 1, height * width)
    else:
        height, width, classes = shape[-3], shape[-2], shape[-1]
        plan = _plan(output, threshold, classes, 1)
    cells = (height + 2) * (width + 2)
    if classes < 2 or cells > 65536:
        raise ValueError("got shape %s, not up to 254 x 254 cells of a background and other classes" % (shape,))
    work, found = bytearray(4 * cells), bytearray(16 * (height + 1 >> 1) * (width + 1 >> 1))
    floats = output.dtype == "float32"
    scale, zero_point = output.scale, output.zero_point
    across, down = 2 * width, 2 * height
    ceiling = 1.5 if floats else int(1.5 / scale) + 1 + zero_point
    results = []
    for kind in range(1, classes):
        if count := groups(found, output.data, plan, work, height, width, kind):
            words = iter(struct.unpack_from("3if" * count if floats else "%di" % (4 * count), found))
            for count, x, y, score in zip(words, words, words, words):  # noqa: B905
                if not score < ceiling:
                    raise _no_probability((score - zero_point) * scale)
                results.append((kind, x / (count * across), y / (count * down), (score - zero_point) * scale))
    return results


def boxes(
    outputs: "Values",
    head: str,
    threshold: float = 0.5,
    overlap: float = 0.45,
    *,
    size: "tuple[int, int] | None" = None,
    anchors: "Values" = None,
    limit: int = 100,
) -> "list[Box]":
    """(class, left, top, right, bottom, score) for each object, the best first. `head` is one of HEADS."""
    return _use("detect._boxes").boxes(outputs, head, threshold, overlap, size, anchors, limit)


def _readable(values: "Values") -> Tensor:
    """As a Tensor that the kernels can search."""
    if not isinstance(values, Tensor):
        if isinstance(values, (list, tuple)) and len(values) == 1 and isinstance(values[0], Tensor):
            return _readable(values[0])  # model.outputs
        return tensor(values if isinstance(values, (list, tuple)) else _use("_inputs").from_array(values))
    if values.dtype in ("float16", "int32") or isinstance(values.scale, tuple) or hasattr(values, "_plain"):
        return values.dequantize()
    return values


def _plan(scores: Tensor, threshold: float, step: int, class_step: int) -> "array[int]":
    """The kernels' words. Real values are compared as float32, so that the host finds what a board finds."""
    if not 0 <= threshold <= 1:
        raise ValueError("threshold is %r: expected a number from 0 to 1" % (threshold,))
    size = ITEMSIZE[scores.dtype]
    floats = array("f", (threshold, scores.scale, 0))
    if size == 4:
        least = struct.unpack_from("<i", floats)[0]
    else:
        least = int(min(threshold / scores.scale, 70000))
        while least < 70000:
            floats[2] = least * floats[1]
            if floats[2] >= floats[0]:
                break
            least += 1
    sign = 0 if scores.dtype == "uint8" else 128 if size == 1 else 32768
    return array("i", (size, sign, least + scores.zero_point, step, class_step))


def _no_probability(score: float) -> ValueError:
    return ValueError(
        "a score is %g, which is no probability: check the output's order of axes, and that the model ends in a "
        "softmax or a sigmoid" % score
    )
