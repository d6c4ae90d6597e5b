"""--calibrate, --weights and --activations."""

import io
import json
from importlib.resources import files

import kernlet
import numpy as np
import pytest
from kernlet import nn
from kernlet_sim.klm import packing, validation
from kernlet_sim.oracle import Oracle
from kernlet_tools.convert import convert
from kernlet_tools.errors import KernletError
from rich.console import Console

from tests.support.networks import digits, to_array, to_tensor
from tests.support.onnx_graphs import Net, random_network, recurrent_network
from tests.support.tflite_writer import Model

DEMO = files("kernlet_tools") / "demo"
DIGITS = DEMO / "digits_float.tflite"
PRECISIONS = {
    "int8": {},
    "int4": {"weights": "int4"},
    "int16": {"activations": "int16"},
    "int4 and int16": {"weights": "int4", "activations": "int16"},
}


def images():
    return digits()[0].reshape(-1, 8, 8, 1).astype(np.float32)


def error(got, expected):
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def quantised_error(path, samples, stream=False, **options):
    conversion = convert(path, calibrate=samples, **options)
    validation.check(conversion.program)
    got, expected = (Oracle(each.program).predict(*samples, stream=stream) for each in (conversion, convert(path)))
    assert conversion.report.outputs[0].error == pytest.approx(error(got, expected), rel=1e-2, abs=1e-6)
    assert not [step.op for step in conversion.program.steps if step.op.endswith("_f32")]
    return error(got, expected)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_the_digits_lose_under_a_point(precision):
    conversions = convert(DIGITS), convert(DIGITS, calibrate=images()[:200], **PRECISIONS[precision])
    before, after = (np.mean(Oracle(each.program).predict(images()).argmax(1) == digits()[1]) for each in conversions)
    assert len(images()) > 1000 and before > 0.98 and after > before - 0.01


@pytest.mark.parametrize("name", ["mnist_mlp_f32", "mnist_cnn_f32"])
def test_mnist_as_int8_and_int4(corpus, name):
    folder, sizes = corpus / "public" / name, {}
    cases = np.load(folder / "cases.npz")
    for weights in ("int8", "int4"):
        program = convert(folder / "model.tflite", calibrate=folder / "cases.npz", weights=weights).program
        assert Oracle(program).predict(cases["inputs"][:10]).argmax(1).tolist() == list(range(10))
        assert {step.op for step in program.steps if step.channels} <= {"conv_i8", "dense_i8"}
        sizes[weights] = len(program.to_bytes())
    assert sizes["int4"] <= 0.6 * sizes["int8"]


@pytest.mark.parametrize("seed", range(16))
def test_random_graphs_stay_near_their_float_selves(seed, tmp_path):
    net, output = random_network(seed)
    path, samples = net.save(output, tmp_path / "model.onnx"), net.samples(40)
    assert quantised_error(path, samples) < 0.06
    assert quantised_error(path, samples, activations="int16") < 0.015
    assert quantised_error(path, samples, weights="int4") < 0.2


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_loops(kind, tmp_path):
    net, output = recurrent_network(kind)
    path, samples = net.save(output, tmp_path / "model.onnx"), net.samples(40)
    assert quantised_error(path, samples) < 0.05
    assert quantised_error(path, samples, activations="int16") < 0.015
    assert convert(path, calibrate=samples, weights="int4").program.loops


@pytest.mark.parametrize(
    "name", ["lstm_f32", "gru_f32", "conv1d_imu_f32", "squeeze_excite_f32", "cnn_dynamic_range", "cnn_float16"]
)
def test_exports(corpus, name):
    folder = corpus / "exports" / name
    samples = [np.load(folder / "cases.npz")["inputs"]]
    assert quantised_error(folder / "model.tflite", samples) < 0.06
    assert quantised_error(folder / "model.tflite", samples, activations="int16") < 0.015


def streaming_lstm(path):
    random, model = np.random.default_rng(0), Model()
    x = model.input((1, 1, 4))
    weights = [random.normal(0, 0.5, (6, width)).astype("f") for width in (4, 6) for _ in range(4)]
    states = [model.tensor((1, 6), "float32", variable=True) for _ in "hc"]
    inputs = [x, *weights, *[None] * 3, *np.ones((4, 6), "f"), None, None, *states, *[None] * 4]
    path.write_bytes(
        model.to_bytes(model.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, (1, 1, 6), fused_activation_function="TANH"))
    )
    return path, [random.normal(size=(30, 1, 1, 4)).astype("f")]


def test_the_samples_of_a_model_with_state_are_one_stream(tmp_path):
    path, samples = streaming_lstm(tmp_path / "model.tflite")
    assert quantised_error(path, samples, stream=True) < 0.1
    assert quantised_error(path, samples, stream=True, activations="int16") < 0.015


def test_what_no_integer_kernel_computes_stays_in_floats(tmp_path):
    net = Net()
    x = net.input(1, 8)
    path = net.save(net.LogSoftmax(net.Div(x, net.Add(net.Abs(x), 1.0))), tmp_path / "model.onnx")
    report = convert(path, calibrate=net.samples(50)).report
    assert [layer.op for layer in report.layers if layer.dtype == "float32"] == ["divide", "log_softmax"]
    assert report.outputs[0].dtype == "int8" and report.outputs[0].error < 0.01


