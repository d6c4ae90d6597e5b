"""Decodes the heads that give boxes, and keeps the best of those that overlap."""

import struct
from array import array
from math import exp

from micropython import const

from kernlet._kernels.detect import next_box
from kernlet._tensor import Tensor
from kernlet._tensor.values import decode
from kernlet.detect import HEADS, _no_probability, _plan, _readable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from kernlet._types import Values
    from kernlet.detect import Box

    Candidate = tuple[float, int, int]  # Minus its score, so that the best sorts first; its box; and its class

_BATCH = const(64)  # Candidates in RAM at a time, or twice that while they are gathered


def boxes(
    outputs: "Values", head: str, threshold: float, overlap: float, size: "Values", anchors: "Values", limit: int
) -> "list[Box]":
    if head not in HEADS:
        raise ValueError("head is %r: expected %s" % (head, ", ".join(HEADS)))
    if not isinstance(overlap, (int, float)) or not 0 <= overlap <= 1:
        raise ValueError("overlap is %r: expected a number from 0 to 1" % (overlap,))
    if not isinstance(limit, int) or limit < 1:
        raise ValueError("limit is %r: expected a whole number from 1" % (limit,))
    if size is not None and not (isinstance(size, (list, tuple)) and len(size) == 2 and min(size) > 0):
        raise ValueError("size is %r: expected the (width, height) of the model's input" % (size,))
    if (anchors is None) == (head == "ssd"):
        raise ValueError("the head 'ssd' needs anchors, and no other takes them")
    several = isinstance(outputs, (list, tuple)) and outputs and hasattr(outputs[0], "shape")
    tensors = [_readable(output) for output in (outputs if several else [outputs])]
    source: _Head
    if head == "ssd":
        source = _Ssd(tensors, threshold, _readable(anchors))
    elif head == "postprocessed":
        source, overlap = _Postprocessed(tensors, threshold), 1  # The model has suppressed what it wants to.
    else:
        source = _Yolo(tensors, threshold, head == "yolov5")
    width, height = size or (1, 1)
    kept: list[Box] = []
    for score, index, kind in _best_first(source):
        left, top, right, bottom = source.corners(index)
        box = kind, left / width, top / height, right / width, bottom / height, -score
        if not (abs(box[1] + box[3]) < 6 and abs(box[2] + box[4]) < 6):
            raise ValueError(
                "a box, %s, lies far outside the image: check `head`, or for boxes in pixels give size=(width, height)"
                % (box[1:5],)
            )
        if not any(other[0] == kind and _shared(box, other) > overlap for other in kept):
            kept.append(box)
            if len(kept) == limit:
                break
    return [box[:1] + tuple(min(max(edge, 0.0), 1.0) for edge in box[1:5]) + box[5:] for box in kept]  # type: ignore[misc]


def _best_first(source: "_Head") -> "Iterator[Candidate]":
    """However many candidates there are, only a batch is held, and the search is made again for the next."""
    last = None
    while True:
        batch = []
        for candidate in source.candidates():
            if not -candidate[0] < 1.5:
                raise _no_probability(-candidate[0])
            if last is None or candidate > last:
                batch.append(candidate)
                if len(batch) == 2 * _BATCH:
                    batch = sorted(batch)[:_BATCH]
        batch = sorted(batch)[:_BATCH]
        yield from batch
        if len(batch) < _BATCH:
            return
        last = batch[-1]


def _shared(a: "Box", b: "Box") -> float:
    """The area of the intersection, over that of the union."""
    across, down = min(a[3], b[3]) - max(a[1], b[1]), min(a[4], b[4]) - max(a[2], b[2])
    if across <= 0 or down <= 0:
        return 0
    both = across * down
    return min(1, both / ((a[3] - a[1]) * (a[4] - a[2]) + (b[3] - b[1]) * (b[4] - b[2]) - both))


def _single(value: float) -> float:
    return array("f", (value,))[0]


def _reals(t: Tensor, start: int, count: int, step: int = 1) -> "list[float]":
    return [(decode(t, start + index * step, 1)[0] - t.zero_point) * t.scale for index in range(count)]


def _matrix(t: Tensor) -> "tuple[int, int]":
    """Its rows and columns, or zeros if it has more axes than those and a batch of one."""
    return (t.shape[-2], t.shape[-1]) if len(t.shape) > 1 and t.shape[:-2] in ((), (1,)) else (0, 0)


def _wrong_shapes(tensors: "Sequence[Tensor]", expected: str) -> ValueError:
    return ValueError("got outputs of shapes %s, not %s" % ([t.shape for t in tensors], expected))


