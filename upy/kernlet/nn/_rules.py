"""Each operator's arguments, and the shapes that it gives."""

from micropython import const

from kernlet.nn._nodes import Node, Value, product, show

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from kernlet._types import Shape
    from kernlet.nn._nodes import Options

_MOST_ELEMENTS = const(1 << 24)
_MOST_AXES = const(3)
_MOST_REACH = const(4096)  # of a window's size, stride, padding or dilation


def describe(value: "Value") -> str:
    node = value.node
    origin = "%s (%s, line %d)" % (node.name, node.operation, node.line) if node else "x (the input)"
    return "%s from %s" % (show(value.shape), origin)


def checked(shape: "Shape") -> "Shape":
    if not 0 < len(shape) <= _MOST_AXES or product(shape) > _MOST_ELEMENTS:
        raise ValueError(
            "%s is past the limits: 1 to %d axes after B, %d elements" % (show(shape), _MOST_AXES, _MOST_ELEMENTS)
        )
    return shape


def complete(
    node: Node, positional: "list[Any]", named: "Options", current: "Value | None", output_shape: "Shape | None"
) -> None:
    """Give a new node its inputs, options and outputs."""
    operation = node.operation
    if operation not in _OPERATORS:
        raise ValueError("unknown operator %r: choose from %s" % (operation, ", ".join(sorted(_OPERATORS))))
    rule, signature = _OPERATORS[operation]
    while positional and isinstance(positional[0], Value):
        node.inputs.append(positional.pop(0))
    try:
        _check_inputs(node, rule in (_elementwise, _concat), current)
        node.options = options = _bind(operation, signature, positional, named)
        if operation == "linear" and options["out_features"] is None:
            if not output_shape:
                raise ValueError("give it a width, or give the network an output_shape")
            options["out_features"] = output_shape[-1]
        node.outputs = [Value(checked(shape), node) for shape in rule(node, node.inputs[0].shape, options)]
    except ValueError as error:
        raise ValueError("%s: %s" % (operation, error)) from None


def _check_inputs(node: Node, joins: bool, current: "Value | None") -> None:
    count = len(node.inputs)
    if joins:
        if count < 2 or count > 2 and node.operation != "concat":
            raise ValueError("name two inputs, as in %s(a, b), not %d" % (node.operation, count))
    elif count > 1:
        raise ValueError("it takes one tensor, not %d" % count)
    elif not count:
        if not current:
            raise ValueError("there is no current tensor after a split: name one as the first argument")
        node.inputs.append(current)


def _bind(operation: str, signature: "tuple[Any, ...]", positional: "list[Any]", named: "Options") -> "Options":
    names = list(signature)[::2]
    if operation == "reshape" and positional and not isinstance(positional[0], tuple):
        positional = [tuple(positional)]
    if operation == "concat" and "axis" in named and "dim" not in named:
        named["dim"] = named.pop("axis")
    takes = "it takes " + (", ".join(names) or "no arguments but a tensor")
    if len(positional) > len(names):
        raise ValueError("too many arguments: " + takes)
    for name in named:
        if name not in names[len(positional) :]:
            raise ValueError("%s is given twice" % name if name in names else "unknown argument %s: %s" % (name, takes))
    options = {}
    for index, name in enumerate(names):
        default = signature[2 * index + 1]
        value = positional[index] if index < len(positional) else named.get(name, default)
        if value is ...:
            raise ValueError("%s is missing" % name)
        if any(isinstance(item, Value) for item in (value if isinstance(value, tuple) else (value,))):
            raise ValueError("%s cannot be a tensor: tensors come first, with no keyword" % name)
        if isinstance(default, bool) and not isinstance(value, bool):
            raise ValueError("%s must be True or False, not %r" % (name, value))
        if (isinstance(default, float) or name == "factor") and not (type(value) in (int, float) and abs(value) < 1e30):
            raise ValueError("%s must be a number below 1e30, not %r" % (name, value))
        options[name] = value
    return options


def _whole(name: str, value: "Any", least: int = 1, most: int = _MOST_ELEMENTS) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ValueError("%s must be a whole number from %d to %d, not %r" % (name, least, most, value))
    return value


