"""Every published and exported TensorFlow Lite model gives its stored outputs, on the oracle and on the boards."""

import ast
import functools
import json

import numpy as np
import pytest
from kernlet_sim.klm.program import Program
from kernlet_sim.oracle import Oracle
from kernlet_tools import known_answer
from kernlet_tools.convert import convert
from kernlet_tools.device import build, modules

from tests.support.boards import BOARDS, KERNELS, package, session

STREAMS = ("streaming_vad",)  # Their cases are the steps of one run.
LARGE = ("mnist_cnn_f32", "mnist_mlp_f32")

SCRIPT = """
import kernlet, micropython
with kernlet.load("{name}.klm") as model, open("{name}.in", "rb") as file:
    while all([file.readinto(tensor.data) for tensor in model.inputs]):
        if {fresh}:
            model.reset()
        micropython.heap_lock()
        model.invoke()
        micropython.heap_unlock()
        print([bytes(tensor.data) for tensor in model.outputs])
"""


class Case:
    def __init__(self, folder):
        self.name = folder.name
        self.content = convert(folder / "model.tflite").program.to_bytes()
        self.program = Program.from_bytes(self.content)
        stored = np.load(folder / "cases.npz")
        self.inputs, self.outputs = ([stored[k] for k in sorted(stored) if side in k] for side in ("input", "output"))

    def check(self, results):
        for got, expected in zip(results, self.outputs, strict=True):
            assert (got.dtype, got.shape[1:]) == (expected.dtype, expected.shape[1:]) and len(got)
            share = 0.03 if "dynamic_range" in self.name else 1e-4
            tolerance = share * max(1, np.abs(expected).max()) if expected.dtype == np.float32 else 0
            np.testing.assert_allclose(got, expected[: len(got)], 0, tolerance, err_msg=self.name)


case = functools.cache(Case)


def exports(corpus):
    return [case(path.parent) for path in sorted(corpus.glob("exports/*/model.tflite"))]


def test_the_oracle_gives_every_stored_output(corpus):
    paths = sorted(corpus.glob("*/*/model.tflite"))
    assert len(paths) == 48
    for path in paths:
        each = case(path.parent)
        each.check(Oracle(each.program).invoke(*each.inputs, stream=each.name in STREAMS))


@pytest.mark.parametrize("name", ["mnist_lstm", *LARGE])
def test_logits(corpus, name):
    stored = np.load(corpus / "public" / name / "cases.npz")
    program = convert(corpus / "public" / name / "model.tflite", logits=True).program
    np.testing.assert_allclose(Oracle(program).invoke(stored["inputs"])[0], stored["logits"], 0, 1e-3)


def test_inputs_and_outputs_keep_the_files_order_names_and_types(corpus):
    index = json.loads((corpus / "exports/index.json").read_text())["models"]
    for each in exports(corpus):
        for side in "inputs", "outputs":
            tensors = [each.program.tensors[i] for i in getattr(each.program, side)]
            found = [(t.name, t.dtype, list(t.shape), t.scale and [t.scale, t.zero_point]) for t in tensors]
            assert found == [(t["name"], t["dtype"], t["shape"], t["scale_zero_point"]) for t in index[each.name][side]]


def check_on_board(cases, board, kernels, count):
    """Runs `count` cases of each model, and unless that is only one, its known-answer case too."""
    # The whole package and the largest model do not fit a Pico's flash together.
    needed = map(build.board_path, modules.to_run(each.program for each in cases))
    files = {path: package(board, kernels)[path] for path in needed}
    for each in cases:
        steps = min(10 * count, len(each.inputs[0])) if each.name in STREAMS else count
        files[f"{each.name}.klm"] = each.content
        files[f"{each.name}.in"] = b"".join(x[i].tobytes() for i in range(steps) for x in each.inputs)
    with session(board, files, kernels=None) as connection:
        for position, each in enumerate(cases):
            if board.startswith("esp32") and position % 4 == 3:
                connection.reset()  # An ESP32 keeps every kernel that it has loaded.
            printed = connection.run(SCRIPT.format(name=each.name, fresh=each.name not in STREAMS), 900)
            columns = zip(*map(ast.literal_eval, printed.splitlines()), strict=True)
            pairs = zip(columns, each.outputs, strict=True)
            each.check([np.frombuffer(b"".join(raw), y.dtype).reshape(-1, *y.shape[1:]) for raw, y in pairs])
            if count > 1:
                known = known_answer.read(each.program)
                printed = connection.run(known.script(f"{each.name}.klm"), 900)
                assert known.differences(ast.literal_eval(printed.splitlines()[-1])) == [], each.name


def small(corpus):
    return exports(corpus) + [case(corpus / "public" / name) for name in ("mnist_lstm", *STREAMS)]


def test_on_a_board(corpus):
    check_on_board(small(corpus), "esp32_c3", "default", 2)


@pytest.mark.slow
@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize("board", [board for board in BOARDS if board != "rpi_pico"])
def test_on_the_quickly_emulated_boards(corpus, board, kernels):
    check_on_board(small(corpus), board, kernels, 10 if kernels == "default" else 2)


@pytest.mark.slow
def test_on_the_pico(corpus):
    check_on_board(small(corpus), "rpi_pico", "default", 1)


@pytest.mark.slow
@pytest.mark.parametrize("board", BOARDS)
@pytest.mark.parametrize("name", LARGE)
def test_float_models_that_are_larger_than_the_heap(corpus, name, board):
    check_on_board([case(corpus / "public" / name)], board, "default", 1)
