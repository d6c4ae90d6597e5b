"""What a detection model found in each picture, by the board's own decoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import kernlet
import numpy as np
from kernlet import detect
from kernlet_sim.klm.program import Program

from kernlet_tools import samples
from kernlet_tools.cli import output
from kernlet_tools.errors import KernletError
from kernlet_tools.frontends.image import geometry
from kernlet_tools.frontends.target import Target

HEADS = ("centroids", *detect.HEADS)
_PLACES = {2: ("x", "y"), 4: ("left", "top", "right", "bottom")}
_YOLO_STRIDES = (8, 16, 32)


@dataclass
class Decoder:
    program: Program
    outputs: list[np.ndarray]  # Each output's elements, as [sample, *its shape]
    size: tuple[int, int] | None  # The input's width and height, if it is a picture

    @classmethod
    def of(cls, program: Program, outputs: list[np.ndarray], settings: dict[str, Any] | None) -> "Decoder":
        found = geometry(Target.of(program.tensors[program.inputs[0]]), settings) if program.inputs else None
        return cls(program, outputs, found and found[:2])

    def guess(self) -> str | None:
        """The head, where the outputs can hardly be anything else."""
        shapes = [batch.shape[1:] for batch in self.outputs]
        ranks = [len(shape) for shape in shapes]
        if ranks in ([3, 2, 2, 1], [2, 3, 1, 2]) and shapes[ranks.index(3)][2] == 4:
            return "postprocessed"
        if not self.size or len(shapes) > 1 or shapes[0][:1] != (1,):
            return None
        if ranks == [3]:
            cells = sum(-(-self.size[0] // stride) * -(-self.size[1] // stride) for stride in _YOLO_STRIDES)
            if shapes[0][1] == 3 * cells and shapes[0][2] > 5:
                return "yolov5"
            return "yolov8" if shapes[0][2] == cells and shapes[0][1] > 4 else None
        # A map as fine as the picture is a segmentation.
        axis = self._class_axis() if ranks == [4] else None
        is_coarse = axis and 1 < np.prod(shapes[0]) // shapes[0][axis] <= self.size[0] * self.size[1] // 16
        return "centroids" if is_coarse else None

    def decode(self, head: str, threshold: float, overlap: float, anchors: Path | None) -> list[list[dict[str, Any]]]:
        """For each sample, its detections. Places are fractions of the model's input."""
        layout = "NCHW" if head == "centroids" and self._class_axis() == 1 else "ND"
        tensors = [
            kernlet.Tensor(tensor.shape, tensor.dtype, None, layout, tensor.scale or 1.0, tensor.zero_point)
            for tensor in (self.program.tensors[index] for index in self.program.outputs)
        ]
        size, places = self.size if self._in_pixels(head) else None, _read_anchors(anchors) if anchors else None
        found: Sequence[tuple[Any, ...]]
        results = []
        for sample in zip(*self.outputs, strict=True):
            for tensor, elements in zip(tensors, sample, strict=True):
                tensor.data[:] = elements.tobytes()
            try:
                if head == "centroids":
                    found = detect.centroids(tensors[0], threshold)
                else:
                    found = detect.boxes(tensors, head, threshold, overlap, size=size, anchors=places)
            except ValueError as error:
                raise KernletError(f"the outputs cannot be decoded as {head} (--detect): {error}") from error
            results.append([self._described(*each) for each in found])
        return results

    def _described(self, index: int, *numbers: float) -> dict[str, Any]:
        *place, score = numbers
        labels = self.program.labels or []
        label = labels[index] if 0 <= index < len(labels) else index
        return {"index": index, "label": label, "score": score, **dict(zip(_PLACES[len(place)], place, strict=True))}

    def _first_real(self) -> np.ndarray:
        return Target.of(self.program.tensors[self.program.outputs[0]]).type.real(self.outputs[0][0])

    def _class_axis(self) -> int | None:
        """The axis of a map along which scores add up to 1."""
        real = self._first_real()
        axes = (3, 1) if real.ndim == 4 and real.min() >= 0 else ()
        return next((axis for axis in axes if real.shape[axis] > 1 and np.allclose(real.sum(axis), 1, atol=0.1)), None)

    def _in_pixels(self, head: str) -> bool:
        """Exporters differ. A YOLO head has a box for every part of the picture, so its centres show the unit."""
        real = self._first_real()
        if not head.startswith("yolo") or real.ndim != 3:
            return False
        return bool((real[0, :, :2] if head == "yolov5" else real[0, :2]).max() > 3)


def find(
    decoder: Decoder,
    asked: bool,
    head: str | None,
    threshold: float | None,
    overlap: float | None,
    anchors: Path | None,
) -> tuple[str | None, list[list[dict[str, Any]]]]:
    """The head and each sample's detections. Unless they were `asked` for, a model without any is no error."""
    head = head or ("ssd" if anchors else decoder.guess())
    if head:
        try:
            return head, decoder.decode(
                head, 0.5 if threshold is None else threshold, 0.45 if overlap is None else overlap, anchors
            )
        except KernletError as error:
            if asked:
                raise
            output.warn(str(error))
    elif asked:
        raise KernletError(
            f"the outputs' shapes do not show a detection model: give --detect {', '.join(HEADS)}, "
            "or --listen for sound"
        )
    return None, []


def _read_anchors(path: Path) -> kernlet.Tensor:
    return kernlet.tensor(samples.read(path, [kernlet.Tensor((4,))]).batches[0].tolist())


def show(names: list[str], found: list[list[dict[str, Any]]], head: str) -> None:
    places = _PLACES[2 if head == "centroids" else 4]
    rows = []
    for name, detections in zip(names, found, strict=True):
        rows += [
            [name, str(each["label"]), *(f"{each[key]:.3f}" for key in ("score", *places))] for each in detections
        ] or [[name, "nothing", *[""] * (1 + len(places))]]
    output.table(["Sample", "Found", ">Score", *(f">{place.capitalize()}" for place in places)], rows)