def _axis(node: Node, name: str) -> int:
    dim, source = node.options[name], node.inputs[0]
    rank = len(source.shape)
    if type(dim) is not int or not 0 < abs(dim) <= rank:
        raise ValueError("%s must be 1 to %d or -1 to -%d for %s, not %r" % (name, rank, rank, describe(source), dim))
    node.options[name] = dim = dim - 1 if dim > 0 else dim + rank
    return dim


def _expect_rank(node: Node, ranks: "Shape") -> None:
    if len(node.inputs[0].shape) not in ranks:
        expected = " or ".join(("[B, C, L]", "[B, C, H, W]")[rank - 2] for rank in ranks)
        raise ValueError("it needs %s, but its input is %s" % (expected, describe(node.inputs[0])))


def _count_weights(node: Node, channels: int, inputs: int) -> None:
    node.parameter_count = channels * (inputs + node.options["bias"])
    if node.parameter_count > _MOST_ELEMENTS:
        raise ValueError("%d parameters are past the limit of %d" % (node.parameter_count, _MOST_ELEMENTS))


def _same(node: Node, shape: "Shape", options: "Options") -> "list[Shape]":
    if "dim" in options:
        _axis(node, "dim")
    return [shape]


def _linear(node: Node, shape: "Shape", options: "Options") -> "list[Shape]":
    width = _whole("out_features", options["out_features"])
    _count_weights(node, width, shape[-1])
    return [shape[:-1] + (width,)]


