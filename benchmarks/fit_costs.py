"""Times the layers of every model under FOLDERS on the emulated boards, and fits the boards' [costs] tables."""

import os
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import click
import numpy as np
from kernlet_sim import boards
from kernlet_sim.klm.program import Program
from kernlet_tools.convert import convert
from kernlet_tools.device import estimate, targets, verify
from kernlet_tools.device.compiling import KERNEL_SETS
from kernlet_tools.errors import KernletError
from scipy.optimize import nnls

from benchmarks.setups import SETUPS

_HEADING = "\n# Written by `make costs`: the weights of the terms of `estimate.work`, in the emulator's counts.\n"
_MOST_FLOAT_COST = 15_000_000  # RP2040 cycles; a slower float model takes long, and teaches nothing more
_QUANTISE_EVERY = 4
_MOST_FILE_BYTES = 700_000


@dataclass
class Timing:
    work: dict[str, list[int]]
    hint: int
    count: float
    model_count: float


def programs(folders: tuple[Path, ...]) -> list[Program]:
    """Each model as it is, and some float ones also in the forms that quantisation gives."""
    found, floats = [], []
    for source in sorted(path for folder in folders for path in folder.glob("*/model.*") if path.suffix != ".data"):
        program = convert(source).program
        if not any(step.op.endswith("_f32") and step.channels for step in program.steps):
            found.append(program)
        elif sum(program.steps[index].cost for index in program.order()) < _MOST_FLOAT_COST:
            floats.append((source, program))
    found += [form for source, program in floats[::_QUANTISE_EVERY] for form in _quantised(source, program)]
    return [each for each in found + [program for _, program in floats] if len(each.to_bytes()) < _MOST_FILE_BYTES]


def _quantised(source: Path, program: Program) -> list[Program]:
    forms = []
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "samples.npz")
        np.savez(data, **{f"inputs{n}": batch for n, batch in enumerate(verify.random_inputs(program, 4))})  # type: ignore[arg-type]
        for weights, activations in ("int4", "int8"), ("int8", "int16"):
            try:
                forms.append(convert(source, calibrate=data, weights=weights, activations=activations).program)
            except KernletError as error:
                click.echo(f"{source} is left out as {weights} and {activations}: {error}", err=True)
    return forms


def time_layers(board: boards.Board, kernels: str, program: Program) -> list[Timing]:
    """With weights in RAM where they fit well, and else streamed."""
    assert board.emulator
    resident, runs = estimate.ram(program).resident < 60_000, Counter(program.order())
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.klm")
        path.write_bytes(program.to_bytes())
        with targets.start(board.name, path, program, kernels, resident=resident) as runner:
            times = runner.time_layers([batch[0] for batch in verify.random_inputs(program, 1)])
    timings = []
    for index, step in enumerate(program.steps):
        scale = board.emulator.counts_per_us / runs[index]
        work = estimate.work(program, step, 0 if resident else len(step.data))
        timings.append(Timing(work, step.cost, times[index] * scale, times.total() * scale))
    return timings


def kernel_sets(board: boards.Board) -> list[str]:
    """Those that the benchmark runs on this board, but for any whose costs it borrows."""
    borrowed = boards.known()[board.timed_as].costs if board.timed_as else {}
    used = {setup.kernels for setup in SETUPS.values() if setup.board == board.name}
    return [kernels for kernels in KERNEL_SETS if kernels in used and kernels not in borrowed]


def fit(timings: list[Timing]) -> dict[str, list[float]]:
    """Least squares on relative errors, in which a layer that takes little of its model's time counts for less."""
    widths = dict(sorted({key: len(terms) for timing in timings for key, terms in timing.work.items()}.items()))
    counts = np.array([timing.count for timing in timings])
    importance = 1 / (counts + np.array([timing.model_count for timing in timings]) / 3)
    matrix = importance[:, None] * np.array(
        [[term for key, width in widths.items() for term in timing.work.get(key, [0] * width)] for timing in timings]
    )
    norms = np.linalg.norm(matrix, axis=0) + 1e-12
    weights = iter(nnls(matrix / norms, counts * importance, maxiter=100_000)[0] / norms)
    costs = {key: [next(weights) for _ in range(width)] for key, width in widths.items()}
    return costs | {estimate.ANY_OPERATOR: [median(timing.count / timing.hint for timing in timings if timing.hint)]}


@click.command(help=__doc__)
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--board", "names", multiple=True, type=click.Choice(boards.emulated()), help="Only these boards.")
@click.option("--kernels", "only", multiple=True, type=click.Choice(KERNEL_SETS), help="Only these kernels.")
def main(folders: tuple[Path, ...], names: tuple[str, ...], only: tuple[str, ...]) -> None:
    os.environ |= {name: str(value) for name, value in SETUPS["rpi_pico/default"].emulation.items()}
    models = programs(folders)
    for board in (boards.known()[name] for name in names or boards.emulated()):
        costs, path = dict(board.costs), boards.DATA / f"{board.name}.toml"
        for kernels in (each for each in kernel_sets(board) if each in only or not only):
            with ProcessPoolExecutor(2 * (os.cpu_count() or 1)) as pool:  # a worker waits for its board half the time
                timings = [timing for each in pool.map(partial(time_layers, board, kernels), models) for timing in each]
            costs[kernels] = fit(timings)
            click.echo(f"{board.name}, {kernels} kernels: fitted to {len(timings)} layers of {len(models)} models")
            settings = path.read_text(encoding="utf-8").partition(_HEADING)[0]
            path.write_text(settings + _HEADING + "\n".join(_toml(*table) for table in costs.items()), "utf-8")


def _toml(kernels: str, costs: dict[str, list[float]]) -> str:
    rows = (f"{key} = [{', '.join(f'{weight:.4g}' for weight in weights)}]\n" for key, weights in costs.items())
    return f"[costs.{kernels}]\n" + "".join(rows)


if __name__ == "__main__":
    main()
