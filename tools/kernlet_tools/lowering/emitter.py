"""Collects the tensors and steps of a Program, before the planner gives them places."""

import math
from typing import Any

import numpy as np
from kernlet import _operators
from kernlet._tensor import ITEMSIZE
from kernlet_sim.klm import packing
from kernlet_sim.klm.program import Program, Step, Tensor

from kernlet_tools import limits
from kernlet_tools.errors import KernletError
from kernlet_tools.graph import Graph, Node, Value


class Emitter:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.program = Program()
        self.indices: dict[Value, int] = {}
        self.in_place: set[int] = set()  # The steps whose output may overwrite an operand of its own shape
        self.loop_start = (0, 0)  # The open loop's first step, and its times
        self._constants: dict[Any, int] = {}
        self._weight_bytes = 0
        self.program.inputs = [self.tensor(value) for value in graph.inputs]

    def tensor(self, value: Value) -> int:
        if value not in self.indices:
            tensor = _tensor(value)
            index = len(self.program.tensors)
            if value.data is not None:
                index = self._constants.setdefault((value.shape, value.type, tensor.data), index)
            if index == len(self.program.tensors):
                self.program.tensors.append(tensor)
            self.indices[value] = index
        return self.indices[value]

    def view(self, value: Value, base: Value, offset: int = 0) -> None:
        """Let `value` name bytes of `base`. Until the plan is made, a view's offset counts from its owner's start."""
        index = self.tensor(base)
        viewed, tensor = self.program.tensors[index], _tensor(value)
        tensor.view_of = index if viewed.view_of is None else viewed.view_of
        tensor.offset = viewed.offset + offset
        self.indices[value] = len(self.program.tensors)
        self.program.tensors.append(tensor)

    def step(
        self,
        node: Node,
        built: _operators.Step,
        out: Value,
        a: Value | None = None,
        b: Value | None = None,
        *,
        cost: float,
        macs: int = 0,
        records: bytes | bytearray = b"",
        in_place: bool = False,
    ) -> None:
        """`cost` is in cycles of an RP2040. Records take the packing of the node's weights, if it loses nothing."""
        first, second = (None if value is None else self.tensor(value) for value in (a, b))
        step = Step(built.operator, list(built.params), self.tensor(out), first, second, built.rows, name=node.name)
        step.cost, step.macs = min(math.ceil(cost), (1 << 30) - 1), macs if node.macs is None else node.macs
        if records:
            step.channels, step.record, step.data = built.channels, built.record, bytes(records)
            name = next((x.packing for x in node.inputs if x.packing), None)
            if name and (packed := packing.pack_exactly(name, step.records())) is not None:
                step.packing, step.data = name, packed.tobytes()
            self._weight_bytes += len(step.data)
            limits.check("bytes of weights", self._weight_bytes)
        if in_place:
            self.in_place.add(len(self.program.steps))
        self.program.steps.append(step)
        limits.check("operators", len(self.program.steps))

    def finish(self) -> Program:
        program = self.program
        program.outputs = [self.tensor(value) for value in self.graph.outputs]
        for value in (*self.graph.inputs, *self.graph.outputs):
            tensor = program.tensors[self.indices[value]]
            tensor.name, tensor.layout = value.name, value.layout
        return program


def _tensor(value: Value) -> Tensor:
    type = value.type
    if type.dtype not in ITEMSIZE or isinstance(type.scale, tuple) or not value.size:
        kind = "no elements" if not value.size else "a scale for each channel" if type.dtype in ITEMSIZE else type.dtype
        raise KernletError(f"the tensor {value.name!r} has {kind}, which a board cannot compute with")
    tensor = Tensor(type.dtype, value.shape, scale=type.scale, zero_point=type.zero_point)
    tensor.state = value.initial is not None
    elements = value.data if value.initial is None else value.initial
    if elements is not None:
        data = np.broadcast_to(elements, value.shape).astype(type.dtype).tobytes()
        tensor.data = data[: type.itemsize] if data == data[: type.itemsize] * value.size else data
    return tensor