@pytest.mark.parametrize("precision", PRECISIONS)
def test_dead_and_tiny_channels_keep_their_biases(precision, tmp_path):
    net = Net()
    weights = net.weights(4, 40) * np.float32([[1], [0], [1e-12], [1e-5]])
    path = net.save(net.Gemm(net.input(1, 40), weights, [0.0, 1.5, -2.0, 1.0], transB=1), tmp_path / "model.onnx")
    samples = net.samples(50)
    got = Oracle(convert(path, calibrate=samples, **PRECISIONS[precision]).program).predict(*samples)
    np.testing.assert_allclose(got[:, 1:], np.tile([1.5, -2, 1], (50, 1)), atol=0.02)


def test_int4_makes_up_for_its_rounding(tmp_path):
    """On inputs that vary together, as real ones do, it beats rounding each weight alone, on unseen samples too."""
    net = Net()
    weights = net.weights(16, 64)
    path = net.save(net.Gemm(net.input(1, 64), weights, transB=1), tmp_path / "model.onnx")
    x = images().reshape(-1, 64)
    program = convert(path, calibrate=x[:300], weights="int4", activations="int16").program
    steps = np.abs(weights).max(1, keepdims=True) / 7
    plain = error(x[300:] @ (np.rint(weights / steps) * steps).T, x[300:] @ weights.T)
    assert error(Oracle(program).predict(x[300:]), x[300:] @ weights.T) < 0.5 * plain


@pytest.mark.parametrize("precision", PRECISIONS)
def test_predict_takes_and_gives_real_numbers(precision, tmp_path):
    program = convert(DIGITS, calibrate=DEMO / "digits.csv", **PRECISIONS[precision]).program
    (tmp_path / "m.klm").write_bytes(program.to_bytes())
    with kernlet.load(str(tmp_path / "m.klm")) as model:
        assert model.inputs[0].dtype == model.outputs[0].dtype == PRECISIONS[precision].get("activations", "int8")
        assert (model.inputs[0].name, model.inputs[0].layout) == ("pixels", "NHWC")
        np.testing.assert_array_equal(
            to_array(model.predict(images()[0].tolist())), Oracle(program).predict(images()[:1])
        )


def test_float16_halves_the_weights():
    whole, half = convert(DIGITS).program, convert(DIGITS, weights="float16").program
    assert sum(len(step.data) for step in half.steps) < 0.51 * sum(len(step.data) for step in whole.steps)
    assert 0 < np.abs(Oracle(half).predict(images()) - Oracle(whole).predict(images())).max() < 0.005


