"""Times the layers of every model under FOLDERS on the emulated boards, and fits the boards' [costs] tables."""

import os
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import median

import click
import numpy as np
from kernlet_sim import boards, emulator
from kernlet_sim.klm.program import Program
from kernlet_tools.convert import convert
from kernlet_tools.device import targets, timing, verify, workload
from kernlet_tools.device.compiling import KERNEL_SETS
from kernlet_tools.device.connection import BoardError
from kernlet_tools.errors import KernletError
from scipy.optimize import nnls

_HEADING = "\n# Written by `make costs`: the weights of workload.py's amounts, in the emulator's counts.\n"
_MOST_FLOAT_COST = 15_000_000  # RP2040 cycles; a slower float model takes long, and teaches nothing more
_QUANTISE_EVERY = 4
_MOST_FILE_BYTES = 700_000
_FEW_LAYERS = 6  # so few cannot tell an operator's amounts apart, and it gets a weight for the converter's hint alone

Run = tuple[Program, list[np.ndarray]]  # with a batch of one for each input


@dataclass
class Timing:
    work: workload.Work
    hint: int
    count: float


def runs(folders: tuple[Path, ...]) -> list[Run]:
    """Each model as it is, and some float ones also in the forms that quantisation gives."""
    found, floats = [], []
    for source in sorted(path for folder in folders for path in folder.glob("*/model.*") if path.suffix != ".data"):
        try:
            program = convert(source).program
        except KernletError as error:
            click.echo(f"{source} is left out: {error}", err=True)
            continue
        is_float = any(step.op.endswith("_f32") and step.channels for step in program.steps)
        if not is_float or sum(program.steps[index].cost for index in program.order()) < _MOST_FLOAT_COST:
            found.append((program, _first_case(source, program)))
            floats += [(source, program)] * is_float
    forms = [form for source, program in floats[::_QUANTISE_EVERY] for form in _quantised(source, program)]
    found += [(form, verify.random_inputs(form, 1)) for form in forms]
    return [run for run in found if len(run[0].to_bytes()) < _MOST_FILE_BYTES]


def _first_case(source: Path, program: Program) -> list[np.ndarray]:
    """Kernels skip zeros, so a real input teaches more than a random one."""
    random, stored = verify.random_inputs(program, 1), source.with_name("cases.npz")
    cases = np.load(stored) if stored.exists() else {}
    real = [cases[key][:1] for key in sorted(cases) if key.startswith("inputs")]
    return real if [(x.dtype, x.shape) for x in real] == [(x.dtype, x.shape) for x in random] else random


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


def time_layers(board: boards.Board, kernels: str, run: Run) -> list[Timing]:
    """Each step over all its turns, after a default load."""
    assert board.emulator
    program, batches = run
    turns = Counter(program.order())
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.klm")
        path.write_bytes(program.to_bytes())
        try:
            with targets.start(board.name, path, program, kernels) as runner:
                times = runner.time_layers([batch[0] for batch in batches])
        except BoardError as error:
            if not error.exception.startswith("MemoryError"):
                raise
            click.echo(f"a model with an arena of {program.arena:,} bytes is left out: {error.traceback}", err=True)
            return []
    return [
        Timing(
            {key: [amount * turns[index] for amount in amounts] for key, amounts in work.items()},
            program.steps[index].cost * turns[index],
            times[index] * board.emulator.counts_per_us,
        )
        for index, work in enumerate(timing.works(program, board, kernels, batches))
    ]


def kernel_sets(board: boards.Board) -> list[str]:
    return [kernels for kernels in KERNEL_SETS if kernels != "vector" or board.name == "esp32_s3"]


def fit(models: list[list[Timing]]) -> dict[str, list[float]]:
    """Least squares on the relative errors of each model and each layer. A quick layer of a model counts for less."""
    layers = [layer for model in models for layer in model]
    widths = dict(sorted({key: len(amounts) for layer in layers for key, amounts in layer.work.items()}.items()))
    rows = []  # each has the amounts, and last the count
    for model in models:
        table = np.array(
            [
                [*chain(*(each.work.get(key, [0] * width) for key, width in widths.items())), each.count]
                for each in model
            ]
        )
        whole = table.sum(axis=0)
        rows += [*(table / (table[:, -1:] + whole[-1] / 3)), whole / whole[-1]]
    amounts, counts = np.array(rows)[:, :-1], np.array(rows)[:, -1]
    seen = Counter(key for layer in layers for key in layer.work)
    amounts *= [
        seen[key] >= _FEW_LAYERS or place == width - 1 for key, width in widths.items() for place in range(width)
    ]
    norms = np.linalg.norm(amounts, axis=0) + 1e-12
    weights = iter(nnls(amounts / norms, counts, maxiter=100_000)[0] / norms)
    costs = {key: [next(weights) for _ in range(width)] for key, width in widths.items()}
    return costs | {timing.ANY_OPERATOR: [median(layer.count / layer.hint for layer in layers if layer.hint)]}


@click.command(help=__doc__)
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--board", "names", multiple=True, type=click.Choice(boards.emulated()), help="Only these boards.")
@click.option("--kernels", "only", multiple=True, type=click.Choice(KERNEL_SETS), help="Only these kernels.")
def main(folders: tuple[Path, ...], names: tuple[str, ...], only: tuple[str, ...]) -> None:
    os.environ |= dict.fromkeys(emulator.SETTINGS, "0")
    models = runs(folders)
    for board in (boards.known()[name] for name in names or boards.emulated()):
        costs, path = dict(board.costs), boards.DATA / f"{board.name}.toml"
        for kernels in (each for each in kernel_sets(board) if each in only or not only):
            with ProcessPoolExecutor(2 * (os.cpu_count() or 1)) as pool:  # a worker waits for its board half the time
                timings = list(filter(None, pool.map(partial(time_layers, board, kernels), models)))
            costs[kernels] = fit(timings)
            click.echo(f"{board.name}, {kernels} kernels: fitted to {len(timings)} models")
            settings = path.read_text(encoding="utf-8").partition("\n# Written by")[0]
            path.write_text(settings + _HEADING + "\n".join(_toml(*table) for table in costs.items()), "utf-8")


def _toml(kernels: str, costs: dict[str, list[float]]) -> str:
    rows = (f"{key} = [{', '.join(f'{weight:.4g}' for weight in weights)}]\n" for key, weights in costs.items())
    return f"[costs.{kernels}]\n" + "".join(rows)


if __name__ == "__main__":
    main()
