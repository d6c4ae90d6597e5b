import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
from kernlet_sim.klm.program import Program, Tensor
from kernlet_sim.oracle import Oracle

from kernlet_tools import frontends, samples
from kernlet_tools.cli import options, output
from kernlet_tools.cli.run import detect, draw, listen, predictions
from kernlet_tools.device import targets
from kernlet_tools.frontends.target import Target
from kernlet_tools.model_file import read_model

_SHARE = click.FloatRange(0, 1)


@click.command("run")
@options.model
@click.argument("inputs", nargs=-1, required=True, type=options.FILE_OR_FOLDER, metavar="INPUT...")
@options.target(targets.NUMPY)
@click.option("--truth", type=options.FILE, help="The samples' true labels, where INPUT does not give them.")
@click.option("--frontend", metavar="KIND[,NAME=VALUE...]", help=frontends.HELP)
@click.option("--stream", is_flag=True, help="Keep the model's state from one sample to the next.")
@click.option("--listen", "listening", is_flag=True, help="Hear each WAV file whole, as a board's Detector would.")
@click.option("--detector", metavar="NAME=VALUE[,...]", help="For --listen, as in smoothing=3,hold_off_ms=500.")
@click.option("--threshold", type=_SHARE, metavar="SCORE", help="A detection's least score. [0.8 sound, 0.5 pictures]")
@click.option("--detect", "head", type=click.Choice(detect.HEADS), help="How to decode a detection model's outputs.")
@click.option("--overlap", type=_SHARE, metavar="SHARE", help="The most that two boxes of a class may share. [0.45]")
@click.option("--anchors", type=options.FILE, help="An ssd head's anchors: rows of centre y, x, height and width.")
@click.option("--draw", "folder", type=options.FOLDER, help="Save the pictures here, with their detections.")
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
    listening: bool,
    detector: str | None,
    threshold: float | None,
    head: str | None,
    overlap: float | None,
    anchors: Path | None,
    folder: Path | None,
    as_json: bool,
    **loading: Any,
) -> None:
    """Predict for the samples in INPUT: .npy, .npz, .csv, .wav, images, or folders of them."""
    program = read_model(model)
    settings = _settings(program, frontend)
    report: dict[str, Any] = {"model": str(model), "target": target}
    wants_detections = any(option is not None for option in (head, overlap, anchors, folder))
    if listening or detector:
        if wants_detections or truth:
            raise click.UsageError("--listen does not go with --truth, --detect, --overlap, --anchors or --draw")
        tuning = frontends.parse_pairs(detector, "--detector") if detector else {}
        tuning |= {} if threshold is None else {"threshold": threshold}
        files = listen.recordings(inputs)
        with (
            contextlib.closing(listen.Listener(model, settings, tuning)) as listener,
            _started(model, program, target, **loading) as invoke,
        ):
            heard = [listener.hear(path, invoke) | {"truth": label} for path, label in files]
        return output.as_json(report | {"recordings": heard}) if as_json else listen.show(heard)

    given = _read(program, inputs, settings, truth)
    with _started(model, program, target, **loading) as invoke:
        raw = invoke(*given.batches, stream=stream)
    asked = wants_detections or threshold is not None
    head, found = detect.find(detect.Decoder.of(program, raw, settings), asked, head, threshold, overlap, anchors)
    drawn = draw.draw(folder, given, found, Target.of(_inputs(program)[0]), settings) if folder and found else []

    results, score = predictions.describe(program, given, raw)
    if found:
        results = (result | {"detections": each} for result, each in zip(results, found, strict=True))
    if drawn:
        results = (result | {"drawn": str(path)} for result, path in zip(results, drawn, strict=True))
    if as_json:
        return output.as_json(report | {"samples": results, "score": score.to_json() if score else None})
    if not asked:
        predictions.show(results, any(given.labels))
    if head:
        if not asked:
            output.say()
        detect.show(given.names, found, head)
    if drawn:
        output.say(f"Drew {len(drawn)} picture(s) in {folder}")
    if score:
        output.say()
        output.console().print(score)
    was_cut = any(name.endswith("@0.00s") for name in given.names)
    if settings and settings["kind"] in frontends.AUDIO and not stream and (score or was_cut):
        output.tell("A board hears a stream, where its answers can differ from these on clips: try --listen too.")


def read_samples(program: Program, paths: tuple[Path, ...]) -> samples.Samples:
    return _read(program, paths, program.frontend, None)


def _read(
    program: Program, paths: tuple[Path, ...], settings: dict[str, Any] | None, truth: Path | None
) -> samples.Samples:
    given = samples.read(paths, _inputs(program), frontend=settings, truth=truth)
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


@contextlib.contextmanager
def _started(model: Path, program: Program, target: str, **loading: Any) -> Iterator[Callable[..., list[np.ndarray]]]:
    """Gives the target's way to do Oracle.invoke."""
    if target == targets.NUMPY:
        yield Oracle(program).invoke
        return
    with output.working() as progress, targets.start(target, model, program, progress=progress, **loading) as runner:
        yield runner.invoke


def predict(
    model: Path, program: Program, given: samples.Samples, target: str
) -> tuple[Iterator[dict[str, Any]], samples.Score | None]:
    with _started(model, program, target) as invoke:
        return predictions.describe(program, given, invoke(*given.batches))
