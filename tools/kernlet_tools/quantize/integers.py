"""Rewrites a float graph in integers, given the type of each value. The types come from calibration or a QDQ file.

A node stays in floats if a type that it needs is not given, or if no integer kernel computes it.
"""

from dataclasses import replace
from typing import Any

from kernlet_tools.graph import FLOAT, INDEX, Graph, Node, Type, Value
from kernlet_tools.operations import Trait, has, of


def to_integers(graph: Graph, types: dict[Value, Type]) -> tuple[Graph, dict[Value, Value]]:
    """The new graph, and what each old value has become. An input or an output changes type if `types` has it."""
    rewriter = Rewriter(types)
    result, made = rewriter.graph, rewriter.made
    for value in graph.inputs:
        made[value] = result.input(value.shape, types.get(value, value.type), value.name, value.layout)
    for node in graph.nodes:
        rewriter.rewrite(node)
    for value in graph.outputs:
        result.outputs.append(result.stand_in(rewriter.get(value, types.get(value, value.type)), value))
    return result, made


def fuse_conversions(graph: Graph) -> Graph:
    """Compute in integers what a graph computes in floats between a dequantising and a quantising `convert`."""
    wishes: dict[Value, set[Type | None]] = {value: {None} for value in graph.outputs}
    types = {x: x.grid for node in graph.nodes for x in node.inputs if x.grid}
    for node in reversed(graph.nodes):
        own = wishes.get(node.output, set())
        wish = own.pop() if len(own) == 1 else None
        if node.output.type.scale is not None:
            wish = _signed(node.output.type)
        elif wish:
            types[node.output] = wish
        for value in node.inputs:
            quantises = node.op == "convert" and node.output.type.scale is not None
            wishes.setdefault(value, set()).add(wish if quantises or has(node, Trait.COMMUTES) else None)
    result = to_integers(graph, types)[0]
    return replace(graph, inputs=result.inputs, outputs=result.outputs, nodes=result.nodes)


def _signed(type: Type) -> Type:
    return Type("int8", type.scale, type.zero_point - 128) if type.dtype == "uint8" else type


class Rewriter:
    def __init__(self, types: dict[Value, Type]) -> None:
        self.graph = Graph()
        self.made: dict[Value, Value] = {}
        self.types = types
        self._converted: dict[tuple[Value, Type], Value] = {}

    def get(self, old: Value, type: Type | None = None) -> Value:
        """What stands for an old value: in `type`, or else as it was made."""
        if old.data is not None:
            return self._converted_to(old, type or self.types.get(old, old.type))
        if old not in self.made:  # A variable
            own = self.types.get(old, old.type)
            self.made[old] = replace(old, type=own, initial=None if old.initial is None else own.elements(old.initial))
        return self._converted_to(self.made[old], type or self.made[old].type)

    def _converted_to(self, value: Value, type: Type) -> Value:
        if value.type != type and (value, type) not in self._converted:
            self._converted[value, type] = self.graph.add("convert", value, type=type, name=value.name)
        return self._converted.get((value, type), value)

    def add(self, node: Node, *inputs: Value, op: str = "", type: Type | None = None, **attributes: Any) -> Value:
        return self.graph.add(
            op or node.op, *inputs, type=type, name=node.name, **attributes if op else node.attributes
        )

    def rescaled(self, node: Node, wanted: Type) -> Value | None:
        """The node in integers, for a kernel that takes each operand at its own scale."""
        inputs = [self.get(value) for value in node.inputs]
        return self.add(node, *inputs, type=wanted) if all(x.type.dtype == wanted.dtype for x in inputs) else None

    def rewrite(self, node: Node) -> None:
        wanted = INDEX if node.output.type == INDEX else self.types.get(node.output)
        if node.op in ("loop", "end_loop"):
            self._converted.clear()
            result = self.add(node, *map(self.get, node.inputs), type=node.output.type)
        elif node.op == "convert":
            quantised = node.inputs[0] if node.output.type == FLOAT else node.output
            result = self.get(node.inputs[0], _signed(quantised.type))
        elif has(node, Trait.MOVES):
            result = self._move(node, wanted)
        else:
            source = next((value for value in node.inputs if value.data is None), node.inputs[0])
            integer = of(node).quantise(self, node, wanted) if wanted and self._is_ready(source) else None
            result = integer or self.add(node, *map(self._float, node.inputs), type=node.output.type)
        self.made[node.output] = self._converted_to(result, wanted or result.type)

    def _float(self, old: Value) -> Value:
        return self.get(old, INDEX if old.type == INDEX else FLOAT)

    def _is_ready(self, source: Value) -> bool:
        return source.type == INDEX or self.get(source).type.scale is not None

    def _move(self, node: Node, wanted: Type | None) -> Value:
        own = {self.get(value).type for value in node.inputs if value.type != INDEX}
        if has(node, Trait.WRITES):
            type = self.get(node.inputs[0]).type
        elif len(own) == 1 and not node.attributes.get("value"):
            type = own.pop()
        else:
            type = wanted or FLOAT
        return self.add(node, *[self.get(value, INDEX if value.type == INDEX else type) for value in node.inputs])
