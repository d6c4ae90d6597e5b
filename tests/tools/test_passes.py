"""Each pass removes the work that it should, and leaves the results as they were."""

import numpy as np
import pytest
from kernlet_sim.klm import validation
from kernlet_sim.oracle import Oracle
from kernlet_tools.errors import KernletError
from kernlet_tools.graph import FLOAT, Graph, Type, constant
from kernlet_tools.graph.evaluate import evaluate
from kernlet_tools.lowering import lower
from kernlet_tools.passes import channels, cuts, simplify

RANDOM = np.random.default_rng(0)
SAME = ((1, 1), (1, 1))


def floats(*shape):
    return constant(RANDOM.uniform(-1, 1, shape), FLOAT)


def lowered(graph):
    program = lower(graph)[0]
    validation.check(program)
    return program


def simplified_steps(graph, *outputs):
    graph.outputs = list(outputs)
    batch = RANDOM.uniform(-2, 2, (4, *graph.inputs[0].shape)).astype(np.float32)
    before = zip(*(evaluate(graph, sample) for sample in batch), strict=True)
    simplify(graph)
    program = lowered(graph)
    for got, expected in zip(Oracle(program).invoke(batch), before, strict=True):
        np.testing.assert_allclose(got, expected, 0, 1e-5)
    return [step.op for step in program.steps]


def conv(graph, x, **attributes):
    return graph.add("conv", x, floats(4, min(3, x.shape[1]), 3, x.shape[3]), floats(4), **attributes)


def test_padding_batch_norm_and_relu_fold_into_a_convolution():
    graph = Graph()
    x = graph.add("pad", graph.input((1, 9, 2), FLOAT), padding=((0, 0), (2, 0), (0, 0)))
    x = graph.reshape(conv(graph, graph.reshape(x, (1, 1, 11, 2))), (1, 9, 4))
    x = graph.add("divide", graph.add("subtract", x, floats(4)), floats(1, 1, 4))
    x = graph.add("add", floats(4), graph.add("multiply", floats(), x))
    x = graph.add("clamp", graph.add("clamp", x, clamp=(0, np.inf)), clamp=(-1, 1))
    assert simplified_steps(graph, x) == ["conv_f32"]


@pytest.mark.parametrize(
    ("op", "operands", "attributes"),
    [
        ("multiply", lambda x: (x, floats(4)), {"clamp": (0, 6)}),  # After a ReLU
        ("multiply", lambda x: (x, floats(4, 1)), {}),  # Along another axis
        ("subtract", lambda x: (floats(4), x), {}),
        ("add", lambda x: (x, floats(2, 1, 1, 4)), {}),  # Makes the result larger
    ],
)
def test_what_is_no_batch_norm_stays(op, operands, attributes):
    graph = Graph()
    x = conv(graph, graph.input((1, 6, 6, 2), FLOAT), **attributes)
    assert simplified_steps(graph, graph.add(op, *operands(x))) == ["conv_f32", "binary_f32"]


def test_a_result_that_is_used_twice_is_not_changed():
    graph = Graph()
    x = conv(graph, graph.input((1, 6, 6, 2), FLOAT))
    outputs = graph.add("clamp", x, clamp=(0, 1)), graph.add("multiply", graph.reshape(x, (16, 4)), floats(4))
    assert simplified_steps(graph, *outputs) == ["conv_f32", "formula_f32", "binary_f32"]


@pytest.mark.parametrize(("sides", "value"), [((3, 0), 0), ((1, 1), 0.5)])
def test_padding_that_a_kernel_cannot_do_is_a_copy(sides, value):
    graph = Graph()
    x = graph.add("pad", graph.input((1, 4, 4, 2), FLOAT), padding=((0, 0), sides, (0, 0), (0, 0)), value=value)
    assert simplified_steps(graph, conv(graph, x)) == ["copy", "copy", "conv_f32"]


def test_padding_wider_than_the_window_leaves_the_bias():
    graph = Graph()
    x = graph.input((1, 1, 1, 1), FLOAT)
    graph.outputs = [graph.add("conv", x, constant([[[[2]]]], FLOAT), constant([1], FLOAT), padding=((0, 0), (2, 1)))]
    assert Oracle(lowered(graph)).predict([[3]]).ravel().tolist() == [1, 1, 7, 1]


@pytest.mark.parametrize("seed", range(60))
def test_a_window_keeps_only_the_taps_that_can_meet_the_image(seed):
    random, graph = np.random.default_rng(seed), Graph()
    x, taps, gap = graph.input((1, 4, 3, 2), FLOAT), int(random.integers(3, 30)), int(random.choice([1, 1, 2, 9, 40]))
    reach = (taps - 1) * (gap if seed % 3 else 1)
    before = int(random.integers(reach + 1))
    sliding = {"padding": ((before, min(reach, max(0, reach - before + int(random.integers(-3, 4))))), (0, 0))}
    sliding["stride"] = (int(random.integers(1, 4)), 1)
    if seed % 3:
        y = graph.add("conv", x, floats(2, taps, 1, 2), floats(2), dilation=(gap, 1), **sliding)
    else:
        y = graph.add(("max_pool", "average_pool")[seed % 2], x, window=(taps, 1), **sliding)
    simplified_steps(graph, y)
    (node,) = [node for node in graph.nodes if "stride" in node.attributes]
    left = (node.inputs[1].shape[1] - 1) * node["dilation"][0] if seed % 3 else node["window"][0]
    assert left < 24


