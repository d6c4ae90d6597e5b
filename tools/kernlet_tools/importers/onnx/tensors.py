"""ONNX's tensors as views of the graph's values.

ONNX puts channels first and the kernels put them last. So a tensor records the order in which its axes are stored, and
elements move only when an operator needs another order than they have. Most models then transpose at their edges alone.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from kernlet_tools import limits
from kernlet_tools.graph import FLOAT, INDEX, Graph, Type, Value, constant
from kernlet_tools.importers import choices, compose
from kernlet_tools.operations import Shape

Function = TypeVar("Function", bound=Callable[..., Any])

# An operator's function takes a Builder, then its inputs, and each attribute as a keyword. It returns its outputs.
OPERATORS: dict[str, Callable[..., Any]] = {}


def operator(name: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        OPERATORS[name] = function
        return function

    return register


class Unsupported(Exception):
    """What a node asks for that kernlet lacks, and what to do instead."""


def require(condition: object, what: str, remedy: str) -> None:
    if not condition:
        raise Unsupported(f"{what}: {remedy}")


@dataclass(frozen=True)
class Tensor:
    value: Value  # Holds the elements as transpose(order) would, in any shape
    shape: Shape
    order: Shape

    @staticmethod
    def plain(value: Value) -> "Tensor":
        return Tensor(value, value.shape, tuple(range(len(value.shape))))

    @staticmethod
    def stored(value: Value, order: Sequence[int]) -> "Tensor":
        """The tensor whose axis order[i] is the value's axis i."""
        return Tensor.plain(value).transposed(np.argsort(order).tolist())

    @staticmethod
    def of(data: Any) -> "Tensor":
        array = np.asarray(data)
        return Tensor.plain(constant(array.astype(np.float32) if array.dtype.kind == "f" else array))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.value.data is not None

    @property
    def data(self) -> np.ndarray:
        if self.value.data is None:
            raise Unsupported("a weight, size or index that is computed at run time: make it a constant")
        return self.view(self.value.data)

    def view(self, elements: np.ndarray) -> np.ndarray:
        """An array that matches the value, as ONNX sees it."""
        return elements.reshape(self.as_stored(self.shape)).transpose(np.argsort(self.order).astype(int))

    def as_stored(self, by_axis: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(by_axis[axis] for axis in self.order)

    def axis(self, axis: int) -> int:
        if not -self.rank <= axis < self.rank:
            raise ValueError(f"a tensor of shape {list(self.shape)} has no axis {axis}")
        return axis % self.rank

    def holding(self, value: Value) -> "Tensor":
        return Tensor(value, self.shape, self.order)

    def transposed(self, axes: Sequence[int]) -> "Tensor":
        if sorted(axes) != list(range(self.rank)):
            raise ValueError(f"{list(axes)} is no order of {self.rank} axes")
        return Tensor(self.value, tuple(self.shape[axis] for axis in axes), tuple(map(list(axes).index, self.order)))

    def order_ending_in(self, axis: int) -> Shape:
        return (*[other for other in self.order if other != axis], axis)


def integers(source: "Tensor | Sequence[int]") -> list[int]:
    """What is an attribute in older opsets and an input in newer ones."""
    return [int(number) for number in (source.data.flat if isinstance(source, Tensor) else source)]


def number(source: "Tensor | float | None", default: float) -> float:
    if source is None:
        return default
    return float(source.data.item() if isinstance(source, Tensor) else source)


class Builder:
    """Adds the nodes of one ONNX node after another to a float graph."""

    def __init__(self, opset: int) -> None:
        self.graph = Graph()
        self.opset = opset
        self.name = ""
        self.output_count = 1
        self.thresholds: np.ndarray | None = None  # Of the model's trees, to which the last bit of a value matters
        self.classifiers: set[str] = set()  # The nodes that are to give a score for each class, with no later help
        self.steps: dict[Value, tuple[np.ndarray, np.ndarray]] = {}  # A dequantised constant's scales and zero points
        self._transposed: dict[tuple[Value, Shape, Shape], Value] = {}
        self._folded_bytes = 0

    def add(self, op: str, *inputs: Value, **attributes: Any) -> Value:
        value = self.graph.add(op, *inputs, name=self.name, **attributes)
        self.count(value)
        return value

    def count(self, value: Value) -> None:
        if value.data is not None:
            self._folded_bytes += value.data.nbytes
            limits.check("bytes of weights", self._folded_bytes)

    def arrange(self, x: Tensor, order: Sequence[int] | None = None, shape: Sequence[int] | None = None) -> Value:
        """The value of x.transpose(order).reshape(shape). The order is by default the one that x is stored in."""
        order = x.order if order is None else tuple(order)
        if shape is None:
            shape = [x.shape[axis] for axis in order]
        before, after = ([axis for axis in axes if x.shape[axis] != 1] for axes in (x.order, order))
        value = x.value
        if before != after:
            key = (value, tuple(x.shape[axis] for axis in before), tuple(map(before.index, after)))
            if key not in self._transposed:
                self._transposed[key] = self.add("transpose", self.graph.reshape(value, key[1]), order=key[2])
            value = self._transposed[key]
        return self.graph.reshape(value, shape)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        shape = tuple(shape)
        limits.check_shape(shape)
        if math.prod(shape) != math.prod(x.shape):
            raise ValueError(f"a tensor of shape {list(x.shape)} cannot take the shape {list(shape)}")
        # numpy knows when a reshape needs no copy, and its strides then give the order.
        probe = np.empty(x.value.size, np.int8)
        reshaped = x.view(probe).reshape(shape)
        if np.may_share_memory(probe, reshaped):
            return Tensor(x.value, shape, tuple(sorted(range(len(shape)), key=lambda axis: -reshaped.strides[axis])))
        return Tensor.plain(self.arrange(x, range(x.rank), shape))

    def slice(self, x: Tensor, ranges: dict[int, range]) -> Tensor:
        whole = [range(extent) for extent in x.shape]
        chosen = [ranges.get(axis, whole[axis]) for axis in range(x.rank)]
        if chosen == whole:
            return x
        return Tensor.stored(self.add("slice", self.arrange(x), ranges=x.as_stored(chosen)), x.order)

    def pick(self, x: Tensor, axis: int, indices: Sequence[int]) -> Tensor:
        return Tensor.stored(
            compose.pick(self.graph, self.arrange(x), x.order.index(axis), indices, self.name), x.order
        )

    def repeat(self, x: Tensor, times: Sequence[int], each: bool) -> Tensor:
        return Tensor.stored(compose.repeat(self.graph, self.arrange(x), x.as_stored(times), each, self.name), x.order)

    def alike(self, *operands: Tensor | float) -> list[Tensor]:
        """Numbers, and constant integers and booleans, take the type in which the computed operands hold theirs."""
        computed = {x.value.type for x in operands if isinstance(x, Tensor) and not x.is_constant}
        tensors = [x if isinstance(x, Tensor) else Tensor.of(x if computed == {INDEX} else float(x)) for x in operands]
        for position, x in enumerate(tensors):
            if computed and x.value.type.dtype in ("int64", "bool"):
                convert = choices.floats if computed == {FLOAT} else choices.indices_of
                tensors[position] = x.holding(convert(self.graph, x.value))
        return tensors

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        parts = self.alike(*[part for part in parts if part.value.size] or parts[:1])
        if len(parts) == 1:
            return parts[0]
        if len({(part.rank, part.value.type) for part in parts}) > 1:
            raise ValueError("its inputs differ in rank or type")
        order = leader(parts).order
        values = [self.arrange(part, order) for part in parts]
        return Tensor.stored(self.add("concatenate", *values, axis=order.index(axis)), order)

    def unary(self, op: str, x: Tensor, **attributes: Any) -> Tensor:
        return x.holding(self.add(op, x.value, **attributes))

    def composed(self, composite: Callable[..., Value], *operands: Tensor | float) -> Tensor:
        """Apply composite(graph, *values, name), which is element-wise, to tensors that broadcast."""
        tensors = [x if isinstance(x, Tensor) else Tensor.of(x) for x in operands]
        rank = max(x.rank for x in tensors)
        wide = [self.reshape(x, (1,) * (rank - x.rank) + x.shape) for x in tensors]
        order = leader(wide).order
        values = [self.noting_grid(x, self.arrange(x, order)) for x in wide]
        return Tensor.stored(composite(self.graph, *values, self.name), order)

    def binary(self, op: str, a: Tensor | float, b: Tensor | float) -> Tensor:
        operands = self.alike(a, b)
        if operands[0].value.type != operands[1].value.type:
            raise ValueError("its inputs differ in type")
        shape = np.broadcast_shapes(*[x.shape for x in operands])
        operands = [self.reshape(x, (1,) * (len(shape) - x.rank) + x.shape) for x in operands]
        first = leader(operands)
        # Where it can, no reshape comes between a layer and its batch norm, which can then be folded into it.
        direct = first.shape == shape and all(_fits_value(x, first) for x in operands)
        values = []
        for x in operands:
            own = first.value.shape if x.shape == shape else (x.value.size,)
            values.append(self.noting_grid(x, self.arrange(x, first.order, own if direct else None)))
        whole = first.value.type == INDEX and not first.is_constant
        return Tensor(
            self.add("integers", *values, function=op) if whole else self.add(op, *values), shape, first.order
        )

    def noting_grid(self, x: Tensor, value: Value) -> Value:
        """Record that `value`, which has the elements of x, is a constant that the file quantises with one scale."""
        if x.value in self.steps:
            scales, zero_points = self.steps[x.value]
            value.packing = "int8"
            if np.ptp(scales) == 0 and np.ptp(zero_points) == 0:
                value.grid = Type("int8", float(scales.flat[0]), int(zero_points.flat[0]))
        return value


def leader(tensors: Sequence[Tensor]) -> Tensor:
    """The tensor that would cost the most to transpose."""
    return max(tensors, key=lambda x: (not x.is_constant, x.value.size, x.order != tuple(sorted(x.order))))


def _fits_value(x: Tensor, whole: Tensor) -> bool:
    """Whether x matches `whole`, is one number, or has one for each index of the last axis of the value of `whole`."""
    if x.shape == whole.shape or x.value.size == 1:
        return True
    last = [axis for axis in whole.order if whole.shape[axis] != 1][-1]
    return x.value.size == x.shape[last] == whole.value.shape[-1]
