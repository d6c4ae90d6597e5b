import numpy as np
import pytest
from kernlet_sim import oracles
from kernlet_sim.klm.program import Program
from kernlet_tools import known_answer
from kernlet_tools.convert import convert
from kernlet_tools.device.compiling import Compiler

from tests.support.boards import require_emulator
from tests.support.commands import DEMO, kernlet, refusal, report


def test_the_simulator_agrees_on_given_samples_and_random_ones(digits, tmp_path):
    (tmp_path / "two.csv").write_text("".join((DEMO / "digits.csv").read_text().splitlines(keepends=True)[:3]))
    assert report("verify", digits, tmp_path / "two.csv")["cases"] == 2
    assert "agrees with the oracle on all 5 layers, for 3 sample" in kernlet("verify", digits, "--cases", 3)


def test_a_wrong_kernel_on_a_board_is_named(digits, monkeypatch):
    require_emulator("esp32")
    module = Compiler.module

    def with_an_idle_pool(compiler, source):
        idle = source.stem == "max_pool_i8"
        return compiler.bytecode("def run(*arguments): pass", "pool") if idle else module(compiler, source)

    monkeypatch.setattr(Compiler, "module", with_an_idle_pool)
    message = refusal("verify", digits, "--on", "esp32", "--kernels", "viper")
    assert "layer 1 (max_pool_i8 'pool') is the first to differ" in message


@pytest.mark.parametrize(("error", "found"), [(1e-6, False), (1e-2, True)])
def test_floats_may_differ_by_rounding_only(tmp_path, monkeypatch, error, found):
    program = convert(DEMO / "digits_float.tflite").program
    program.extras = []
    (tmp_path / "float.klm").write_bytes(program.to_bytes())
    dense = oracles.table()["dense_f32"]
    monkeypatch.setitem(oracles.table(), "dense_f32", lambda *operands: dense(*operands) + error)
    if found:
        assert "layer 3 (dense_f32 'dense')" in refusal("verify", tmp_path / "float.klm")
    else:
        assert report("verify", tmp_path / "float.klm")["ok"]


def test_changed_weights_fail_the_known_answer_on_numpy(digits, tmp_path):
    program = Program.read(digits)
    record = program.steps[3].record
    program.steps[3].data = program.steps[3].data[record:] + program.steps[3].data[:record]
    (tmp_path / "changed.klm").write_bytes(program.to_bytes())
    assert "does not give its own known answer" in refusal("verify", tmp_path / "changed.klm", "--on", "numpy")


def test_the_known_answer_looks_up_many_rows_of_a_table(corpus):
    program = convert(corpus / "hard/asked/embedding_int8/model.tflite").program
    entries = next(step.named["count"] for step in program.steps if step.op == "gather")
    ids = np.frombuffer(known_answer.read(program).patterns[0], np.int32)
    assert len({*ids}) > 2 and {*ids} <= {*range(entries)}


@pytest.mark.slow
def test_every_exported_model_verifies_on_a_board(corpus, tmp_path):
    """They have loops, state, several outputs, and tensors that are written a part at a time."""
    require_emulator("esp32_c3")
    sources = [path for path in sorted(corpus.glob("exports/*/model.*")) if path.suffix != ".data"]
    assert sources
    for source in sources:
        (tmp_path / "model.klm").write_bytes(convert(source).program.to_bytes())
        assert report("verify", tmp_path / "model.klm", "--on", "esp32_c3")["ok"], source
