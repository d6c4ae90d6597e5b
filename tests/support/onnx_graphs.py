"""Writes ONNX models, and runs them in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

onnxruntime.set_default_logger_severity(4)


class Net:
    """net.Conv(x, weights, strides=[2, 2]) adds a node. Inputs that are not names become initializers."""

    def __init__(self, seed=0, opset=20):
        self.random = np.random.default_rng(seed)
        self.opset = opset
        self.inputs, self.nodes, self.initializers = [], [], []

    def input(self, *shape, dtype=onnx.TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(f"x{len(self.inputs)}", dtype, shape))
        return self.inputs[-1].name

    def weights(self, *shape):
        return (self.random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)

    def __getattr__(self, op):
        def add(*inputs, outputs=1, **attributes):
            names = [f"{op}{len(self.nodes)}_{index}" for index in range(outputs)]
            self.nodes.append(helper.make_node(op, [self._name(x) for x in inputs], names, names[0], **attributes))
            return names if outputs > 1 else names[0]

        return add

    def _name(self, x):
        if isinstance(x, str):
            return x
        array = np.asarray(x)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.initializers.append(numpy_helper.from_array(array, f"w{len(self.initializers)}"))
        return self.initializers[-1].name

    def model(self, outputs):
        edges = [onnx.ValueInfoProto(name=name) for name in ([outputs] if isinstance(outputs, str) else outputs)]
        graph = helper.make_graph(self.nodes, "test", self.inputs, edges, self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def save(self, outputs, path):
        onnx.save(onnx.shape_inference.infer_shapes(self.model(outputs)), path)
        return path

    def samples(self, count):
        shapes = [[axis.dim_value or 1 for axis in edge.type.tensor_type.shape.dim] for edge in self.inputs]
        return [self.random.normal(size=(count, *shape)).astype(np.float32) for shape in shapes]

    def shape(self, name):
        return run(self.model(name).SerializeToString(), self.samples(1))[0].shape[1:]


def run(model, batches):
    """One [sample, *shape] array for each output."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    names = [edge.name for edge in session.get_inputs()]
    results = [session.run(None, dict(zip(names, sample, strict=True))) for sample in zip(*batches, strict=True)]
    return [np.stack(batch) for batch in zip(*results, strict=True)]


def to_qdq(path, batches, **options):
    """Quantise a model with ONNX Runtime's own tool."""
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        feeds = ({f"x{index}": x for index, x in enumerate(sample)} for sample in zip(*batches, strict=True))

        def get_next(self):
            return next(self.feeds, None)

    types = {key: quantization.QuantType[value] for key, value in options.items() if key.endswith("_type")}
    result = path.with_name("qdq.onnx")
    quantization.quantize_static(path, result, Reader(), **options | types)
    return result


