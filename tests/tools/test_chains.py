"""Plans by rows give what the layer-by-layer plan does, and a plan that would not is refused."""

import ast
import io
import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from kernlet_sim import oracles
from kernlet_sim.klm.program import Chain, Program
from kernlet_sim.klm.reach import RUNNING
from kernlet_sim.oracle import Oracle
from kernlet_tools import planning
from kernlet_tools.device.verify import random_inputs
from kernlet_tools.planning import assembly
from kernlet_tools.planning.search import Segment

from tests.support.boards import BOARDS, session
from tests.support.commands import refusal, report
from tests.support.graphs import converted, samples
from tests.support.image_graphs import ImageGraph, randomly_chained, small_cnn

KINDS = ("int8", "float32", "int8", "int16")
RUN = """
import io, kernlet, micropython

def run(path, resident, raw, streamed):
    with kernlet.load(path, resident) as model:
        source = io.BytesIO(raw) if streamed else None
        if not streamed:
            model.inputs[0].data[:] = raw
        micropython.heap_lock()
        model.invoke(source)
        micropython.heap_unlock()
        assert streamed or bytes(model.inputs[0].data) == raw
        return [bytes(output.data) for output in model.outputs]
"""


def layered(seed, folder, largest=1500):
    kind = KINDS[seed % 4]
    graph = ImageGraph(seed, "int8" if kind == "int8" else "float32")
    content = graph.grow_image(2 + seed % 7, largest)
    options = {"calibrate": samples(graph.model, graph.random, 3)[0], "activations": kind} if kind == "int16" else {}
    return planning.layer_by_layer(converted(content, folder, **options))


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """(a chained program, a raw input, the layer-by-layer oracle's outputs)"""
    folder, found = tmp_path_factory.mktemp("chains"), []
    for seed in *range(25), 39, 57:
        plain = layered(seed, folder, 500)
        (x,) = random_inputs(plain, 1)
        found.append((randomly_chained(plain, np.random.default_rng(seed), seed % 3 == 0), x, Oracle(plain).invoke(x)))
    return found


def one_chain(dtype, end, folder):
    plain = planning.layer_by_layer(converted(small_cnn(dtype, 12), folder))
    return assembly.assemble(replace(assembly.unplaced(plain), extras=[]), [Segment(0, end, 1, 0)], [])


def check(outputs, expected, exactly=False):
    for got, wanted in zip(outputs, expected, strict=True):
        slack = 0 if exactly or wanted.dtype.kind != "f" else 1e-4 * max(1, np.abs(wanted).max())
        np.testing.assert_allclose(np.frombuffer(got, wanted.dtype), wanted.ravel(), rtol=0, atol=slack)


def on_simulator(program, x, path, resident=False):
    path.write_bytes(program.to_bytes())
    exec(RUN, names := {})
    return names["run"](str(path), resident, x.tobytes(), program.streams_input)


def test_the_cases_have_every_kind_of_chain(cases):
    chains = [(program, chain) for program, _, _ in cases for chain in program.chains]
    steps = [step for program, chain in chains for step in program.steps[chain.first : chain.end]]
    wanted = "read_rows copy add_i8 binary_i16 binary_f32 lookup_8 max_pool_i8 pool_i16 depthwise_i8 conv_i16 conv_f32"
    assert {step.op for step in steps} >= {*wanted.split(), *RUNNING}
    assert any(step.op == "copy" and step.serial for step in steps)
    assert any(chain.calls[0].first_row for _, chain in chains), "none goes backwards"


@pytest.mark.parametrize("first_seed", range(100, 200, 20))
def test_numpy_agrees_on_any_chains_and_on_undoing_them(first_seed, tmp_path):
    """Reading the file follows every call, so this tests the calls too."""
    for seed in range(first_seed, first_seed + 20):
        plain = layered(seed, tmp_path)
        (x,) = random_inputs(plain, 2)
        chained = randomly_chained(plain, np.random.default_rng(seed), seed % 3 == 0)
        exactly = not any(step.op in RUNNING for step in chained.steps)  # A float sum has no fixed order.
        plans = planning.Plans(plain, seed % 5 == 0)
        for program in chained, planning.layer_by_layer(chained), *map(plans.program, plans.sketches):
            outputs = Oracle(Program.from_bytes(program.to_bytes())).invoke(x)
            check([output.tobytes() for output in outputs], Oracle(plain).invoke(x), exactly)


