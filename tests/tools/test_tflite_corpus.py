"""Every published and exported TensorFlow Lite model gives its stored outputs, on the oracle and on the boards."""

import functools
import json

import numpy as np
import pytest
from kernlet_sim.oracle import Oracle
from kernlet_tools.convert import convert

from tests.support.boards import BOARDS, KERNELS
from tests.support.stored_cases import Case, check_on_board

STREAMS = ("streaming_vad",)  # Their cases are the steps of one run.
LARGE = ("mnist_cnn_f32", "mnist_mlp_f32")


@functools.cache
def case(folder):
    share = 0.03 if "dynamic_range" in folder.name else 1e-4
    return Case(folder / "model.tflite", folder.name in STREAMS, share)


def exports(corpus):
    return [case(path.parent) for path in sorted(corpus.glob("exports/*/model.tflite"))]


def test_the_oracle_gives_every_stored_output(corpus):
    paths = sorted(corpus.glob("*/*/model.tflite"))
    assert len(paths) == 48
    for path in paths:
        case(path.parent).check_on_oracle()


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
