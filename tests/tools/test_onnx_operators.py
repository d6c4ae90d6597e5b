"""Each ONNX operator and attribute gives ONNX Runtime's results, whichever order its input's axes are stored in."""

import itertools
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from kernlet_sim.oracle import Oracle
from kernlet_tools.convert import convert
from kernlet_tools.importers.onnx import load
from kernlet_tools.importers.onnx.reader import FOLDS, OPERATORS

from tests.support.onnx_graphs import Net, random_network, run, to_qdq

SHAPE = (2, 4, 5, 6)
UNARY = "Relu Sigmoid Tanh HardSwish Abs Neg Exp Elu Selu Celu LeakyRelu HardSigmoid Gelu Softsign Softplus Mish"
UNARY += " Erf Sign Floor Ceil Trilu"
UNARY += " Identity Dropout GlobalAveragePool GlobalMaxPool Flatten Transpose Softmax LogSoftmax ReduceMean"


def positive(n, x):
    return n.Add(n.Abs(x), 0.5)


def branch(n, op, x):
    return onnx.helper.make_graph([onnx.helper.make_node(op, [x], [op])], op, [], [onnx.ValueInfoProto(name=op)])


def batch_size(n, x):
    return n.Unsqueeze(n.Gather(n.Shape(x), 0), [0])


def whole(n, x):
    return n.Cast(n.Mul(x, 9.0), to=7)


def convnext_v2_block(n, x):
    y = n.Transpose(n.Conv(x, n.weights(4, 1, 7, 7), n.weights(4), group=4, pads=[3] * 4), perm=[0, 2, 3, 1])
    y = n.Gelu(
        n.Add(n.MatMul(n.LayerNormalization(y, *n.weights(2, 4), epsilon=1e-6), n.weights(4, 16)), n.weights(16))
    )
    sizes = n.ReduceL2(y, [1, 2])  # Global response normalisation
    shares = n.Div(sizes, n.Add(n.ReduceMean(sizes, [-1]), 1e-6))
    y = n.Add(n.Add(n.Mul(n.weights(1, 1, 1, 16), n.Mul(y, shares)), n.weights(1, 1, 1, 16)), y)
    return n.Add(x, n.Transpose(n.Add(n.MatMul(y, n.weights(16, 4)), n.weights(4)), perm=[0, 3, 1, 2]))


