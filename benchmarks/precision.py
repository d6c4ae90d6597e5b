"""Prints the tables of docs/quantising.md: the demo's digit classifier at each precision."""

import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Any

import click
import numpy as np
from kernlet_sim import boards
from kernlet_sim.klm.program import Program
from kernlet_sim.oracle import Oracle
from kernlet_tools.convert import convert
from kernlet_tools.device import targets
from kernlet_tools.graph import Type
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

MODEL = Path(str(files("kernlet_tools") / "demo" / "digits_float.tflite"))
CALIBRATION_SAMPLES = 200
PRECISIONS: dict[str, dict[str, Any]] = {
    "float32": {},
    "float16 weights": {"weights": "float16"},
    "int16, int8 weights": {"weights": "int8", "activations": "int16"},
    "int16, int4 weights": {"weights": "int4", "activations": "int16"},
    "int8": {"weights": "int8"},
    "int8, int4 weights": {"weights": "int4"},
}


def digits() -> list[np.ndarray]:
    """Training images, held-out images, and their digits, split as tools/train_demo.py splits them."""
    data = load_digits()
    images = data.images[..., None].astype(np.float32)
    return list(train_test_split(images, data.target, test_size=0.2, stratify=data.target, random_state=0))


def programs() -> dict[str, Program]:
    samples = digits()[0][:CALIBRATION_SAMPLES]
    return {
        name: convert(MODEL, calibrate=None if name.startswith("float") else samples, **options).program
        for name, options in PRECISIONS.items()
    }


def _table(rows: list[list[str]]) -> str:
    rows.insert(1, ["---", *["--:"] * (len(rows[0]) - 1)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def accuracy_table(models: dict[str, Program]) -> str:
    trained, held_out, *truths = digits()
    images, truth = np.concatenate([trained, held_out]), np.concatenate(truths)
    exact = Oracle(models["float32"]).predict(images)
    rows = [
        [
            "Precision",
            f"Right of all {len(truth):,}",
            f"Right of the {len(held_out)} held out",
            "RMS error",
            "Weight bytes",
        ]
    ]
    for name, program in models.items():
        scores = Oracle(program).predict(images)
        right = scores.argmax(1) == truth
        error = np.linalg.norm(scores - exact) / np.linalg.norm(exact)
        size = sum(len(step.data) for step in program.steps)
        rows.append([name, f"{right.mean():.2%}", f"{right[len(trained) :].mean():.2%}", f"{error:.2%}", f"{size:,}"])
    return _table(rows)


def as_input(program: Program, images: np.ndarray) -> np.ndarray:
    source = program.tensors[program.inputs[0]]
    return Type(source.dtype, source.scale, source.zero_point).elements(images)


def count(board: str, program: Program) -> int:
    """The cycles or instructions of one inference, whose result must be the oracle's."""
    emulation, raw = boards.known()[board].emulator, as_input(program, digits()[1][:1])
    assert emulation
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.klm")
        path.write_bytes(program.to_bytes())
        with targets.start(board, path, program) as runner:
            microseconds = runner.time([raw])
            np.testing.assert_allclose(runner.outputs()[0], Oracle(program).invoke(raw)[0][0], rtol=0, atol=1e-4)
    return round(microseconds * emulation.counts_per_us)


@click.command(help=__doc__)
def main() -> None:
    models, names = programs(), boards.emulated()
    click.echo(accuracy_table(models))
    rows = [[name, *(f"{count(board, program) / 1000:,.0f}" for board in names)] for name, program in models.items()]
    click.echo(_table([["Precision", *names], *rows]))


if __name__ == "__main__":
    main()