def _window(node: Node, shape: "Shape", options: "Options") -> "Shape":
    """The output's spatial sizes. The window's options become (y, x), with a signal as an image one column wide."""
    axes = len(shape) - 1
    if options["stride"] is None:
        options["stride"] = options["kernel_size"]
    word = options["padding"] if "groups" in options and options["padding"] in ("same", "valid") else None
    if word:
        options["padding"] = 0
    for name in ("kernel_size", "stride", "dilation", "padding"):
        least = 0 if name == "padding" else 1
        value = options.get(name, 1)
        if not isinstance(value, tuple):
            value = (value,) * axes
        if len(value) != axes:
            raise ValueError("%s has %d numbers, but the input is %s" % (name, len(value), describe(node.inputs[0])))
        options[name] = [_whole(name, item, least, _MOST_REACH) for item in value] + [least] * (2 - axes)
    sizes = []
    for axis in range(axes):
        kernel, stride, padding = options["kernel_size"][axis], options["stride"][axis], options["padding"][axis]
        reach = (kernel - 1) * options["dilation"][axis]
        room = shape[axis + 1] + 2 * padding - reach
        if word == "same":
            if stride != 1:
                raise ValueError('padding="same" needs a stride of 1')
            options["padding"][axis], room = reach // 2, shape[axis + 1]
        if room < 1:
            raise ValueError("a window of %d does not fit in %s" % (reach + 1, describe(node.inputs[0])))
        most = reach if "groups" in options else kernel // 2
        if padding > most:
            raise ValueError("a padding of %d is too much for this window: at most %d" % (padding, most))
        sizes.append((room - 1) // stride + 1)
    return tuple(sizes)


def _conv(node: Node, shape: "Shape", options: "Options") -> "list[Shape]":
    _expect_rank(node, (3,) if node.operation == "conv" else (2,))
    channels, groups = _whole("out_channels", options["out_channels"]), _whole("groups", options["groups"])
    if channels % groups or shape[0] % groups:
        raise ValueError(
            "groups=%d must divide out_channels=%d and the channels of %s"
            % (groups, channels, describe(node.inputs[0]))
        )
    sizes = _window(node, shape, options)
    _count_weights(node, channels, shape[0] // groups * product(options["kernel_size"]))
    return [(channels,) + sizes]


def _pool(node: Node, shape: "Shape", options: "Options") -> "list[Shape]":
    _expect_rank(node, (2, 3))
    return [shape[:1] + (_window(node, shape, options) if options else ())]


def _batch_norm(node: Node, shape: "Shape", options: "Options") -> "list[Shape]":
    if not (options["eps"] >= 1e-30 and 0 <= options["momentum"] <= 1):
        raise ValueError("eps must be above 0, and momentum from 0 to 1")
    node.parameter_count = 2 * shape[0] * options["affine"]
    return [shape]


def _flatten(node: Node, shape: "Shape", options: "Options") -> "list[Shape]":
    start, end = _axis(node, "start_dim"), _axis(node, "end_dim") + 1
    if start >= end:
        raise ValueError("start_dim comes after end_dim")
    return [shape[:start] + (product(shape[start:end]),) + shape[end:]]


def _reshape(node: Node, shape: "Shape", options: "Options") -> "list[Shape]":
    given = options["shape"] if isinstance(options["shape"], tuple) else (options["shape"],)
    sizes = [_whole("a size", size, -1) for size in (given[1:] if given[:1] == ("B",) else given)]
    wanted = tuple(sizes)
    if sizes.count(-1) == 1 and 0 not in sizes:
        sizes[sizes.index(-1)] = product(shape) // -product(sizes)
    if product(sizes) != product(shape) or -1 in sizes:
        raise ValueError("%s cannot become %s" % (describe(node.inputs[0]), show(wanted)))
    return [tuple(sizes)]


def _resized(shape: "Shape", axis: int, size: int) -> "Shape":
    return shape[:axis] + (size,) + shape[axis + 1 :]


def _split(node: Node, shape: "Shape", options: "Options") -> "list[Shape]":
    axis, size = _axis(node, "dim"), _whole("size", options["size"])
    if size >= shape[axis]:
        raise ValueError("taking %d along dim %d of %s leaves nothing" % (size, axis + 1, describe(node.inputs[0])))
    return [_resized(shape, axis, size), _resized(shape, axis, shape[axis] - size)]


def _concat(node: Node, shape: "Shape", options: "Options") -> "list[Shape]":
    axis = _axis(node, "dim")
    for other in node.inputs:
        if len(other.shape) != len(shape) or _resized(other.shape, axis, shape[axis]) != shape:
            raise ValueError(
                "shapes may differ only along dim %d: %s and %s" % (axis + 1, describe(node.inputs[0]), describe(other))
            )
    return [_resized(shape, axis, sum(value.shape[axis] for value in node.inputs))]


def _elementwise(node: Node, shape: "Shape", options: "Options") -> "list[Shape]":
    if node.inputs[1].shape != shape:
        raise ValueError("the shapes differ: %s and %s" % (describe(node.inputs[0]), describe(node.inputs[1])))
    return [shape]


# Each argument's name is followed by its default, or by ... if it has none.
_WINDOW = ("kernel_size", ..., "stride", None, "padding", 0)
_CONV = ("out_channels", ..., "kernel_size", ..., "stride", 1, "padding", 0, "dilation", 1, "groups", 1, "bias", True)
_OPERATORS: "dict[str, tuple[Callable[[Node, Shape, Options], list[Shape]], tuple[Any, ...]]]" = {
    "linear": (_linear, ("out_features", None, "bias", True)),
    "conv": (_conv, _CONV),
    "conv1d": (_conv, _CONV),
    "max_pool": (_pool, _WINDOW),
    "avg_pool": (_pool, _WINDOW + ("count_include_pad", True)),
    "global_avg_pool": (_pool, ()),
    "batch_norm": (_batch_norm, ("eps", 1e-5, "momentum", 0.1, "affine", True)),
    "flatten": (_flatten, ("start_dim", 1, "end_dim", -1)),
    "reshape": (_reshape, ("shape", ...)),
    "split": (_split, ("size", ..., "dim", 1)),
    "concat": (_concat, ("dim", 1)),
    "add": (_elementwise, ()),
    "sub": (_elementwise, ()),
    "mul": (_elementwise, ()),
    "scale": (_same, ("factor", ...)),
    "relu": (_same, ()),
    "leaky_relu": (_same, ("negative_slope", 0.01)),
    "elu": (_same, ("alpha", 1.0)),
    "sigmoid": (_same, ()),
    "tanh": (_same, ()),
    "softsign": (_same, ()),
    "softmax": (_same, ("dim", -1)),
}
