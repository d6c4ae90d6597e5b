"""16x8 models and the integer LSTM give TensorFlow Lite Micro's results, bit for bit."""

import math

import numpy as np
import pytest
from kernlet_sim.oracle import Oracle
from kernlet_tools.errors import KernletError
from kernlet_tools.graph import Graph, Type
from kernlet_tools.lowering import lower
from kernlet_tools.operations import OPERATIONS
from kernlet_tools.operations.functions import Function

from tests.support.graphs import RandomGraph, converted, run_converted, samples
from tests.support.tflite_writer import Model, run_tflite_micro

EVERY_VALUE = np.arange(-32768, 32768, dtype=np.int16).reshape(4, 1, -1)


class Random16x8(RandomGraph):
    def __init__(self, seed):
        super().__init__(seed, "int16")
        self.quantised = True

    def quantisation(self, span):
        return min(max(span, 0.1), 30) / 65535 * self.random.uniform(0.6, 1.6), 0

    def span(self, x):
        return x.scale * 65535

    def values(self, shape, like=None):
        scale = like.scale if like else self.quantisation(3)[0]
        return self.model.constant(self.random.integers(-32768, 32768, shape, np.int16), scale)

    def weighted(self, kind, x, kernel, axis, shape, **options):
        outputs = kernel[axis]
        scales = (
            self.random.uniform(0.5, 1.5, self.pick(1, outputs, outputs)) / 100 / (math.prod(kernel) / outputs) ** 0.5
        )
        weights = self.model.constant(self.random.integers(-127, 128, kernel, np.int8), scales.astype("f"), axis=axis)
        dtype = np.int64 if kind == "DEPTHWISE_CONV_2D" else self.pick(np.int64, np.int64, np.int32)
        bias = self.model.constant(self.random.integers(-(10**6), 10**6, outputs, dtype), scales * x.scale)
        inputs = [x, weights, self.pick(bias, bias, None) if kind != "DEPTHWISE_CONV_2D" else bias]
        return self.model.op(kind, inputs, shape, *self.quantisation(self.span(x) * 2), **self.fused(), **options)

    def reduce(self, x):
        """TensorFlow Lite Micro has no int16 REDUCE_MAX."""
        y = super().reduce(x)
        kind, *rest = self.model.operators[-1]
        self.model.operators[-1] = (kind.replace("REDUCE_MAX", "MEAN"), *rest)
        return y

    def activation(self, x):
        kind = self.pick("LOGISTIC", "TANH", "SOFTMAX", "LEAKY_RELU", "RELU", "RELU6", "QUANTIZE")
        scale = {"LOGISTIC": 2**-15, "TANH": 2**-15, "SOFTMAX": 2**-15, "RELU6": x.scale}.get(kind)
        options = {"LEAKY_RELU": {"alpha": self.random.uniform(0, 0.5)}, "SOFTMAX": {"beta": self.pick(1, 0.6)}}
        return self.model.op(kind, [x], x.shape, scale or self.quantisation(self.span(x))[0], **options.get(kind, {}))


