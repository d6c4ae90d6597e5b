"""ONNX files as a whole: exports, edges, side files, refusals and damage."""

import os

import numpy as np
import onnx
import pytest
from kernlet_sim.klm import validation
from kernlet_sim.oracle import Oracle
from kernlet_tools.convert import convert
from kernlet_tools.errors import KernletError
from onnxruntime.quantization import quantize_dynamic

from tests.support.onnx_graphs import Net, damaged, random_network, recurrent_network, run, to_qdq


def classifier(*shape):
    net = Net()
    x = net.input("batch", *shape)
    for inputs in (shape[0], 4):
        x = net.Conv(x, net.weights(4, inputs, *[3] * len(shape[1:])), net.weights(4))
        x = net.Relu(net.BatchNormalization(x, *net.weights(3, 4), np.ones(4)))
    x = net.Flatten(net.MaxPool(x, kernel_shape=[2] * len(shape[1:])))
    return net, net.Gemm(x, net.weights(3, net.shape(x)[1]), transB=1)


def edges(program):
    return [(program.tensors[i].shape, program.tensors[i].layout) for i in (*program.inputs, *program.outputs)]


@pytest.mark.parametrize("shape, layout", [((3, 9), "NCL"), ((3, 8, 7), "NCHW")])
def test_only_the_input_is_transposed(shape, layout, tmp_path):
    net, output = classifier(*shape)
    program = convert(net.save(output, tmp_path / "m.onnx")).program
    assert [step.op for step in program.steps] == ["copy", "conv_f32", "conv_f32", "max_pool_f32", "dense_f32"]
    assert edges(program) == [((1, *shape), layout), ((1, 3), "NC")]


def test_a_channels_last_model_is_never_transposed(tmp_path):
    net = Net()
    x = net.Conv(net.Transpose(net.Mul(net.input(1, 5, 6, 3), 2.0), perm=[0, 3, 1, 2]), net.weights(4, 3, 2, 2))
    program = convert(net.save(net.Transpose(x, perm=[0, 2, 3, 1]), tmp_path / "m.onnx")).program
    assert "copy" not in [step.op for step in program.steps]
    assert edges(program) == [((1, 5, 6, 3), "NHWC"), ((1, 4, 5, 4), "NHWC")]


@pytest.mark.parametrize(
    "activation_type, weight_type", [("QInt8", "QInt8"), ("QUInt8", "QInt8"), ("QUInt8", "QUInt8")]
)
def test_qdq_computes_in_integers(activation_type, weight_type, tmp_path):
    net = Net()
    x = net.Relu(net.Conv(net.input(1, 2, 8, 8), net.weights(4, 2, 3, 3), net.weights(4)))
    x = net.Gemm(net.Flatten(net.AveragePool(x, kernel_shape=[2, 2])), net.weights(3, 100), transB=1)
    path = net.save(net.Softmax(x), tmp_path / "m.onnx")
    program = convert(to_qdq(path, net.samples(9), activation_type=activation_type, weight_type=weight_type)).program
    ops = [step.op for step in program.steps]
    assert (ops[0], ops[-1]) == ("quantize", "dequantize") and not any("f32" in op or "quant" in op for op in ops[1:-1])


def test_quantised_edges_keep_their_types(tmp_path):
    net = Net()
    x = net.DequantizeLinear(net.input(1, 256, dtype=onnx.TensorProto.UINT8), 0.03, np.uint8(100))
    path = net.save(net.QuantizeLinear(net.Tanh(x), 0.008, np.uint8(127)), tmp_path / "m.onnx")
    program, every = convert(path).program, np.arange(256, dtype=np.uint8).reshape(1, 1, 256)
    (got,), (expected,) = Oracle(program).invoke(every), run(path, [every])
    assert got.dtype == np.uint8 and np.array_equal(got, expected)
    assert [program.tensors[i].zero_point for i in (*program.inputs, *program.outputs)] == [100, 127]


@pytest.fixture
def with_side_file(tmp_path):
    net, output = classifier(3, 9)
    (tmp_path / "model").mkdir()
    path = tmp_path / "model" / "m.onnx"
    onnx.save(net.model(output), path, save_as_external_data=True, location="m.onnx.data", size_threshold=0)
    return net, path


def relocate(path, location):
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location
    path.write_bytes(model.SerializeToString())


