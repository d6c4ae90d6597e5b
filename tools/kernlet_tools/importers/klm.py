"""Lifts a float32 .klm model back to a graph, so that it can be quantised."""

import math
from collections.abc import Callable
from dataclasses import replace
from inspect import signature
from itertools import pairwise, product
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from kernlet._operators import float32, strides
from kernlet_sim.klm.program import Program, Step

from kernlet_tools import limits, planning
from kernlet_tools.errors import KernletError
from kernlet_tools.graph import FLOAT, Graph, Type, Value, constant, variable
from kernlet_tools.importers import klm_selection
from kernlet_tools.operations import OPERATIONS, Shape
from kernlet_tools.operations.elementwise import SELECT, Binary
from kernlet_tools.operations.functions import Function


def load(path: Path, until: str | None = None) -> tuple[Graph, Program]:
    """A saved network is cut at `until` here, before its layers can fuse with those that follow."""
    program = _read(path)
    if dtype := _quantised_to(program):
        raise KernletError(f"{path} already computes in {dtype}: convert the file that it was made from")
    if until is not None and is_network(program):
        results = {step.name: step.out for step in program.steps}
        if until not in results:
            raise KernletError(f"the model has no layer {until!r}: choose from {', '.join(results)}")
        program.outputs = [results[until]]
        program.tensors[results[until]].name = until
    return _Lifter(program).lift(), program


def read_if_unliftable(path: Path) -> Program | None:
    """A quantised .klm as it is. None for any other file."""
    program = _read(path) if path.suffix.lower() == ".klm" and path.is_file() else None
    return program if program and _quantised_to(program) else None


def _read(path: Path) -> Program:
    limits.check("bytes in its file", path.stat().st_size)
    try:
        return planning.layer_by_layer(Program.read(path))
    except ValueError as error:
        raise KernletError(f"{path}: {error}") from None


def _quantised_to(program: Program) -> str | None:
    return next((tensor.dtype for tensor in program.tensors if tensor.dtype not in ("float32", "int32")), None)


def is_network(program: Program) -> bool:
    """Whether kernlet.nn saved it."""
    return any(tag == b"netw" for tag, _, _ in program.extras)


def _real(*bits: int) -> tuple[float, ...]:
    return tuple(np.array(bits, np.int32).view(np.float32).tolist())