class _Head:
    """Searches `count` boxes' scores, which lie `step` apart, with a box's classes `class_step` apart."""

    def __init__(self, scores: Tensor, threshold: float, count: int, step: int, class_step: int) -> None:
        self._scores, self._count, self._step, self._class_step = scores, count, step, class_step
        self._plan = _plan(scores, threshold, step, class_step)
        self._found = bytearray(8)

    def _search(self, first: int, classes: int, box: int = 0, end: int = -1) -> "Iterator[Candidate]":
        """Each box whose best score, among so many classes from `first`, reaches the threshold."""
        scores, end = self._scores, self._count if end < 0 else end
        while (box := next_box(self._found, scores.data, self._plan, box, end, first, classes)) < end:
            kind, stored = struct.unpack("<if" if scores.dtype == "float32" else "<2i", self._found)
            yield -_single((stored - scores.zero_point) * _single(scores.scale)), box, kind
            box += 1

    def candidates(self) -> "Iterator[Candidate]":
        raise NotImplementedError

    def corners(self, box: int) -> "Sequence[float]":
        raise NotImplementedError


class _Yolo(_Head):
    """A centre and a size, then in YOLOv5 an object's score, and then each class's."""

    def __init__(self, tensors: "Sequence[Tensor]", threshold: float, objectness: bool) -> None:
        output = tensors[0]
        rows, columns = _matrix(output)
        count, fields = (rows, columns) if objectness else (columns, rows)
        self._objectness, self._classes = objectness, fields - 4 - objectness
        if len(tensors) > 1 or self._classes < 1:
            raise _wrong_shapes(
                tensors, "one of " + ("(1, boxes, 5 + classes)" if objectness else "(1, 4 + classes, boxes)")
            )
        if output.dtype != "float32" and output.scale > 0.25:
            raise ValueError(
                "the output's scale, %g, is too coarse for scores: export the model with boxes as fractions of the "
                "image, or keep it in floats" % output.scale
            )
        super().__init__(output, threshold, count, fields if objectness else 1, 1 if objectness else count)
        self._threshold = _single(threshold)

    def candidates(self) -> "Iterator[Candidate]":
        if not self._objectness:
            yield from self._search(4, self._classes)
            return
        for there, box, _ in self._search(4, 1):
            for score, _, kind in self._search(5, self._classes, box, box + 1):
                if not (score := _single(there * score)) < self._threshold:
                    yield -score, box, kind

    def corners(self, box: int) -> "Sequence[float]":
        x, y, width, height = _reals(self._scores, box * self._step, 4, self._class_step)
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2


class _Ssd(_Head):
    """Offsets from anchors, as TensorFlow's object detection models give them. Class 0 is the background."""

    def __init__(self, tensors: "Sequence[Tensor]", threshold: float, anchors: Tensor) -> None:
        if len(tensors) == 2 and _matrix(tensors[0])[1] != 4:
            tensors = tensors[1], tensors[0]
        count, self._classes = _matrix(tensors[-1])
        if len(tensors) != 2 or _matrix(tensors[0]) != (count, 4) or self._classes < 2:
            raise _wrong_shapes(tensors, "(1, boxes, 4) and (1, boxes, classes)")
        if _matrix(anchors) != (count, 4):
            raise ValueError("the anchors' shape is %s: expected %s" % (anchors.shape, (count, 4)))
        super().__init__(tensors[1], threshold, count, self._classes, 1)
        self._offsets, self._anchors = tensors[0], anchors

    def candidates(self) -> "Iterator[Candidate]":
        for score, box, kind in self._search(1, self._classes - 1):
            yield score, box, kind + 1

    def corners(self, box: int) -> "Sequence[float]":
        down, across, taller, wider = _reals(self._offsets, 4 * box, 4)
        y, x, height, width = _reals(self._anchors, 4 * box, 4)
        x, y = x + across / 10 * width, y + down / 10 * height
        # A board's exp() raises where it overflows.
        width, height = width * exp(min(wider / 5, 10)), height * exp(min(taller / 5, 10))
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2


class _Postprocessed(_Head):
    """The boxes, classes, scores and count of TFLite_Detection_PostProcess."""

    def __init__(self, tensors: "Sequence[Tensor]", threshold: float) -> None:
        if len(tensors) == 4 and len(tensors[1].shape) == 3:  # TensorFlow 2's order
            tensors = tensors[1], tensors[3], tensors[0], tensors[2]
        most, columns = _matrix(tensors[0])
        if columns != 4 or [t.size for t in tensors[1:]] != [most, most, 1]:
            raise _wrong_shapes(tensors, "(1, boxes, 4), (1, boxes), (1, boxes) and (1,)")
        self._boxes, self._kinds = tensors[0], tensors[1]
        super().__init__(tensors[2], threshold, min(most, round(_reals(tensors[3], 0, 1)[0])), 1, 1)

    def candidates(self) -> "Iterator[Candidate]":
        for score, box, _ in self._search(0, 1):
            yield score, box, round(_reals(self._kinds, box, 1)[0])

    def corners(self, box: int) -> "Sequence[float]":
        top, left, bottom, right = _reals(self._boxes, 4 * box, 4)
        return left, top, right, bottom
