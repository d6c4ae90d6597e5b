"""Gives quantised nodes the types that their kernels need."""

from kernlet_tools.graph import FLOAT, Graph, Node, Value
from kernlet_tools.operations import NO_CLAMP, Trait, has, of


def split_off_clamps(graph: Graph) -> None:
    """The kernel for the larger or smaller of two quantised values has no clamp."""

    def split(node: Node) -> Value | None:
        if (
            not has(node, Trait.ONE_SCALE)
            or node.attributes.get("clamp", NO_CLAMP) == NO_CLAMP
            or node.output.type == FLOAT
        ):
            return None
        return graph.add("clamp", graph.redo(node, *node.inputs, clamp=NO_CLAMP), name=node.name, clamp=node["clamp"])

    graph.rewrite(split)


def match_types(graph: Graph) -> None:
    """Convert around nodes that move or pick elements, and so cannot change their scale themselves."""

    def matched(node: Node) -> Value | None:
        type = node.output.type
        if has(node, Trait.ONE_SCALE):
            node.inputs = [graph.convert(value, type) for value in node.inputs]
        elif has(node, Trait.MOVES | Trait.WRITES):
            node.inputs[1] = graph.convert(node.inputs[1], type)
        elif has(node, Trait.KEEPS_SCALE) and node.inputs[0].type != type:
            return graph.convert(graph.redo(node, *node.inputs, type=node.inputs[0].type), type)
        return None

    graph.rewrite(matched)


def fall_back_to_float(graph: Graph) -> None:
    """Dequantise around the quantised nodes that no integer kernel runs."""

    def through_float(node: Node) -> Value | None:
        if all(value.type.scale is None for value in (*node.inputs, node.output)) or not of(node).needs_floats(node):
            return None
        inputs = [x if x.type.scale is None else graph.convert(x, FLOAT) for x in node.inputs]
        type = node.output.type
        return graph.convert(graph.redo(node, *inputs, type=type if type.scale is None else FLOAT), type)

    graph.rewrite(through_float)
