"""Published int8 models give TensorFlow Lite Micro's outputs and logits, bit for bit, everywhere."""

import ast
import functools

import kernlet
import numpy as np
import pytest
from kernlet_sim.oracle import Oracle
from kernlet_tools.convert import convert

from tests.support.boards import BOARDS, KERNELS, session

SMALL = ("anomaly", "emlearn_mnist", "hello_world", "micro_speech", "mnist_mlp")
LARGE = ("kws", "mnist_cnn", "mnist_cnn_dw", "person_detect", "resnet8", "vww")
QEMU_BOARDS = [board for board in BOARDS if board != "rpi_pico"]

# The last call's first operand is the softmax's input, which a softmax leaves as it is.
SCRIPT = """
import kernlet, micropython
with kernlet.load("model.klm", {resident}) as model, open("inputs", "rb") as file:
    while file.readinto(model.inputs[0].data):
        micropython.heap_lock()
        model.invoke()
        micropython.heap_unlock()
        print((bytes(model.outputs[0].data), bytes(model._calls[-1][3])))
"""


@functools.cache
def converted(folder):
    return convert(folder / "model.tflite").program.to_bytes(), dict(np.load(folder / "cases.npz"))


def check(cases, chosen, results):
    assert len(results) == len(chosen)
    for case, (outputs, logits) in zip(chosen, results, strict=True):
        assert outputs == cases["outputs"][case].tobytes(), f"the outputs of case {case}"
        if "logits" in cases:
            assert logits == cases["logits"][case].tobytes(), f"the logits of case {case}"


def check_on_board(folder, board, kernels, chosen, residencies):
    model, cases = converted(folder)
    with session(board, {"model.klm": model, "inputs": cases["inputs"][chosen].tobytes()}, kernels) as connection:
        for resident in residencies:
            printed = connection.run(SCRIPT.format(resident=resident), 900)
            check(cases, chosen, [ast.literal_eval(line) for line in printed.splitlines()])
            connection.reset()


@pytest.mark.parametrize("name", SMALL + LARGE)
def test_oracle(corpus, name):
    cases = np.load(corpus / "public" / name / "cases.npz")
    for key in {"outputs", "logits"} & set(cases):
        program = convert(corpus / "public" / name / "model.tflite", logits=key == "logits").program
        np.testing.assert_array_equal(Oracle(program).invoke(cases["inputs"])[0], cases[key])


@pytest.mark.parametrize("name", [*SMALL, *(pytest.param(name, marks=pytest.mark.slow) for name in LARGE)])
def test_simulator(corpus, tmp_path, name):
    content, cases = converted(corpus / "public" / name)
    (tmp_path / "model.klm").write_bytes(content)
    with kernlet.load(tmp_path / "model.klm", resident=False) as model:
        model.inputs[0].data[:] = cases["inputs"][0].tobytes()
        model.invoke()
        check(cases, [0], [(bytes(model.outputs[0].data), bytes(model._calls[-1][3]))])


@pytest.mark.parametrize("board", QEMU_BOARDS)
@pytest.mark.parametrize("name", SMALL + LARGE)
def test_one_case(corpus, name, board):
    check_on_board(corpus / "public" / name, board, "default", [0], [None])


def test_weights_larger_than_the_picos_heap(corpus):
    check_on_board(corpus / "public/anomaly", "rpi_pico", "default", [0], [None, False])


@pytest.mark.slow
@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize("board", BOARDS)
@pytest.mark.parametrize("name", SMALL + LARGE)
def test_many_cases(corpus, name, board, kernels):
    """Case 1 is real, 9 random, and 10 and 11 are the extremes. The slower the target, the fewer it runs."""
    slowness = (name in LARGE) * (1 + (kernels == "viper")) + (board == "rpi_pico")
    chosen = [list(range(12)), [1, 9, 10, 11], [1, 11], [1]][slowness]
    residencies = [None, False] if name in SMALL else [False if kernels == "default" else None]
    check_on_board(corpus / "public" / name, board, kernels, chosen, residencies)


def test_resident_weights_allocate_nothing(corpus):
    check_on_board(corpus / "public/micro_speech", "rpi_pico", "default", [0], [True])
