"""Finding indices, computing with them, and picking elements by them. Indices have the type INDEX."""

import math
from typing import Any

import numpy as np
from kernlet._operators import float32
from kernlet_sim.oracles.selection import INTEGER_FUNCTIONS, clamped, ranked

from kernlet_tools.graph.values import FLOAT, INDEX, Node, Shape, Type, Value
from kernlet_tools.operations import geometry
from kernlet_tools.operations.base import FLOAT_CYCLES, Emitter, Operation, Rewriter, Trait, operation, require
from kernlet_tools.operations.elementwise import Binary
from kernlet_tools.operations.stages import built

# Moves x by almost a half towards zero, so that rounding it then cuts off its fraction.
TRUNCATING = "x x k0 min k1 max -", 0.49999997, -0.49999997


@operation("top_k")
class TopK(Operation):
    """The indices of the `count` largest or smallest along `axis`, the best first. The first of equals wins."""

    traits = Trait.FOLDS
    defaults = {"largest": True}

    def shape(self, x: Shape, *, axis: int, count: int, largest: bool) -> Shape:
        require(0 <= axis < len(x) and 0 < count <= x[axis], f"it has no {count} elements along axis {axis}")
        return (*x[:axis], count, *x[axis + 1 :])

    def evaluate(self, x: np.ndarray, *, axis: int, count: int, largest: bool) -> np.ndarray:
        return ranked(x, axis, largest).take(range(count), axis)

    def quantise(self, rewriter: Rewriter, node: Node, wanted: Type) -> Value:
        return rewriter.add(node, rewriter.get(node.inputs[0]), type=INDEX)

    def steps(self, emitter: Emitter, node: Node) -> None:
        (x,), axis = node.inputs, node["axis"]
        dtype = np.dtype(x.type.dtype)
        require(node.output.type == INDEX and dtype != "float16", f"it ranks {dtype} as {node.output.type.dtype}")
        values = {"count": x.shape[axis], "inner": math.prod(x.shape[axis + 1 :]), "picks": node["count"]}
        values |= {"size": dtype.itemsize, "signed": dtype.kind != "u", "floating": dtype.kind == "f"}
        step = built("top_k", math.prod(x.shape[:axis]), largest=int(node["largest"]), **values)
        emitter.step(node, step, node.output, x, cost=35 * x.size * node["count"])


@operation("gather")
class Gather(Operation):
    """The parts of x at `indices` along `axis`. A negative index counts from the end, and any other is clamped.

    `batch_axes` is 0, or else `axis`: then the indices have x's leading axes too, and each part of x has its own.
    """

    traits = Trait.FOLDS | Trait.KEEPS_SCALE
    defaults = {"batch_axes": 0}

    def shape(self, x: Shape, indices: Shape, *, axis: int, batch_axes: int) -> Shape:
        require(0 <= axis < len(x) and x[axis], f"it has nothing along axis {axis}")
        require(batch_axes in (0, axis) and x[:batch_axes] == indices[:batch_axes], "their leading axes differ")
        return (*x[:axis], *indices[batch_axes:], *x[axis + 1 :])

    def evaluate(self, x: np.ndarray, indices: np.ndarray, *, axis: int, batch_axes: int) -> Any:
        rows, places = math.prod(x.shape[:axis]), clamped(indices, x.shape[axis])
        picked = np.take_along_axis(
            x.reshape(rows, x.shape[axis], -1), places.reshape(rows ** bool(batch_axes), -1, 1), 1
        )
        return picked.reshape(self.shape(x.shape, indices.shape, axis=axis, batch_axes=batch_axes))

    def quantise(self, rewriter: Rewriter, node: Node, wanted: Type) -> Value:
        x, indices = node.inputs
        return rewriter.add(node, rewriter.get(x, None if x.data is None else wanted), rewriter.get(indices))

    def steps(self, emitter: Emitter, node: Node) -> None:
        """A constant table becomes the step's records, which may stay in flash."""
        (x, indices), out, axis = node.inputs, node.output, node["axis"]
        require(indices.type == INDEX, f"its indices are {indices.type.dtype}")
        rows, count = math.prod(x.shape[:axis]), x.shape[axis]
        size = math.prod(x.shape[axis + 1 :]) * x.type.itemsize
        picks = indices.size // rows if node["batch_axes"] else indices.size
        values = {"count": count, "picks": picks, "size": size, "a_row": picks if node["batch_axes"] else 0}
        cost = rows * picks * (40 + (8 if size % 4 else 2) * size)
        if x.data is None or rows > 1:
            step = built("gather", rows, b_row=count * size, b_entry=size, **values)
            emitter.step(node, step, out, indices, x, cost=cost)
        else:
            records = np.pad(np.frombuffer(x.data.tobytes(), np.uint8).reshape(count, size), ((0, 0), (0, -size % 4)))
            step = built("gather", 1, records, b_row=0, b_entry=records.shape[1], **values)
            emitter.step(node, step, out, indices, cost=cost, records=records.tobytes())


@operation("integers")
class Integers(Operation):
    """One of INTEGER_FUNCTIONS on a and b, which are indices."""

    traits = Trait.FOLDS | Trait.ELEMENTWISE

    def shape(self, a: Shape, b: Shape, *, function: str) -> Shape:
        return np.broadcast_shapes(a, b)

    def evaluate(self, a: np.ndarray, b: np.ndarray, *, function: str) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return INTEGER_FUNCTIONS[function](a, b)

    def broadcasts(self, node: Node) -> bool:
        return Binary().broadcasts(node)

    def steps(self, emitter: Emitter, node: Node) -> None:
        require({x.type for x in (*node.inputs, node.output)} == {INDEX}, "it takes int32 and no other type")
        axes, number = geometry.axes(node), list(INTEGER_FUNCTIONS).index(node["function"])
        step = built("binary_i32", axes["rows"], operation=number, **axes)
        emitter.step(node, step, node.output, *node.inputs, cost=50 * node.output.size, in_place=True)


@operation("cast")
class Cast(Operation):
    """From floats to indices, towards zero, or from indices to the nearest floats."""

    traits = Trait.FOLDS | Trait.ELEMENTWISE

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        if x.dtype.kind == "f":
            return np.nan_to_num(x.astype(float)).clip(-(1 << 31), (1 << 31) - 1).astype(np.int32)
        return x.astype(np.float32)

    def float32_steps(self, emitter: Emitter, node: Node) -> None:
        (x,), out = node.inputs, node.output
        cost = 4 * FLOAT_CYCLES * x.size
        if x.type == FLOAT:
            require(out.type == INDEX, f"it casts floats to {out.type.dtype}")
            moved, (text, *constants) = Value(x.shape, FLOAT), TRUNCATING
            emitter.step(node, float32.formula(text, x.size, *constants), moved, x, cost=cost, in_place=True)
            emitter.step(node, float32.quantize(x.size, "int32", 1, 0), out, moved, cost=cost)
        else:
            require(x.type.dtype in ("int8", "uint8", "int16", "int32"), f"it casts {x.type.dtype} to floats")
            emitter.step(node, float32.dequantize(x.size, x.type.dtype, 1, 0), out, x, cost=cost)
