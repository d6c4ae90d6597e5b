"""Thirty small models of the kinds that people bring give their stored outputs, on the oracle and on every board."""

import ast
import functools
import json

import numpy as np
import pytest
from kernlet_sim.klm.program import Program
from kernlet_sim.oracle import Oracle
from kernlet_tools import known_answer
from kernlet_tools.convert import convert

from tests.support.boards import BOARDS, session

SCRIPT = """
import kernlet, micropython

def run(name, fresh):
    results = []
    with kernlet.load(name + ".klm") as model, open(name + ".in", "rb") as file:
        while all([file.readinto(tensor.data) for tensor in model.inputs]):
            if fresh:
                model.reset()
            micropython.heap_lock()
            model.invoke()
            micropython.heap_unlock()
            results.append([bytes(tensor.data) for tensor in model.outputs])
    return results
"""


class Case:
    def __init__(self, folder, facts):
        self.name, self.facts, self.stream = folder.name, facts, facts.get("stream", False)
        options = {"input_shape": facts["options"][1:]} if facts["options"] else {}
        self.content = convert(folder / facts["file"], **options).program.to_bytes()
        self.program = Program.from_bytes(self.content)
        stored = np.load(folder / "cases.npz")
        inputs, self.outputs = ([stored[k] for k in sorted(stored) if side in k] for side in ("input", "output"))
        self.inputs = [x.astype(np.int32) if x.dtype == np.int64 else x for x in inputs]

    def tolerance(self, position, expected):
        if position in self.facts.get("indices", ()):
            return 0
        if expected.dtype.kind == "f":
            return 1e-4 * max(1, np.abs(expected).max())
        if self.facts["oracle"] != "tflite_micro":
            return 3
        return int("DEQUANTIZE" in self.facts["operators"])

    def check(self, results):
        for position, (got, expected) in enumerate(zip(results, self.outputs, strict=True)):
            dtype = np.int32 if expected.dtype == np.int64 else expected.dtype
            assert (got.dtype, got.shape[1:]) == (dtype, expected.shape[1:]) and len(got), self.name
            np.testing.assert_allclose(
                got, expected[: len(got)], 0, self.tolerance(position, expected), err_msg=self.name
            )


@functools.cache
def cases(corpus):
    folder = corpus / "hard/asked"
    models = json.loads((folder / "index.json").read_text())["models"]
    return {name: Case(folder / name, facts) for name, facts in models.items() if facts["file"] != "model.onnx"}


def test_on_the_oracle(corpus):
    assert len(cases(corpus)) == 20
    for case in cases(corpus).values():
        case.check(Oracle(case.program).invoke(*case.inputs, stream=case.stream))


@pytest.mark.parametrize("board", BOARDS)
def test_on_a_board(corpus, board):
    """Each model's stored cases, and the known-answer case that `deploy` runs."""
    files = {f"{name}.klm": case.content for name, case in cases(corpus).items()}
    for name, case in cases(corpus).items():
        runs = list(zip(*case.inputs, strict=True))[: None if case.stream else 2]
        files[f"{name}.in"] = b"".join(x.tobytes() for run in runs for x in run)
    with session(board, files) as connection:
        for name, case in cases(corpus).items():
            connection.reset()  # An ESP32 keeps every kernel that it has loaded.
            runs = ast.literal_eval(connection.run(f"{SCRIPT}print(run({name!r}, {not case.stream}))", 300))
            outputs = [case.program.tensors[index] for index in case.program.outputs]
            columns = zip(zip(*runs, strict=True), outputs, strict=True)
            case.check([np.frombuffer(b"".join(raw), y.dtype).reshape(-1, *y.shape) for raw, y in columns])
            known = known_answer.read(case.program)
            printed = connection.run(known.script(f"{name}.klm"), 300)
            assert known.differences(ast.literal_eval(printed.splitlines()[-1])) == [], name
