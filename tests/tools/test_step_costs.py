"""What attention and a large embedding take on the Pico."""

import numpy as np
import pytest
from kernlet_sim.oracle import Oracle

from tests.support.boards import planned, session
from tests.support.graphs import converted, samples
from tests.support.tflite_writer import Model

SCRIPT = """
import time, kernlet
model, file = kernlet.load("model.klm"), open("inputs", "rb")
for tensor in model.inputs:
    file.readinto(tensor.data)
start = time.ticks_us()
model.invoke()
cycles = 125 * time.ticks_diff(time.ticks_us(), start)
"""


def on_the_pico(program, batches):
    """Checks the first sample's result, and gives the cycles."""
    files = planned("model.klm", program.to_bytes(), "rpi_pico") | {"inputs": b"".join(x[0].tobytes() for x in batches)}
    with session("rpi_pico", files) as board:
        board.run(SCRIPT)
        assert board.evaluate("bytes(model.outputs[0].data)") == Oracle(program).invoke(*batches)[0][0].tobytes()
        return board.evaluate("cycles")


@pytest.mark.parametrize("scale", [0.2, 2], ids=["saturating", "in range"])
def test_an_int8_product_takes_at_most_6_cycles_a_mac_and_no_tensor_of_its_own(tmp_path, scale):
    model = Model()
    operands = [model.input((32, 32), "int8", 0.05, zero_point) for zero_point in (3, -7)]
    program = converted(model.to_bytes(model.op("BATCH_MATMUL", operands, None, scale, 2)), tmp_path)
    assert (program.arena, program.macs) == (3 * 32**2, 32**3)
    assert on_the_pico(program, samples(model, np.random.default_rng(0))) <= 6 * program.macs


def test_an_embedding_that_is_larger_than_the_heap(tmp_path):
    model, random = Model(), np.random.default_rng(0)
    table = model.constant(random.integers(-128, 128, (10_000, 30), np.int8), 0.1)
    program = converted(model.to_bytes(model.op("GATHER", [table, model.input((1, 40), "int32")])), tmp_path)
    on_the_pico(program, [random.integers(-10_500, 10_500, (1, 1, 40), np.int32)])
