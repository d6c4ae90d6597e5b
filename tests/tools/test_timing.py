import numpy as np
import pytest
from kernlet_sim import boards
from kernlet_tools.convert import convert
from kernlet_tools.device import timing

from benchmarks import figures
from tests.support.boards import BOARDS, KERNELS, require_emulator
from tests.support.commands import kernlet, report

# Its recorded samples are mostly zeros, which dense layers skip, and an estimate knows that only from samples.
SPARSE_INPUT = "mnist_mlp"


@pytest.mark.parametrize("name", [name for name in figures.PEERS if name != SPARSE_INPUT])
def test_times_are_within_a_quarter_of_the_recorded_counts(corpus, name):
    program, recorded = convert(corpus / "public" / name / "model.tflite").program, figures.recorded()
    for board in BOARDS:
        for kernels in KERNELS:
            count = sum(timing.counts(program, boards.known()[board], kernels))
            assert count == pytest.approx(recorded[f"{board}/{kernels}"][name], rel=0.25), (board, kernels)


@pytest.mark.parametrize("name", figures.PEERS)
def test_given_the_samples_every_time_is_within_a_quarter(corpus, tmp_path, name):
    model, samples = tmp_path / "model.klm", tmp_path / "samples.npy"
    kernlet("convert", corpus / "public" / name / "model.tflite", "-o", model)
    np.save(samples, np.load(corpus / "public" / name / "cases.npz")["inputs"][:3])
    for board in BOARDS:
        estimated = report("info", model, samples, "--board", board)["board"]["estimated_count"]
        assert estimated == pytest.approx(figures.recorded()[f"{board}/default"][name], rel=0.25), board


@pytest.mark.parametrize("board", [pytest.param(b, marks=[pytest.mark.slow] * (b == "rpi_pico")) for b in BOARDS])
def test_a_dense_models_estimate_lies_between_sparse_and_random_input(corpus, tmp_path, board):
    require_emulator(board)
    model = tmp_path / "model.klm"
    kernlet("convert", corpus / "public" / SPARSE_INPUT / "model.tflite", "-o", model)
    estimated = report("info", model, "--board", board)["board"]
    sparse, random = (
        figures.recorded()[f"{board}/default"][SPARSE_INPUT],
        report("bench", model, "--on", board)["count"],
    )
    assert sparse < estimated["estimated_count"] < random


@pytest.mark.parametrize("board", BOARDS)
def test_a_model_that_the_costs_were_not_fitted_to(digits, board):
    require_emulator(board)
    estimated = report("info", digits, "--board", board)["board"]
    assert estimated["estimated_ms"] == pytest.approx(report("bench", digits, "--on", board)["ms"], rel=0.25)