def assert_exact(content, batches, folder, stream=False):
    expected = run_tflite_micro(content, batches, stream)
    for got, wanted in zip(run_converted(content, folder, batches, stream), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("kind", ["conv", "depthwise", "dense", "pool", "reduce", "binary", "activation"])
def test_operator(kind, tmp_path):
    for seed in range(20):
        graph = Random16x8(seed)
        graph.made = [graph.model.input((1, 5, 7, 6), "int16", *graph.quantisation(4))]
        content = graph.model.to_bytes(getattr(graph, kind)(graph.made[0]))
        assert_exact(content, samples(graph.model, graph.random), tmp_path)


@pytest.mark.parametrize("seed", range(12))
def test_random_graph(seed, tmp_path):
    graph = Random16x8(seed)
    content = graph.grow("conv depthwise dense pool reduce binary activation reshape slice join".split(), 6)
    assert_exact(content, samples(graph.model, graph.random), tmp_path)


@pytest.mark.parametrize("kind", ["LOGISTIC", "TANH"])
@pytest.mark.parametrize("scale", [2**-12, 2**-11, 2**-15, 3.3e-4, 1.1e-5, 0.02])
def test_sigmoids_on_every_value(kind, scale, tmp_path):
    model = Model()
    y = model.op(kind, [model.input(EVERY_VALUE.shape[1:], "int16", scale)], scale=2**-15)
    assert_exact(model.to_bytes(y), [EVERY_VALUE], tmp_path)


def test_softmax_on_every_knot(tmp_path):
    model = Model()
    y = model.op("SOFTMAX", [model.input((16384, 2), "int16", 10 / 65535)], scale=2**-15, beta=1.0)
    pairs = np.stack([EVERY_VALUE[:, 0], np.full_like(EVERY_VALUE[:, 0], 32767)], -1)
    assert_exact(model.to_bytes(y), [pairs], tmp_path)


def test_between_8_and_16_bits(tmp_path):
    model = Model()
    wide = model.op("QUANTIZE", [model.input((1, 256), "int8", 0.05, 17)], scale=3.1e-4, dtype="int16")
    narrow = model.op("QUANTIZE", [wide], scale=0.031, zero_point=-40, dtype="int8")
    assert_exact(model.to_bytes(wide, narrow), [np.arange(256).astype(np.int8).reshape(1, 1, 256)], tmp_path)


@pytest.mark.parametrize("op", [name for name, each in OPERATIONS.items() if isinstance(each, Function)])
def test_functions_are_near_their_real_values(op):
    attributes = {"clamp": {"clamp": (-1.0, 3.0)}, "leaky_relu": {"alpha": -0.3}, "power": {"exponent": 0.3}}.get(
        op, {}
    )
    source, graph = Type("int16", 2.0**-13), Graph()
    inputs = EVERY_VALUE[2:] | 1 if op in ("log", "sqrt", "rsqrt", "power") else EVERY_VALUE
    expected = OPERATIONS[op].evaluate(source.real(inputs).astype(float), **OPERATIONS[op].defaults | attributes)
    result = Type("int16", float(np.float32(np.abs(expected).max() / 32000)))
    graph.outputs = [graph.add(op, graph.input(inputs.shape[1:], source), type=result, **attributes)]
    (got,) = Oracle(lower(graph)[0]).invoke(inputs)
    assert np.abs(got - expected / result.scale).max() < 3


def lstm(seed, dtype):
    random, model = np.random.default_rng(seed), Model()
    batch, times, features, units = (int(random.integers(1, top)) for top in (3, 9, 9, 9))
    time_major, narrow = bool(seed & 1), dtype == "int8"
    lead = (times, batch) if time_major else (batch, times)
    x = model.input((*lead, features), dtype, 0.02 if narrow else 1e-4, int(random.integers(-128, 128)) * narrow)
    state = (0.007, int(random.integers(-9, 9))) if narrow else (2**-15, 0)
    weights = [
        model.constant(random.integers(-127, 128, (units, width), np.int8), random.uniform(0.002, 0.01))
        for width in (features, units)
        for _ in range(4)
    ]
    biases = [random.integers(-9000, 9000, units, np.int32 if narrow else np.int64) for _ in range(4)]
    biases = [model.constant(bias, x.scale * gate.scale) for bias, gate in zip(biases, weights, strict=False)]
    hidden = model.tensor((batch, units), dtype, *state, variable=True)
    memory = model.tensor((batch, units), "int16", 2.0 ** int(random.integers(-15, -9)), variable=True)
    inputs = [x, *weights, None, None, None, *biases, None, None, hidden, memory, None, None, None, None]
    options = {"time_major": time_major, "cell_clip": random.choice([0, 0.7, 10]), "fused_activation_function": "TANH"}
    y = model.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, (*lead, units), *state, **options)
    return model.to_bytes(y), samples(model, random)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("seed", range(12))
def test_lstm_keeps_its_state(seed, dtype, tmp_path):
    assert_exact(*lstm(seed, dtype), tmp_path, stream=True)


def test_a_zero_point_is_refused(tmp_path):
    model = Model()
    y = model.op("TANH", [model.input((1, 4), "int16", 1e-4, 5)], scale=2**-15)
    with pytest.raises(KernletError, match="no zero point"):
        converted(model.to_bytes(y), tmp_path)
