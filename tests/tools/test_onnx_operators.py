"""Each ONNX operator and attribute gives ONNX Runtime's results, whichever order its input's axes are stored in."""

import itertools
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from kernlet_sim.oracle import Oracle
from kernlet_tools.convert import convert
from kernlet_tools.importers.onnx.reader import FOLDS, OPERATORS

from tests.support.onnx_graphs import Net, random_network, run, to_qdq

SHAPE = (2, 4, 5, 6)
UNARY = "Relu Sigmoid Tanh HardSwish Abs Neg Exp Elu Selu Celu LeakyRelu HardSigmoid Gelu Softsign Softplus Mish"
UNARY += " Identity Dropout GlobalAveragePool GlobalMaxPool Flatten Transpose Softmax LogSoftmax ReduceMean"


def positive(n, x):
    return n.Add(n.Abs(x), 0.5)


def branch(n, op, x):
    return onnx.helper.make_graph([onnx.helper.make_node(op, [x], [op])], op, [], [onnx.ValueInfoProto(name=op)])


def batch_size(n, x):
    return n.Unsqueeze(n.Gather(n.Shape(x), 0), [0])


CASES = {
    **{op: lambda n, x, op=op: getattr(n, op)(x) for op in UNARY.split()},
    **{op: lambda n, x, op=op: getattr(n, op)(positive(n, x)) for op in ("Log", "Sqrt", "Reciprocal")},
    **{
        f"{op} {shape}": lambda n, x, op=op, shape=shape: [
            getattr(n, op)(*pair) for pair in itertools.permutations((positive(n, x), 1 + abs(n.weights(*shape))))
        ]
        for op in ("Add", "Sub", "Mul", "Div", "Min", "Max")
        for shape in ((), (6,), (4, 1, 1), (2, 1, 5, 1), (3, 1, 1, 1, 1))
    },
    **{
        f"{op} {axes}": lambda n, x, op=op, axes=axes: [getattr(n, op)(x, axes, keepdims=keep) for keep in (0, 1)]
        for op in ("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL2")
        for axes in ([1], [-1], [2, 3], [0, 2])
    },
    **{f"Pow {power}": lambda n, x, power=power: n.Pow(positive(n, x), power) for power in (2.0, 3.0, 0.5, -0.5, -2.0)},
    **{
        f"Pad {mode}": lambda n, x, mode=mode: n.Pad(x, [0, 0, 2, 0, 0, 1, 1, 3], mode=mode)
        for mode in ("constant", "reflect", "edge", "wrap")
    },
    **{
        f"{op} axes": lambda n, x, op=op: [getattr(n, op)(x, axis=axis) for axis in (0, 1, -2)]
        for op in ("Softmax", "LogSoftmax", "Flatten")
    },
    **{
        f"{op} {mode}": lambda n, x, op=op, mode=mode: getattr(n, op)(
            x, *[n.weights(3, 4, 2, 3)] * (op == "Conv"), kernel_shape=[2, 3], strides=[2, 2], auto_pad=mode
        )
        for op in ("Conv", "MaxPool", "AveragePool")
        for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")
    },
    "attributes": lambda n, x: [
        n.Elu(x, alpha=0.3),
        n.Celu(x, alpha=2.0),
        n.Selu(x, alpha=1.2, gamma=0.7),
        n.LeakyRelu(x, alpha=-0.4),
        n.HardSigmoid(x, alpha=0.4, beta=0.2),
        n.Gelu(x, approximate="tanh"),
        n.ReduceSum(x, noop_with_empty_axes=1),
    ],
    "Clip": lambda n, x: [
        n.Clip(x, 0.1),
        n.Clip(x, "", 0.2),
        n.Clip(x, 1.0, -1.0),
        n.Clip(x, n.ReduceMean(x, keepdims=0)),
    ],
    "PRelu": lambda n, x: [n.PRelu(x, n.weights(4, 1, 1)), n.PRelu(x, [0.3])],
    "Sum and Mean": lambda n, x: [n.Sum(x, n.Tanh(x), n.weights(6)), n.Mean(x, n.Tanh(x), x)],
    "two orders": lambda n, x: n.Mul(x, n.Transpose(n.Reshape(x, [2, 5, 4, 6]), perm=[0, 2, 1, 3])),
    "BatchNormalization": lambda n, x: n.BatchNormalization(x, *n.weights(3, 4), 1 + n.weights(4) ** 2, epsilon=0.1),
    "InstanceNormalization": lambda n, x: n.InstanceNormalization(x, *n.weights(2, 4)),
    "LayerNormalization": lambda n, x: [
        n.LayerNormalization(x, n.weights(6)),
        n.LayerNormalization(x, *n.weights(2, 5, 6), axis=2, epsilon=0.1),
    ],
    "Conv groups": lambda n, x: [
        n.Conv(x, n.weights(8, 4 // g, 3, 2), n.weights(8), group=g, pads=[3, 0, 1, 2]) for g in (1, 2, 4)
    ],
    "ConvTranspose": lambda n, x: [
        n.ConvTranspose(
            x, n.weights(4, 3, 3, 2), n.weights(3), strides=[2, 3], pads=[1, 0, 1, 2], output_padding=[1, 0]
        ),
        n.ConvTranspose(x, n.weights(4, 2, 3, 5), strides=[1, 2], pads=[1, 4, 1, 3]),
        n.ConvTranspose(n.Reshape(x, [2, 4, 30]), n.weights(4, 2, 2), strides=[3], output_padding=[2]),
        n.ConvTranspose(x, n.weights(4, 3, 2, 2), group=2, dilations=[2, 1], strides=[2, 2]),
        n.ConvTranspose(n.Reshape(x, [2, 4, 30]), n.weights(4, 1, 4), group=4, strides=[2], pads=[1, 1]),
    ],
    "pools": lambda n, x: (
        [
            n.AveragePool(
                x, kernel_shape=[3, 2], strides=[2, 3], pads=[1, 1, 0, 1], ceil_mode=ceil, count_include_pad=count
            )
            for ceil, count in itertools.product((0, 1), repeat=2)
        ]
        + [n.MaxPool(x, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1, outputs=2)[0]]
    ),
    "MatMul": lambda n, x: [
        n.MatMul(x, n.weights(6, 3)),
        n.MatMul(x, n.weights(6)),
        n.MatMul(n.weights(3, 5), x),
        n.MatMul(n.weights(5), x),
        n.MatMul(x, n.weights(4, 6, 2)),
        n.MatMul(x, n.Transpose(x, perm=[0, 1, 3, 2])),
    ],
    "Gemm": lambda n, x: [
        n.Gemm(n.Flatten(x), n.weights(120, 3), n.weights(3), alpha=-0.5, beta=2.0),
        n.Gemm(n.Flatten(x), n.weights(3, 2), n.weights(120, 1), transA=1, transB=1, alpha=2.0, beta=0.5),
        n.Gemm(n.Flatten(x), n.Flatten(x), transB=1),
    ],
    "Reshape": lambda n, x: [n.Reshape(x, shape) for shape in ([0, 0, -1], [2, 20, 6], [2, 2, 2, 5, 3, 2], [-1])],
    "Squeeze": lambda n, x: [n.Squeeze(n.Unsqueeze(x, [0, -2]), *axes) for axes in ((), ([4],))],
    "Concat": lambda n, x: [n.Concat(x, n.weights(*SHAPE), n.Relu(x), axis=axis) for axis in (0, 1, -1)],
    "Split": lambda n, x: [*n.Split(x, [1, 3], axis=1, outputs=2), *n.Split(x, axis=2, num_outputs=2, outputs=2)],
    "Slice": lambda n, x: [
        n.Slice(x, [1, -2], [2**63 - 1, -(2**63)], [1, -1], [2, -2]),
        n.Slice(x, [1], [9]),
        n.Slice(x, [-99], [-99], [2], [-1]),
    ],
    "Gather": lambda n, x: [n.Gather(x, -1, axis=2), n.Gather(x, [[0, 1, 2], [5, 3, 3]], axis=3)],
    "GatherND": lambda n, x: n.GatherND(x, [[[0, 1], [1, -1]], [[1, 2], [0, 0]]]),
    "Where": lambda n, x: [n.Where(n.weights(5, 1) > 0, x, 2.0), n.Where(n.weights(6) > 0, n.weights(4, 1, 1), x)],
    "PyTorch's softplus": lambda n, x: n.Where(n.Greater(y := n.Mul(x, 20.0), 20.0), y, n.Softplus(y)),
    "Pad value": lambda n, x: [n.Pad(x, [1, -2, 0, 1], 0.5, [1, -1]), n.Pad(x, [0, 0, -1, 0, 0, 0, 0, -2])],
    "Expand": lambda n, x: n.Expand(n.ReduceMax(x, [2]), [3, 1, 1, 2, 1]),
    "Tile": lambda n, x: n.Tile(x, [1, 2, 1, 3]),
    "Resize": lambda n, x: [
        n.Resize(x, "", [1.0, 1.0, 2.0, 3.0], coordinate_transformation_mode="asymmetric", nearest_mode="floor"),
        n.Resize(x, "", "", [2, 4, 15, 12]),
    ],
    "DepthToSpace": lambda n, x: [
        n.DepthToSpace(n.Concat(x, n.Neg(x), axis=1), blocksize=2, mode=mode) for mode in ("DCR", "CRD")
    ],
    "SpaceToDepth": lambda n, x: n.SpaceToDepth(n.Slice(x, [1], [5], [2]), blocksize=2),
    "Cast": lambda n, x: n.Mul(n.Cast(x, to=1), n.CastLike(n.Size(x), x)),
    "shape arithmetic": lambda n, x: [
        n.Reshape(x, n.Concat(batch_size(n, x), n.ReduceProd(n.Shape(x, start=1)), axis=0)),
        n.Add(x, n.Cast(n.Range(0, n.Div(n.Mod(n.Size(x), 227), 2), 1), to=1)),
        n.Add(x, n.Cast(n.Div(-7, 2), to=1)),
        n.Sub(
            x,
            n.ConstantOfShape(
                n.Where(n.Equal(n.Shape(x), 5), 1, n.Shape(x)), value=onnx.numpy_helper.from_array(np.float32([2]))
            ),
        ),
        n.Mul(x, n.Constant(value_float=3.0)),
    ],
    "If": lambda n, x: n.If(n.Greater(n.Size(x), 3), then_branch=branch(n, "Abs", x), else_branch=branch(n, "Neg", x)),
}
OLD_CASES = {
    "Softmax": lambda n, x: [n.Softmax(x), n.LogSoftmax(x, axis=2)],
    "Clip": lambda n, x: n.Clip(x, min=0.0, max=0.6),
    "Pad": lambda n, x: n.Pad(x, pads=[0, 0, 1, 0, 0, 1, 0, 2], value=2.0),
    "Slice": lambda n, x: n.Slice(x, starts=[1], ends=[-1], axes=[2]),
    "Split": lambda n, x: [*n.Split(x, axis=1, outputs=2), *n.Split(x, axis=2, split=[4, 1], outputs=2)],
    "Squeeze": lambda n, x: n.Squeeze(n.Unsqueeze(n.ReduceSum(x, axes=[2]), axes=[1]), axes=[3]),
}


def check(net, outputs, folder):
    path, samples = net.save(outputs, folder / "model.onnx"), net.samples(3)
    program = convert(path).program
    for got, expected in zip(Oracle(program).invoke(*samples), run(path, samples), strict=True):
        assert got.shape == expected.shape
        assert np.abs(got - expected).max() <= 1e-4 * max(1, np.abs(expected).max())
    return program


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("opset, name", [(20, name) for name in CASES] + [(9, name) for name in OLD_CASES])
def test_operator(opset, name, channels_last, tmp_path):
    net = Net(opset=opset)
    x = net.input(*SHAPE)
    x = net.Conv(x, net.weights(4, 4, 1, 1)) if channels_last else x
    check(net, (CASES if opset == 20 else OLD_CASES)[name](net, x), tmp_path)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    "kind, attributes",
    [
        ("LSTM", {}),
        ("LSTM", {"clip": 0.5}),
        ("LSTM", {"activations": ["HardSigmoid", "Relu", "Tanh"]}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.7}),
        ("RNN", {"activations": ["Relu"]}),
    ],
)
def test_recurrent(kind, attributes, direction, tmp_path):
    net, count, rows = Net(), 1 + (direction == "bidirectional"), {"RNN": 3, "GRU": 9, "LSTM": 12}[kind]
    attributes = {key: value * count if key == "activations" else value for key, value in attributes.items()}
    states = [net.input(count, 2, 3), net.weights(count, 2, 3)][: 1 + (kind == "LSTM")]
    weights = [4 * net.weights(count, *shape) for shape in ((rows, 4), (rows, 3), (2 * rows,))]
    layer = getattr(net, kind)
    outputs = layer(
        net.input(6, 2, 4),
        *weights,
        "",
        *states,
        hidden_size=3,
        direction=direction,
        outputs=1 + len(states),
        **attributes,
    )
    assert len(check(net, outputs, tmp_path).loops) == count


