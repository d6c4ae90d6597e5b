"""Models that one range for each tensor would destroy: masked attention, and heads that join boxes with scores."""

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from kernlet_sim.oracle import Oracle
from kernlet_tools.cli import main
from kernlet_tools.convert import convert
from kernlet_tools.errors import KernletError
from kernlet_tools.quantize import floats

from tests.support.onnx_graphs import Net, run

FUTURE = np.triu(np.ones((6, 6), bool), 1)


def calibrated(net, output, folder, samples=None, **options):
    """The conversion, its result on the samples, and ONNX Runtime's."""
    path, samples = net.save(output, folder / "m.onnx"), samples or net.samples(100)
    result = convert(path, calibrate=samples, **options)
    return result, Oracle(result.program).predict(*samples), run(path, samples)[0][:, 0]


def error(got, expected):
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def attention(net, masked):
    x = net.input(1, 6, 8)
    queries, keys = (net.MatMul(x, net.weights(8, 8)) for _ in "qk")
    return net.MatMul(net.Softmax(masked(net.MatMul(queries, net.Transpose(keys, perm=[0, 2, 1])))), x)


def padding(n):
    """1 for the keys that count: the first, and others that depend on an input."""
    return n.Max(n.Cast(n.Greater(n.input(1, 1, 6), 0.0), to=1), np.eye(6)[0])


MASKS = {
    **{
        f"add {low}": lambda n, x, low=low: n.Add(x, np.where(FUTURE, low, 0)) for low in (-1e4, -1e9, -3.4e38, -np.inf)
    },
    **{f"fill {low}": lambda n, x, low=low: n.Where(FUTURE, low, x) for low in (-1e9, -np.inf)},
    "subtract": lambda n, x: n.Sub(x, FUTURE * 1e9),
    "scaled after": lambda n, x: n.Div(n.Reshape(n.Where(~FUTURE, x, -1e9), [1, -1, 6]), 2.8),
    "with a bias": lambda n, x: n.Add(n.Add(x, np.where(FUTURE, -np.inf, 0)), n.weights(6, 6)),
    "computed": lambda n, x: n.Add(x, n.Mul(n.Sub(1.0, padding(n)), -1e9)),
    "computed fill": lambda n, x: n.Where(n.Equal(padding(n), 0.0), -np.inf, x),
}


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("mask", MASKS)
def test_a_mask_does_not_set_the_scale(mask, dtype, tmp_path):
    net = Net()
    result, got, expected = calibrated(net, attention(net, lambda x: MASKS[mask](net, x)), tmp_path, activations=dtype)
    assert error(got, expected) < (0.06 if dtype == "int8" else 0.02) and not result.report.warnings
    if dtype == "int8" and "computed" not in mask:
        assert [step.op for step in result.program.steps if "f32" in step.op] == []


@pytest.mark.parametrize("kind", ["ids", "floats"])
def test_a_padding_mask_is_computed_exactly(kind, tmp_path):
    """Small ids would round to the padding's, and a 1 to a little less."""
    net = Net()
    given = net.input(1, 1, 6, dtype=7 if kind == "ids" else 1)
    kept = net.Cast(net.Not(net.Equal(given, 0)), to=1) if kind == "ids" else given
    y = attention(net, lambda x: net.Add(x, net.Mul(net.Sub(1.0, kept), -1e9)))
    ids = net.random.choice([0, 1, 5, 30000], (100, 1, 1, 6)) + np.eye(6, dtype=int)[0]
    samples = [ids if kind == "ids" else np.float32(ids > 0), net.samples(100)[1]]
    assert error(*calibrated(net, net.Add(y, net.ReduceMean(kept)), tmp_path, samples)[1:]) < 0.06


def test_an_infinite_constant_that_is_no_mask_is_blamed(tmp_path):
    net = Net()
    with pytest.raises(KernletError, match="'Max0_0' has a constant that is NaN or infinite"):
        calibrated(net, net.Max(net.input(1, 2), [-np.inf, 0]), tmp_path)


def head(net, size=640.0):
    x = net.input(1, 6, 8)
    boxes, scores = (net.Sigmoid(net.MatMul(x, net.weights(8, count))) for count in (4, 2))
    return net.Concat(net.Mul(boxes, size), scores, axis=2)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("nested", [False, True])
