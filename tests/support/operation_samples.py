"""A small float graph around each operation. A sample takes a Builder, and returns the graph's output."""

import numpy as np
from kernlet_tools.graph import FLOAT, INDEX, Graph, Type, constant, variable
from kernlet_tools.operations.trees import Tree


class Builder:
    def __init__(self):
        self.graph, self.random, self.ranges = Graph(), np.random.default_rng(0), []
        self.add = self.graph.add

    def x(self, *shape, low=-2, high=2, type=FLOAT):
        self.ranges.append((low, high))
        return self.graph.input(shape, type)

    def ids(self, *shape, below):
        return self.x(*shape, low=0, high=below, type=INDEX)

    def weights(self, *shape):
        return constant(self.random.uniform(-1, 1, shape), FLOAT)

    def batches(self, count):
        pairs = zip(self.graph.inputs, self.ranges, strict=True)
        return [self.random.uniform(*span, (count, *x.shape)).astype(x.type.dtype) for x, span in pairs]


def build(op):
    b = Builder()
    b.graph.outputs = [SAMPLES[op](b)]
    return b


def _function(op, low=-4, **attributes):
    return lambda b: b.add(op, b.x(3, 7, low=low, high=4), **attributes)


def _binary(op):
    return lambda b: b.add(op, b.x(2, 3, 4), b.x(3, 1, low=0.5), clamp=(-1.5, 3))


def _window(op, *shape, **attributes):
    def sample(b):
        parameters = [b.weights(*shape), b.weights(shape[0])] if shape else []
        sliding = {"stride": (2, 1), "padding": ((1, 0), (1, 1)), "clamp": (-1, 6)}
        return b.add(op, b.x(2, 6, 5, 4), *parameters, **sliding, **attributes)

    return sample


def _running_sums(b):
    x, total, sums = b.x(2, 4, 3), variable((2, 3), FLOAT, np.full((2, 3), 0.5)), variable((2, 4, 3), FLOAT)
    with b.graph.loop(4) as turn:
        new = b.add("add", b.add("read", total), b.add("take", x, turn, axis=1, indices=range(3, -1, -1)))
        b.add("assign", total, new)
        b.add("put", sums, new, turn, axis=1, indices=range(4))
    return b.add("read", sums)


def _copy(b):
    x, result = b.x(12), variable((6,), FLOAT)
    with b.graph.loop(2) as turn:
        b.add("copy", result, x, turn, block=(3, 1), source=(1, (4, 0), 2), target=(0, (1, 0), 3))
    return b.add("read", result)


def _lookup(b):
    whole = Type("int8", 1.0)
    x = b.graph.convert(b.x(40, low=-128, high=127), whole)
    return b.graph.convert(b.add("lookup", x, constant(b.random.integers(-128, 128, 256), whole)), FLOAT)


def _trees(b):
    sides = np.array([[1, -1, 3, -1, -1], [2, -1, 4, -1, -1]])
    trees = [Tree(b.random.integers(0, 3, 5), b.random.normal(size=5), *sides, b.random.random((5, 2))) for _ in "abc"]
    return b.add("trees", b.x(4, 3), trees=tuple(trees))


def _suppress(b):
    corners = b.random.random((12, 2))
    boxes = constant(np.hstack([corners, corners + 0.5]), FLOAT)
    return b.add("suppress", boxes, b.x(12, 3), classes=2, most=4, most_each=3, least=0.5, overlap=0.3)


SAMPLES = {
    "matmul": lambda b: b.add("matmul", b.x(2, 1, 3, 5), b.x(3, 4, 5), transposed=True),
    "bilinear": lambda b: b.add("bilinear", b.x(2, 3, 4, 2), size=(7, 3), step=(3 / 7, 4 / 3), centres=True),
    "top_k": lambda b: b.add("top_k", b.x(2, 6, 3), type=INDEX, axis=1, count=2),
    "gather": lambda b: b.add("gather", b.weights(9, 3), b.ids(2, 4, below=9), axis=0),
    "integers": lambda b: b.add("integers", b.ids(2, 4, below=99), b.ids(4, below=9), function="floor_mod"),
    "cast": lambda b: b.add("cast", b.add("cast", b.x(9, low=-50, high=50), type=INDEX), type=FLOAT),
    "trees": _trees,
    "suppress": _suppress,
    "conv": _window("conv", 6, 3, 2, 2, dilation=(1, 2)),
    "depthwise": _window("depthwise", 8, 2, 3, dilation=(2, 1)),
    "dense": lambda b: b.add("dense", b.x(2, 9), b.weights(5, 9), b.weights(5), clamp=(-1, 6)),
    **{op: _window(op, window=(3, 2)) for op in ("max_pool", "average_pool")},
    **{op: lambda b, op=op: b.add(op, b.x(3, 4, 2, 5), axes=(0, 2)) for op in ("mean", "sum", "reduce_max")},
    **{op: _binary(op) for op in "add subtract multiply divide minimum maximum".split()},
    "select": lambda b: b.add("select", b.weights(3, 4), b.x(2, 3, 4), b.x(4)),
    **{op: _function(op) for op in "elu logistic tanh hard_sigmoid hard_swish gelu erf abs negate exp".split()},
    **{op: _function(op, low=0.5) for op in ("log", "sqrt", "rsqrt")},
    "positive": _function("positive"),
    "power": _function("power", low=0.5, exponent=0.3),
    "clamp": _function("clamp", clamp=(-1, 2)),
    "leaky_relu": _function("leaky_relu", alpha=0.3),
    "softmax": _function("softmax", beta=0.7),
    "log_softmax": _function("log_softmax"),
    "convert": lambda b: b.graph.convert(b.graph.convert(b.x(9), Type("int8", 1 / 32, 5)), FLOAT),
    "lookup": _lookup,
    "reshape": _function("reshape", shape=(7, 3)),
    "broadcast": lambda b: b.add("broadcast", b.x(3, 1), shape=(2, 3, 4)),
    "transpose": lambda b: b.add("transpose", b.x(2, 3, 4), order=(2, 0, 1)),
    "slice": _function("slice", ranges=(range(1, 3), range(6, 0, -2))),
    "pad": _function("pad", padding=((1, 0), (2, 1)), value=0.5),
    "concatenate": lambda b: b.add("concatenate", b.x(2, 3), b.x(2, 1), axis=1),
    **dict.fromkeys("read assign loop end_loop take put".split(), _running_sums),
    "copy": _copy,
}