def test_side_file(with_side_file):
    net, path = with_side_file
    samples = net.samples(2)
    np.testing.assert_allclose(Oracle(convert(path).program).invoke(*samples)[0], run(path, samples)[0], atol=1e-5)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_a_side_file_outside_the_folder_is_refused(with_side_file, way):
    _, path = with_side_file
    outside = path.with_name("m.onnx.data").rename(path.parents[1] / "outside.data")
    if way == "link":
        path.with_name("m.onnx.data").symlink_to(outside)
    else:
        relocate(path, "../outside.data" if way == "relative" else str(outside))
    with pytest.raises(KernletError, match="outside its folder"):
        convert(path)


def test_a_missing_or_short_side_file_is_named(with_side_file):
    _, path = with_side_file
    os.truncate(path.with_name("m.onnx.data"), 100)
    with pytest.raises(KernletError, match="'m.onnx.data' is truncated"):
        convert(path)
    path.with_name("m.onnx.data").unlink()
    with pytest.raises(KernletError, match="'m.onnx.data', which is missing"):
        convert(path)


def lstm(n, x, *more, **attributes):
    return n.LSTM(n.Reshape(x, [2, 1, 16]), n.weights(1, 4, 16), n.weights(1, 4, 1), *more, hidden_size=1, **attributes)


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda n, x: [n.Sin(n.Cos(x)), n.Sin(x)], r"operator Cos .*\n.*operator Sin "),
        (lambda n, x: n.QLinearMatMul(x), "QLinearMatMul.*QDQ"),
        (lambda n, x: n.Resize(x, "", [1.0, 1.0, 2.0, 2.0], mode="cubic"), "mode='cubic'"),
        (lambda n, x: n.Resize(x, "", [1.0, 2.0, 2.0, 2.0], mode="linear"), "three axes"),
        (lambda n, x: n.Cast(x, to=10), "cast from float32 to float16"),
        (lambda n, x: n.Einsum(x, equation="abcc->ab"), "the equation 'abcc->ab'"),
        (lambda n, x: n.Relu(x, domain="com.example"), "Relu of com.example"),
        (lambda n, x: n.Relu(x, slope=2.0), "slope"),
        (lambda n, x: n.MaxPool(x, kernel_shape=[2, 2], dilations=[2, 1]), r"dilations=\[2, 1\]"),
        (lambda n, x: n.MaxPool(x, kernel_shape=[2, 2], outputs=2), "not give the output 'MaxPool0_1' of the MaxPool"),
        (lambda n, x: n.Conv(n.Unsqueeze(x, [2]), n.weights(1, 2, 1, 1, 1)), "over 3 axes"),
        (lambda n, x: n.Gemm(x, n.weights(4, 3)), r"shape \(1, 2, 4, 4\): .*flatten it, or use MatMul"),
        (lambda n, x: n.Conv(x, x), "computed at run time"),
        (lambda n, x: n.Conv(x, n.weights(1, 3, 1, 1)), "do not suit 2 channels"),
        (lambda n, x: n.BatchNormalization(x, *np.ones((4, 2)), training_mode=1, outputs=3)[0], r"model\.eval"),
        (lambda n, x: n.Dropout(x, 0.5, True), r"model\.eval"),
        (lambda n, x: n.QuantizeLinear(x, [0.1, 0.2], np.int8([0, 0])), "each channel of an activation"),
        (lambda n, x: n.QuantizeLinear(x, 0.1, np.int16(0)), "int16 activations"),
        (lambda n, x: n.QuantizeLinear(x, 0.0), "scale is not a positive"),
        (lambda n, x: n.Relu(n.QuantizeLinear(x, 0.1, np.int8(3))), "computes in int8"),
        (lambda n, x: n.DequantizeLinear(n.QuantizeLinear(x, 0.1), 0.2), "other than the one"),
        (lambda n, x: lstm(n, x, "", "", "", "", np.ones((1, 3))), "peepholes"),
        (lambda n, x: lstm(n, x, "", np.int32([1])), "sequence_lens"),
        (lambda n, x: lstm(n, x, activation_alpha=[0.3]), "activation_alpha"),
        (lambda n, x: n.Expand(x, [1 << 40, 1, 1, 1]), "elements in a tensor"),
        (lambda n, x: n.Add(x, n.ConstantOfShape([1 << 40])), "elements in a tensor"),
        (lambda n, x: n.Add(x, n.Range(0.0, 1e15, 1.0)), "elements in a tensor"),
        (lambda n, x: n.Add(n.Range(0, 1 << 20, 1), n.Unsqueeze(n.Range(0, 1 << 20, 1), [1])), "elements in a tensor"),
        (lambda n, x: n.Pad(x, [0, 0, 0, 0, 0, 0, 0, 1 << 20], mode="wrap"), "operators"),
        (lambda n, x: n.Add(x, "nothing"), "nothing makes the tensor 'nothing'"),
    ],
)
def test_refusals(build, message, tmp_path):
    net = Net()
    onnx.save(net.model(build(net, net.input(1, 2, 4, 4))), tmp_path / "m.onnx")
    with pytest.raises(KernletError, match=message):
        convert(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    "shape, dtype, opset, message",
    [
        (("n", 3, "length"), 1, 20, r"'x0' has no fixed size along axis 2: give --input-shape 1x3x\?"),
        ((1, 3), 8, 20, "'x0' is text"),
        ((1, 3), 10, 20, "--weights float16"),
        ((1, 3), 1, 6, "opset 6"),
        ((1, 3), 1, 999, "opset 999"),
    ],
)
def test_refused_edges(shape, dtype, opset, message, tmp_path):
    net = Net(opset=opset)
    onnx.save(net.model(net.Abs(net.input(*shape, dtype=dtype))), tmp_path / "m.onnx")
    with pytest.raises(KernletError, match=message):
        convert(tmp_path / "m.onnx")


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 a PyTorch checkpoint", b"label,pixel\n1,2\n"])
def test_other_files(content, tmp_path):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(KernletError, match="not an ONNX model"):
        convert(tmp_path / "m.onnx")