def test_boxes_and_scores_keep_their_own_scales(nested, dtype, tmp_path):
    net = Net()
    y = net.Reshape(net.Concat(head(net), head(net), axis=1), [1, 12, 6]) if nested else head(net)
    result, got, expected = calibrated(net, y, tmp_path, activations=dtype)
    assert max(error(got[..., part], expected[..., part]) for part in (slice(4), slice(4, 6))) < 0.02
    assert not result.report.warnings and not any("f32" in step.op for step in result.program.steps)


def test_a_joined_output_is_as_wrong_as_its_worst_part(monkeypatch, tmp_path):
    monkeypatch.setitem(floats._LOPSIDED, "int8", 1e9)
    net = Net()
    assert calibrated(net, head(net), tmp_path)[0].report.outputs[0].error > 0.9


def test_a_join_inside_the_model_is_warned_of(tmp_path):
    net = Net()
    path = net.save(net.MatMul(head(net), net.weights(6, 3)), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", net.samples(100)[0])
    done = CliRunner().invoke(main, ["convert", str(path), "-o", f"{path}.klm", "--calibrate", str(tmp_path / "x.npy")])
    assert "'Sigmoid3_0' is 100% wrong" in done.stderr and "Scale the parts alike" in done.stderr
    net = Net()
    assert not calibrated(net, net.MatMul(head(net, 1.0), net.weights(6, 3)), tmp_path)[0].report.warnings


def test_a_large_error_names_its_layer_and_the_remedy_works(tmp_path):
    net = Net()
    y = net.Sub(net.Add(net.input(1, 8), 300.0 * np.eye(8)[0]), 300.0 * np.eye(8)[0])
    result, _, _ = calibrated(net, y, tmp_path)
    assert result.report.warnings == ["The error is large, and grows the most at 'Sub1_0': try --activations int16."]
    assert result.report.warnings[0] in result.report.to_json()["notes"]
    assert error(*calibrated(net, y, tmp_path, activations="int16")[1:]) < 0.02


def test_ids_and_indices_stay_whole_numbers(tmp_path):
    net = Net()
    embedded = net.Gather(net.weights(1000, 8), net.input(1, 5, dtype=onnx.TensorProto.INT64))
    y = net.ArgMax(net.MatMul(embedded, net.weights(8, 4)), axis=2, keepdims=0)
    ids = net.random.integers(1000, size=(100, 1, 5))
    result, got, expected = calibrated(net, y, tmp_path, [ids])
    assert [step.op for step in result.program.steps] == ["gather", "conv_i8", "top_k"]
    assert len(result.program.steps[0].data) == 8000 and result.program.arena < 1000
    assert result.report.outputs[0].error == np.mean(got != expected) < 0.05


@pytest.mark.parametrize("squash", ["Softmax", "Sigmoid"])
def test_sure_scores_are_ranked_before_they_are_squashed(squash, tmp_path):
    """In int8, the second and third probabilities would be 0 alike, and the largest sigmoids 1."""
    net = Net()
    scores = net.Reshape(getattr(net, squash)(net.input(1, 1, 8)), [1, 8])
    samples = [np.float32([net.random.permutation(8) * 2 for _ in range(50)]).reshape(-1, 1, 1, 8)]
    samples[0] *= 2 if squash == "Softmax" else 1
    result, got, expected = calibrated(net, net.TopK(scores, [3], outputs=2)[1], tmp_path, samples)
    assert (got == expected).all() and not result.warnings


def test_a_softmax_across_the_ranked_axis_is_not_passed_over(tmp_path):
    net = Net()
    _, got, expected = calibrated(net, net.ArgMax(net.Softmax(net.input(1, 4, 3)), axis=1), tmp_path)
    assert np.mean(got == expected) > 0.95


@pytest.mark.parametrize("picks, warning", [(True, "of the indices that 'ArgMax"), (False, "change their class")])
def test_near_ties_are_warned_of(picks, warning, tmp_path):
    net = Net()
    x = net.input(1, 8)
    y = net.Gather(net.weights(8, 1) + 9, net.ArgMax(x, axis=1)) if picks else net.Relu(x)
    (found,) = calibrated(net, y, tmp_path, [net.samples(100)[0] + 100])[0].warnings
    assert warning in found
