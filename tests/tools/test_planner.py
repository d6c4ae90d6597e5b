"""The arena is tight and safe, and converting takes work in proportion to the model."""

import cProfile
import pstats
import tracemalloc

import numpy as np
import pytest
from kernlet_sim.klm.program import Loop, Program, Step, Tensor
from kernlet_tools.convert import convert
from kernlet_tools.lowering.planner import plan

from tests.support.graphs import RandomGraph


def chain(sizes):
    steps = [Step("any", [], index + 1, index) for index in range(len(sizes) - 1)]
    return Program(0, [0], [len(sizes) - 1], tensors=[Tensor("int8", (size,)) for size in sizes], steps=steps)


@pytest.mark.parametrize("seed", range(20))
def test_a_chain_takes_its_input_and_its_largest_pair(seed):
    sizes = (16 * np.random.default_rng(seed).integers(1, 100, 12)).tolist()
    program = chain(sizes)
    plan(program)
    assert program.arena == sizes[0] + max(a + b for a, b in zip(sizes[1:], sizes[2:], strict=False))


def test_long_tensors_start_on_16_bytes_and_short_ones_on_4():
    program = chain([490, 300, 12, 8, 260, 300])
    plan(program)
    assert all(tensor.offset % (16 if tensor.size >= 256 else 4) == 0 for tensor in program.tensors)
    assert program.arena < 490 + 260 + 300 + 32


def test_in_place_steps_share_memory_but_never_with_an_input():
    program = chain([40] * 6)
    plan(program, in_place=range(5))
    assert [tensor.offset for tensor in program.tensors] == [0, 40, 40, 40, 40, 40] and program.arena == 80


def test_the_spare_memory_is_the_largest_gap():
    program = chain([4, 100, 60, 8, 4])
    plan(program)
    assert [step.spare for step in program.steps] == [(104, 60), None, (12, 92), (12, 148)]


@pytest.mark.parametrize("seed", range(60))
def test_no_step_loses_an_operand(seed):
    """Every byte remembers which tensor last wrote it. Steps also scribble over their spare memory."""
    random = np.random.default_rng(seed)
    program = chain(random.choice([5, 8, 8, 8, 33, 64], 40).tolist())
    for step in program.steps:
        step.a, step.b = (max(step.out - int(random.geometric(0.4)), 0) for _ in "ab")
    first = int(random.integers(1, 20))
    program.loops, program.outputs = [Loop(first, first + 8, 3)], [39, int(random.integers(1, 39))]
    in_place = {index for index in range(39) if random.random() < 0.5}
    plan(program, in_place)
    owners = np.full(program.arena, -1)
    places = [owners[tensor.offset : tensor.offset + tensor.nbytes] for tensor in program.tensors]
    places[0][:] = 0
    for index in program.order():
        step = program.steps[index]
        offset, size = step.spare or (0, 0)
        owners[offset : offset + size] = -1
        if index not in in_place:
            places[step.out][:] = step.out
        assert all((places[operand] == operand).all() for operand in (step.a, step.b))
        places[step.out][:] = step.out
    assert all((places[index] == index).all() for index in (0, *program.outputs))


def mobilenet(blocks):
    """13 blocks have about as many weights, layers and MACs as MLPerf Tiny's vww."""
    graph = RandomGraph(0, "int8")
    graph.fused = lambda: {"fused_activation_function": "RELU"}
    x = graph.model.input((1, 6, 6, 120), "int8", 0.02, 0)
    for _ in range(blocks):
        x = graph.weighted("DEPTHWISE_CONV_2D", x, (1, 3, 3, 120), 3, x.shape, stride_h=1, stride_w=1)
        x = graph.weighted("CONV_2D", x, (120, 1, 1, 120), 0, x.shape, stride_h=1, stride_w=1)
    return graph.model.to_bytes(x)


def small_operators(count):
    graph = RandomGraph(0, "float32")
    x = graph.model.input((1, 8))
    results = [x := graph.model.op("ADD", [graph.model.op("TANH", [x]), x]) for _ in range(count)]
    return graph.model.to_bytes(graph.model.op("CONCATENATION", results[::10], axis=0))


def effort(path, content):
    """Function calls and peak bytes."""
    path.write_bytes(content)
    with cProfile.Profile() as profile:
        convert(path)
    tracemalloc.start()
    convert(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([pstats.Stats(profile).total_calls, peak])


@pytest.mark.slow
@pytest.mark.parametrize(("build", "size"), [(mobilenet, 13), (small_operators, 100)])
def test_ten_times_the_model_takes_about_ten_times_the_work(tmp_path, build, size):
    effort(tmp_path / "model.tflite", build(1))  # Imports
    small, large = (effort(tmp_path / "model.tflite", build(count)) for count in (size, 10 * size))
    assert (large < 12 * small).all(), large / small