def test_the_simulator_agrees(cases, tmp_path):
    for number, (program, x, expected) in enumerate(cases):
        check(on_simulator(program, x, tmp_path / "model.klm", number % 2 == 0), expected)


@pytest.mark.parametrize("board", BOARDS)
def test_a_board_agrees_and_allocates_nothing(cases, board):
    files = {f"{number}.klm": program.to_bytes() for number, (program, _, _) in enumerate(cases)}
    with session(board, files) as connection:
        connection.run(RUN)
        for number, (program, x, expected) in enumerate(cases):
            arguments = f"{number}.klm", number % 2 == 1, x.tobytes(), program.streams_input
            check(ast.literal_eval(connection.run(f"print(run{arguments!r})")), expected)


def test_a_changed_plan_is_refused_or_still_right(cases, tmp_path):
    random, refused = np.random.default_rng(0), 0
    for program, x, expected in [case for case in cases if case[0].chains] * 6:
        chain = program.chains[place := random.integers(len(program.chains))]
        calls, tensors, at = list(chain.calls), list(program.tensors), random.integers(len(chain.calls))
        index = program.steps[chain.first + calls[at].step].out
        change = random.choice(["out_shift", "a_shift", "end_row", "drop", "delay", "held"])
        if change == "drop":
            del calls[at]
        elif change == "delay":
            calls.insert(at + 3, calls.pop(at))
        elif change == "held":
            tensors[index] = replace(tensors[index], held=tensors[index].room - 4)
        else:
            calls[at] = calls[at]._replace(**{change: getattr(calls[at], change) + int(random.choice([-4, 4]))})
        chains = [*program.chains[:place], Chain(chain.first, chain.end, calls), *program.chains[place + 1 :]]
        try:
            changed = Program.from_bytes(replace(program, chains=chains, tensors=tensors).to_bytes())
        except ValueError as error:
            assert "the file is damaged" in str(error)
            refused += 1
        else:
            check(on_simulator(changed, x, tmp_path / "model.klm"), expected)
    assert refused > 100


def test_buffers_that_overlap_while_both_are_busy_are_refused(tmp_path):
    program = one_chain("int8", 3, tmp_path)
    step = program.steps[1]
    program.tensors[step.out].offset = program.tensors[step.a].offset
    with pytest.raises(ValueError, match="overwrites what it reads|rows that are lost"):
        Program.from_bytes(program.to_bytes())


def test_verify_follows_a_chain(cases, tmp_path):
    for program, _, _ in cases[:8]:
        (tmp_path / "model.klm").write_bytes(program.to_bytes())
        assert report("verify", tmp_path / "model.klm")["ok"]


@pytest.mark.parametrize(("dtype", "op"), [("int8", "depthwise_i8"), ("float32", "depthwise_f32")])
def test_verify_names_a_wrong_layer_inside_a_chain(tmp_path, monkeypatch, dtype, op):
    (tmp_path / "model.klm").write_bytes(one_chain(dtype, 3, tmp_path).to_bytes())
    right = oracles.table()[op]

    def wrong_in_one_place(*operands):
        result = right(*operands).reshape(6, 6, 12)
        result[4, 1, 7] += 1 if result[4, 1, 7] < 100 else -1
        return result

    monkeypatch.setitem(oracles.table(), op, wrong_in_one_place)
    message = " ".join(refusal("verify", tmp_path / "model.klm").split())
    assert f"layer 1 ({op}" in message and "in 1 of 432 values: [0, 4, 1, 7]" in message


def test_the_first_release_refuses_a_chained_plan_by_name(tmp_path):
    command = ["git", "archive", "919a59a", "upy", "host_sim"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip("the first release is not in this checkout's history")
    tarfile.open(fileobj=io.BytesIO(archive.stdout)).extractall(tmp_path, filter="data")
    for end, tag in (2, "ROWS"), (1, "BAND"):
        (tmp_path / "model.klm").write_bytes(one_chain("int8", end, tmp_path).to_bytes())
        script = "import sys; sys.path[:0] = 'upy', 'host_sim'; import kernlet; kernlet.load('model.klm')"
        done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
        assert f"lacks the chunk '{tag}': update kernlet" in done.stderr