def test_moves_that_cancel_and_unused_nodes_go():
    graph = Graph()
    x = graph.add("tanh", graph.input((1, 2, 3, 4), FLOAT))
    graph.add("exp", x)
    x = graph.add("transpose", graph.add("transpose", x, order=(0, 3, 1, 2)), order=(0, 2, 3, 1))
    assert simplified_steps(graph, graph.slice(graph.reshape(x, (6, 4)), 0, range(2, 5))) == ["formula_f32"]


def test_a_batch_stores_its_weights_once_even_in_a_loop_that_it_unrolls():
    graph = Graph()
    x = graph.input((3, 5, 5, 2), FLOAT)
    graph.outputs = [conv(graph, x)]
    program = lowered(graph)
    assert [loop.times for loop in program.loops] == [3] and sum(bool(step.data) for step in program.steps) == 1
    batch = RANDOM.uniform(-1, 1, (2, *x.shape))
    inside = Graph(graph.inputs)
    with inside.loop(2):
        inside.outputs = [inside.redo(graph.nodes[0], *graph.nodes[0].inputs)]
    np.testing.assert_allclose(Oracle(lowered(inside)).predict(batch), Oracle(program).predict(batch), 0, 1e-6)


def quantised_layer(graph, op, x, shape, dead=(), ignored=(), **attributes):
    """The channels `dead` are constant, and the input channels `ignored` have weights of zero."""
    weights, scales = RANDOM.integers(-127, 128, shape), np.full(shape[0], 0.01 / np.prod(shape[1:]) ** 0.5)
    bias = RANDOM.integers(-2000, 2000, shape[0])
    weights[..., list(ignored)] = 0
    for channel in dead:
        if channel % 3 == 0:
            weights[channel] = 0
        elif channel % 3 == 1:
            bias[channel] = -(1 << 24)
        else:
            scales[channel] = 1e-9
    weights = constant(weights, Type("int8", tuple(scales.astype("f").tolist())))
    type = Type("int8", 0.0625, int(RANDOM.choice([-128, -20])))
    return graph.add(op, x, weights, constant(bias, Type("int32")), type=type, **attributes)


@pytest.mark.parametrize("padding", [SAME, ((0, 0), (0, 0))])
@pytest.mark.parametrize("round", range(5))
def test_dead_channels_go_and_no_output_changes(padding, round):
    graph = Graph()
    x = graph.input((1, 8, 8, 3), Type("int8", 0.0625, 5))
    x = quantised_layer(graph, "conv", x, (16, 3, 3, 3), dead=range(3, 15), padding=padding)
    x = quantised_layer(graph, "depthwise", x, (16, 3, 3), dead=[0, 15], padding=padding)
    x = quantised_layer(graph, "conv", x, (12, 3, 3, 16), dead=range(6), padding=padding)
    x = graph.reshape(graph.add("average_pool", x, window=x.shape[1:3]), (1, 12))
    graph.outputs = [quantised_layer(graph, "dense", x, (5, 12), dead=[0], ignored=[6, 7])]
    batch, before = RANDOM.integers(-128, 128, (50, 1, 8, 8, 3), np.int8), lowered(graph)
    batch[:10] = RANDOM.choice([-128, 127], batch[:10].shape)
    channels.drop_dead_channels(graph)
    after = lowered(graph)
    expected = Oracle(before).invoke(batch)[0]
    np.testing.assert_array_equal(Oracle(after).invoke(batch)[0], expected)
    first, _, second, last = (step.channels for step in after.steps if step.channels)
    assert (second, last) == (4, 5) and (padding == SAME or first == 4) and after.macs == before.macs


def classifier(dtype):
    graph = Graph()
    x = graph.input((1, 4), Type("int8", 0.0625, 5))
    x = quantised_layer(graph, "dense", x, (6, 4), name="hidden")
    logits = quantised_layer(graph, "dense", x, (3, 6), name="scores")
    y = graph.add("softmax", logits, type=Type("int8", 1 / 256, -128))
    y = graph.convert(y, {"int8": y.type, "uint8": Type("uint8", 1 / 256), "float32": FLOAT}[dtype])
    graph.outputs = [graph.stand_in(y, y)]
    return graph, Graph(graph.inputs, [x, logits], list(graph.nodes))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float32"])
def test_logits_keep_the_outputs_dtype(dtype):
    (graph, inner), batch = classifier(dtype), RANDOM.uniform(-8, 8, (9, 4))
    cuts.drop_softmax(graph)
    assert graph.outputs[0].type.dtype == dtype
    np.testing.assert_array_equal(Oracle(lowered(graph)).predict(batch), Oracle(lowered(inner)).predict(batch)[1])
    with pytest.raises(KernletError, match="this model has none"):
        cuts.drop_softmax(graph)


def test_a_cut_at_a_named_layer():
    (graph, inner), batch = classifier("int8"), RANDOM.uniform(-8, 8, (9, 4))
    graph.outputs.append(graph.slice(inner.outputs[0], 1, range(2)))
    graph.outputs[-1] = graph.add("tanh", graph.outputs[-1])
    with pytest.raises(KernletError, match="no layer 'hiden': choose from hidden, scores"):
        cuts.cut(graph, "hiden")
    cuts.cut(graph, "hidden")
    assert len(lowered(graph).steps) == 1
    np.testing.assert_array_equal(Oracle(lowered(graph)).predict(batch), Oracle(lowered(inner)).predict(batch)[0])