@pytest.mark.parametrize("record", [16, 20, 24, 28, 140])
@pytest.mark.parametrize("name", packing.PACKINGS)
def test_the_kernels_expand_what_the_host_packs(name, record):
    if name == "int4":
        records = np.random.default_rng(0).integers(0, 256, (9, record), np.uint8)
        records[:, 12:] &= 0xF0
    elif name == "int8":
        random = np.random.default_rng(0)
        steps, scales = random.integers(-127, 128, (9, record // 4)), random.random((9, 1), np.float32)
        steps[:, 1] = 127
        records = (steps.astype(np.float32) * scales).view(np.uint8)
    else:
        halves = np.arange(0, 65536, 1 if record == 140 else 61, np.uint16).view(np.float16)
        halves = halves[np.isfinite(halves)]
        records = np.resize(halves, (len(halves) * 4 // record + 1, record // 4)).astype(np.float32).view(np.uint8)
    stored, out = packing.pack(name, records), bytearray(records.size)
    assert stored.shape[1] == packing.stored_size(name, record)
    data = stored.tobytes()
    kernlet._kernels.load(f"expand_{name}").run(
        b"", out, data, data, data, 0, stored.shape[1], record, 3, 3 + len(stored)
    )
    assert out == records.tobytes() == packing.expand(name, stored, record).tobytes()


def test_the_report_follows_the_error_through_the_layers():
    report = convert(DIGITS, calibrate=images()[:200], weights="int4").report
    assert [(layer.op, layer.weights) for layer in report.layers] == [
        ("input", None),
        ("conv", "int8"),
        ("max_pool", None),
        ("conv", "int4"),
        ("dense", "int4"),
        ("softmax", None),
    ]
    errors = [layer.error for layer in report.layers]
    assert 0 < errors[0] < errors[1] < errors[3] < 0.1 and errors[-1] == pytest.approx(report.outputs[0].error)
    assert json.loads(json.dumps(report.to_json()))["outputs"][0]["agreement"] > 0.98


def test_the_report_shows_names_as_text(tmp_path):
    net = Net()
    output = net.Relu(net.input(1, 4))
    net.nodes[0].name = "[bold]\x1b[2J[/x]"
    console = Console(file=io.StringIO())
    console.print(convert(net.save(output, tmp_path / "model.onnx"), calibrate=net.samples(5)).report)
    assert "[bold]?[2J[/x]" in console.file.getvalue() and "fewer than 100 samples" in console.file.getvalue()


@pytest.mark.parametrize(
    "options, message",
    [
        ({"weights": "int8"}, "--weights int8 needs samples.*--calibrate"),
        ({"weights": "int4"}, "--weights int4 needs samples"),
        ({"activations": "int16"}, "--activations int16 needs samples"),
        ({"weights": "float16", "activations": "int8"}, "floats, and --activations"),
        ({"weights": "float16", "calibrate": "x.npy"}, "floats, and --calibrate"),
        ({"weights": "int2"}, "choose from int8, int4, float16"),
        ({"calibrate": "missing.npy"}, "does not exist"),
        ({"calibrate": np.ones((5, 7))}, r"shape \(5, 7\).*\(1, 8, 8, 1\)"),
        ({"calibrate": np.ones((0, 64))}, r"\[0\] calibration samples"),
        ({"calibrate": [np.ones((5, 64))] * 2}, "2 arrays"),
        ({"calibrate": np.zeros((5, 64))}, "every calibration value is 0"),
        ({"calibrate": np.full((5, 64), np.nan)}, "'pixels' is NaN or infinite"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(KernletError, match=message):
        convert(DIGITS, **options)


def test_a_quantised_model_is_not_quantised_again(tmp_path):
    (tmp_path / "m.klm").write_bytes(convert(DEMO / "digits.tflite").program.to_bytes())
    for path in (DEMO / "digits.tflite", tmp_path / "m.klm"):
        with pytest.raises(KernletError, match="already computes in int8"):
            convert(path, calibrate=images())


def test_a_layer_that_gives_nan_is_named(tmp_path):
    net = Net()
    path = net.save(net.Log(net.input(1, 4)), tmp_path / "model.onnx")
    with pytest.raises(KernletError, match="'Log0_0' is NaN or infinite.*scaled as in training"):
        convert(path, calibrate=net.samples(5))


def test_weights_beyond_float16_are_refused(tmp_path):
    net = Net()
    path = net.save(net.MatMul(net.input(1, 2), [[1e5], [1.0]]), tmp_path / "model.onnx")
    with pytest.raises(KernletError, match="weight of 100000"):
        convert(path, weights="float16")


def through_klm(path, **options):
    result = path.with_suffix(".klm")
    result.write_bytes(convert(path, **options).program.to_bytes())
    return result


@pytest.mark.parametrize("source", [*range(16), "GRU", "LSTM", "state"])
def test_a_float_klm_lifts_to_the_same_model(source, tmp_path):
    if source == "state":
        path, samples = streaming_lstm(tmp_path / "model.tflite")
    else:
        net, output = random_network(source) if isinstance(source, int) else recurrent_network(source)
        path, samples = net.save(output, tmp_path / "model.onnx"), net.samples(20)
    klm, stream = through_klm(path), source == "state"
    got, expected = (Oracle(each).predict(*samples, stream=stream) for each in (convert(klm).program, klm))
    np.testing.assert_allclose(got, expected, atol=1e-5)
    assert quantised_error(klm, samples, stream, activations="int16") < 0.015


def test_a_klm_keeps_its_labels_and_its_front_end(tmp_path):
    path = tmp_path / "digits.tflite"
    path.write_bytes(DIGITS.read_bytes())
    klm = through_klm(path, labels=list("abcdefghij"), frontend="image,mean=0,std=16")
    program = convert(klm, calibrate=images()[:50]).program
    assert program.labels == list("abcdefghij") and program.frontend == Oracle(klm).program.frontend is not None


@pytest.mark.parametrize(
    "text, shape",
    [
        ("linear(16); batch_norm(); relu(); linear(4); softmax()", (12,)),
        ("conv(4, 3, padding=1); batch_norm(); relu(); max_pool(2); flatten(); linear(3); sigmoid()", (2, 6, 6)),
        (
            "conv1d(6, 3, stride=2); elu(); conv1d(6, 2, groups=2); avg_pool(2); tanh(); global_avg_pool(); flatten()",
            (3, 17),
        ),
        (
            "a, b = split(3, dim=2); g = leaky_relu(b); p = mul(a, g); concat(p, a, dim=1); scale(0.5); linear(2)",
            (4, 6),
        ),
    ],
)
def test_networks_trained_on_a_board(text, shape, tmp_path):
    net = nn.Network(text.replace("; ", "\n"), ("B", *shape))
    net.save(str(tmp_path / "net.klm"))
    x = np.random.default_rng(0).normal(size=(50, *shape)).astype("f")
    assert quantised_error(tmp_path / "net.klm", [x]) < 0.04
    program = convert(tmp_path / "net.klm", calibrate=x).program
    assert error(Oracle(program).predict(x[:2]), to_array(net.predict(to_tensor(x[:2])))) < 0.05
    assert not any(step.op in ("multiply_i8", "add_i8") for step in program.steps) or "batch_norm" not in text
