"""Counts one inference of nine published models on every emulated board, and prints it beside the C runtimes'."""

import json
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import numpy as np
from kernlet_sim import boards
from kernlet_sim.klm.program import Program
from kernlet_tools.convert import convert
from kernlet_tools.device import build, targets

from benchmarks import figures, linear, report

CASES = 3


def measure(folder: Path, setup: str) -> int:
    name, kernels = setup.split("/")
    emulation = boards.known()[name].emulator
    assert emulation
    program: Program = convert(folder / "model.tflite").program
    cases = np.load(folder / "cases.npz")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.klm")
        path.write_bytes(program.to_bytes())
        if setup == figures.HEAP:
            with targets.start(name, path, program, resident=False) as runner:
                return runner.heap_bytes
        with targets.start(name, path, program, kernels) as runner:
            times = []
            for case in range(CASES):
                times.append(runner.time([cases["inputs"][case]]))
                if not np.array_equal(runner.outputs()[0], cases["outputs"][case]):
                    raise click.ClickException(f"{folder.name} gives a wrong output on {setup}, for case {case}")
    return round(sum(times) * emulation.counts_per_us / CASES)


@click.command(help=__doc__)
@click.argument("models", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--board", "names", multiple=True, type=click.Choice(boards.emulated()), help="Only these boards.")
@click.option("--kernels", "kernel_sets", multiple=True, type=click.Choice(build.KERNEL_SETS), help="Only these.")
@click.option("--record", is_flag=True, help="Save the figures, and update the docs' tables and chart.")
@click.option("--check", is_flag=True, help="Fail if a figure is more than 3% over the recorded one.")
def main(models: Path, names: tuple[str, ...], kernel_sets: tuple[str, ...], record: bool, check: bool) -> None:
    if lacking := [model for model in figures.PEERS if not (models / model / "model.tflite").is_file()]:
        raise click.ClickException(f"{models} needs NAME/model.tflite and NAME/cases.npz for {', '.join(lacking)}")
    setups = [
        f"{name}/{kernels}" for name in names or boards.emulated() for kernels in kernel_sets or build.KERNEL_SETS
    ]
    setups += [figures.HEAP] * ("rpi_pico/default" in setups)
    with ProcessPoolExecutor() as pool:
        jobs = {
            setup: {model: pool.submit(measure, models / model, setup) for model in figures.PEERS} for setup in setups
        }
        for setup in jobs.keys() - {figures.HEAP}:
            jobs[setup][linear.NAME] = pool.submit(linear.measure, setup)
        measured = {setup: {model: job.result() for model, job in row.items()} for setup, row in jobs.items()}
    click.echo(report.tables(measured))
    if check and (rises := figures.rises(measured, figures.recorded())):
        raise click.ClickException("\n".join(rises))
    if record:
        counts = figures.recorded() | measured
        figures.RECORD.write_text(json.dumps(counts, indent=1) + "\n", encoding="utf-8")
        for path, text in report.documents(counts).items():
            path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
