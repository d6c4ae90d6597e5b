"""Whole models with the vector kernels."""

import numpy as np
import pytest
from kernlet_sim import boards
from kernlet_tools.convert import convert
from kernlet_tools.device import targets, verify
from kernlet_tools.device.runner import Runner

from benchmarks.figures import PEERS
from tests.support.boards import require_emulator, session

INSTRUCTIONS_A_MAC = {"kws": 0.5, "resnet8": 0.4, "vww": 0.5, "person_detect": 0.7, "mnist_cnn": 0.65}
OTHERS = "anomaly emlearn_mnist hello_world micro_speech mnist_cnn_dw mnist_mlp streaming_vad".split()
EXPORTS = "conv1d_imu depth_multiplier2 dilated_same_odd residual_add squeeze_excite stride2_same_odd".split()


@pytest.fixture
def start(tmp_path):
    def start(folder, resident=None, **converting):
        require_emulator("esp32_s3")
        program = convert(folder / "model.tflite", **converting).program
        (tmp_path / "model.klm").write_bytes(program.to_bytes())
        return targets.start("esp32_s3", tmp_path / "model.klm", program, "vector", resident=resident)

    return start


def check_logits_and_count(runner, folder):
    """A softmax would hide small errors, so these models are converted without it."""
    cases = np.load(folder / "cases.npz")
    count = runner.time([cases["inputs"][1]]) * boards.known()["esp32_s3"].emulator.counts_per_us
    np.testing.assert_array_equal(runner.outputs()[0], cases["logits"][1])
    assert count <= INSTRUCTIONS_A_MAC[folder.name] * PEERS[folder.name]["macs"]


@pytest.mark.parametrize("name", INSTRUCTIONS_A_MAC)
def test_tflms_logits_within_a_budget(corpus, start, name):
    with start(corpus / "public" / name, logits=True) as runner:
        check_logits_and_count(runner, corpus / "public" / name)


def test_a_model_copied_by_hand_gets_vector_kernels_too(corpus):
    program = convert(corpus / "public/kws/model.tflite", logits=True).program
    with session("esp32_s3", {"model.klm": program.to_bytes()}, "vector") as board:
        check_logits_and_count(Runner(board, program, "model.klm"), corpus / "public/kws")


def test_chains_with_streamed_weights_and_input(corpus, start):
    with start(corpus / "public/vww", resident=False, stream_input=True) as runner:
        assert runner.program.chains
        assert not verify.first_difference(runner, [batch[0] for batch in verify.random_inputs(runner.program, 1)])


@pytest.mark.slow
@pytest.mark.parametrize("name", [f"public/{name}" for name in OTHERS] + [f"exports/{name}" for name in EXPORTS])
def test_every_layer_is_the_oracles(corpus, start, name):
    with start(corpus / name) as runner:
        assert not verify.first_difference(runner, [batch[0] for batch in verify.random_inputs(runner.program, 1)])
