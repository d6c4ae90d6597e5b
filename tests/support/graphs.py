"""Random TensorFlow Lite graphs of the supported operators, with shapes worked out here and not by the converter."""

import math

import numpy as np
from kernlet_sim.klm.program import Program
from kernlet_sim.oracle import Oracle
from kernlet_tools.convert import convert

from tests.support.tflite_writer import Model


def converted(content, folder, **options):
    """The program, as it reads back from its file."""
    path = folder / "model.tflite"
    path.write_bytes(content)
    return Program.from_bytes(convert(path, **options).program.to_bytes())


def run_converted(content, folder, batches, stream=False):
    return Oracle(converted(content, folder)).invoke(*batches, stream=stream)


def samples(model, random, count=8):
    """A batch for each input. A quantised one ends with its extremes."""
    batches = []
    for tensor in model.inputs:
        if tensor.dtype == "float32":
            batches.append(random.uniform(-2, 2, (count, *tensor.shape)).astype(np.float32))
        else:
            bounds = np.iinfo(tensor.dtype)
            batches.append(random.integers(bounds.min, bounds.max + 1, (count, *tensor.shape), tensor.dtype))
            batches[-1][-2:].reshape(2, -1)[:] = [[bounds.min], [bounds.max]]
    return batches


class RandomGraph:
    """Each method adds one kind of operator to a tensor and returns the result, or None if it does not suit."""

    def __init__(self, seed, dtype):
        self.random, self.dtype, self.quantised = np.random.default_rng(seed), dtype, dtype == "int8"
        self.model = Model()

    def grow(self, kinds, length):
        """A model of `length` operators, each on one of the latest results. All that nothing uses is an output."""
        shape = [self.pick(1, 1, 2), self.count(1, 9), self.count(1, 9), self.count(1, 6)][self.pick(0, 0, 0, 1, 2) :]
        self.made = [self.model.input(shape, self.dtype, *self.quantisation(4))]
        unused = []
        while len(self.made) <= length:
            x = self.pick(*self.made[-2:], self.made[-1])
            if x.shape and math.prod(x.shape) < 4000 and (y := getattr(self, self.pick(*kinds))(x)):
                unused = [tensor for tensor in unused if tensor is not x] + [y]
                self.made.append(y)
            elif self.random.random() < 0.1:
                self.made.append(self.reshape(x if math.prod(x.shape) < 4000 else self.made[0]))
                unused.append(self.made[-1])
        return self.model.to_bytes(*unused)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def count(self, low, high):
        return int(self.random.integers(low, high + 1))

    def quantisation(self, span):
        """A scale and a zero point for real values that span about this much."""
        if not self.quantised:
            return None, 0
        span = min(max(span, 0.1), 100)
        return span / 255 * self.random.uniform(0.6, 1.6), self.pick(-128, 127, 0, *self.random.integers(-60, 60, 9))

    def span(self, x):
        return x.scale * 255 if self.quantised else 4

    def values(self, shape, like=None):
        if not self.quantised:
            return self.model.constant(self.random.uniform(-1, 1, shape).astype(np.float32))
        quantisation = (like.scale, like.zero_point) if like else self.quantisation(3)
        return self.model.constant(self.random.integers(-128, 128, shape, np.int8), *quantisation)

    def weighted(self, kind, x, kernel, axis, shape, **options):
        outputs = kernel[axis]
        taps = math.prod(kernel) // outputs
        if self.quantised:
            scales = self.random.uniform(0.5, 1.5, self.pick(1, outputs, outputs)).astype("f") / 100 / taps**0.5
            weights = self.model.constant(self.random.integers(-127, 128, kernel, np.int8), scales, axis=axis)
            bias = self.model.constant(self.random.integers(-3000, 3000, outputs, np.int32), scales * x.scale)
        else:
            weights = self.model.constant((self.random.normal(size=kernel) / taps**0.5).astype(np.float32))
            bias = self.values((outputs,))
        inputs = [x, weights, self.pick(bias, bias, None) if kind == "FULLY_CONNECTED" else bias]
        return self.model.op(kind, inputs, shape, *self.quantisation(self.span(x) * 2), **self.fused(), **options)

    def fused(self):
        return {"fused_activation_function": self.pick("NONE", "NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")}

    def window(self, x, dilated):
        kernel, stride = ([self.count(1, top) for _ in "yx"] for top in (4, 3))
        dilation = [self.pick(1, 1, 2, 3) if dilated else 1 for _ in "yx"]
        reach = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
        same = self.pick(True, False) or reach[0] > x.shape[1] or reach[1] > x.shape[2]
        extents = [math.ceil((x.shape[1 + i] - (0 if same else reach[i] - 1)) / stride[i]) for i in (0, 1)]
        options = {"padding": "SAME" if same else "VALID", "stride_h": stride[0], "stride_w": stride[1]}
        if dilated:
            options |= {"dilation_h_factor": dilation[0], "dilation_w_factor": dilation[1]}
        return kernel, (x.shape[0], *extents), options

    def conv(self, x):
        if len(x.shape) == 4:
            kernel, shape, options = self.window(x, dilated=True)
            groups = self.pick(1, 1, 1, *(n for n in (2, 3) if x.shape[3] % n == 0))
            outputs = groups * self.count(1, 5)
            return self.weighted(
                "CONV_2D", x, (outputs, *kernel, x.shape[3] // groups), 0, (*shape, outputs), **options
            )

    def depthwise(self, x):
        if len(x.shape) == 4:
            kernel, shape, options = self.window(x, dilated=True)
            options["depth_multiplier"] = self.count(1, 3)
            outputs = x.shape[3] * options["depth_multiplier"]
            return self.weighted("DEPTHWISE_CONV_2D", x, (1, *kernel, outputs), 3, (*shape, outputs), **options)

    def dense(self, x):
        outputs, keep = self.count(1, 9), self.pick(True, False)
        shape = (*x.shape[:-1], outputs) if keep else (math.prod(x.shape[:-1]), outputs)
        return self.weighted("FULLY_CONNECTED", x, (outputs, x.shape[-1]), 0, shape, keep_num_dims=keep)

    def pool(self, x):
        if len(x.shape) == 4:
            (height, width), shape, options = self.window(x, dilated=False)
            options |= {"filter_height": height, "filter_width": width} | self.fused()
            return self.model.op(self.pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), [x], (*shape, x.shape[3]), **options)

    def reduce(self, x):
        rank, kind, keep = len(x.shape), self.pick("MEAN", "SUM", "REDUCE_MAX"), self.pick(True, False)
        axes = self.random.permutation(rank)[: self.count(1, max(rank - 1, 1))]
        shape = np.zeros(x.shape).sum(tuple(axes), keepdims=keep or rank == 1).shape
        span = self.span(x) * (math.prod(x.shape) / math.prod(shape) if kind == "SUM" else 0.7)
        quantisation = () if kind == "REDUCE_MAX" else self.pick(self.quantisation(span), ())
        given = [int(axis) - self.pick(0, rank) for axis in axes]
        return self.model.op(kind, [x, given], shape, *quantisation, keep_dims=keep or rank == 1)

    def binary(self, x):
        kind = self.pick("ADD", "SUB", "MUL", "MINIMUM", "MAXIMUM")
        picks = kind in ("MINIMUM", "MAXIMUM")
        shape = [self.pick(extent, 1) if extent > 1 else self.pick(1, 1, 3) for extent in x.shape]
        others = [self.values(each, x if picks else None) for each in (shape[self.count(0, len(shape)) :], x.shape)]
        same = [y for y in self.made if y.shape == x.shape]
        others += [y for y in same if not picks or (y.scale, y.zero_point) == (x.scale, x.zero_point)]
        y = self.pick(others[0], *others)
        inputs, shape = self.pick([x, y], [y, x]), np.broadcast_shapes(x.shape, y.shape)
        if picks:
            return self.model.op(kind, inputs, shape)
        span = self.span(x) * self.span(y) / 3 if kind == "MUL" else self.span(x) + self.span(y)
        return self.model.op(kind, inputs, shape, *self.quantisation(span), **self.fused())

    def activation(self, x):
        kind = self.pick("LOGISTIC", "TANH", "LEAKY_RELU", "ELU", "HARD_SWISH", "RELU", "RELU6", "SOFTMAX", "QUANTIZE")
        fixed = {"LOGISTIC": (1 / 256, -128), "SOFTMAX": (1 / 256, -128), "TANH": (1 / 128, 0), "RELU6": ()}
        quantisation = fixed.get(kind, self.quantisation(self.span(x))) if self.quantised else ()
        options = {"LEAKY_RELU": {"alpha": self.random.uniform(0, 0.5)}, "SOFTMAX": {"beta": self.pick(1, 0.6)}}
        if self.quantised or kind != "QUANTIZE":
            return self.model.op(kind, [x], x.shape, *quantisation, **options.get(kind, {}))

    def reshape(self, x):
        shape = list(self.random.permutation([*x.shape, 1, 1, 1]))
        shape = [math.prod(shape[:-3]), *shape[-3:]] if self.pick(0, 1) else [1, math.prod(shape[:-2]), *shape[-2:]]
        return self.model.op("RESHAPE", [x, [-1, *shape[1:]]], shape)

    def squeeze(self, x):
        if len(x.shape) < 4:
            axis = self.count(-len(x.shape) - 1, len(x.shape))
            return self.model.op("EXPAND_DIMS", [x, axis], np.expand_dims(np.zeros(x.shape), axis).shape)
        if 1 in x.shape:
            axis = x.shape.index(1)
            return self.model.op("SQUEEZE", [x], np.zeros(x.shape).squeeze(axis).shape, squeeze_dims=[axis])

    def transpose(self, x):
        order = self.random.permutation(len(x.shape)).tolist()
        return self.model.op("TRANSPOSE", [x, order], [x.shape[axis] for axis in order])

    def slice(self, x):
        begins = [self.pick(0, self.count(0, extent - 1)) for extent in x.shape]
        sizes = [self.pick(-1, self.count(1, n - begin)) for n, begin in zip(x.shape, begins, strict=True)]
        shape = [n - begin if size < 0 else size for n, begin, size in zip(x.shape, begins, sizes, strict=True)]
        return self.model.op("SLICE", [x, begins, sizes], shape)

    def strided_slice(self, x):
        rank = len(x.shape)
        begins, ends = ([self.count(-n, n - 1) for n in x.shape] for _ in "be")
        strides = [self.pick(1, 1, 2, -1, -2) for _ in x.shape]
        masks = {f"{name}_mask": self.count(0, 2**rank - 1) | self.count(0, 2**rank - 1) for name in ("begin", "end")}
        index = [
            slice(
                None if masks["begin_mask"] >> i & 1 else begins[i], None if masks["end_mask"] >> i & 1 else ends[i], n
            )
            for i, n in enumerate(strides)
        ]
        if rank > 1 and strides[0] == 1 and not masks["begin_mask"] & 1:
            index[0], masks["shrink_axis_mask"] = begins[0], 1
        shape = np.zeros(x.shape)[tuple(index)].shape
        if all(shape):
            return self.model.op("STRIDED_SLICE", [x, begins, ends, strides], shape, **masks)

    def pad(self, x):
        sides = [[self.pick(0, 0, 1, 2) for _ in "ba"] for _ in x.shape]
        if len(x.shape) == 4 and self.pick(0, 1):
            sides[0] = sides[3] = [0, 0]
        shape = np.pad(np.zeros(x.shape), sides).shape
        return self.model.op(*self.pick(("PAD", [x, sides]), ("PADV2", [x, sides, self.values((), x)])), shape)

    def join(self, x):
        parts = [self.pick(x, self.values(x.shape, x)) for _ in range(self.count(1, 2))]
        parts.insert(self.count(0, len(parts)), x)
        axis, arrays = self.count(-len(x.shape), len(x.shape) - 1), [np.zeros(x.shape)] * len(parts)
        if len(x.shape) < 4 and self.pick(0, 1):
            return self.model.op("PACK", parts, np.stack(arrays, axis).shape, axis=axis, values_count=len(parts))
        return self.model.op("CONCATENATION", parts, np.concatenate(arrays, axis).shape, axis=axis)

    def split(self, x):
        axis = self.count(0, len(x.shape) - 1)
        extent, zeros = x.shape[axis], np.zeros(x.shape)
        if extent == 1 or extent > 16 or len(x.shape) == 1:
            return None
        first, count = self.count(1, extent - 1), self.pick(*(n for n in range(2, extent + 1) if extent % n == 0))
        kind, inputs, parts, options = self.pick(
            ("SPLIT", [axis, x], np.split(zeros, count, axis), {"num_splits": count}),
            ("SPLIT_V", [x, [first, extent - first], axis], np.split(zeros, [first], axis), {"num_splits": 2}),
            ("UNPACK", [x], np.moveaxis(zeros, axis, 0), {"num": extent, "axis": axis}),
        )
        outputs = [self.model.tensor(part.shape, x.dtype, x.scale, x.zero_point) for part in parts]
        return self.pick(*self.model.add(kind, inputs, outputs, **options))


KINDS = (
    "conv depthwise dense pool reduce binary activation reshape squeeze transpose slice strided_slice pad join split"
).split()
