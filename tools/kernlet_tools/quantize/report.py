"""How far a quantised model is from the float one, on the calibration samples."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from rich.console import Group
from rich.table import Table
from rich.text import Text

from kernlet_tools.graph import FLOAT, Graph, Value
from kernlet_tools.operations import Trait, has
from kernlet_tools.quantize import probes

_ELEMENTS_KEPT = 1 << 24
_FEW_SAMPLES = 100
_LARGE_ERROR = 0.1


@dataclass
class Difference:
    name: str
    op: str
    dtype: str
    weights: str | None
    error: float  # The root mean square of the difference, as a share of that of the float model's values
    largest: float  # The largest difference
    agreement: float | None = None  # Of an output: the share of samples whose largest value keeps its place


@dataclass
class Report:
    samples: int
    layers: list[Difference]
    outputs: list[Difference]
    notes: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __rich__(self) -> Group:
        table = Table("Layer", "Operator", "Values", "Weights", box=None, pad_edge=False)
        table.add_column("RMS error", justify="right")
        table.add_column("Largest", justify="right")
        for row in (*self.layers, *self.outputs):
            cells = (row.op, row.dtype, row.weights or "", f"{row.error:.2%}", f"{row.largest:.3g}")
            table.add_row(Text(_shortened(row.name)), *cells, style="bold" if row.op == "output" else "")
        lines = [
            f"{_shortened(row.name) or 'The output'} keeps its class on {row.agreement:.1%} of the samples."
            for row in self.outputs
            if row.agreement is not None
        ]
        title = f"Differences from the float model, on {self.samples:,} calibration sample{'s' * (self.samples > 1)}:"
        return Group(Text(title), table, *map(Text, lines + self.notes))


def _shortened(name: str) -> str:
    """Exporters join the names of all that they fused."""
    first = "".join(letter if letter.isprintable() else "?" for letter in name.split(";")[0])
    return first if len(first) <= 28 else "…" + first[-27:]


def compare(original: Graph, quantised: Graph, made: dict[Value, Value], samples: list[np.ndarray]) -> Report:
    """`made` gives the value that stands for each of the original's. An error includes those of the layers before."""
    producers = quantised.producers()
    nodes = [node for node in original.nodes if node.output.type == FLOAT and not has(node, Trait.MOVES)]
    rows = {value: ("input", None) for value in original.inputs} | {node.output: (node.op, node) for node in nodes}
    some = probes.some(original, samples, max(1, _ELEMENTS_KEPT // _elements(original, rows)))
    before, after = _values(original, some, rows), _values(quantised, some, {made[value] for value in rows})
    layers = []
    for value, (op, node) in rows.items():
        source = producers.get(made[value])
        in_floats = source is not None and source.op == "convert" and source.inputs[0].type == FLOAT
        weights = (source.inputs[1].packing or "int8") if source and has(source, Trait.WEIGHTED) else None
        dtype = "float32" if in_floats else made[value].type.dtype
        name = node.name if node else value.name
        layers.append(Difference(name, op, dtype, weights, *_errors(before[value], after[made[value]])))
    outputs = [
        Difference(value.name, "output", value.type.dtype, None, *_errors(exact, rough), _agreement(exact, rough))
        for value, exact, rough in zip(
            quantised.outputs, probes.run(original, samples), probes.run(quantised, samples), strict=True
        )
    ]
    report = Report(len(samples[0]), layers, outputs)
    if report.samples < _FEW_SAMPLES:
        report.notes.append(f"With fewer than {_FEW_SAMPLES} samples, other inputs may well be clipped: give more.")
    if any(output.error > _LARGE_ERROR for output in outputs):
        narrow = any(layer.weights == "int4" for layer in layers)
        if narrow or any(layer.dtype == "int8" for layer in layers):
            report.notes.append(f"The error is large: try {'--weights int8' if narrow else '--activations int16'}.")
    return report


def _elements(graph: Graph, watched: Collection[Value]) -> int:
    """How many elements the watched values take in one run."""
    total, times = sum(value.size for value in graph.inputs), 1
    for node in graph.nodes:
        if node.op in ("loop", "end_loop"):
            times = node.attributes.get("times", 1)
        total += times * node.output.size * (node.output in watched)
    return total


def _values(graph: Graph, samples: list[np.ndarray], watched: Collection[Value]) -> dict[Value, np.ndarray]:
    """Each watched value as [sample, turn, ...]. The oracle runs every turn for one group of samples at a time."""
    seen: dict[Value, list[np.ndarray]] = defaultdict(list)
    probes.run(graph, samples, watched, lambda value, real: seen[value].append(real))
    result = {}
    for value, parts in seen.items():
        turns = sum(map(len, parts)) // len(samples[0])
        result[value] = np.concatenate([np.stack(parts[i : i + turns], 1) for i in range(0, len(parts), turns)])
    return result


def _errors(exact: np.ndarray, rough: np.ndarray) -> tuple[float, float]:
    difference = rough.astype(float) - exact
    size = np.linalg.norm(exact.astype(float)) or np.linalg.norm(difference) or 1
    return float(np.linalg.norm(difference) / size), float(np.abs(difference).max())


def _agreement(exact: np.ndarray, rough: np.ndarray) -> float | None:
    """Only for an output that is one row of scores."""
    if exact[0].size != exact.shape[-1] or exact[0].size == 1:
        return None
    return float(np.mean(exact.argmax(-1) == rough.argmax(-1)))
