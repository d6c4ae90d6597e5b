from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import click
import numpy as np
from kernlet_sim.klm.program import Program, Tensor
from kernlet_sim.oracle import Oracle

from kernlet_tools import frontends, samples
from kernlet_tools.cli import options, output
from kernlet_tools.device import targets
from kernlet_tools.model_file import read_model


@click.command("run")
@options.model
@click.argument("inputs", nargs=-1, required=True, type=options.FILE_OR_FOLDER, metavar="INPUT...")
@options.target(targets.NUMPY)
@click.option("--truth", type=options.FILE, help="The samples' true labels, where INPUT does not give them.")
@click.option("--frontend", metavar="KIND[,NAME=VALUE...]", help=frontends.HELP)
@click.option("--stream", is_flag=True, help="Keep the model's state from one sample to the next.")
@options.kernels
@options.resident
@options.as_json
def command(
    model: Path,
    inputs: tuple[Path, ...],
    target: str,
    truth: Path | None,
    frontend: str | None,
    stream: bool,
    as_json: bool,
    **loading: Any,
) -> None:
    """Predict for the samples in INPUT: .npy, .npz, .csv, .wav, images, or folders of them."""
    program = read_model(model)
    given = read_samples(program, inputs, frontend, truth)
    results, score = predict(model, program, given, target, stream, **loading)
    if as_json:
        report = {"model": str(model), "target": target, "samples": results}
        return output.as_json(report | {"score": score.to_json() if score else None})
    _show(results, any(given.labels))
    if score:
        output.say()
        output.console().print(score)


def read_samples(
    program: Program, paths: tuple[Path, ...], frontend: str | None = None, truth: Path | None = None
) -> samples.Samples:
    given = samples.read(paths, _inputs(program), frontend=_settings(program, frontend), truth=truth)
    for note in given.notes:
        output.warn(note)
    return given


def _inputs(program: Program) -> list[Tensor]:
    return [program.tensors[index] for index in program.inputs]


def _settings(program: Program, frontend: str | None) -> dict[str, Any] | None:
    notes: list[str] = []
    settings = frontends.for_one_run(frontend, program.frontend, _inputs(program), notes)
    for note in notes:
        output.warn(note)
    return settings


def invoke(
    model: Path, program: Program, batches: list[np.ndarray], target: str, stream: bool = False, **loading: Any
) -> list[np.ndarray]:
    """Each output's elements, as [sample, *its shape]."""
    if target == targets.NUMPY:
        return Oracle(program).invoke(*batches, stream=stream)
    with output.working() as progress, targets.start(target, model, program, progress=progress, **loading) as runner:
        return runner.invoke(*batches, stream=stream)


def predict(
    model: Path, program: Program, given: samples.Samples, target: str, stream: bool = False, **loading: Any
) -> tuple[Iterator[dict[str, Any]], samples.Score | None]:
    """A result for each sample, made only as it is needed, and their score."""
    raw = invoke(model, program, given.batches, target, stream, **loading)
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


def _show(results: Iterator[dict[str, Any]], with_truth: bool) -> None:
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
