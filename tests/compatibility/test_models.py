"""Models in format version 1. Every later release must pass with these files as they are.

Each .npz holds three consecutive runs: raw inputs, and the outputs that the first release gave.
"""

import ast
from pathlib import Path

import kernlet
import numpy as np
import pytest
from kernlet_sim.oracle import Oracle
from kernlet_sim.program import Program, operator_fields

from tests.support.boards import BOARDS, session

FOLDER = Path(__file__).parent / "models"
MODELS = sorted(FOLDER.glob("*.klm"))
each_model = pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)

SCRIPT = """
import kernlet

def run(path, runs):
    results = []
    with kernlet.load(path) as model:
        for number in 0, 1, 2, 0:
            if number == 0:
                model.reset()
            for index, raw in enumerate(runs[number]):
                model.inputs[index].data[:] = raw
            model.invoke()
            results.append([bytes(output.data) for output in model.outputs])
    return results
"""


def stored(path, kind):
    return [array for name, array in np.load(path.with_suffix(".npz")).items() if name.startswith(kind)]


def raw_runs(path):
    return [[array[number].tobytes() for array in stored(path, "input")] for number in range(3)]


def check(path, results):
    for came, expected in zip(zip(*results, strict=True), stored(path, "output"), strict=True):
        came, expected = np.frombuffer(b"".join(came), expected.dtype), expected[[0, 1, 2, 0]].ravel()
        np.testing.assert_allclose(came, expected, rtol=0, atol=1e-5 if expected.dtype.kind == "f" else 0)


@each_model
def test_on_the_oracle(path):
    outputs = Oracle(path).invoke(*stored(path, "input"), stream=True)
    check(path, [[output[number].tobytes() for output in outputs] for number in (0, 1, 2, 0)])


@each_model
def test_on_the_simulator(path):
    exec(SCRIPT, names := {})
    check(path, names["run"](path, raw_runs(path)))


@pytest.mark.parametrize("board", [pytest.param(BOARDS[0], marks=pytest.mark.slow), *BOARDS[1:]])
def test_on_a_board(board):
    with session(board, {path.name: path for path in MODELS}) as connection:
        for path in MODELS:
            connection.reset()
            check(path, ast.literal_eval(connection.run(f"{SCRIPT}print(run({path.name!r}, {raw_runs(path)}))")))


def test_labels_and_settings():
    with kernlet.load(FOLDER / "digits.klm") as model:
        assert model.labels[:2] == ["zéro", "un"] and model.frontend["kind"] == "image"
        assert model.classify([0, 0, 0, 12, 16, 4, 0, 0] * 8)[0] == "un"
        assert (model.inputs[0].shape, model.inputs[0].layout) == ((1, 8, 8, 1), "NHWC")


def test_every_operator_and_packing_is_in_a_stored_file():
    steps = [step for path in MODELS for step in Program.read(path).steps]
    assert {step.op for step in steps} == set(operator_fields())
    assert {step.packing for step in steps} >= {"int4", "float16"}
