"""What `info` says of a model's time, beside what the emulated boards count."""

from dataclasses import replace

import numpy as np
import pytest
from kernlet_sim import boards
from kernlet_tools.device import timing

from benchmarks import figures, inference
from benchmarks.setups import SETUPS
from tests.support.boards import BOARDS, KERNELS, require_emulator
from tests.support.commands import kernlet, report

# Its recorded samples are mostly zeros, which dense layers skip, and an estimate knows that only from samples.
SPARSE_INPUT = "mnist_mlp"
RECORDED = [*(f"{board}/{kernels}" for board in BOARDS for kernels in KERNELS), "esp32_s3/default", "esp32_s3/vector"]


def as_benchmarked(name):
    """The benchmark gives two boards a heap in one piece, which keeps more weights in RAM."""
    board = boards.known()[name]
    if not board.emulator.one_piece_firmware:
        return board
    return replace(board, emulator=replace(board.emulator, heap_bytes=157_000, idf_bytes=0))


@pytest.mark.parametrize("name", figures.PEERS)
def test_times_are_within_a_quarter_of_the_recorded_counts(corpus, name):
    program, recorded = inference.converted(corpus / "public" / name), figures.recorded()
    samples = [np.load(corpus / "public" / name / "cases.npz")["inputs"][: inference.CASES]]
    for setup in RECORDED:
        board, kernels = as_benchmarked(SETUPS[setup].board), SETUPS[setup].kernels
        for batches in [samples] * (kernels != "viper") + [()] * (name != SPARSE_INPUT):
            count = sum(timing.counts(program, board, kernels, batches))
            assert count == pytest.approx(recorded[setup][name], rel=0.25), (setup, len(batches))


@pytest.mark.parametrize("board", BOARDS)
def test_samples_sharpen_a_dense_models_estimate(corpus, tmp_path, board):
    require_emulator(board)
    model, sample = tmp_path / "model.klm", tmp_path / "sample.npy"
    kernlet("convert", corpus / "public" / SPARSE_INPUT / "model.tflite", "-o", model)
    np.save(sample, np.load(corpus / "public" / SPARSE_INPUT / "cases.npz")["inputs"][1:2])
    informed, usual = (report("info", model, *given, "--board", board)["board"] for given in ([sample], []))
    sparse, random = (report("bench", model, *given, "--on", board)["count"] for given in ([sample], []))
    assert informed["estimated_count"] == pytest.approx(sparse, rel=0.25)
    assert sparse < usual["estimated_count"] < random


@pytest.mark.parametrize(
    ("board", "kernels"), [*((name, "default") for name in boards.emulated()), ("esp32_s3", "vector")]
)
def test_a_model_that_the_costs_were_not_fitted_to(digits, board, kernels):
    require_emulator(board)
    estimated = report("info", digits, "--board", board, "--kernels", kernels)["board"]["estimated_ms"]
    assert estimated == pytest.approx(report("bench", digits, "--on", board, "--kernels", kernels)["ms"], rel=0.25)
