"""Which plan `convert` takes, and what it says when none fits."""

import cProfile
import pstats
import re
import shlex
from dataclasses import replace

import numpy as np
import pytest
from kernlet_sim import boards
from kernlet_sim.klm.program import Program
from kernlet_sim.oracle import Oracle
from kernlet_tools import advice, planning
from kernlet_tools.convert import convert
from kernlet_tools.device import estimate
from kernlet_tools.device.verify import random_inputs
from kernlet_tools.errors import KernletError

from tests.support.commands import kernlet, refusal, report
from tests.support.graphs import converted
from tests.support.image_graphs import ImageGraph, small_cnn
from tests.support.tflite_writer import Model

PICO, ESP32 = boards.known()["rpi_pico"], boards.known()["esp32"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("plans") / "cnn.tflite"
    path.write_bytes(small_cnn(size=96))
    return path


@pytest.fixture(scope="module")
def whole(source):
    return convert(source, ram=1 << 30).program


def heap(program):
    return estimate.ram(program, PICO).streamed


def calls(program):
    return sum(len(chain.calls) for chain in program.chains)


def assert_same(program, whole):
    (x,) = random_inputs(whole, 2)
    np.testing.assert_array_equal(Oracle(Program.from_bytes(program.to_bytes())).invoke(x), Oracle(whole).invoke(x))


def test_the_default_holds_little_but_the_input_and_stores_the_weights_once(source, whole):
    program = convert(source).program
    assert not whole.chains and whole.arena > 160_000 and program.arena < 96 * 96 * 3 + 14_000
    assert [step.data for step in program.steps if step.data][:3] == [step.data for step in whole.steps][:3]
    assert program.macs == whole.macs
    assert_same(program, whole)


def test_a_model_that_would_gain_little_stays_layer_by_layer(digits, tmp_path):
    assert not Program.read(digits).chains and not converted(small_cnn(size=20), tmp_path).chains


def test_more_ram_buys_fewer_calls_and_every_bound_is_kept(source, whole):
    bounds = np.linspace(heap(convert(source).program), heap(whole), 4).astype(int).tolist()
    programs = [convert(source, ram=bound).program for bound in bounds]
    assert all(heap(program) <= bound for program, bound in zip(programs, bounds, strict=True))
    assert calls(programs[0]) > calls(programs[-2]) > calls(programs[-1]) == 0


def test_the_refusal_gives_the_least_that_fits_and_the_tensors_that_set_it(source, tmp_path):
    out = tmp_path / "model.klm"
    message = " ".join(refusal("convert", source, "--ram", 30_000, "-o", out).split())
    assert "the input 'image' [1, 96, 96, 3] (27,648 bytes)" in message and "--stream-input" in message
    assert not out.exists()
    least = int(re.search(r"the least is ([\d,]+)", message)[1].replace(",", ""))
    assert f"{least:,}" in refusal("convert", source, "--ram", least - 1, "-o", out)
    kernlet("convert", source, "--ram", least, "-o", out)
    assert heap(Program.read(out)) == least
    kernlet("convert", source, "--ram", least - 20_000, "--stream-input", "-o", out)


def test_a_board_bounds_the_heap_and_its_largest_block(source, whole, monkeypatch):
    monkeypatch.setitem(boards.known(), "roomy", replace(ESP32, heap_bytes=500_000, largest_block=100_000))
    program = convert(source, board="roomy").program
    assert estimate.ram(whole, ESP32).largest > 100_000 >= estimate.ram(program, ESP32).largest
    assert_same(program, whole)
    monkeypatch.setitem(boards.known(), "roomy", replace(ESP32, heap_bytes=50_000, largest_block=20_000))
    with pytest.raises(KernletError, match="largest block of 20,000 .*27,648 in one piece"):
        convert(source, board="roomy")


@pytest.mark.parametrize("first", [{}, {"ram": 1 << 30}, {"stream_input": True}], ids=str)
def test_a_stored_model_is_planned_again(source, whole, tmp_path, first):
    path = tmp_path / "stored.klm"
    path.write_bytes(convert(source, labels=list("abcd"), **first).program.to_bytes())
    for options in {}, {"ram": 1 << 30}, {"stream_input": True}:
        program, direct = convert(path, **options).program, convert(source, **options).program
        assert program.labels == list("abcd") and program.streams_input == ("stream_input" in options)
        assert heap(program) == pytest.approx(heap(direct), rel=0.05)
        assert_same(program, whole)


def test_a_chained_float_model_can_be_quantised(tmp_path):
    chained = converted(small_cnn("float32", 32), tmp_path, stream_input=True)
    (tmp_path / "float.klm").write_bytes(chained.to_bytes())
    (x,) = random_inputs(chained, 8)
    quantised = convert(tmp_path / "float.klm", calibrate=x).program
    assert len(chained.chains[0].calls) > 8 and "conv_i8" in {step.op for step in quantised.steps}
    expected = Oracle(chained).predict(x)
    np.testing.assert_allclose(Oracle(quantised).predict(x), expected, atol=0.05 * np.abs(expected).max())


def test_the_advice_is_a_command_that_works(whole, tmp_path):
    path = tmp_path / "my model.klm"
    path.write_bytes(whole.to_bytes())
    for free, streams in (120_000, False), (heap(convert(path).program) - 15_000, True):
        _, *words = shlex.split(advice.command_to_fit(path, PICO, free))
        kernlet(*words)
        program = Program.read(words[-1])
        assert heap(program) <= free and program.streams_input == streams
    assert advice.command_to_fit(path, PICO, 5000) is None


def test_a_streamed_model_runs_and_is_timed_like_any_other(tmp_path):
    path = tmp_path / "streamed.klm"
    path.write_bytes(converted(small_cnn(size=12), tmp_path, stream_input=True).to_bytes())
    np.save(tmp_path / "x.npy", np.random.default_rng(0).uniform(-2, 2, (2, 12, 12, 3)))
    results = [report("run", path, tmp_path / "x.npy", "--on", target) for target in ("numpy", "sim")]
    assert results[0] | {"target": "sim"} == results[1]
    assert report("verify", path)["ok"] and report("bench", path, "--on", "sim")["layers"]


def test_any_single_input_can_be_streamed_but_not_two_or_an_output(tmp_path):
    model = Model()
    a, b = model.input((1, 8)), model.input((1, 8))
    with pytest.raises(KernletError, match="one input, and this has 2"):
        converted(model.to_bytes(model.op("ADD", [a, b])), tmp_path, stream_input=True)
    model = Model()
    x = model.input((1, 8))
    streamed = converted(model.to_bytes(model.op("SOFTMAX", [x], beta=1)), tmp_path, stream_input=True)
    assert streamed.streams_input and Oracle(streamed).predict(np.zeros((1, 8))).tolist() == [[0.125] * 8]


def residual_blocks(count):
    graph = ImageGraph(0, "int8")
    graph.quantisation = lambda span: (0.02, 0)
    x = graph.model.input((1, 40, 24, 48), "int8", 0.02, 0)
    for _ in range(count):
        x = graph.model.op("ADD", [x, graph.layer(graph.layer(x, (3, 3), 48, depthwise=True), (1, 1), 48)])
    return graph.model.to_bytes(x)


@pytest.mark.slow
def test_planning_500_layers_takes_a_few_million_calls(tmp_path):
    program = converted(residual_blocks(167), tmp_path, ram=1 << 30)
    with cProfile.Profile() as profile:
        assert planning.choose(program).chains
    assert pstats.Stats(profile).total_calls < 8_000_000
