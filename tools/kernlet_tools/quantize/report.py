"""How far a quantised model is from the float one, on the calibration samples."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from rich.console import Group
from rich.table import Table
from rich.text import Text

from kernlet_tools.graph import FLOAT, INDEX, Graph, Node, Type, Value
from kernlet_tools.operations import NO_CLAMP, Trait, has, of
from kernlet_tools.quantize import probes

_ELEMENTS_KEPT = 1 << 24
_FEW_SAMPLES = 100
_LARGE_ERROR = 0.1
_MANY_CLASSES = 0.05
_MANY_INDICES = 0.01  # Fewer, since all that is picked by a changed index is wrong
_FEW_STEPS = 8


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
    warnings: list[str] = field(default_factory=list)  # For standard error, and so not shown with the table

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        fields["notes"] += fields.pop("warnings")
        return fields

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
    rows: dict[Value, tuple[str, Node | None]] = {
        value: ("input", None) for value in original.inputs if value.type == FLOAT
    }
    rows |= {node.output: (node.op, node) for node in nodes}
    some = probes.some(original, samples, max(1, _ELEMENTS_KEPT // _elements(original, rows)))
    rankings = [node for node in original.nodes if node.op == "top_k"]
    watched = {*rows, *(node.output for node in rankings)}
    before, after = _values(original, some, watched), _values(quantised, some, {made[value] for value in watched})
    layers, drowned = [], []
    for value, (op, node) in rows.items():
        source, type = producers.get(made[value]), made[value].type
        in_floats = source is not None and source.op == "convert" and source.inputs[0].type == FLOAT
        weights = (
            (source.inputs[1].packing or "int8") if source and has(source, Trait.WEIGHTED) and type.scale else None
        )
        exact, rough = _unsaturated(before[value], after[made[value]], type)
        name = node.name if node else value.name
        layers.append(Difference(name, op, "float32" if in_floats else type.dtype, weights, *_errors(exact, rough)))
        peak = np.abs(exact).max(initial=0)
        if 0 < peak < _FEW_STEPS * (type.scale or 0) and layers[-1].error > _LARGE_ERROR:
            drowned.append(
                f"{_shortened(name)!r} is {layers[-1].error:.0%} wrong: it reaches only {peak:.3g}, but is joined with "
                f"larger values and shares their step of {type.scale:.3g}. Scale the parts alike before joining them."
            )
    results = zip(
        quantised.outputs, _parts(original), *(probes.run(each, samples) for each in (original, quantised)), strict=True
    )
    outputs = [_output(*each) for each in results]
    report = Report(len(samples[0]), layers, outputs, warnings=drowned[:1])
    if report.samples < _FEW_SAMPLES:
        report.notes.append(f"With fewer than {_FEW_SAMPLES} samples, other inputs may well be clipped: give more.")
    changes = {node.name: np.mean(before[node.output] != after[made[node.output]]) for node in rankings}
    report.warnings += _warnings(layers, outputs, changes)
    return report


def _warnings(layers: list[Difference], outputs: list[Difference], changes: dict[str, float]) -> Iterator[str]:
    """`changes` has the share of each ranking's indices that differ."""
    if any(layer.weights == "int4" for layer in layers):
        remedy = "--weights int8"
    else:
        remedy = "--activations int16" if any(layer.dtype == "int8" for layer in layers) else "without --calibrate"
    for name, share in changes.items():
        if share > _MANY_INDICES:
            yield (
                f"{share:.0%} of the indices that {_shortened(name)!r} picks have changed, since it ranks values that "
                f"lie close together. If that matters, try {remedy}."
            )
    lost = max((1 - output.agreement for output in outputs if output.agreement is not None), default=0)
    if layers and any(output.error > _LARGE_ERROR for output in outputs if output.dtype != "int32" or not changes):
        worst = layers[np.argmax(np.diff(np.maximum.accumulate([0, *(layer.error for layer in layers)])))]
        yield f"The error is large, and grows the most at {_shortened(worst.name)!r}: try {remedy}."
    elif lost > _MANY_CLASSES:
        yield f"{lost:.0%} of the samples change their class: try {remedy}."


def _unsaturated(exact: np.ndarray, rough: np.ndarray, type: Type) -> tuple[np.ndarray, np.ndarray]:
    """A range holds all of the samples' values, but for those that make no difference, such as a mask's."""
    if type.scale is None:
        return exact, rough
    low, high = type.real(type.elements(np.array(NO_CLAMP)))
    inside = (low - type.scale <= exact) & (exact <= high + type.scale)
    return exact[inside], rough[inside]


def _parts(graph: Graph) -> list[np.ndarray]:
    """For each element of each output, a number that tells which tensor it was moved from."""
    origins: dict[Value, np.ndarray] = {}

    def origin(value: Value) -> np.ndarray:
        return origins.setdefault(value, np.broadcast_to(len(origins) + 1, value.shape))

    for node in graph.nodes:
        if has(node, Trait.MOVES | Trait.FOLDS) and all(x.type == FLOAT for x in node.inputs):
            origins[node.output] = of(node).evaluate(*map(origin, node.inputs), **node.attributes)
    return list(map(origin, graph.outputs))


def _output(value: Value, parts: np.ndarray, exact: np.ndarray, rough: np.ndarray) -> Difference:
    """A joined output is as wrong as its worst part, each judged by its own size."""
    if value.type == INDEX:
        return Difference(value.name, "output", "int32", None, float(np.mean(exact != rough)), _errors(exact, rough)[1])
    errors = [_errors(exact[:, parts == part], rough[:, parts == part]) for part in np.unique(parts)]
    error, largest = np.max(errors, 0).tolist()
    return Difference(value.name, "output", value.type.dtype, None, error, largest, _agreement(exact, rough))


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
    return float(np.linalg.norm(difference) / size), float(np.abs(difference).max(initial=0))


def _agreement(exact: np.ndarray, rough: np.ndarray) -> float | None:
    """Only for an output that is one row of scores."""
    if exact[0].size != exact.shape[-1] or exact[0].size == 1:
        return None
    return float(np.mean(exact.argmax(-1) == rough.argmax(-1)))