def test_recurrent_with_the_batch_first(tmp_path):
    """ONNX Runtime lacks layout=1, so the reference is the same layer between transposes."""
    results = []
    for layout in (0, 1):
        net = Net()
        x, state = net.input(2, 6, 4), net.input(2, 1, 3)
        x, state = (x, state) if layout else (net.Transpose(each, perm=[1, 0, 2]) for each in (x, state))
        y, last = net.GRU(
            x, net.weights(1, 9, 4), net.weights(1, 9, 3), "", "", state, hidden_size=3, layout=layout, outputs=2
        )
        outputs = [y, last] if layout else [net.Transpose(y, perm=[2, 0, 1, 3]), net.Transpose(last, perm=[1, 0, 2])]
        path, samples = net.save(outputs, tmp_path / "model.onnx"), net.samples(2)
        results.append(Oracle(convert(path).program).invoke(*samples) if layout else run(path, samples))
    for expected, got in zip(*results, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(40))
def test_random_float_graph(seed, tmp_path):
    check(*random_network(seed), tmp_path)


@pytest.mark.parametrize("seed", range(32))
def test_random_qdq_graph(seed, tmp_path):
    net, output = random_network(seed)
    options = {"per_channel": bool(seed & 1), "activation_type": "QUInt8" if seed & 2 else "QInt8"}
    options["weight_type"] = "QUInt8" if seed & 6 == 6 else "QInt8"
    options["extra_options"] = {"AddQDQPairToWeight": seed & 12 == 8}
    path = to_qdq(net.save(output, tmp_path / "model.onnx"), net.samples(20), **options)
    graph, samples = onnx.load(path).graph, net.samples(10)
    last = next(node for node in graph.node if node.output[0] == output)
    scales = [onnx.numpy_helper.to_array(each) for each in graph.initializer if [each.name] == last.input[1:2]]
    (got,), (expected,) = Oracle(convert(path).program).invoke(*samples), run(path, samples)
    step = scales[0] if last.op_type == "DequantizeLinear" else np.ptp(expected) / 255
    assert np.abs(got - expected).max() <= 3.01 * step


def test_the_docs_list_every_operator():
    page = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text()
    rows = re.findall(r"^\|[^|]*\|([^|]*)\|$", page.split("## Operators")[1].split("\n## ")[0], re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", " ".join(rows))) == {*OPERATORS, *FOLDS, "If"}
