"""A model between its importer and its lowering: values, and the nodes that compute them in order.

The graph is the same for every source format. Shapes are fixed and images are channels-last. operations/ defines the
operations. Every value is written once, except a variable, which only `assign` and `put` write and only `read` reads.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kernlet_tools import limits, operations  # It imports graph.values, so it may be unfinished here.
from kernlet_tools.errors import KernletError
from kernlet_tools.graph.values import FLOAT, INDEX, Node, Type, Value, constant, variable

__all__ = ["FLOAT", "INDEX", "Graph", "Node", "Type", "Value", "constant", "variable"]


@dataclass
class Graph:
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # From the importer, for the user
    delicate: set[str] = field(default_factory=set)  # The names of layers that quantising must leave in floats

    def input(self, shape: Sequence[int], type: Type, name: str = "", layout: str = "ND") -> Value:
        limits.check_shape(shape)
        self.inputs.append(Value(tuple(map(int, shape)), type, name, layout=layout))
        return self.inputs[-1]

    def add(self, op: str, *inputs: Value, type: Type | None = None, name: str = "", **attributes: Any) -> Value:
        """Append a node and return its output, whose type is by default the first input's. Constants are folded."""
        operation = operations.OPERATIONS[op]
        attributes = operation.defaults | attributes
        try:
            shape = tuple(int(extent) for extent in operation.shape(*[value.shape for value in inputs], **attributes))
        except ValueError as error:
            shapes = ", ".join(str(list(value.shape)) for value in inputs)
            raise KernletError(f"{op} {name!r} cannot take tensors of shape {shapes}: {error}") from None
        limits.check_shape(shape)
        limits.check("operators", len(self.nodes) + 1)
        output = (
            inputs[0] if operations.Trait.WRITES in operation.traits else Value(shape, type or inputs[0].type, name)
        )
        node = Node(op, list(inputs), output, attributes, name)
        if not _fold(node):
            self.nodes.append(node)
        return output

    def redo(self, node: Node, *inputs: Value, **changes: Any) -> Value:
        """Add a node like `node` on other inputs, with some of its attributes or its `type` changed."""
        return self.add(node.op, *inputs, name=node.name, **{"type": node.output.type} | node.attributes | changes)

    def convert(self, value: Value, type: Type) -> Value:
        return value if value.type == type else self._aside("convert", value, type=type)

    def slice(self, value: Value, axis: int, indices: range) -> Value:
        ranges = tuple(indices if index == axis else range(extent) for index, extent in enumerate(value.shape))
        return self._aside("slice", value, ranges=ranges)

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        return value if tuple(shape) == value.shape else self._aside("reshape", value, shape=tuple(shape))

    def _aside(self, op: str, value: Value, **attributes: Any) -> Value:
        """The node takes the name of the layer that made `value`, but its output is not that layer's result."""
        result = self.add(op, value, name=value.name, **attributes)
        result.name = ""
        return result

    @contextmanager
    def loop(self, times: int) -> Iterator[Value]:
        """Repeat the nodes added inside. Yields the turn, from 0, for `take` and `put`. Loops do not nest."""
        turn = self.add("loop", type=INDEX, times=times)
        yield turn
        self.add("end_loop", turn)

    def users(self) -> dict[Value, list[Node | None]]:
        """The nodes that take each value. None stands for an output of the model."""
        users: dict[Value, list[Node | None]] = defaultdict(list)
        for node in self.nodes:
            for value in node.inputs:
                users[value].append(node)
        for value in self.outputs:
            users[value].append(None)
        return users

    def producers(self) -> dict[Value, Node]:
        return {node.output: node for node in self.nodes}

    def rewrite(self, rule: "Callable[[Node], Value | None]") -> None:
        """Offer each node to `rule`, which keeps it (None), or adds others and returns its output's stand-in."""
        nodes, self.nodes = self.nodes, []
        replaced: dict[Value, Value] = {}
        for node in nodes:
            node.inputs = [replaced.get(value, value) for value in node.inputs]
            if (result := rule(node)) is None:
                self.nodes.append(node)
            else:
                replaced[node.output] = result
                result.aliases += (node.output.name, *node.output.aliases)
        self.outputs = [self.stand_in(replaced[old], old) if old in replaced else old for old in self.outputs]

    def stand_in(self, value: Value, output: Value) -> Value:
        """A view of `value` under the name and layout of a model's output."""
        view = replace(output, type=value.type, shape=value.shape, data=None)
        self.nodes.append(Node("reshape", [value], view, {"shape": value.shape}, output.name))
        return view


def _fold(node: Node) -> bool:
    """Make the node's output a constant, if that gives what the board would."""
    folds, moves = (operations.has(node, trait) for trait in (operations.Trait.FOLDS, operations.Trait.MOVES))
    arrays = [value.data for value in node.inputs if value.data is not None]
    if not arrays or len(arrays) < len(node.inputs):
        return False
    source, output = node.inputs[0], node.output
    if node.op == "convert":
        output.data = output.type.elements(source.type.real(arrays[0]))
        output.packing = (
            source.type.dtype if source.type.dtype in ("float16", "int8") and output.type == FLOAT else None
        )
        return True
    types = {value.type for value in (*node.inputs, output)}
    plain = all(type.scale is None for type in types)
    if not folds or not (plain or (moves and len(types) == 1)):
        return False
    if isinstance(source.type.scale, tuple) and node.op == "slice":
        output.type = replace(source.type, scale=tuple(source.type.scale[index] for index in node["ranges"][0]))
    elif isinstance(source.type.scale, tuple) and (
        output.shape[:1] != source.shape[:1] or node.attributes.get("order", [0])[0]
    ):
        raise KernletError(f"{node.op} {node.name!r} moves the axis along which its weights are quantised")
    attributes = node.attributes | (
        {"value": source.type.elements(np.array(node["value"]))} if node.op == "pad" else {}
    )
    with np.errstate(all="ignore"):
        output.data = np.asarray(operations.of(node).evaluate(*arrays, **attributes)).astype(output.type.dtype)
    output.packing = source.packing if moves and len({value.packing for value in node.inputs}) == 1 else None
    return True