class _Lifter:
    def __init__(self, program: Program) -> None:
        self.graph = Graph()
        self._program = program
        self._values: dict[int, Value] = {}
        self._variables: dict[int, Value] = {}
        self._turn: list[Value] = []
        self._writers: dict[int, list[Step]] = {}
        self.before = {id(step): before for before, step in pairwise(program.steps)}
        self._tests = {id(self.before.get(id(step))) for step in program.steps if _is_select(step)}
        for step in program.steps:
            if id(step) not in self._tests:
                self._writers.setdefault(self._owner(step.out)[0], []).append(step)

    def lift(self) -> Graph:
        program, graph = self._program, self.graph
        for index, tensor in enumerate(program.tensors):
            data = np.resize(np.frombuffer(tensor.data, tensor.dtype), tensor.shape) if tensor.data else None
            writers, type = self._writers.get(index, []), Type(tensor.dtype)
            if index in program.inputs:
                self._values[self._owner(index)[0]] = graph.input(tensor.shape, type, tensor.name, tensor.layout)
            elif data is not None and not writers:
                self._values[index] = constant(data)
            elif tensor.state or len(writers) > 1 or any(self._is_partial(step) for step in writers):
                self._variables[index] = variable((tensor.size,), type, None if data is None else data.ravel())
        starts, ends = {loop.first: loop for loop in program.loops}, {loop.end for loop in program.loops}
        counters = {step.out for step in program.steps if step.op == "count"}
        for index, step in enumerate(program.steps):
            if index in starts:
                self._turn = [graph.add("loop", type=Type("int32"), times=starts[index].times)]
            # The graph counts a loop's turns itself, and a select is lifted with the step of its test.
            if step.out not in counters and id(step) not in self._tests:
                self._lift_step(step)
            if index + 1 in ends:
                graph.add("end_loop", self._turn.pop())
        for index in program.outputs:
            tensor = program.tensors[index]
            edge = Value(tensor.shape, FLOAT, tensor.name, layout=tensor.layout)
            graph.outputs.append(graph.stand_in(self.read(index, tensor.shape), edge))
        return graph

    def _owner(self, index: int) -> tuple[int, int]:
        """The tensor whose elements this one names, and the first of them."""
        tensors, owner = self._program.tensors, index
        while (viewed := tensors[owner].view_of) is not None and viewed < owner:
            owner = viewed
        return owner, (tensors[index].offset - tensors[owner].offset) // 4

    def dtype(self, index: int) -> str:
        return self._program.tensors[index].dtype

    def operands(self, step: Step, p: Any) -> list[Value]:
        """Of a step that broadcasts."""
        sides = (step.a, (p.a_row, p.a_middle, p.a_inner)), (step.b, (p.b_row, p.b_middle, p.b_inner))
        return [self.read(index, tuple(np.where(along, (p.rows, p.middle, p.inner), 1))) for index, along in sides]

    def _is_partial(self, step: Step) -> bool:
        return step.op == "copy" and self._transposition(step) is None

    def read(self, index: int | None, shape: Shape | None = None) -> Value:
        owner, first = self._owner(index or 0)
        if index is None or (owner not in self._values and owner not in self._variables):
            raise KernletError("the model reads a tensor that nothing has written: make the file again")
        whole = self.graph.add("read", self._variables[owner]) if owner in self._variables else self._values[owner]
        size = self._program.tensors[index].size
        if size != whole.size:
            whole = self.graph.slice(self.graph.reshape(whole, (whole.size,)), 0, range(first, first + size))
        return self.graph.reshape(whole, (size,) if shape is None else shape)

    def _lift_step(self, step: Step) -> None:
        p = SimpleNamespace(rows=step.rows, **step.named)
        owner, first = self._owner(step.out)
        if self._is_partial(step):
            source = (p.from_start, (p.from_row, p.from_outer, p.from_middle, p.from_inner), p.from_turn)
            target = (p.to_start + first, (p.to_row, p.to_outer, p.to_middle, p.to_inner), p.to_turn)
            inputs = self._variables[owner], self.read(step.a), *self._turn[: bool(p.from_turn or p.to_turn)]
            block = (p.rows, p.outer, p.middle, p.inner)
            self.graph.add("copy", *inputs, name=step.name, block=block, source=source, target=target)
            return
        if step.op not in _LIFTS:
            raise KernletError(f"the model has a step {step.op} that cannot be quantised: update kernlet")
        result = _LIFTS[step.op](self, step, p)
        if owner in self._variables:
            self.graph.add("assign", self._variables[owner], self.graph.reshape(result, (result.size,)))
        else:
            self._values[owner] = result

    def _transposition(self, step: Step) -> tuple[Shape, Shape] | None:
        """The source's shape and the order of its axes, if that is all that a copy changes."""
        p = SimpleNamespace(**step.named)
        extents = (step.rows, p.outer, p.middle, p.inner)
        axes = [axis for axis in range(4) if extents[axis] > 1]
        sources, targets = (
            [p.__dict__[f"{side}_{axis}"] for axis in ("row", "outer", "middle", "inner")] for side in ("from", "to")
        )
        orders = [sorted(axes, key=lambda axis, along=along: -along[axis]) for along in (sources, targets)]  # type: ignore[misc]
        dense = all(
            [along[axis] for axis in order] == strides([extents[axis] for axis in order])
            for along, order in zip((sources, targets), orders, strict=True)
        )
        sizes = {self._program.tensors[index].size for index in (step.a or 0, self._owner(step.out)[0])}
        if not dense or sizes != {math.prod(extents)} or p.from_turn or p.to_turn:
            return None
        return tuple(extents[axis] for axis in orders[0]), tuple(map(orders[0].index, orders[1]))

    def transpose(self, step: Step, p: Any) -> Value:
        shape, order = self._transposition(step) or ((), ())
        return self.add(step, "transpose", self.read(step.a, shape), order=order)

    def add(self, step: Step, op: str, *inputs: Value, **attributes: Any) -> Value:
        return self.graph.add(op, *inputs, name=step.name, **attributes)


def _parameters(step: Step, *shape: int) -> tuple[Value, Value]:
    records = step.records().view("<f4")
    return replace(constant(records[:, 1:].reshape(-1, *shape)), packing=step.packing), constant(records[:, 0])


