"""Attention, resizing, SVDF, detectors and other forms of weights, against TensorFlow Lite Micro or numpy."""

import numpy as np
import pytest
from kernlet_sim.oracle import Oracle

from tests.support.graphs import RandomGraph, converted, run_converted, samples
from tests.support.recurrent_graphs import UNITS, add_rnn, fused_lstm, rnn
from tests.support.tflite_writer import Model, run_tflite_micro
from tests.tools.test_tflite_operators import EVERY_BYTE, assert_same, compare
from tests.tools.test_tflite_refusals import refusal

both_dtypes = pytest.mark.parametrize("dtype", ["int8", "float32"])


def graphs(dtype, count):
    return (RandomGraph(seed, dtype) for seed in range(count))


def source(graph, *shape):
    return graph.model.input(shape, graph.dtype, *graph.quantisation(4))


def check(graph, folder, *outputs):
    return compare(graph.model.to_bytes(*outputs), folder, samples(graph.model, graph.random), graph.model.operators)


@both_dtypes
def test_the_product_of_two_activations(tmp_path, dtype):
    for graph in graphs(dtype, 24):
        height, depth, width = (graph.count(1, 9) for _ in "hdw")
        batches = graph.pick([(), ()], [(2, 3), (2, 3)], [(2, 1), (1, 3)], [(1, 1), (2, 3)], [(2, 3), (1, 1)])
        adjoint = {"adj_x": graph.pick(False, True), "adj_y": graph.pick(False, True)}
        a = source(graph, *batches[0], *(height, depth)[:: -1 if adjoint["adj_x"] else 1])
        b = source(graph, *batches[1], *(depth, width)[:: -1 if adjoint["adj_y"] else 1])
        shape = (*np.broadcast_shapes(*batches), height, width)
        check(graph, tmp_path, graph.model.op("BATCH_MATMUL", [a, b], shape, *graph.quantisation(30), **adjoint))
        assert converted(graph.model.to_bytes(), tmp_path).macs == np.prod(shape) * depth