def test_without_the_onnx_package(monkeypatch, tmp_path):
    monkeypatch.setattr("kernlet_tools.importers.onnx.find_spec", lambda name: None)
    (tmp_path / "m.onnx").touch()
    with pytest.raises(KernletError, match="pip install onnx"):
        convert(tmp_path / "m.onnx")


def test_too_many_nodes(tmp_path):
    net = Net()
    x = net.input(1, 1)
    for _ in range(50_001):
        x = net.Neg(x)
    onnx.save(net.model(x), tmp_path / "m.onnx")
    with pytest.raises(KernletError, match="more than 50,000 operators"):
        convert(tmp_path / "m.onnx")


@pytest.mark.parametrize("calls_itself", [False, True])
def test_functions_are_written_out(calls_itself, tmp_path):
    net = Net()
    model = net.model(net.Block(net.input(1, 3), domain="own"))
    body = onnx.helper.make_node(
        *("Block", "a", "b") if calls_itself else ("Neg", "a", "b"), domain="own" * calls_itself
    )
    model.functions.append(onnx.helper.make_function("own", "Block", "a", "b", [body], model.opset_import))
    model.opset_import.append(onnx.helper.make_opsetid("own", 1))
    onnx.save(model, tmp_path / "m.onnx")
    if calls_itself:
        with pytest.raises(KernletError, match="more than 50,000 operators"):
            convert(tmp_path / "m.onnx")
    else:
        assert Oracle(convert(tmp_path / "m.onnx").program).predict([[1, 2, 3]]).tolist() == [[-1, -2, -3]]


