"""The whole way from a source model to a Program."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernlet_sim.klm.program import Program

from kernlet_tools import frontends, known_answer, passes, planning
from kernlet_tools import labels as label_files
from kernlet_tools.errors import KernletError
from kernlet_tools.graph import Graph
from kernlet_tools.importers import Incomplete, klm, shapes, tflite
from kernlet_tools.lowering import lower
from kernlet_tools.passes import channels, cuts
from kernlet_tools.quantize import Report, check_options, quantize


@dataclass
class Conversion:
    program: Program
    report: Report | None = None  # How far calibration took it from the float model
    warnings: list[str] = field(default_factory=list)


def convert(
    source: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | Sequence[str] | None = None,
    logits: bool = False,
    softmax: bool = False,
    input_shape: str | Sequence[str] = (),
    calibrate: Any = None,
    weights: str | None = None,
    activations: str | None = None,
    until: str | None = None,
    frontend: str | dict[str, Any] | None = None,
    ram: int | None = None,
    board: str | None = None,
    stream_input: bool = False,
) -> Conversion:
    """`labels` is a file or a list of names. The options are those of `kernlet convert`."""
    check_options(calibrate, weights, activations)
    settings = frontends.parse(frontend)
    names = None if labels is None else label_files.read(labels)
    if logits and softmax:
        raise KernletError("--logits drops a final softmax and --softmax adds one: leave one of them out")
    path, report, warnings = Path(source), None, []
    same_layers = calibrate is None and not any((logits, softmax, input_shape, weights, activations, until))
    if same_layers and (stored := klm.read_if_unliftable(path)):  # Its memory can still be planned again.
        program = earlier = stored
    else:
        graph, earlier = _read(path, [input_shape] if isinstance(input_shape, str) else input_shape, until)
        warnings = graph.warnings
        if logits:
            cuts.drop_softmax(graph)
        if softmax:
            cuts.add_softmax(graph)
        graph, report = quantize(graph, calibrate, weights, activations, settings or earlier.frontend)
        channels.drop_dead_channels(graph)
        program, _ = lower(graph)
    if names is None and until is None:
        names = earlier.labels
    if names is not None:
        label_files.check(names, program)
        program.labels = names
    inputs = [program.tensors[index] for index in program.inputs]
    program.frontend = frontends.check(settings or earlier.frontend, inputs)
    program = planning.choose(program, ram, board, stream_input)
    known_answer.attach(program)
    return Conversion(program, report, warnings + (report.warnings if report else []))


def _read(path: Path, input_shapes: Sequence[str], until: str | None) -> tuple[Graph, Program]:
    """The simplified graph, up to the layer `until`. What kernlet lacks after that layer does not matter."""
    try:
        graph, earlier = _load(path, input_shapes, until)
    except Incomplete as refusal:
        if until is None:
            raise
        passes.simplify(graph := refusal.graph)
        if until not in cuts.layers(graph):
            raise KernletError(
                f"{refusal}\nThe layers before it are {', '.join(cuts.layers(graph)) or 'none'}."
            ) from None
        cuts.cut(graph, until)
        if any(x in refusal.unknown for node in graph.nodes for x in node.inputs):
            raise
        return graph, Program()
    passes.simplify(graph)
    if until is not None and not klm.is_network(earlier):
        cuts.cut(graph, until)
    return graph, earlier


def _load(path: Path, input_shapes: Sequence[str], until: str | None) -> tuple[Graph, Program]:
    """The graph, and a program with what else the source holds, such as labels."""
    if not path.is_file():
        raise KernletError(
            f"{path} is {'a folder' if path.is_dir() else 'missing'}: give a .tflite, .onnx or .klm file, or a C source"
        )
    if path.suffix.lower() == ".onnx":
        from kernlet_tools.importers import onnx

        graph, classes = onnx.load(path, input_shapes)
        return graph, Program(labels=classes)
    if path.suffix.lower() == ".klm":
        graph, program = klm.load(path, until)
        shapes.fix(input_shapes, [(value.name, value.shape) for value in graph.inputs])
        return graph, program
    return tflite.load(path, input_shapes), Program()
