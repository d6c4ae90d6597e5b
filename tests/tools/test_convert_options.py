"""--input-shape, --softmax and --until, and the advice that refusals give."""

import numpy as np
import onnx
import pytest
from kernlet_sim.oracle import Oracle
from kernlet_tools.convert import convert
from kernlet_tools.errors import KernletError
from scipy.special import softmax

from tests.support.graphs import converted
from tests.support.onnx_graphs import Net, run, to_qdq
from tests.support.tflite_writer import Model


def shapes(program):
    return [program.tensors[index].shape for index in (*program.inputs, *program.outputs)]


@pytest.fixture
def two_inputs(tmp_path):
    net = Net()
    return net.save(net.Concat(net.input("n", "time", 3), net.input("n", 2, 3), axis=1), tmp_path / "m.onnx")


@pytest.mark.parametrize("given", ["x0=1x5x3", ["1x5x3", "1,2,3"], ["x1=1x2x3", "x0=1X5X3"]])
def test_input_shapes_go_by_position_or_by_name(given, two_inputs):
    assert shapes(convert(two_inputs, input_shape=given).program) == [(1, 5, 3), (1, 2, 3), (1, 7, 3)]


@pytest.mark.parametrize(
    "given, message",
    [
        ([], r"'x0' has no fixed size along axis 1: give --input-shape x0=1x\?x3"),
        (["1x5x3"], "once for each input.*'x0', 'x1'"),
        (["y=1x5x3"], "the model has 'x0', 'x1'"),
        (["x0=1x5x3", "x0=1x6x3"], "once for each input"),
        (["x0=5x3"], r"has the shape \?x\?x3"),
        (["x0=1x5x4"], "change only those marked"),
        (["x0=1x0x3"], "give positive sizes"),
        (["x0=1x99999999999x3"], "elements in a tensor"),
    ],
)
def test_wrong_input_shapes(given, message, two_inputs):
    with pytest.raises(KernletError, match=message):
        convert(two_inputs, input_shape=given)


def test_a_named_batch_need_not_come_first(tmp_path):
    net = Net()
    path = net.save(net.Abs(net.input("time", "batch", 3)), tmp_path / "m.onnx")
    with pytest.raises(KernletError, match=r"along axis 0: give --input-shape \?x1x3"):
        convert(path)
    assert shapes(convert(path, input_shape="4x1x3").program)[0] == (4, 1, 3)


@pytest.mark.parametrize("how", ["float", "calibrated", "qdq"])
@pytest.mark.parametrize("image", [False, True])
def test_softmax_gives_the_probabilities_of_the_classes(image, how, tmp_path):
    net = Net()
    y = net.Conv(net.input(1, 2, 3, 4), net.weights(5, 2, 2, 2))
    path, samples = net.save(y if image else net.Flatten(net.GlobalMaxPool(y)), tmp_path / "m.onnx"), net.samples(30)
    path = to_qdq(path, samples) if how == "qdq" else path
    program = convert(path, softmax=True, calibrate=samples if how == "calibrated" else None).program
    expected = softmax(run(path, samples)[0][:, 0], 1)
    np.testing.assert_allclose(Oracle(program).predict(*samples), expected, 0, 1e-5 if how == "float" else 0.03)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_softmax_keeps_a_quantised_outputs_dtype(dtype, tmp_path):
    model, scale = Model(), 0.001 if dtype == "int16" else 0.05
    y = model.op(
        "QUANTIZE", [model.input((1, 6), "float32")], scale=scale, zero_point=120 * (dtype == "uint8"), dtype=dtype
    )
    program, x = converted(model.to_bytes(y), tmp_path, softmax=True), np.random.default_rng(0).uniform(-3, 3, (9, 6))
    assert program.tensors[program.outputs[0]].dtype == dtype
    np.testing.assert_allclose(Oracle(program).predict(x), softmax(x, 1), 0, 0.02)


@pytest.mark.parametrize(
    "build, options, message",
    [
        (lambda n, x: n.Softmax(x), {}, "this model has one"),
        (lambda n, x: n.Softmax(x), {"logits": True}, "leave one of them out"),
        (lambda n, x: n.ReduceSum(x), {}, "several classes"),
        (lambda n, x: n.TopK(x, [2], outputs=2)[1], {}, "is int32"),
        (lambda n, x: [n.Abs(x), n.Neg(x)], {}, "this one has 2: .*--until"),
    ],
)
def test_where_a_softmax_makes_no_sense(build, options, message, tmp_path):
    net = Net()
    with pytest.raises(KernletError, match=message):
        convert(net.save(build(net, net.input(1, 4)), tmp_path / "m.onnx"), softmax=True, **options)


def test_until_chooses_the_output_for_a_softmax(tmp_path):
    net = Net()
    x = net.input(1, 4)
    program = convert(net.save([net.Abs(x), net.Neg(x)], tmp_path / "m.onnx"), softmax=True, until="Neg1_0").program
    np.testing.assert_allclose(Oracle(program).predict([[1, 2, 3, 4]]), softmax([[-1, -2, -3, -4]]), 1e-5)


@pytest.mark.parametrize(
    "tail",
    [
        lambda n, x: n.Hardmax(x),
        lambda n, x: n.Mine(x, domain="com.example"),
        lambda n, x: n.Dropout(x, 0.5, True),
        lambda n, x: n.Add(x, n.Sin(n.Tanh(x))),
    ],
)
def test_what_comes_after_a_cut_does_not_matter(tail, tmp_path):
    net = Net()
    features = net.Relu(net.MatMul(net.input(1, 8), net.weights(8, 4)))
    head, path, samples = net.save(features, tmp_path / "head.onnx"), tmp_path / "m.onnx", net.samples(3)
    onnx.save(net.model(last := net.Neg(tail(net, features))), path)
    got = Oracle(convert(path, until=features).program).invoke(*samples)
    np.testing.assert_allclose(got, run(head, samples), 0, 1e-5)
    for until, message in (None, "kernlet (lacks|cannot)"), (last, f"layers before it are .*{features}"):
        with pytest.raises(KernletError, match=message):
            convert(path, until=until)