@pytest.mark.parametrize("seed", range(int(os.environ.get("KERNLET_FUZZ", 6))))
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_damaged_files_are_refused_or_give_a_sound_model(seed, tmp_path):
    net, output = recurrent_network(["LSTM", "GRU"][seed // 6 % 2], seed) if seed % 6 == 5 else random_network(seed)
    path = net.save(output, tmp_path / "m.onnx")
    content = (to_qdq(path, net.samples(4)) if seed % 3 == 1 else path).read_bytes()
    refused = 0
    for _ in range(40):
        path.write_bytes(damaged(content, net.random))
        try:
            validation.check(convert(path).program)
        except KernletError:
            refused += 1
    assert refused


def test_a_transposed_convolution_multiplies_no_zeros(tmp_path):
    net = Net()
    path = net.save(
        net.ConvTranspose(net.input(1, 8, 6, 6), net.weights(8, 4, 2, 2), strides=[2, 2]), tmp_path / "m.onnx"
    )
    assert convert(path).program.macs == 6 * 6 * 8 * 4 * 2 * 2


def test_ids_are_int32_and_never_read_outside_their_table(tmp_path):
    net = Net()
    table = net.weights(500, 4)
    program = convert(net.save(net.Gather(table, net.input(1, 5, dtype=7)), tmp_path / "m.onnx")).program
    assert program.tensors[program.inputs[0]].dtype == "int32" and program.arena < 200
    np.testing.assert_array_equal(Oracle(program).predict([[7, -2, 500, 1 << 30, -999]])[0], table[[7, -2, -1, -1, 0]])


@pytest.mark.parametrize("dtype, values", [("uint8", [0, 9, 255]), ("bool", [1, 0, 1]), ("float64", [0.5, -1, 3])])
def test_inputs_that_are_cast_to_floats(dtype, values, tmp_path):
    net = Net()
    x = net.input(1, 3, dtype=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    program = convert(net.save(net.Neg(net.Cast(x, to=1)), tmp_path / "m.onnx")).program
    assert Oracle(program).predict([values]).tolist() == [[-value for value in values]]


@pytest.mark.parametrize("flat", [False, True])
def test_sparse_weights(flat, tmp_path):
    net = Net()
    model = net.model(net.MatMul(net.input(1, 2), "w"))
    parts = (np.float32([5, 7]), "w"), (np.array([1, 3] if flat else [[0, 1], [1, 0]]), "places")
    sparse = onnx.helper.make_sparse_tensor(*(onnx.numpy_helper.from_array(*part) for part in parts), [2, 3])
    model.graph.sparse_initializer.append(sparse)
    onnx.save(model, tmp_path / "m.onnx")
    assert Oracle(convert(tmp_path / "m.onnx").program).predict([[1, 10]]).tolist() == [[70, 5, 0]]


def test_a_product_of_activations_is_one_step(tmp_path):
    net = Net()
    y = net.MatMul(net.input(1, 32, 32), net.Transpose(net.input(1, 32, 32), perm=[0, 2, 1]))
    program = convert(net.save(y, tmp_path / "m.onnx")).program
    assert ([step.op for step in program.steps], program.macs, program.arena) == (["matmul_f32"], 32**3, 3 * 4096)


def embedded_attention(net):
    x = net.Add(net.Gather(net.weights(50, 16), net.input(1, 6, dtype=7)), net.weights(6, 16))
    scores = net.MatMul(net.MatMul(x, net.weights(16, 16)), net.Transpose(x, perm=[0, 2, 1]))
    return net.MatMul(net.Softmax(scores), x), [net.random.integers(50, size=(20, 1, 6))]


def upsampler(net):
    x = net.ConvTranspose(net.input(1, 16, 4, 4), net.weights(16, 8, 2, 2), strides=[2, 2])
    x = net.Resize(net.DepthToSpace(x, blocksize=2), "", [1.0, 1.0, 2.0, 2.0], mode="linear")
    return net.Conv(x, net.weights(16, 2, 3, 3)), net.samples(20)


@pytest.mark.parametrize("build", [embedded_attention, upsampler])
def test_qdq_products_embeddings_and_resizes_compute_in_integers(build, tmp_path):
    output, samples = build(net := Net())
    path = to_qdq(net.save(output, tmp_path / "m.onnx"), samples)
    program, (expected,) = convert(path).program, run(path, samples)
    assert [step.op for step in program.steps if "f32" in step.op] == []
    assert np.abs(Oracle(program).predict(*samples) - expected[:, 0]).max() <= 3.01 * np.ptp(expected) / 255


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamically_quantised_weights_stay_int8(per_channel, tmp_path):
    net = Net()
    x = net.Flatten(net.Gather(net.weights(100, 16), net.input(1, 4, dtype=7)))
    x = net.Flatten(net.Conv(net.Reshape(x, [1, 16, 2, 2]), net.weights(32, 16, 2, 2), net.weights(32)))
    path = net.save(net.Add(net.MatMul(net.Relu(x), net.weights(32, 40)), net.weights(40)), tmp_path / "m.onnx")
    quantize_dynamic(path, path := tmp_path / "dynamic.onnx", per_channel=per_channel)
    program, ids = convert(path).program, [net.random.integers(100, size=(9, 1, 4))]
    assert program.steps[0].record == 16 and [step.packing for step in program.steps[1:] if step.data] == ["int8"] * 2
    (expected,) = run(path, ids)
    np.testing.assert_allclose(Oracle(program).predict(*ids), expected[:, 0], 0, 0.03 * np.abs(expected).max())


@pytest.mark.parametrize("layers, side, limit", [(1, 200, "windows of one layer"), (70, 90, "MACs in a run")])
def test_a_small_file_cannot_ask_for_endless_work(layers, side, limit, tmp_path):
    net = Net()
    x, weights = net.input(1, 1, 1, 1), net.weights(1, 1, side, side)
    results = [net.Conv(x, weights, pads=[side - 1] * 4) for _ in range(layers)]
    with pytest.raises(KernletError, match=limit):
        convert(net.save(net.Sum(*results), tmp_path / "m.onnx"))