def _dense(lifter: _Lifter, step: Step, p: Any) -> Value:
    x = lifter.read(step.a, (p.rows, p.inputs))
    return lifter.add(step, "dense", x, *_parameters(step, p.inputs), clamp=_real(p.low, p.high))


def _window(lifter: _Lifter, step: Step, p: Any) -> Value:
    op, kernel = step.op.removesuffix("_f32"), (p.kernel_height, p.kernel_width)
    x = lifter.read(step.a, (1, p.height, p.width, p.channels))
    bottom = (p.out_height - 1) * p.stride_y + (kernel[0] - 1) * p.dilation_y + 1 - p.height - p.pad_top
    right = (p.out_width - 1) * p.stride_x + (kernel[1] - 1) * p.dilation_x + 1 - p.width - p.pad_left
    padding = (p.pad_top, max(0, bottom)), (p.pad_left, max(0, right))
    shared = {"stride": (p.stride_y, p.stride_x), "padding": padding, "clamp": _real(p.low, p.high)}
    if op.endswith("pool"):
        return lifter.add(step, op, x, window=kernel, **shared)
    parameters = _parameters(step, *kernel, *[p.channels] * (op == "conv"))
    return lifter.add(step, op, x, *parameters, dilation=(p.dilation_y, p.dilation_x), **shared)


def _sum(lifter: _Lifter, step: Step, p: Any) -> Value:
    x = lifter.read(step.a, (p.rows, p.count, p.inner))
    (divisor,) = _real(p.divisor)
    total = lifter.add(step, "mean" if divisor == p.count else "sum", x, axes=(1,))
    return total if divisor in (1, p.count) else lifter.add(step, "multiply", total, constant(1 / divisor, FLOAT))


def _binary(lifter: _Lifter, step: Step, p: Any) -> Value:
    (op,) = [
        name
        for name, each in OPERATIONS.items()
        if isinstance(each, Binary) and name[:3] == float32.BINARY[p.operation]
    ]
    return lifter.add(step, op, *lifter.operands(step, p), clamp=_real(p.low, p.high))


def _is_select(step: Step) -> bool:
    return step.op == "formula_f32" and step.params[1:] == list(float32.formula(SELECT, 1).params[1:])


def _formula(lifter: _Lifter, step: Step, p: Any) -> Value:
    x = lifter.read(step.a)
    if klm_selection.is_truncating(step):
        return x
    if _is_select(step):
        return lifter.add(step, "select", lifter.read(lifter.before[id(step)].a), x, lifter.read(step.b))
    name, *_ = float32.unary_of(step.params) or ("",)
    if name == "square":
        return lifter.add(step, "multiply", x, x)
    if name == "softsign":
        return lifter.add(step, "divide", x, lifter.add(step, "add", lifter.add(step, "abs", x), constant(1, FLOAT)))
    k = _real(*step.params[1:3])
    for (op, function), approximate in product(OPERATIONS.items(), (False, True)):
        if isinstance(function, Function):
            known = {"alpha": k[0], "beta": k[1], "exponent": k[0], "clamp": k, "approximate": approximate}
            attributes: dict[str, Any] = {key: known[key] for key in signature(function.constants).parameters}
            if function.formula == name or list(function.float32_step(1, **attributes).params[1:]) == step.params[1:]:
                return lifter.add(step, op, x, **attributes)
    raise KernletError(f"the layer {step.name!r} has a formula that cannot be quantised: update kernlet")


def _softmax(lifter: _Lifter, step: Step, p: Any) -> Value:
    x, (beta,) = lifter.read(step.a, (p.rows, p.count)), _real(p.beta)
    if not p.logarithm:
        return lifter.add(step, "softmax", x, beta=beta)
    return lifter.add(step, "log_softmax", x if beta == 1 else lifter.add(step, "multiply", x, constant(beta, FLOAT)))


_LIFTS: dict[str, Callable[[_Lifter, Step, Any], Value]] = {
    **dict.fromkeys(("conv_f32", "depthwise_f32", "max_pool_f32", "average_pool_f32"), _window),
    "dense_f32": _dense,
    "sum_f32": _sum,
    "binary_f32": _binary,
    "formula_f32": _formula,
    "softmax_f32": _softmax,
    "copy": _Lifter.transpose,
    **klm_selection.LIFTS,
}
