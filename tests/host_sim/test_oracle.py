"""The numpy route for data sets, and the known-answer case that it gives each model."""

import ast
import contextlib
import io

import kernlet
import numpy as np
import onnx
import pytest
from kernlet_sim import oracle
from kernlet_sim.klm.program import Program
from kernlet_sim.oracle import Oracle
from kernlet_tools import known_answer
from kernlet_tools.convert import convert

from tests.support.graphs import converted
from tests.support.onnx_graphs import Net
from tests.support.tflite_writer import Model


@pytest.fixture
def program(tmp_path):
    """Its first class wins by so much that the softmax is saturated for every input."""
    model, weights = Model(), np.random.default_rng(0).integers(-50, 50, (3, 100), np.int8)
    layer = [
        model.input((1, 100), "int8", 0.01, -3),
        model.constant(weights, 0.01),
        model.constant([10**6, 0, 0], 1e-4),
    ]
    logits = model.op("FULLY_CONNECTED", layer, (1, 3), 0.5, -90)
    y = model.op("SOFTMAX", [logits], None, 1 / 256, -128, beta=1)
    result = converted(model.to_bytes(model.op("DEQUANTIZE", [y], dtype="float32")), tmp_path)
    (tmp_path / "model.klm").write_bytes(result.to_bytes())
    return result


def test_predict_gives_what_a_model_does(tmp_path, program):
    program.outputs = [program.steps[0].out]
    (tmp_path / "model.klm").write_bytes(program.to_bytes())
    batch = np.random.default_rng(1).uniform(-1.5, 1.5, (5, 100))
    with kernlet.load(tmp_path / "model.klm") as model:
        expected = [model.predict(x).tolist()[0] for x in batch]
    assert len({tuple(row) for row in expected}) == 5
    assert Oracle(tmp_path / "model.klm").predict(batch).tolist() == expected


def test_the_hook_sees_every_step_of_every_sample(program, monkeypatch):
    batch, whole, parts = np.random.default_rng(1).integers(-128, 128, (7, 1, 100), np.int8), [], []
    Oracle(program).invoke(batch, after=lambda index, out: whole.append(out.copy()))
    monkeypatch.setattr(oracle, "_BYTES_AT_ONCE", 3 * program.arena)
    Oracle(program).invoke(batch, after=lambda index, out: parts.append((index, out.copy())))
    assert [index for index, _ in parts] == [0, 1, 2] * 3 and whole[0].shape == (7, 1, 3)
    np.testing.assert_array_equal(np.concatenate([out for _, out in parts[::3]]), whole[0])


@pytest.mark.parametrize(
    ("method", "arguments", "error", "cause"),
    [
        ("invoke", [np.zeros((2, 100))], TypeError, "got float64, but the model takes int8"),
        ("invoke", [np.zeros((100, 2), np.int8)], ValueError, r"got shape \(100, 2\).*\(1, 100\)"),
        ("predict", [np.zeros(100)], ValueError, r"got shape \(100,\)"),
        ("predict", [np.full((1, 100), np.nan)], ValueError, "NaN"),
        ("predict", [], TypeError, "takes 1 inputs, not 0"),
    ],
)
def test_wrong_inputs(program, method, arguments, error, cause):
    with pytest.raises(error, match=cause):
        getattr(Oracle(program), method)(*arguments)


@pytest.mark.parametrize("wrong", [2.7, 2**32 + 5, np.nan])
def test_an_id_that_int32_cannot_hold_is_refused(wrong, tmp_path):
    net = Net()
    path = net.save(net.Add(net.input(1, 3, dtype=onnx.TensorProto.INT64), 1), tmp_path / "model.onnx")
    ids = Oracle(convert(path).program)
    assert ids.predict([[1.0, -2, 3]]).tolist() == [[2, -1, 4]]
    with pytest.raises(ValueError, match=f"hold {wrong}"):
        ids.predict([[1, wrong, 3]])


def printed_by(script):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        exec(script, {})
    return ast.literal_eval(text.getvalue().splitlines()[-1])


def test_the_known_answer_shows_a_fault_that_a_saturated_softmax_hides(tmp_path, program):
    case = known_answer.read(program)
    found = printed_by(case.script(str(tmp_path / "model.klm")))
    assert found == case.on_oracle() and case.differences(found) == []
    records = program.steps[0].records().copy()
    records[1, 12:] = records[2, 12:]
    program.steps[0].data = records.tobytes()
    (tmp_path / "model.klm").write_bytes(program.to_bytes())
    (line,) = case.differences(printed_by(case.script(str(tmp_path / "model.klm"))))
    assert line.startswith("an inner tensor has ") and "at index 1" in line


def test_a_missing_or_damaged_known_answer(program):
    tag, fields, data = program.extras.pop()
    assert known_answer.read(Program.from_bytes(program.to_bytes())) is None
    for damaged in (
        (fields, data[:-1]),
        (fields | {"tensors": [99]}, data),
        ({}, data),
        (fields | {"tensors": []}, data),
    ):
        program.extras = [(tag, *damaged)]
        with pytest.raises(ValueError, match="known-answer case is damaged"):
            known_answer.read(program)
