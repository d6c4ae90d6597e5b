"""Models of images and signals, and plans by rows for them that no search would choose."""

import math

from kernlet_sim.klm.program import Program
from kernlet_tools import known_answer
from kernlet_tools.planning import assembly
from kernlet_tools.planning.search import Segment
from kernlet_tools.planning.stages import chainable

from tests.support.graphs import RandomGraph

_BODY = "conv conv depthwise depthwise pool binary activation pad residual residual channels enlarge transposed slice"
_RARE = "join split strided_slice transpose reshape dense"


class ImageGraph(RandomGraph):
    def grow_image(self, length, largest=1500):
        """Layers with branches, on an image or a signal of odd size, that may end in a global pool or dense layer."""
        sizes = self.pick(
            *[(self.count(7, 19), self.count(2, 7))] * 3, (1, self.count(20, 60)), (self.count(20, 60), 1)
        )
        x = self.model.input((1, *sizes, self.count(1, 4)), self.dtype, *self.quantisation(4))
        self.made, outputs = [x], []
        while len(self.made) <= length:
            kind = self.pick(*_BODY.split(), self.pick(*_RARE.split()))
            y = getattr(self, kind)(x)
            if (
                y
                and len(y.shape) == 4
                and y.shape[0] == 1
                and min(math.prod(x.shape), 30) <= math.prod(y.shape) <= largest
            ):
                outputs += [x] * (len(self.made) > 1 and self.random.random() < 0.05)
                self.made.append(x := y)
        return self.model.to_bytes(self.pick(self.global_pool, self.mean, self.flat_dense, lambda x: x)(x), *outputs)

    def layer(self, x, kernel, outputs, stride=1, depthwise=False, activation="NONE"):
        shape = (1, -(-x.shape[1] // stride), -(-x.shape[2] // stride), outputs)
        options = {"padding": "SAME", "stride_h": stride, "stride_w": stride}
        options |= {"dilation_h_factor": 1, "dilation_w_factor": 1}
        self.fused = lambda: {"fused_activation_function": activation}
        if depthwise:
            y = self.weighted("DEPTHWISE_CONV_2D", x, (1, *kernel, outputs), 3, shape, depth_multiplier=1, **options)
        else:
            y = self.weighted("CONV_2D", x, (outputs, *kernel, x.shape[3]), 0, shape, **options)
        del self.fused
        return y

    def branch(self, x, outputs):
        for _ in range(self.count(1, 2)):
            x = self.layer(x, (self.count(1, 5), self.count(1, 3)), outputs)
        return x

    def residual(self, x):
        return self.model.op("ADD", [x, self.branch(x, x.shape[3])], x.shape, *self.quantisation(3 * self.span(x)))

    def channels(self, x):
        y = self.branch(x, self.count(1, 4))
        y.scale, y.zero_point = x.scale, x.zero_point
        shape = (*x.shape[:3], x.shape[3] + y.shape[3])
        return self.model.op("CONCATENATION", self.pick([x, y], [y, x]), shape, axis=3)

    def enlarge(self, x):
        size = [extent * self.count(1, 3) for extent in x.shape[1:3]]
        return self.model.op("RESIZE_NEAREST_NEIGHBOR", [x, size], (1, *size, x.shape[3]))

    def transposed(self, x):
        kernel, outputs = (self.count(2, 4), self.count(2, 3)), self.count(1, 4)
        shape = (1, 2 * x.shape[1], 2 * x.shape[2], outputs)
        weights = self.values((outputs, *kernel, x.shape[3]))
        weights.scale, weights.zero_point = 0.002 if self.quantised else None, 0
        quantisation = self.quantisation(2 * self.span(x))
        options = {"padding": "SAME", "stride_h": 2, "stride_w": 2}
        return self.model.op("TRANSPOSE_CONV", [list(shape), weights, x], shape, *quantisation, **options)

    def global_pool(self, x, kind=None):
        options = {"padding": "VALID", "stride_h": 1, "stride_w": 1}
        options |= {"filter_height": x.shape[1], "filter_width": x.shape[2]} | self.fused()
        return self.model.op(kind or self.pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), [x], (1, 1, 1, x.shape[3]), **options)

    def mean(self, x, kind=None):
        kind = kind or self.pick("MEAN", "MEAN", "REDUCE_MAX")
        quantisation = () if kind == "REDUCE_MAX" else self.quantisation(self.span(x) / 2)
        return self.model.op(kind, [x, [1, 2]], (1, x.shape[3]), *quantisation, keep_dims=False)

    def flat_dense(self, x, outputs=None):
        inputs, outputs = math.prod(x.shape), outputs or self.count(1, 6)
        flat = self.model.op("RESHAPE", [x, [1, inputs]], (1, inputs))
        return self.weighted("FULLY_CONNECTED", flat, (outputs, inputs), 0, (1, outputs))


def mobilenet_v2(size, classes=10):
    """MobileNetV2 of width 0.35 on a colour image, with random int8 weights."""
    graph = ImageGraph(0, "int8")
    graph.quantisation = lambda span: (0.02, 0)
    x = graph.layer(graph.model.input((1, size, size, 3), "int8", 0.02, 0), (3, 3), 16, 2, activation="RELU6")
    stages = (1, 8, 1, 1), (6, 8, 2, 2), (6, 16, 3, 2), (6, 24, 4, 2), (6, 32, 3, 1), (6, 56, 3, 2), (6, 112, 1, 1)
    for expansion, channels, blocks, stride in stages:
        for block in range(blocks):
            y = x if expansion == 1 else graph.layer(x, (1, 1), expansion * x.shape[3], activation="RELU6")
            y = graph.layer(y, (3, 3), y.shape[3], 1 if block else stride, depthwise=True, activation="RELU6")
            y = graph.layer(y, (1, 1), channels)
            x = graph.model.op("ADD", [x, y]) if y.shape == x.shape else y
    x = graph.layer(x, (1, 1), 1280, activation="RELU6")
    graph.fused = dict
    scores = graph.flat_dense(graph.mean(x, "MEAN"), classes)
    for tensor in graph.model.tensors:
        if tensor.data is not None and tensor.scale is not None:  # or else the image fades away on its way through
            tensor.scale = tensor.scale * 1.7
    return graph.model.to_bytes(scores)


def small_cnn(dtype="int8", size=48):
    """Its first layers' results are far larger than its input and its weights."""
    graph = ImageGraph(1, dtype)
    x = graph.model.input((1, size, size, 3), dtype, *graph.quantisation(4), name="image")
    x = graph.layer(graph.layer(x, (1, 1), 12), (3, 3), 12, 2, depthwise=True)
    return graph.model.to_bytes(graph.flat_dense(graph.layer(x, (1, 1), 2, 2), 4))


def randomly_chained(program, random, stream=False):
    """A plan with chains of any lengths and heights, as it reads back from its file."""
    plain = assembly.unplaced(program)
    if random.random() < 0.5:
        assembly.shrink_early(plain)
    if stream:
        assembly.stream_input(plain)
    stages, segments, first = chainable(plain), [], 0
    while first < len(stages):
        end, longest = first, first + random.choice([0, 1, 1, 2, 3, 5, 50, 50])
        while end < min(longest, len(stages)) and stages[end]:
            end += 1
        if end > first:
            segments.append(Segment(first, end, int(random.choice([1, 1, 4, 24])), 0))
        first = max(end, first + 1)
    chained = assembly.assemble(plain, segments, [])
    known_answer.attach(chained)
    return Program.from_bytes(chained.to_bytes())