def _layer(net, x, shape):
    """One random layer, of the kinds that small models are made of."""
    random, (batch, channels, *extents) = net.random, shape
    rank = len(extents)

    def each(low, high):
        return [int(random.integers(low, min(high, extent) + 1)) for extent in extents]

    def conv(outputs, groups=1):
        kernel = each(1, 3)
        dilations = [
            int(random.integers(1, 3)) if 2 * k <= extent else 1 for k, extent in zip(kernel, extents, strict=True)
        ]
        pads = [int(random.integers(k)) for k in kernel * 2]
        weights = net.weights(outputs, channels // groups, *kernel), net.weights(outputs) / 4
        return net.Conv(
            x, *weights[: random.integers(1, 3)], group=groups, strides=each(1, 2), dilations=dilations, pads=pads
        )

    def pool(op, **more):
        kernel = each(1, 3)
        pads = [int(random.integers(k // 2 + 1)) for k in kernel] * 2
        strides = [min(pair) for pair in zip(each(1, 2), kernel, strict=True)]
        return op(x, kernel_shape=kernel, strides=strides, pads=pads, ceil_mode=int(random.integers(2)), **more)

    def same():
        return net.Conv(x, net.weights(channels, channels, *[3] * rank), auto_pad="SAME_UPPER")

    def pointwise(y):
        return net.Conv(y, net.weights(channels, channels, *[1] * rank))

    def by_channel():
        return random.uniform(0.5, 1.5, channels)

    choices = [
        lambda: conv(int(random.integers(2, 9))),
        lambda: net.Relu(conv(int(random.integers(4, 9)))),
        lambda: conv(channels * int(random.integers(1, 3)), channels),
        lambda: conv(6, 2) if channels % 2 == 0 else conv(4),
        lambda: pool(net.MaxPool),
        lambda: pool(net.AveragePool, count_include_pad=int(random.integers(2))),
        lambda: net.BatchNormalization(x, by_channel(), by_channel() - 1, by_channel() - 1, by_channel()),
        lambda: getattr(
            net, random.choice(["Tanh", "Sigmoid", "Elu", "LeakyRelu", "HardSwish", "HardSigmoid", "Gelu"])
        )(x),
        lambda: net.Clip(same(), -1.0, 2.0),
        lambda: getattr(net, random.choice(["Add", "Sub", "Max", "Min"]))(same(), x),
        lambda: net.Mul(x, net.Sigmoid(pointwise(net.GlobalAveragePool(x)))),
        lambda: net.Concat(x, same(), axis=int(random.integers(1, rank + 2))),
        lambda: net.Pad(x, [0, 0, *each(0, 2), 0, 0, *each(0, 2)]),
        lambda: net.Slice(x, [-1], [-100], [int(random.integers(1, rank + 2))], [-int(random.integers(1, 3))]),
        lambda: net.Transpose(x, perm=[0, *(1 + random.permutation(rank + 1)).tolist()]),
        lambda: net.Add(net.MatMul(x, net.weights(5, shape[-1]).T), net.weights(5)),
        lambda: net.Reshape(x, [batch, channels, -1]),
    ]
    return choices[random.integers(len(choices))]()


def random_network(seed):
    """A net and its output: random layers on a signal or an image, and then often a classifier."""
    net = Net(seed, opset=22)  # Before it, ONNX's shape inference and ONNX Runtime disagree on ceil_mode.
    random = net.random
    x = net.input("batch", int(random.integers(1, 5)), *random.integers(5, 12, random.integers(1, 3)).tolist())
    for _ in range(random.integers(2, 6)):
        x = _layer(net, x, net.shape(x))
    if random.integers(4):
        x = net.Flatten(x if random.integers(3) else net.GlobalMaxPool(x))
        x = net.Gemm(x, net.weights(5, net.shape(x)[1]), net.weights(5), transB=1)
        x = net.Softmax(x) if random.integers(2) else x
    return net, x


def recurrent_network(kind, seed=0):
    net, gates = Net(seed), {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
    x = net.Transpose(net.input(1, 9, 5), perm=[1, 0, 2])
    weights = net.weights(gates * 12, 5)[None], net.weights(gates * 12, 12)[None], net.weights(1, gates * 24)
    sequence, last = getattr(net, kind)(x, *weights, hidden_size=12, outputs=2)
    summary = net.Concat(net.Flatten(last), net.Flatten(net.ReduceMean(sequence, [0])), axis=1)
    return net, net.Gemm(summary, net.weights(4, 24), transB=1)


def damaged(content, random):
    """Bytes changed anywhere, or a well-formed file with one thing wrong in its graph."""
    if random.integers(3) == 0:
        data = bytearray(content)
        for place in random.integers(len(data), size=random.integers(1, 4)):
            data[place] = random.integers(256)
        return bytes(data[: len(data) if random.integers(9) else random.integers(len(data))])

    def pick(choices):
        return choices[random.integers(len(choices))]

    model = onnx.ModelProto.FromString(content)
    graph, number = model.graph, pick([0, 1, 2, 3, -1, -2, 7, 1000, 1 << 31, -(1 << 62)])
    node, other, way = pick(graph.node), pick(graph.node), random.integers(7)
    tensor = pick(graph.initializer or [onnx.TensorProto()])
    if way == 0:
        node.op_type = other.op_type
    elif way == 1 and node.input:
        node.input[random.integers(len(node.input))] = pick(["", other.output[0], tensor.name, "x0"])
    elif way == 2 and node.attribute:
        attribute = pick(node.attribute)
        if attribute.ints:
            attribute.ints[random.integers(len(attribute.ints))] = number
        else:
            attribute.i = number
    elif way == 3 and tensor.raw_data:
        array = onnx.numpy_helper.to_array(tensor).copy()
        array.flat[random.integers(array.size)] = np.array(pick([number, np.nan if array.dtype == "f" else 0])).astype(
            array.dtype
        )
        tensor.raw_data = array.tobytes()
    elif way == 4:
        tensor.data_type, tensor.dims[:] = pick([tensor.data_type, random.integers(30)]), tensor.dims[:: pick([-1, 2])]
    elif way == 5:
        pick(graph.input[0].type.tensor_type.shape.dim).dim_value = number
    else:
        del pick([node.input, node.output, node.attribute])[-1:]
    return model.SerializeToString()
