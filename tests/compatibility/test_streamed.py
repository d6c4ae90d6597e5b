"""Stored models that read their input from a source. Each .npz is as in test_models.py."""

import ast
from pathlib import Path

import pytest
from kernlet_sim.klm.packing import PACKINGS
from kernlet_sim.klm.program import Program, operator_fields
from kernlet_sim.oracle import Oracle

from tests.compatibility.test_models import MODELS as WHOLE_INPUT_MODELS
from tests.compatibility.test_models import check, raw_runs, stored
from tests.support.boards import BOARDS, session

MODELS = sorted((Path(__file__).parent / "streamed").glob("*.klm"))
each_model = pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)

SCRIPT = """
import io, kernlet

def run(path, runs):
    results = []
    with kernlet.load(path) as model:
        for number in 0, 1, 2, 0:
            model.invoke(io.BytesIO(runs[number][0]))
            results.append([bytes(output.data) for output in model.outputs])
    return results
"""


@each_model
def test_on_the_oracle(path):
    outputs = Oracle(path).invoke(*stored(path, "input"))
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


def test_every_operator_and_packing_is_in_a_stored_file():
    steps = [step for path in WHOLE_INPUT_MODELS + MODELS for step in Program.read(path).steps]
    assert {step.op for step in steps} == {*operator_fields(), "read_rows"}
    assert {step.packing for step in steps} >= set(PACKINGS)
