"""Operations on several tensors, which broadcast as in numpy."""

from typing import Any

import numpy as np
from kernlet import _operators
from kernlet._operators import float32, int8
from kernlet._operators.int16 import MAXIMUM, MINIMUM, PRODUCT, SUM

from kernlet_tools.graph.values import NO_CLAMP, Node, Shape, Type, Value
from kernlet_tools.operations import exact, geometry, int16
from kernlet_tools.operations.base import FLOAT_CYCLES, Emitter, Operation, Rewriter, Trait, operation

SELECT = "z y x select"  # Its step follows one that leaves the negated test in the output.


@operation("divide")
class Binary(Operation):
    """numpy's function of the same name, on a and b."""

    traits = Trait.FOLDS | Trait.ELEMENTWISE
    defaults = {"clamp": NO_CLAMP}

    def shape(self, a: Shape, b: Shape, *, clamp: Any) -> Shape:
        return np.broadcast_shapes(a, b)

    def evaluate(self, a: np.ndarray, b: np.ndarray, *, clamp: Any) -> np.ndarray:
        return np.clip(getattr(np, self.name)(a, b), *clamp)

    def broadcasts(self, node: Node) -> bool:
        try:
            return bool(geometry.axes(node))
        except ValueError:
            return False

    def float32_steps(self, emitter: Emitter, node: Node) -> None:
        geometry.check_floats(node)
        step = float32.binary(self.name[:3], geometry.axes(node), node["clamp"])
        _emit(emitter, node, step, FLOAT_CYCLES * (4 if self.name == "divide" else 2))


@operation("add", "subtract")
class Add(Binary):
    def quantise(self, rewriter: Rewriter, node: Node, wanted: Type) -> Value | None:
        return rewriter.rescaled(node, wanted)

    def exact(self, node: Node, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        a_scale, b_scale, out = exact.scales(node)
        larger = max(a_scale, b_scale)
        a, b = exact.times(a << 20, a_scale, 1, larger, -1), exact.times(b << 20, b_scale, 1, larger, -1)
        return exact.times(a + b if self.name == "add" else a - b, larger, 1, out, -19)

    def int8_steps(self, emitter: Emitter, node: Node) -> None:
        (a, b), sign = map(geometry.operand, node.inputs), 1 if self.name == "add" else -1
        _emit(emitter, node, int8.add(geometry.axes(node), a, b, geometry.result(node), b_sign=sign), 45)

    def int16_steps(self, emitter: Emitter, node: Node) -> None:
        a, b = map(int16.scale, node.inputs)
        values = int16.rescaling(max(a, b), 1, int16.scale(node.output), -14, most=0)
        values |= int16.rescaling(a, 1, max(a, b), -1, prefix="a_") | int16.rescaling(b, 1, max(a, b), -1, prefix="b_")
        _emit_int16(emitter, node, SUM, b_sign=1 if self.name == "add" else -1, **values)


@operation("multiply")
class Multiply(Binary):
    def quantise(self, rewriter: Rewriter, node: Node, wanted: Type) -> Value | None:
        a, b = (rewriter.get(value).type.scale or 0 for value in node.inputs)
        overflows = a * b / wanted.scale >= (2 if wanted.dtype == "int16" else 1 << 14)  # As a clipped mask would
        return None if overflows else rewriter.rescaled(node, wanted)

    def exact(self, node: Node, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        a_scale, b_scale, out = exact.scales(node)
        return exact.times(a * b, a_scale, b_scale, out)

    def int8_steps(self, emitter: Emitter, node: Node) -> None:
        a, b = map(geometry.operand, node.inputs)
        _emit(emitter, node, int8.multiply(geometry.axes(node), a, b, geometry.result(node)), 45)

    def int16_steps(self, emitter: Emitter, node: Node) -> None:
        a, b = map(int16.scale, node.inputs)
        _emit_int16(emitter, node, PRODUCT, **int16.rescaling(a, b, int16.scale(node.output), most=1))


@operation("minimum", "maximum")
class Extremum(Binary):
    traits = Binary.traits | Trait.ONE_SCALE

    def quantise(self, rewriter: Rewriter, node: Node, wanted: Type) -> Value:
        return rewriter.add(node, *[rewriter.get(value, wanted) for value in node.inputs])

    def int8_steps(self, emitter: Emitter, node: Node) -> None:
        geometry.operand(node.output)
        _emit(emitter, node, int8.extremum(geometry.axes(node), largest=self.name == "maximum"), 45)

    def int16_steps(self, emitter: Emitter, node: Node) -> None:
        int16.scale(node.output)
        _emit_int16(emitter, node, MAXIMUM if self.name == "maximum" else MINIMUM)


@operation("select")
class Select(Operation):
    """a where `test` is above 0, and b elsewhere."""

    traits = Trait.FOLDS | Trait.ELEMENTWISE

    def shape(self, test: Shape, a: Shape, b: Shape) -> Shape:
        return np.broadcast_shapes(test, a, b)

    def evaluate(self, test: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.where(test > 0, a, b)

    def float32_steps(self, emitter: Emitter, node: Node) -> None:
        geometry.check_floats(node, 3)
        (test, a, b), out = node.inputs, node.output
        emitter.step(node, float32.unary("neg", out.size), out, test, cost=FLOAT_CYCLES * out.size)
        emitter.step(node, float32.formula(SELECT, out.size), out, a, b, cost=FLOAT_CYCLES * out.size)


def _emit(emitter: Emitter, node: Node, step: _operators.Step, cycles: int) -> None:
    emitter.step(node, step, node.output, *node.inputs, cost=cycles * node.output.size, in_place=True)


def _emit_int16(emitter: Emitter, node: Node, function: int, **values: int) -> None:
    step = int16.step("binary_i16", node, function=function, **geometry.axes(node), **values)
    _emit(emitter, node, step, int16.RESCALE_CYCLES * (4 if function == SUM else 2))
