"""What a model's outputs say about each sample, and their table."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from kernlet_sim.klm.program import Program, Tensor

from kernlet_tools import samples
from kernlet_tools.cli import output


def describe(
    program: Program, given: samples.Samples, raw: list[np.ndarray]
) -> tuple[Iterator[dict[str, Any]], samples.Score | None]:
    """A result for each sample, made only as it is needed, and their score."""
    real = [_real(program.tensors[index], batch) for index, batch in zip(program.outputs, raw, strict=True)]
    scores = _class_scores(program, real)

    def result(number: int) -> dict[str, Any]:
        outputs = [batch[number].tolist() for batch in real]
        found = {"name": given.names[number], "truth": given.labels[number], "outputs": outputs}
        if scores is None:
            return found
        index = int(scores[number].argmax())
        label = program.labels[index] if program.labels else index
        return found | {"index": index, "label": label, "score": float(scores[number, index])}

    results = map(result, range(len(given)))
    if scores is None:
        if any(given.labels):
            output.warn("the model's outputs are not one row of class scores, so no accuracy is given")
        return results, None
    return results, samples.score(given, scores.argmax(axis=1).tolist(), program.labels or scores.shape[1])


def _real(tensor: Tensor, elements: np.ndarray) -> np.ndarray:
    if tensor.scale is None:
        return elements
    return (elements.astype(np.float32) - np.float32(tensor.zero_point)) * np.float32(tensor.scale)


def _class_scores(program: Program, outputs: list[np.ndarray]) -> np.ndarray | None:
    """[sample, class], or None where Model.classify would refuse."""
    tensor = program.tensors[program.outputs[0]]
    scores = outputs[0].reshape(len(outputs[0]), -1)
    if len(outputs) > 1 or tensor.size != max(tensor.shape, default=1) or np.isnan(scores).any():
        return None
    if tensor.size > 1:
        return scores
    return np.hstack([1 - scores, scores]) if ((scores >= 0) & (scores <= 1)).all() else None


def show(results: Iterator[dict[str, Any]], with_truth: bool) -> None:
    first = next(results)
    columns: dict[str, Callable[[dict[str, Any]], str]] = {"Sample": lambda result: result["name"]}
    if "label" in first:
        columns["Prediction"] = lambda result: str(result["label"])
        columns[">Score"] = lambda result: f"{result['score']:.3f}"
    if "label" not in first or np.size(first["outputs"][0]) == 1:
        columns["Output"] = lambda result: "; ".join(map(_first_values, result["outputs"]))
    if with_truth:
        columns["Truth"] = lambda result: result["truth"] or ""
    output.table(list(columns), ([cell(result) for cell in columns.values()] for result in chain([first], results)))


def _first_values(nested: Any, most: int = 8) -> str:
    values = np.ravel(nested)
    return " ".join(f"{value:.5g}" for value in values[:most]) + f" ... ({values.size:,})" * (values.size > most)
