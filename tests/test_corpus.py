"""Published int8 models give TensorFlow Lite Micro's outputs and logits, bit for bit, everywhere."""

import ast
import functools

import kernlet
import numpy as np
import pytest
from kernlet_sim.oracle import Oracle
from kernlet_tools.convert import convert

from tests.support.boards import BOARDS, KERNELS, planned, session

SMALL = ("anomaly", "emlearn_mnist", "hello_world", "micro_speech", "mnist_mlp")
LARGE = ("kws", "mnist_cnn", "mnist_cnn_dw", "person_detect", "resnet8", "vww")
SETUPS = [(board, kernels) for board in BOARDS for kernels in KERNELS]

SCRIPT = """
import kernlet, micropython
with kernlet.load("model.klm", {resident}) as model, open("inputs", "rb") as file:
    while file.readinto(model.inputs[0].data):
        micropython.heap_lock()
        model.invoke()
        micropython.heap_unlock()
        print((bytes(model.outputs[0].data), bytes(model._bytes(*{logits}))))
"""


@functools.cache
def converted(folder):
    """The model, its cases, and the place in the arena of its last step's input, which a softmax leaves as it is."""
    program = convert(folder / "model.tflite").program
    logits = program.tensors[program.steps[-1].a]
    return program.to_bytes(), dict(np.load(folder / "cases.npz")), (logits.offset, logits.nbytes)


def check(cases, chosen, results):
    assert len(results) == len(chosen)
    for case, (outputs, logits) in zip(chosen, results, strict=True):
        assert outputs == cases["outputs"][case].tobytes(), f"the outputs of case {case}"
        if "logits" in cases:
            assert logits == cases["logits"][case].tobytes(), f"the logits of case {case}"


def check_on_board(folder, board, kernels, chosen, residencies, by_hand=False):
    model, cases, logits = converted(folder)
    files = {"model.klm": model} if by_hand else planned("model.klm", model, board, kernels)
    with session(board, files | {"inputs": cases["inputs"][chosen].tobytes()}, kernels) as connection:
        for resident in residencies:
            printed = connection.run(SCRIPT.format(resident=resident, logits=logits), 900)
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
    content, cases, logits = converted(corpus / "public" / name)
    (tmp_path / "model.klm").write_bytes(content)
    with kernlet.load(tmp_path / "model.klm", resident=False) as model:
        model.inputs[0].data[:] = cases["inputs"][0].tobytes()
        model.invoke()
        check(cases, [0], [(bytes(model.outputs[0].data), bytes(model._bytes(*logits)))])


@pytest.mark.parametrize("board", BOARDS)
@pytest.mark.parametrize("name", SMALL + LARGE)
def test_one_case_copied_by_hand(corpus, name, board):
    check_on_board(corpus / "public" / name, board, "default", [0], [None], by_hand=True)


def test_weights_larger_than_the_picos_heap(corpus):
    check_on_board(corpus / "public/anomaly", "rpi_pico", "default", [0], [None, False])


@pytest.mark.slow
@pytest.mark.parametrize(("board", "kernels"), SETUPS)
@pytest.mark.parametrize("name", SMALL + LARGE)
def test_many_cases(corpus, name, board, kernels):
    """Case 1 is real, 9 random, and 10 and 11 are the extremes. The slower a run, the fewer there are."""
    slowness = (name in LARGE) * (1 + (kernels == "viper"))
    chosen = [list(range(12)), [1, 9, 10, 11], [1] if board == "rpi_pico" else [1, 11]][slowness]
    residencies = [None, False] if name in SMALL else [False if kernels == "default" else None]
    check_on_board(corpus / "public" / name, board, kernels, chosen, residencies)


def test_resident_weights_allocate_nothing(corpus):
    check_on_board(corpus / "public/micro_speech", "rpi_pico", "default", [0], [True])