def mobilenet_v4_block(n, x):
    """The universal inverted bottleneck, with both of its depthwise layers and a layer scale."""

    def layer(y, outputs, depth, size):
        y = n.Conv(y, n.weights(outputs, depth, size, size), group=outputs if depth == 1 else 1, pads=[size // 2] * 4)
        return n.BatchNormalization(y, *n.weights(3, outputs), 1 + n.weights(outputs) ** 2)

    y = n.Relu(layer(n.Relu(layer(layer(x, 4, 1, 3), 16, 4, 1)), 16, 1, 5))
    return n.Add(x, n.Mul(layer(y, 4, 16, 1), n.weights(4, 1, 1)))


CASES = {
    "ConvNeXt V2 block": convnext_v2_block,
    "MobileNetV4 block": mobilenet_v4_block,
    **{
        op: lambda n, x, op=op: [
            getattr(n, op)(*pair) for pair in ((x, 0.0), (n.Floor(x), n.Floor(n.ReduceMean(x, [1]))), (2, whole(n, x)))
        ]
        for op in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
    },
    "logic": lambda n, x: [
        getattr(n, op)(n.Not(n.Less(x, 0.0)), other)
        for op in ("And", "Or", "Xor")
        for other in (n.Cast(n.Floor(x), to=9), n.weights(6) > 0)
    ],
    "integers": lambda n, x: [
        *(getattr(n, op)(whole(n, x), [3, -4, 5, 1, -2, 7]) for op in "Add Sub Mul Div Mod Min Max".split()),
        *(getattr(n, op)(whole(n, x)) for op in "Neg Abs Sign ReduceSum ReduceMax".split()),
        n.Mod(whole(n, x), -4, fmod=1),
        n.Div(50, n.Add(n.Abs(whole(n, x)), 1)),
        n.Pow(whole(n, x), 3),
        n.Clip(whole(n, x), -2, 5),
        n.Concat(whole(n, x), np.ones(SHAPE, int), axis=1),
        n.Cast(whole(n, x), to=1),
    ],
    "Floor of large numbers": lambda n, x: n.Floor(n.Mul(x, 1e12)),
    "Pow of two tensors": lambda n, x: [
        n.Pow(positive(n, x), n.Tanh(x)),
        n.Pow(2.0, x),
        n.Pow(x, [0.0, 1.0, 2.0, 3.0, 2.0, 1.0]),
        n.Pow(positive(n, x), n.weights(6)),
    ],
    "IsNaN": lambda n, x: n.Where(n.IsNaN(root := n.Sqrt(x)), 7.0, root),
    "Where of computed tensors": lambda n, x: [
        n.Where(n.Greater(x, 0.2), n.Tanh(x), n.ReduceMax(x, [1])),
        n.Where(n.Less(x, 0.0), 3, whole(n, x)),
        n.Where(n.weights(6) > 0, whole(n, x), -1),
        n.Where(n.weights(5, 1) > 0, x, n.Exp(x)),
    ],
    "Trilu with offsets": lambda n, x: [
        n.Trilu(x, 1, upper=0),
        n.Trilu(whole(n, x), -2),
        n.Add(x, n.Trilu(n.weights(5, 6), 1)),
    ],
    **{
        op: lambda n, x, op=op: [
            getattr(n, op)(n.Floor(x), axis=axis, keepdims=flag, select_last_index=flag)
            for axis, flag in itertools.product((0, 1, -1), (0, 1))
        ]
        for op in ("ArgMax", "ArgMin")
    },
    "TopK": lambda n, x: [*n.TopK(n.Floor(x), [3], outputs=2), *n.TopK(x, [2], axis=1, largest=0, outputs=2)],
    "computed indices": lambda n, x: [
        n.Gather(x, n.ArgMax(n.Flatten(n.ReduceMax(x, [2, 3])), axis=1), axis=2),
        n.Gather(n.weights(9, 3), n.Sub(n.ArgMax(x, axis=3), 3)),
        n.Gather(np.arange(5, 11), n.ArgMax(x, axis=3)),
        n.GatherElements(x, n.ArgMin(x, axis=1), axis=1),
        n.GatherElements(x, n.random.integers(-5, 5, (2, 3, 7, 2)), axis=2),
        n.GatherND(x, n.Reshape(n.ArgMax(n.ReduceMax(x, [2]), axis=1), [2, 3, 2]), batch_dims=1),
    ],
    **{
        f"Resize {mode} {coordinates}": lambda n, x, mode=mode, coordinates=coordinates: [
            n.Resize(y, *sizes, mode=mode, coordinate_transformation_mode=coordinates, **more)
            for y, sizes, more in (
                (x, ("", [1.0, 1.0, 2.0, 1.7]), {"nearest_mode": "floor"}),
                (x, ("", "", [2, 4, 3, 1]), {}),
                (x, ("", "", [7, 9]), {"axes": [1, 2], "nearest_mode": "round_prefer_ceil"}),
                (n.Reshape(x, [2, 4, 30]), ("", [1.0, 1.0, 2.5]), {"nearest_mode": "ceil"}),
            )
        ]
        for mode in ("nearest", "linear")
        for coordinates in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    },
    "Einsum": lambda n, x: [
        n.Einsum(x, n.Tanh(x), equation="aecd,abcd->acbe"),
        n.Einsum(x, n.weights(5, 6, 3), equation="abcd,cde->abe"),
        n.Einsum(n.weights(2, 7), x, equation="az,abcd->db"),
    ],
    "spectra": lambda n, x: [
        n.STFT(n.Reshape(x, [2, 120, 1]), 10, np.hanning(96)),
        n.STFT(n.Reshape(x, [2, 120, 1]), 7, "", 16, onesided=0),
        n.DFT(n.Unsqueeze(x, [4]), onesided=1),
        n.DFT(n.Unsqueeze(x, [4]), 7, 2),
    ],
    "windows that mostly meet padding": lambda n, x: [
        n.Conv(x, n.weights(4, 1, 3, 3), group=4, dilations=[12000, 100], pads=[12000, 100] * 2),
        n.Conv(x, n.weights(3, 4, 3, 41), dilations=[50, 1], pads=[48, 30, 51, 9], strides=[1, 2]),
        n.MaxPool(x, kernel_shape=[2001, 41], pads=[1000, 3, 1000, 38], strides=[2, 1]),
        *(n.AveragePool(x, kernel_shape=[31, 31], pads=[15] * 4, count_include_pad=count) for count in (0, 1)),
    ],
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
        for op in (
            "ReduceMean",
            "ReduceSum",
            "ReduceMax",
            "ReduceMin",
            "ReduceL2",
            "ReduceL1",
            "ReduceSumSquare",
            "ReduceLogSumExp",
            "ReduceProd",
        )
        for axes in ([1], [-1], [2, 3], [0, 2])
    },
    **{
        f"Pow {power}": lambda n, x, power=power: n.Pow(positive(n, x), power)
        for power in (2.0, 3.0, 0.5, -0.5, -2.0, 0.3, 11.0)
    },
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
    "Where that masks what is not finite": lambda n, x: [
        n.Softmax(n.Where(np.arange(6) > 1, n.Where(np.arange(6) > 0, x, -np.inf), -np.inf)),
        n.Where(np.arange(6) > 0, n.Log(n.Mul(positive(n, x), np.arange(6.0))), 2.0),
    ],
    "Resize that keeps the size": lambda n, x: n.Resize(x, "", [1, 1, 1.1, 1.1], mode="linear"),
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
    "Upsample": lambda n, x: [n.Upsample(x, [1.0, 1.0, 2.0, 1.5], mode=mode) for mode in ("nearest", "linear")],
    "TopK": lambda n, x: n.TopK(x, k=2, outputs=2),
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
        assert np.abs(got - expected.astype(float)).max() <= 1e-4 * max(1, np.abs(expected).max())
    return program


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("opset, name", [(20, name) for name in CASES] + [(9, name) for name in OLD_CASES])
def test_operator(opset, name, channels_last, tmp_path):
    net = Net(opset=opset)
    x = net.input(*SHAPE)
    x = net.Conv(x, net.weights(4, 4, 1, 1)) if channels_last else x
    check(net, (CASES if opset == 20 else OLD_CASES)[name](net, x), tmp_path)


@pytest.mark.parametrize(
    "decide",
    [
        lambda n, quotient: n.Floor(quotient),
        lambda n, quotient: n.Ceil(n.Neg(quotient)),
        lambda n, quotient: n.Cast(n.Transpose(quotient), to=7),
        lambda n, quotient: n.Cast(n.GreaterOrEqual(quotient, 1.0), to=1),
        lambda n, quotient: n.Where(n.Equal(n.ReduceMin(quotient, [1]), 1.0), quotient, -1.0),
    ],
)
def test_a_quotient_that_decides_something_is_exact(decide, tmp_path):
    """In float32, 41 times the reciprocal of 41 falls short of 1."""
    net, divisors = Net(), np.arange(1, 200, dtype=np.float32)
    path = net.save(decide(net, net.Div(net.input(4, len(divisors)), divisors)), tmp_path / "model.onnx")
    multiples = [np.outer(np.arange(1, 5, dtype=np.float32), divisors)[None]]
    np.testing.assert_array_equal(Oracle(convert(path).program).invoke(*multiples)[0], run(path, multiples)[0])


def test_other_quotients_are_products(tmp_path):
    """They are faster, and have integer kernels."""
    net = Net()
    scaled = net.Div(net.input(2, 6), np.arange(1.0, 7))
    path = net.save([scaled, net.Floor(net.MatMul(scaled, net.weights(6, 3)))], tmp_path / "model.onnx")
    assert [node.op for node in load(path)[0].nodes[:2]] == ["multiply", "dense"]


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
