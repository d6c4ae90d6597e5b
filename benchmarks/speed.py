"""Measures time, RAM and flash on the emulated boards, and prints them beside the C runtimes'.

MODELS is the folder of published models. The small exported ones are looked for in `exports` beside it.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click
from kernlet_sim import boards

from benchmarks import figures, inference, linear, package, report
from benchmarks.setups import SETUPS

_PACKAGE = "rpi_pico/package"
_KERNEL_SETS = list(dict.fromkeys(setup.kernels for setup in SETUPS.values()))


@dataclass(frozen=True)
class Job:
    setup: str
    model: str
    measure: Callable[[], Any]  # gives one figure, or those of inference.measure


def jobs(models: Path, chosen: list[str]) -> Iterator[Job]:
    for name in chosen:
        if name == _PACKAGE:
            yield from (Job(name, f"audio.{each}", partial(package.first_features, each)) for each in package.PRESETS)
            yield Job(name, "flash", package.flash)
            yield Job(name, "minimal_flash", partial(package.flash, models / "kws"))
            continue
        setup = SETUPS[name]
        for model in setup.models:
            folder = models / model if (models / model).is_dir() else models.resolve().parent / "exports" / model
            if folder.is_dir() or os.environ.get("KERNLET_STRICT") == "1":
                yield Job(name, model, partial(inference.measure, setup, folder))
            else:
                click.echo(f"{model} is left out: there is no {folder}", err=True)
        if name in linear.SETUPS:
            yield Job(name, linear.NAME, partial(linear.measure, name))


def run(todo: list[Job]) -> tuple[figures.Counts, list[str]]:
    """The figures, and a line for each job that failed."""
    measured: figures.Counts = {}
    failures = []
    with ProcessPoolExecutor(min(len(todo), int(os.environ.get("KERNLET_JOBS") or os.cpu_count() or 1))) as pool:
        for job, future in [(job, pool.submit(job.measure)) for job in todo]:
            if error := future.exception():
                failures.append(f"{job.model} on {job.setup} failed: {type(error).__name__}: {error}")
            elif isinstance(found := future.result(), int):
                measured.setdefault(job.setup, {})[job.model] = found
            else:
                measured.setdefault(job.setup, {})[job.model] = found["count"]
                for figure in SETUPS[job.setup].also:
                    measured.setdefault(f"{job.setup}/{figure}", {})[job.model] = found[figure]
    return measured, failures


@click.command(help=__doc__)
@click.argument("models", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--board", multiple=True, type=click.Choice(boards.emulated()), help="Only these boards.")
@click.option("--kernels", multiple=True, type=click.Choice(_KERNEL_SETS), help="Only these kernels.")
@click.option("--setup", multiple=True, type=click.Choice([*SETUPS, _PACKAGE]), help="Only these setups.")
@click.option("--model", multiple=True, help="Only these models.")
@click.option("--record", is_flag=True, help="Save the figures, and update the docs' tables and chart.")
@click.option("--check", is_flag=True, help="Fail if a figure is more than 3% over the recorded one.")
def main(models: Path, record: bool, check: bool, **only: tuple[str, ...]) -> None:
    if lacking := [model for model in figures.PEERS if not (models / model / "model.tflite").is_file()]:
        raise click.ClickException(f"{models} needs NAME/model.tflite and NAME/cases.npz for {', '.join(lacking)}")

    def wanted(**values: str) -> bool:
        return all(value in only[option] or not only[option] for option, value in values.items())

    setups = SETUPS | {_PACKAGE: SETUPS["rpi_pico/default"]}
    chosen = [name for name, setup in setups.items() if wanted(setup=name, board=setup.board, kernels=setup.kernels)]
    if not (todo := [job for job in jobs(models, chosen) if wanted(model=job.model)]):
        raise click.UsageError("these options leave nothing to measure")
    measured, failures = run(todo)
    click.echo("\n".join(f"## {title}\n\n{table}" for title, table in report.tables(measured).items() if table))
    if check:
        failures += figures.rises(measured, figures.recorded())
    if record:
        for path, text in report.documents(figures.record(measured)).items():
            path.write_text(text, encoding="utf-8")
    if failures := failures + figures.over_ceilings(measured):
        raise click.ClickException("\n".join(failures))


if __name__ == "__main__":
    main()
