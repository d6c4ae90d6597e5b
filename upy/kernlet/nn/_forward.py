"""Turns nodes into the runtime's own steps. predict() runs them, save() writes them, and fit() differentiates them.

Kernels want channels last, and the notation has them first. So a tensor is a slot, (buffer, shape, axis): its shape as
written, batch included, and the axis that its buffer stores last. It is transposed only when an operator needs another.
"""

from array import array

from kernlet._operators import float32, moves, strides, window
from kernlet.nn._nodes import part
from kernlet.nn._schedule import Buffer, Schedule

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from kernlet._types import Shape
    from kernlet.nn._nodes import Node, Value

    Slot = tuple[Buffer, Shape, int]


def constant(values: "Sequence[float]") -> Buffer:
    return Buffer((len(values),), bytes(array("f", values)))


def _stored(items: "Sequence[int]", axis: int) -> "list[int]":
    result = list(items)
    result.append(result.pop(axis))
    return result


def _new(shape: "Shape", axis: int) -> "Slot":
    return Buffer(_stored(shape, axis)), shape, axis


def _strides(slot: "Slot") -> "list[int]":
    """In the order of the shape as written."""
    result = strides(slot[0].shape)
    result.insert(slot[2], result.pop())
    return result


class Forward(Schedule):
    """`gradients` has a buffer for each node that is being trained. `tape` is what the backward pass goes through."""

    def __init__(self, source: "Value", nodes: "list[Node]", batch: int, gradients: "dict[Node, memoryview]") -> None:
        super().__init__()
        self._gradients = gradients
        self.tape: list[tuple[str, Buffer, Buffer, Any, Any]] = []
        self.slots = slots = {source: _new((batch,) + source.shape, len(source.shape))}
        self.input = slots[source][0]
        for node in nodes:
            self.name = node.name
            inputs = [slots[value] for value in node.inputs]
            for value in node.outputs:
                slots[value] = self._apply(node, inputs, (batch,) + value.shape, value)

    def _apply(self, node: "Node", inputs: "list[Slot]", shape: "Shape", value: "Value") -> "Slot":
        operation, options, slot = node.operation, node.options, inputs[0]
        a, _, axis = slot
        if operation in ("flatten", "reshape"):
            return Buffer(shape, None, self.arranged(slot, -1)), shape, len(shape) - 1
        if operation == "split":
            start = options["size"] if value is node.outputs[1] else 0
            return self._slice(slot, shape, options["dim"] + 1, start)
        if operation == "concat":
            return self._join(inputs, shape, options["dim"] + 1)
        if operation in ("add", "sub", "mul"):
            return self._binary(operation, a, self.arranged(inputs[1], axis)), shape, axis
        if operation == "scale":
            return self._binary("mul", a, constant([options["factor"]])), shape, axis
        if operation == "global_avg_pool":
            a = self.arranged(slot, 1)
            count = a.size // (shape[0] * shape[1])
            return self._record("mean", float32.total(shape[0], count, shape[1], True), Buffer(shape), a), shape, 1
        if operation == "batch_norm":
            return self._batch_norm(node, self.arranged(slot, 1)), shape, 1
        if "kernel_size" in options:
            return self._window(node, (self.arranged(slot, 1), slot[1], 1), shape)
        if operation == "linear":
            a = self.arranged(slot, -1)
            step = float32.dense(a.size // a.shape[-1], a.shape[-1], shape[-1])
            out = self._record("dense", step, Buffer(shape), a, self._weights(node, 0, 1), options["bias"])
            return out, shape, len(shape) - 1
        if operation == "softmax":
            axis = options["dim"] + 1
            a = self.arranged(slot, axis)
            step = float32.softmax(a.size // shape[axis], shape[axis])
            return self._record(operation, step, Buffer(a.shape), a), shape, axis
        alpha = options.get("alpha", options.get("negative_slope", 0))
        if operation == "relu":
            step = float32.unary("clamp", a.size, 0, float32.INFINITY)
        else:
            step = float32.unary(operation, a.size, alpha)
        return self._record(operation, step, Buffer(a.shape), a, None, alpha), shape, axis

    def arranged(self, slot: "Slot", axis: int) -> Buffer:
        """The slot's values with this axis last."""
        buffer, shape, _ = slot
        target = _new(shape, axis % len(shape))
        if _strides(target) != _strides(slot):
            self._copy(shape, slot, target, (0, 0))
            return target[0]
        return buffer if buffer.shape == target[0].shape else Buffer(target[0].shape, None, buffer)

    def _record(self, kind: str, step: "Any", out: Buffer, a: Buffer, b: "Any" = None, detail: "Any" = None) -> Buffer:
        self.step(step, out, a, b)
        if a.root.learns or b and b.root.learns:
            out.learns = True
            self.tape.append((kind, out, a, b, (step, detail)))
        return out

    def _weights(self, node: "Node", index: int, parts: int) -> Buffer:
        data = part(node.weights, index, parts)
        buffer = Buffer((len(data) // 4,), data)
        if node in self._gradients:
            buffer.learns = True
            buffer.gradient = Buffer(buffer.shape, part(self._gradients[node], index, parts))
        return buffer

    def _binary(self, operation: str, a: Buffer, b: Buffer) -> Buffer:
        out = self.binary(operation, a, b)
        return self._record(operation, self.entries.pop()[0], out, a, b)

    def _copy(self, shape: "Shape", source: "Slot", target: "Slot", starts: "tuple[int, int]") -> None:
        walk = [_stored(items, target[2]) for items in (shape, _strides(source), _strides(target))]
        (step,) = moves.copies(4, walk[0], walk[1], walk[2], starts)
        self._record("copy", step, target[0], source[0], None, (walk, starts))

    def _slice(self, slot: "Slot", shape: "Shape", along: int, start: int) -> "Slot":
        target = _new(shape, slot[2])
        self._copy(shape, slot, target, (start * _strides(slot)[along], 0))
        return target

    def _join(self, slots: "list[Slot]", shape: "Shape", along: int) -> "Slot":
        target = _new(shape, slots[0][2])
        start = 0
        for slot in slots:
            slot = self.arranged(slot, target[2]), slot[1], target[2]
            self._copy(slot[1], slot, target, (0, start * _strides(target)[along]))
            start += slot[1][along]
        return target

    def _window(self, node: "Node", slot: "Slot", shape: "Shape") -> "Slot":
        options, (batch, channels) = node.options, slot[1][:2]
        groups = options.get("groups", 1)
        depthwise = groups == channels > 1
        parts = 1 if depthwise else groups  # the runtime has no other groups, so each is a convolution of its own
        image = (slot[1] + (1,))[2:4] + (channels // parts,)
        padding = options["padding"]
        # The padding that follows is generous, and the output's true size then replaces what it gives.
        sizes = options["kernel_size"], options["stride"], options["dilation"], [(pad, pad + 1) for pad in padding]
        geometry = window(image, shape[1] // parts, *sizes)
        geometry["out_height"], geometry["out_width"] = (shape + (1,))[2:4]
        results = []
        for index in range(parts):
            a = slot
            if parts > 1:
                a = self._slice(slot, (batch, image[2]) + slot[1][2:], 1, index * image[2])
            out = _new((batch, shape[1] // parts) + shape[2:], 1)
            if node.weights:
                step, weights = float32.conv(geometry, depthwise=depthwise), self._weights(node, index, parts)
                self._record("conv", step, out[0], a[0], weights, options["bias"])
            elif options.get("count_include_pad") and any(padding):  # the runtime's mean leaves the padding out
                taps = options["kernel_size"][0] * options["kernel_size"][1]
                weights = constant(([0.0] + [1 / taps] * taps) * channels)
                self._record("conv", float32.conv(geometry, depthwise=True), out[0], a[0], weights)
            else:
                operator = "max_pool_f32" if node.operation == "max_pool" else "average_pool_f32"
                self._record("pool", float32.pool(operator, geometry), out[0], a[0])
            results.append(out)
        return self._join(results, shape, 1) if parts > 1 else results[0]

    def _batch_norm(self, node: "Node", a: Buffer) -> Buffer:
        channels = a.shape[-1]
        if node not in self._gradients:
            factor, shift = (Buffer((channels,), part(node.folded, index, 2)) for index in (0, 1))
            return self._binary("add", self._binary("mul", a, factor), shift)
        count, momentum = a.size // channels, node.options["momentum"]
        if count < 2:
            raise ValueError(
                "line %d: batch_norm needs batches of 2 or more: raise batch_size, or freeze it" % node.line
            )
        mean = self.column_means(a)
        centred = self.binary("sub", a, mean)
        variance = self.column_means(self.formula("x x *", centred))
        for index, (new, weight) in enumerate(((mean, momentum), (variance, momentum * count / (count - 1)))):
            running = Buffer((channels,), part(node.statistics, index, 2))
            self.formula("z k0 * x k1 * +", new, None, 1 - momentum, weight, out=running)
        factor = self.formula("1 x k0 + sqrt /", variance, None, node.options["eps"])
        normal = self.binary("mul", centred, factor)
        weight, bias = self._weights(node, 0, 2), self._weights(node, 1, 2)
        out = self.binary("add", self.binary("mul", normal, weight), bias)
        out.learns = True
        self.tape.append(("batch_norm", out, a, weight, (normal, factor, bias, node.options["affine"])))
        return out
