"""Adds the steps that carry a gradient from the loss back to the weights.

Each rule takes a forward step's result, its gradient g, its operands, and what the forward pass noted. A buffer that
several steps read gets the sum of their gradients. Weights' gradients add up over a batch, and the trainer zeroes them.
"""

from kernlet import _use
from kernlet._operators import moves
from kernlet.nn._forward import constant
from kernlet.nn._schedule import Buffer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from kernlet._types import Shape
    from kernlet.nn._forward import Forward

# x is the gradient, and k0 is the slope or alpha. y is the function's output where that is enough, else its input.
_FROM_OUTPUT = {"relu": "y neg 0 x select", "sigmoid": "1 y - y * x *", "tanh": "1 y y * - x *"}
_FROM_INPUT = {
    "leaky_relu": "y neg x k0 * x select",
    "elu": "y neg y 0 min exp k0 * x * x select",
    "softsign": "x y abs 1 + dup * /",
}


class Backward:
    def __init__(self, forward: "Forward") -> None:
        self.forward = forward

    def run(self) -> None:
        for kind, out, a, b, noted in reversed(self.forward.tape):
            if out.gradient:  # half of a split may go unused
                g = Buffer(out.shape, None, out.gradient)
                if kind in _FROM_OUTPUT:
                    self.add(a, _FROM_OUTPUT[kind], g, out)
                elif kind in _FROM_INPUT:
                    self.add(a, _FROM_INPUT[kind], g, a, noted[1])
                else:
                    getattr(self, "_" + kind)(out, g, a, b, noted)

    def add(self, to: Buffer, formula: str, x: Buffer, y: "Buffer | None" = None, *constants: float) -> None:
        """Add a formula's values to a buffer's gradient."""
        root = to.root
        if root.learns:
            formula += " z +" if root.gradient else ""
            root.gradient = self.forward.formula(formula, x, y, *constants, out=root.gradient)

    def _zeros(self, like: Buffer) -> Buffer:
        zeros = Buffer(like.shape)
        return self.forward.formula("0", zeros, out=zeros)

    def _sum_for(self, buffer: Buffer) -> Buffer:
        """The gradient so far, for a kernel to add to."""
        root = buffer.root
        root.gradient = root.gradient or self._zeros(root)
        return Buffer(buffer.shape, None, root.gradient)

    def _add(self, out: Buffer, g: Buffer, a: Buffer, b: Buffer, noted: "Any") -> None:
        self.add(a, "x", g)
        self.add(b, "x", g)

    def _sub(self, out: Buffer, g: Buffer, a: Buffer, b: Buffer, noted: "Any") -> None:
        self.add(a, "x", g)
        self.add(b, "x neg", g)

    def _mul(self, out: Buffer, g: Buffer, a: Buffer, b: Buffer, noted: "Any") -> None:
        self.add(b, "x y *", g, a)  # a b that is broadcast is a constant
        if a.root.learns:
            self.add(a, "x", self.forward.binary("mul", g, b))

    def _copy(self, out: Buffer, g: Buffer, a: Buffer, b: None, noted: "Any") -> None:
        (shape, source, target), starts = noted[1]
        (step,) = moves.copies(4, shape, target, source, (starts[1], starts[0]))
        self.add(a, "x", self.forward.step(step, self._zeros(a) if out.size < a.size else Buffer(a.shape), g))

    def _mean(self, out: Buffer, g: Buffer, a: Buffer, b: None, noted: "Any") -> None:
        share = self.forward.formula("x k0 /", g, None, a.size // out.size)
        total = self._sum_for(a)
        shape = a.shape[:1] + (1,) * (len(a.shape) - 2) + a.shape[-1:]
        self.forward.binary("add", total, Buffer(shape, None, share), total)

    def _softmax(self, out: Buffer, g: Buffer, a: Buffer, b: None, noted: "Any") -> None:
        forward = self.forward
        self.add(a, "x y *", forward.binary("sub", g, forward.row_sums(forward.formula("x y *", g, out))), out)

    def _product(self, out: Buffer, a: Buffer, b: Buffer, sizes: "Shape", *places: "Shape") -> None:
        """out[r, n] += Σ a[r, k]·b[n, k]. `places` has a start and two strides for each of the three."""
        numbers = sizes + places[0] + places[1] + places[2] + places[0]
        self.forward.call(_use("_kernels.matrix_f32").product, (out, a, b, out), *numbers)

    def _biases(self, g: Buffer, records: "Any", noted: "Any") -> None:
        step, has_bias = noted
        if records.learns and has_bias:
            sizes, record = (step.channels, 1, g.size // step.channels), step.record // 4
            self._product(records.gradient, g, constant([1]), sizes, (0, record, 1), (0, 1, step.channels), (0, 0, 0))

    def _dense(self, out: Buffer, g: Buffer, a: Buffer, records: "Any", noted: "Any") -> None:
        rows, inputs, outputs = noted[0].rows, a.shape[-1], out.shape[-1]
        self._biases(g, records, noted)
        if records.learns:
            sizes = outputs, inputs, rows
            self._product(records.gradient, g, a, sizes, (1, inputs + 1, 1), (0, 1, outputs), (0, 1, inputs))
        if a.root.learns:
            sizes = rows, inputs, outputs
            self._product(self._sum_for(a), g, records, sizes, (0, inputs, 1), (0, outputs, 1), (1, 1, inputs + 1))

    def _conv(self, out: Buffer, g: Buffer, a: Buffer, records: "Any", noted: "Any") -> None:
        step, kernel = noted[0], _use("_kernels.conv_gradient").add_gradient
        numbers = step.params, a.shape[0], a.shape[-1] if step.operator == "depthwise_f32" else 1
        self._biases(g, records, noted)
        if records.learns:
            self.forward.call(kernel, (records.gradient, g, a), *numbers + (1,))
        if a.root.learns:
            self.forward.call(kernel, (self._sum_for(a), g, records), *numbers + (0,))

    def _pool(self, out: Buffer, g: Buffer, a: Buffer, b: None, noted: "Any") -> None:
        step = noted[0]
        largest = step.operator == "max_pool_f32"
        if not largest:
            out = constant(range(step.params[6] * step.params[7] + 1))  # each count of a window's cells, as a float
        kernel = _use("_kernels.pool_gradient").add_gradient
        self.forward.call(kernel, (self._sum_for(a), g, a, out), step.params, a.shape[0], int(largest))

    def _batch_norm(self, out: Buffer, g: Buffer, a: Buffer, weight: Buffer, noted: "Any") -> None:
        forward, (normal, factor, bias, affine) = self.forward, noted
        shift, stretch = forward.column_means(g), forward.column_means(forward.formula("x y *", g, normal))
        if affine:
            for parameter, means in (bias, shift), (weight, stretch):
                self.add(parameter, "x k0 *", means, None, g.size // means.size)
        if a.root.learns:
            explained = forward.binary("add", forward.binary("mul", normal, stretch), shift)
            rest = forward.formula("x y -", g, explained)
            self.add(a, "x", forward.binary("mul", rest, forward.formula("x y *", factor, weight)))
