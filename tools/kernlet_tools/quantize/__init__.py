"""Makes a float graph smaller and faster: integers from calibration samples, or weights of half the size."""

from dataclasses import replace
from typing import Any

import numpy as np

from kernlet_tools import samples
from kernlet_tools.errors import KernletError
from kernlet_tools.graph import FLOAT, INDEX, Graph
from kernlet_tools.passes import simplify
from kernlet_tools.quantize import integers, ranges, rankings, report, weights
from kernlet_tools.quantize.report import Report

__all__ = ["ACTIVATIONS", "WEIGHTS", "Report", "check_options", "quantize"]

WEIGHTS = ("int8", "int4", "float16")
ACTIVATIONS = ("int8", "int16")


def check_options(calibrate: Any, weight_type: str | None, activations: str | None) -> None:
    for option, value, choices in (("weights", weight_type, WEIGHTS), ("activations", activations, ACTIVATIONS)):
        if value not in (None, *choices):
            raise KernletError(f"--{option} is {value!r}: choose from {', '.join(choices)}")
    if weight_type == "float16":
        if activations or calibrate is not None:
            other = "--activations" if activations else "--calibrate"
            raise KernletError(
                f"--weights float16 leaves a model computing in floats, and {other} is for one that computes in "
                "integers: leave one of them out"
            )
    elif calibrate is None and (weight_type or activations):
        option = f"--weights {weight_type}" if weight_type else f"--activations {activations}"
        raise KernletError(f"{option} needs samples of the model's input to find its ranges: add --calibrate DATA")


def quantize(
    graph: Graph, calibrate: Any, weight_type: str | None, activations: str | None, frontend: Any = None
) -> tuple[Graph, Report | None]:
    """`calibrate` is one or more paths, or else an array of real samples for each input. The graph is simplified."""
    check_options(calibrate, weight_type, activations)
    if calibrate is None and weight_type is None:
        return graph, None
    _check_float(graph)
    if calibrate is not None:
        rankings.rank_earlier(graph)
    rounded = Graph(graph.inputs, graph.outputs, [replace(node) for node in graph.nodes])
    if calibrate is None:
        weights.to_float16(rounded)
        return rounded, None
    batches, notes = _read(graph, calibrate, frontend)
    types = ranges.choose_types(graph, batches, activations or "int8")
    weights.to_integers(rounded, types, batches, int4=weight_type == "int4")
    result, made = integers.to_integers(rounded, types)
    differences = report.compare(graph, result, made, batches)
    differences.notes += notes
    simplify(result)
    return result, differences


def _check_float(graph: Graph) -> None:
    values = [*graph.inputs, *(node.output for node in graph.nodes)]
    if other := next((value.type.dtype for value in values if value.type not in (FLOAT, INDEX)), None):
        raise KernletError(
            f"the model already computes in {other}: convert it without --calibrate, --weights and --activations, "
            "or give the float model that it was made from"
        )


def _read(graph: Graph, calibrate: Any, frontend: Any) -> tuple[list[np.ndarray], list[str]]:
    given = list(calibrate) if isinstance(calibrate, list | tuple) else [calibrate]
    notes: list[str] = []
    if not any(isinstance(each, np.ndarray) for each in given):
        found = samples.read(given, graph.inputs, frontend=frontend)
        given, notes = found.batches, found.notes
    if len(given) != len(graph.inputs):
        raise KernletError(
            f"got {len(given)} arrays of calibration samples: expected {len(graph.inputs)}, one an input"
        )
    batches = []
    for value, batch in zip(graph.inputs, map(np.asarray, given), strict=True):
        if (
            batch.dtype.kind not in "fiu"
            or not batch.ndim
            or batch.shape[1:] not in (value.shape, value.shape[1:], (value.size,))
        ):
            raise KernletError(
                f"the calibration samples are {batch.dtype} of shape {batch.shape}: expected numbers, "
                f"as any count of samples of shape {value.shape}"
            )
        batches.append(batch.astype(value.type.dtype).reshape(-1, *value.shape))
    if len({len(batch) for batch in batches}) != 1 or not len(batches[0]):
        raise KernletError(
            f"got {[len(batch) for batch in batches]} calibration samples: give each input as many, and some"
        )
    if not any(np.ptp(batch) for batch in batches):
        raise KernletError(f"every calibration value is {batches[0].flat[0]:g}: give real samples of the model's input")
    return batches, notes