def test_the_product_with_an_int16_constant(tmp_path):
    model, weights = Model(), np.int16([[300, -20], [5, 900], [-700, 1]])
    y = model.op("BATCH_MATMUL", [model.input((2, 3), "int16", 0.01), model.constant(weights, 0.001)], (2, 2), 0.01)
    x = np.int16([[[1000, 2000, -3000], [7000, 0, 4000]]])
    assert_same(run_converted(model.to_bytes(y), tmp_path, [x]), [np.int16(x.astype(int) @ weights // 1000)])


@pytest.mark.parametrize("bias", [None, np.float32([1, 2])])
def test_a_dense_layer_whose_weights_are_computed(tmp_path, bias):
    model = Model()
    inputs = [model.input((3, 4)), model.input((2, 4)), bias]
    content = model.to_bytes(model.op("FULLY_CONNECTED", inputs, (3, 2), fused_activation_function="RELU"))
    a, b = samples(model, np.random.default_rng(0))
    assert_same(run_converted(content, tmp_path, [a, b]), [(a @ b.mT + (0 if bias is None else bias)).clip(0)])


@both_dtypes
@pytest.mark.parametrize("kind", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
def test_resizing(tmp_path, dtype, kind):
    for graph in graphs(dtype, 24):
        x = source(graph, graph.count(1, 2), graph.count(1, 9), graph.count(1, 30), graph.count(1, 3))
        size = [graph.count(1, 20), graph.count(1, 70)]
        options = graph.pick({}, {"align_corners": True}, {"half_pixel_centers": True})
        if kind == "RESIZE_NEAREST_NEIGHBOR":  # TensorFlow Lite Micro ignores half_pixel_centers.
            options.pop("half_pixel_centers", None)
        check(graph, tmp_path, graph.model.op(kind, [x, size], (x.shape[0], *size, x.shape[3]), **options))


def test_the_nearest_pixel_by_centres(tmp_path):
    model = Model()
    y = model.op("RESIZE_NEAREST_NEIGHBOR", [model.input((1, 1, 3, 1)), [1, 5]], half_pixel_centers=True)
    assert run_converted(model.to_bytes(y), tmp_path, [np.float32([[0, 1, 2]])])[0].ravel().tolist() == [0, 0, 1, 2, 2]


@both_dtypes
def test_blocks_and_minima(tmp_path, dtype):
    graph = RandomGraph(0, dtype)
    x, op = source(graph, 2, 6, 3, 9), graph.model.op
    blocks = (
        op("DEPTH_TO_SPACE", [x], (2, 18, 9, 1), block_size=3),
        op("SPACE_TO_DEPTH", [x], (2, 2, 1, 81), block_size=3),
    )
    check(graph, tmp_path, *blocks, op("REDUCE_MIN", [x, [1, -1]], (2, 3)), op("REDUCE_MIN", [x, [0]], (6, 3, 9)))


def test_squared_differences_are_exact_in_int8(tmp_path):
    for graph in graphs("int8", 12):
        pair = source(graph, 20, 16), source(graph, 20, 1)
        check(graph, tmp_path, graph.model.op("SQUARED_DIFFERENCE", pair, None, *graph.quantisation(20)))


def test_reciprocal_roots_are_exact_in_int8(tmp_path):
    random = np.random.default_rng(0)
    for scale in 10 ** random.uniform(-4, 0, 60):
        model, out = Model(), scale**-0.5 / 255 * 10 ** random.uniform(-1.3, 0.2)
        y = model.op("RSQRT", [model.input((1, 256), "int8", scale, -128)], None, out, -128)
        compare(model.to_bytes(y), tmp_path, [EVERY_BYTE], (scale, out))


@pytest.mark.parametrize("state", ["float32", "int8", "int16"])
def test_svdf(tmp_path, state):
    for graph in graphs("float32" if state == "float32" else "int8", 8):
        model, random = graph.model, graph.random
        batch, inputs, units, rank, times = (graph.count(1, top) for top in (2, 9, 9, 3, 6))
        x, shapes = source(graph, batch, inputs), [(units * rank, inputs), (units * rank, times), (units,)]
        if graph.quantised:
            top = 127 if state == "int8" else 5000
            memory = model.tensor((batch, units * rank * times), state, 16 / top, -9 * (top == 127), variable=True)
            ranges = (127, "int8", 0.01), (top, state, 1 / top), (top * top, "int32", 16 / top / top)
            weights = [
                model.constant(random.integers(-most, most, shape, dtype), scale)
                for shape, (most, dtype, scale) in zip(shapes, ranges, strict=True)
            ]
        else:
            memory = model.tensor((batch, units * rank * times), state, variable=True)
            weights = map(graph.values, shapes)
        options = {"rank": rank, "fused_activation_function": "RELU"}
        content = model.to_bytes(
            model.op("SVDF", [x, *weights, memory], (batch, units), *graph.quantisation(20), **options)
        )
        batches = samples(model, random, 12)
        assert_same(
            run_converted(content, tmp_path, batches, stream=True), run_tflite_micro(content, batches, stream=True)
        )


def detector(random, **changes):
    model, count = Model(), 40
    anchors = np.hstack([random.random((count, 2)), random.uniform(0.3, 0.6, (count, 2))]).astype("f")
    options = {"max_detections": 6, "max_classes_per_detection": 1, "num_classes": 3, "nms_iou_threshold": 0.3}
    options |= {"nms_score_threshold": 0.5, "y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0} | changes
    outputs = [model.tensor(shape, "float32") for shape in ((1, 6, 4), (1, 6), (1, 6), (1,))]
    inputs = [model.input((1, count, 4)), model.input((1, count, 4)), anchors]
    return model, model.to_bytes(*model.add("TFLite_Detection_PostProcess", inputs, outputs, **options))


@pytest.mark.parametrize(
    "changes",
    [{}, {"num_classes": 4}, {"nms_iou_threshold": 0.01}, {"nms_score_threshold": 1.9}]
    + [{"use_regular_nms": True, **more} for more in ({}, {"detections_per_class": 1}, {"nms_score_threshold": 1.9})],
)
def test_a_detectors_boxes(tmp_path, changes):
    model, content = detector(random := np.random.default_rng(0), **changes)
    boxes, scores = samples(model, random)
    batches = [boxes, np.round(scores * 8) / 8]  # with ties, as quantised scores have
    *expected, counts = run_tflite_micro(content, batches)
    for rows in expected:  # It leaves the places after the last detection as they were.
        rows[np.arange(6) >= counts[..., None]] = 0
    assert_same(run_converted(content, tmp_path, batches), [*expected, counts])
    assert counts.max() > 1


def test_a_detector_with_several_classes_for_a_box(tmp_path):
    assert "max_classes_per_detection=1" in refusal(
        detector(np.random.default_rng(0), max_classes_per_detection=2)[1], tmp_path
    )


@pytest.mark.parametrize("kind", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"])
@pytest.mark.parametrize("zero_point", [0, 90, 128, 255])
def test_uint8_weights_give_exact_sums(tmp_path, kind, zero_point):
    """With an output scale of 256, rounding twice differs from rounding once only just below a half."""
    model, random = Model(), np.random.default_rng(zero_point)
    shape = {"CONV_2D": (4, 2, 2, 4), "DEPTHWISE_CONV_2D": (1, 2, 2, 4), "FULLY_CONNECTED": (4, 16)}[kind]
    weights = random.integers(0, 256, shape, np.uint8)
    weights.flat[:2] = 0, 255
    inputs = [
        model.input((1, 2, 2, 4), "uint8", 1, 100),
        model.constant(weights, 1, zero_point),
        model.constant([9] * 4, 1),
    ]
    options = {} if kind == "FULLY_CONNECTED" else {"padding": "VALID", "stride_h": 1, "stride_w": 1}
    content = model.to_bytes(model.op(kind, inputs, (1, 4), 256, 128, **options))
    x = random.integers(70, 130, (40, 1, 2, 2, 4), np.uint8)
    products = (x.reshape(-1, 1, 4, 4) - 100.0) * (weights.reshape(-1, 4, 4).astype(int) - zero_point)
    sums = products.sum((1, 2) if kind == "DEPTHWISE_CONV_2D" else (2, 3)) + 9
    (got,) = run_converted(content, tmp_path, [x])
    assert got.dtype == np.uint8 and np.abs(got.reshape(-1, 4) - (sums / 256 + 128).clip(0, 255)).max() <= 0.5 + 1 / 256


@pytest.mark.parametrize("kind", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"])
def test_a_bias_counts_as_it_is_stored_whatever_its_scale(tmp_path, kind):
    graph = RandomGraph(1, "int8")
    shape, axis = {"CONV_2D": ((3, 1, 1, 3), 0), "DEPTHWISE_CONV_2D": ((1, 1, 1, 3), 3)}.get(kind, ((3, 3), 0))
    weights = graph.model.constant(graph.random.integers(-127, 128, shape, np.int8), [0.01, 0.02, 0.01], axis=axis)
    inputs = [source(graph, 1, 1, 1, 3), weights, graph.model.constant([900, -4000, 0], [3.0, 1e-9, 0.5])]
    options = {"keep_num_dims": True} if kind == "FULLY_CONNECTED" else {"stride_h": 1, "stride_w": 1}
    options |= {"depth_multiplier": 1} if axis else {}
    check(graph, tmp_path, graph.model.op(kind, inputs, None, 0.04, **options))


@both_dtypes
@pytest.mark.parametrize("block", [1, 4, 16])
def test_sparse_weights(tmp_path, dtype, block):
    def content(sparse):
        graph = RandomGraph(0, dtype)
        y = graph.weighted("FULLY_CONNECTED", source(graph, 1, 32), (5, 32), 0, (1, 5))
        inputs = graph.model.operators[0][1]
        inputs[1].data[(graph.random.random((5, 32 // block)) < 0.6).repeat(block, 1)] = 0
        inputs[1].block = block * sparse
        if sparse and dtype == "float32":
            inputs[1] = graph.model.op("DENSIFY", inputs[1:2])
            graph.model.operators.reverse()
        return graph.model.to_bytes(y)

    assert content(True) != content(False)
    assert converted(content(True), tmp_path).steps[0].data == converted(content(False), tmp_path).steps[0].data


@pytest.mark.parametrize("by_channel", [False, True])
@pytest.mark.parametrize("dequantised", [False, True])
@pytest.mark.parametrize("inputs", [1, 50])
def test_dynamic_range_weights_stay_int8_in_the_file(tmp_path, by_channel, dequantised, inputs):
    model, random = Model(), np.random.default_rng(0)
    steps = random.integers(-128, 128, (30, inputs)) >> random.integers(0, 9, (30, 1))
    scales = random.uniform(1e-4, 0.1, 30 if by_channel else 1).astype("f")
    weights = model.constant(steps.astype(np.int8), scales)
    weights = model.op("DEQUANTIZE", [weights], dtype="float32") if dequantised else weights
    y = model.op("FULLY_CONNECTED", [model.input((1, inputs)), weights, np.ones(30, "f")], (1, 30))
    (step,) = converted(model.to_bytes(y), tmp_path).steps
    assert len(step.data) == 30 * (60 if inputs == 50 else 8)
    np.testing.assert_array_equal(step.records().view("f")[:, 1:], steps.astype("f") * scales[:, None])


def test_a_fused_lstm_with_dynamic_range_weights(tmp_path):
    model, _ = fused_lstm(1, False)
    weights = model.operators[0][1][1:9]
    for tensor in weights:
        tensor.data = np.rint(tensor.data * 64) / 64
    batches = samples(model, np.random.default_rng(0))
    expected = run_converted(model.to_bytes(), tmp_path, batches)
    for tensor in weights:
        tensor.data, tensor.dtype, tensor.scale = (tensor.data * 64).astype(np.int8), "int8", 1 / 64
    assert_same(run_converted(model.to_bytes(), tmp_path, batches), expected)
    assert {step.packing for step in converted(model.to_bytes(), tmp_path).steps if step.channels} == {"int8"}


@pytest.mark.parametrize(
    ("frame", "length", "hop"), [(16, 16, 8), (60, 64, 7), (255, 256, 128), (400, 360, 9), (67, 67, 1)]
)
@pytest.mark.parametrize("frames", [1, 5])
def test_a_spectrogram(tmp_path, frame, length, hop, frames):
    model, indices = Model(), hop * np.arange(frames)[:, None] + np.arange(frame)
    cut = model.op("GATHER", [model.input((1, 900)), indices.astype(np.int32)], axis=1)
    bins = model.op("RFFT2D", [model.op("EXPAND_DIMS", [cut, -2]), [1, length]], dtype="complex64")
    bins = model.op("SQUEEZE", [bins], squeeze_dims=[-2])
    content = model.to_bytes(*(model.op(kind, [bins], dtype="float32") for kind in ("COMPLEX_ABS", "REAL", "IMAG")))
    (x,) = samples(model, np.random.default_rng(0), 2)
    expected = np.fft.rfft(x[..., indices], length)
    assert_same(run_converted(content, tmp_path, [x]), [abs(expected), expected.real, expected.imag])
    assert sum(len(step.data) for step in converted(content, tmp_path).steps) < 20_000


def listed(model, order, shape):
    """add_rnn's network, as Keras exports it with a dynamic batch."""

    def fetch(body, rows, index):
        return body.op("FlexTensorListGetItem", [rows, index, shape], dtype="float32")

    def store(body, rows, row, index):
        return body.op("FlexTensorListSetItem", [rows, index, body.op("SQUEEZE", [row], squeeze_dims=[0])])

    x = model.op("TRANSPOSE", [model.input((1, 4, UNITS), signature=(-1, 4, UNITS)), [1, 0, 2]])
    rows = model.op("FlexTensorListFromTensor", [x, shape], dtype="variant")
    empty = model.op("FlexTensorListReserve", [shape, len(order)], (), dtype="variant")
    state, results = add_rnn(model, rows, order, fetch, store, empty)
    return model.to_bytes(state, model.op("FlexTensorListStack", [results, shape], dtype="float32"))


@pytest.mark.parametrize(
    ("order", "shape", "loops"),
    [
        ([0, 1, 2, 3], [-1, UNITS], 1),
        ([3, 2, 1, 0], [-1, UNITS], 1),
        ([0, 3, 1, 2], [-1, UNITS], 0),
        ([0, 1, 2, 3], -1, 0),
    ],
)
def test_tensor_lists(tmp_path, order, shape, loops):
    program = converted(listed(model := Model(), order, shape), tmp_path)
    (x,) = samples(model, np.random.default_rng(0), 1)
    assert_same(Oracle(program).invoke(x), [each[None].astype("f") for each in rnn(x[0].swapaxes(0, 1), order)])
    assert len(program.loops) == loops


def test_a_tensor_list_that_is_refused_names_its_cause(tmp_path):
    model = Model()
    message = refusal(model.to_bytes(model.op("FlexTensorListPushBack", [model.input((1, 4))])), tmp_path)
    assert "a recurrent layer with a dynamic batch" in message and "batch_size=1" in message
