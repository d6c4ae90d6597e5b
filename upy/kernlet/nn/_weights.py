"""Makes each layer's weights, and copies them to and from Tensors of PyTorch's shapes."""

from array import array

from kernlet import _use
from kernlet._operators import float32, strides
from kernlet._tensor import Tensor
from kernlet.nn._nodes import part, product

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlet._types import Shape, Values
    from kernlet.nn._nodes import Node


def _shape(node: "Node") -> "Shape":
    """Of a linear or conv node's weights: output channels, input channels, and any window."""
    inputs, options = node.inputs[0].shape, node.options
    if node.operation == "linear":
        return options["out_features"], inputs[-1]
    return (options["out_channels"], inputs[0] // options["groups"]) + tuple(options["kernel_size"][: len(inputs) - 1])


def create(nodes: "list[Node]", seed: int) -> None:
    """Glorot's uniform weights, and biases of zero."""
    state = array("I", (seed,))
    for node in nodes:
        if node.operation == "batch_norm":
            channels = node.inputs[0].shape[0]
            zeros, ones = bytes(4 * channels), bytes(array("f", (1,))) * channels
            node.weights, node.statistics = memoryview(bytearray(ones + zeros)), memoryview(bytearray(zeros + ones))
            node.folded = memoryview(bytearray(8 * channels))
        elif node.parameter_count:
            shape = _shape(node)
            record = 1 + product(shape[1:])
            count = shape[0] * record
            node.weights = weights = memoryview(bytearray(4 * count))
            limit = (6 / (record - 1 + shape[0] // node.options.get("groups", 1) * product(shape[2:]))) ** 0.5
            _use("_kernels.random_f32").fill(weights, count, state)
            float32.formula("x 2 * 1 - k0 *", count, limit).run(weights, weights, weights)
            for start in range(0, 4 * count, 4 * record):
                weights[start : start + 4] = b"\0\0\0\0"
    fold(nodes)


def fold(nodes: "list[Node]") -> None:
    """Bring batch_norm's factors and shifts up to date."""
    for node in nodes:
        if node.folded:
            weight, bias, mean, variance, factor, shift = (
                part(view, index, 2) for view in (node.weights, node.statistics, node.folded) for index in (0, 1)
            )
            channels = len(bias) // 4
            float32.formula("x y k0 + sqrt /", channels, node.options["eps"]).run(factor, weight, variance)
            shift[:] = bias
            float32.formula("z x y * -", channels).run(shift, mean, factor)


def _places(node: "Node") -> "dict[str, tuple[memoryview, Shape, list[int], int]]":
    """Each parameter's buffer and shape, and its strides and start there."""
    if node.statistics:
        channels = node.inputs[0].shape[0]
        pairs = [(node.statistics, ("running_mean", "running_var"))]
        pairs += [(node.weights, ("weight", "bias"))] * node.options["affine"]
        return {name: (view, (channels,), [1], names.index(name) * channels) for view, names in pairs for name in names}
    if not node.weights:
        return {}
    shape = _shape(node)
    record, within = 1 + product(shape[1:]), strides(shape[2:] + shape[1:2])
    places = {"weight": (node.weights, shape, [record, within[-1]] + within[:-1], 1)}
    if node.options["bias"]:
        places["bias"] = node.weights, shape[:1], [record], 0
    return places


def read(node: "Node") -> "dict[str, Tensor]":
    copies = _use("_operators.moves").copies
    tensors = {}
    for name, (view, shape, stored, start) in _places(node).items():
        tensors[name] = Tensor(shape)
        copies(4, shape, stored, strides(shape), (start, 0))[0].run(tensors[name].data, view)
    return tensors


def write(node: "Node", values: "dict[str, Values]") -> None:
    copies, as_tensor = _use("_operators.moves").copies, _use("nn._data").as_tensor
    places, tensors = _places(node), {}
    for name in values:
        if name not in places:
            raise ValueError("%s (%s) has no %s: it has %s" % (node.name, node.operation, name, sorted(places)))
        tensors[name] = as_tensor(name, values[name]).dequantize()
        if tensors[name].shape != places[name][1]:
            raise ValueError("got a %s of shape %s, not %s" % (name, tensors[name].shape, places[name][1]))
    for name, source in tensors.items():
        view, shape, stored, start = places[name]
        copies(4, shape, strides(shape), stored, (0, start))[0].run(view, source.data)
    fold([node])
