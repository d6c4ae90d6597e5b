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
    _show(results)
    if score:
        output.say()
        output.console().print(score)


def read_samples(
    program: Program, paths: tuple[Path, ...], frontend: str | None = None, truth: Path | None = None
) -> samples.Samples:
    tensors = [program.tensors[index] for index in program.inputs]
    given = samples.read(paths, tensors, frontend=frontend or program.frontend, truth=truth)
    for note in given.notes:
        output.warn(note)
    return given


def predict(
    model: Path, program: Program, given: samples.Samples, target: str, stream: bool = False, **loading: Any
) -> tuple[list[dict[str, Any]], samples.Score | None]:
    if target == targets.NUMPY:
        raw = Oracle(program).invoke(*given.batches, stream=stream)
    else:
        with (
            output.working() as progress,
            targets.start(target, model, program, progress=progress, **loading) as runner,
        ):
            raw = runner.invoke(*given.batches, stream=stream)
    real = [_real(program.tensors[index], batch) for index, batch in zip(program.outputs, raw, strict=True)]
    results: list[dict[str, Any]] = [
        {"name": name, "truth": label, "outputs": [batch[number].tolist() for batch in real]}
        for number, (name, label) in enumerate(zip(given.names, given.labels, strict=True))
    ]
    scores = _class_scores(program, real)
    if scores is None:
        if any(given.labels):
            output.warn("the model's outputs are not one row of class scores, so no accuracy is given")
        return results, None
    best = scores.argmax(axis=1).tolist()
    for result, index, row in zip(results, best, scores, strict=True):
        result |= {
            "index": index,
            "label": program.labels[index] if program.labels else index,
            "score": float(row[index]),
        }
    return results, samples.score(given, best, program.labels or scores.shape[1])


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


def _show(results: list[dict[str, Any]]) -> None:
    columns = {"Sample": [result["name"] for result in results]}
    if "label" in results[0]:
        columns["Prediction"] = [str(result["label"]) for result in results]
        columns[">Score"] = [f"{result['score']:.3f}" for result in results]
    if "label" not in results[0] or np.size(results[0]["outputs"][0]) == 1:
        columns["Output"] = ["; ".join(map(_first_values, result["outputs"])) for result in results]
    if any(result["truth"] for result in results):
        columns["Truth"] = [result["truth"] or "" for result in results]
    output.table(list(columns), zip(*columns.values(), strict=True))


def _first_values(nested: Any, most: int = 8) -> str:
    values = np.ravel(nested)
    return " ".join(f"{value:.5g}" for value in values[:most]) + f" ... ({values.size:,})" * (values.size > most)
