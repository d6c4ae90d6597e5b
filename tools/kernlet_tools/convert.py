"""The whole way from a source model to a Program."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernlet_sim.klm.program import Program

from kernlet_tools import frontends, known_answer, passes
from kernlet_tools import labels as label_files
from kernlet_tools.errors import KernletError
from kernlet_tools.graph import Graph
from kernlet_tools.importers import klm, tflite
from kernlet_tools.lowering import lower
from kernlet_tools.passes import channels, cuts
from kernlet_tools.quantize import Report, check_options, quantize


@dataclass
class Conversion:
    program: Program
    report: Report | None = None  # How far calibration took it from the float model


def convert(
    source: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | Sequence[str] | None = None,
    logits: bool = False,
    calibrate: Any = None,
    weights: str | None = None,
    activations: str | None = None,
    until: str | None = None,
    frontend: str | dict[str, Any] | None = None,
) -> Conversion:
    """`labels` is a file or a list of names. The options are those of `kernlet convert`."""
    check_options(calibrate, weights, activations)
    settings = frontends.parse(frontend)
    names = None if labels is None else label_files.read(labels)
    graph, earlier = _load(Path(source), until)
    settings = settings or earlier.frontend
    passes.simplify(graph)
    if until is not None and not klm.is_network(earlier):
        cuts.cut(graph, until)
    if logits:
        cuts.drop_softmax(graph)
    graph, report = quantize(graph, calibrate, weights, activations, settings)
    channels.drop_dead_channels(graph)
    program, _ = lower(graph)
    if names is None and until is None:
        names = earlier.labels
    if names is not None:
        label_files.check(names, program)
        program.labels = names
    program.frontend = frontends.check(settings, [program.tensors[index] for index in program.inputs])
    known_answer.attach(program)
    return Conversion(program, report)


def _load(path: Path, until: str | None) -> tuple[Graph, Program]:
    """The graph, and the program that it was lifted from: an empty one, unless the source is a .klm."""
    if not path.is_file():
        raise KernletError(
            f"{path} is {'a folder' if path.is_dir() else 'missing'}: give a .tflite, .onnx or .klm file"
        )
    if path.suffix.lower() == ".onnx":
        from kernlet_tools.importers import onnx

        return onnx.load(path), Program()
    if path.suffix.lower() == ".klm":
        return klm.load(path, until)
    return tflite.load(path), Program()
