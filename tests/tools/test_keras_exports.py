"""Real exports of less usual Keras layers give what Keras gave, in few steps."""

from pathlib import Path

import numpy as np
import pytest
from kernlet_sim.klm.program import Program
from kernlet_sim.oracle import Oracle
from kernlet_tools.convert import convert

FOLDER = Path(__file__).parent / "keras_exports"


def converted(name):
    return Program.from_bytes(convert(FOLDER / f"{name}.tflite").program.to_bytes())


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.tflite")))
def test_outputs(name):
    cases = np.load(FOLDER / "cases.npz")
    (outputs,) = Oracle(converted(name)).invoke(cases[f"{name}_inputs"], stream=name == "stateful")
    np.testing.assert_allclose(outputs, cases[f"{name}_outputs"], 0, 1e-4)


def test_recurrent_layers_stay_loops():
    assert [loop.times for loop in converted("bidirectional").loops] == [100] * 3


def test_padding_and_dilation_take_no_steps_of_their_own():
    assert {step.op for step in converted("causal").steps} == {"conv_f32", "binary_f32", "max_pool_f32"}
    assert "copy" not in {step.op for step in converted("separable").steps}
