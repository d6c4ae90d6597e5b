"""Ranks scores before a softmax or a sigmoid, whose integer results tie where they are near 0 or 1."""

from kernlet_tools.graph import Graph, Node, Value
from kernlet_tools.operations import Trait, has
from kernlet_tools.passes.tidy import drop_unused


def rank_earlier(graph: Graph) -> None:
    producers = graph.producers()

    def earlier(x: Value, axis: int | None) -> Value:
        """A value whose elements are in the same order of size along `axis`, or along every axis for None."""
        node = producers.get(x)
        if node is None or len(node.inputs) != 1:
            return x
        if has(node, Trait.MOVES | Trait.FOLDS) and not node.attributes.get("padding"):
            source = earlier(node.inputs[0], _last_axis_before(node, axis))
            return x if source is node.inputs[0] else graph.redo(node, source)
        by_rows = has(node, Trait.RISES_IN_ROWS) and axis == len(x.shape) - 1 and node.attributes.get("beta", 1) > 0
        return node.inputs[0] if by_rows or has(node, Trait.RISES) else x

    def rank(node: Node) -> None:
        if node.op == "top_k":
            node.inputs[0] = earlier(node.inputs[0], node["axis"])

    graph.rewrite(rank)
    drop_unused(graph)


def _last_axis_before(move: Node, axis: int | None) -> int | None:
    """The input's last axis, if that is what has become `axis` of the output, whole."""
    before, after = move.inputs[0].shape, move.output.shape
    if move.op == "transpose":
        same = axis is not None and move["order"][axis] == len(before) - 1
    else:
        same = move.op == "reshape" and axis == len(after) - 1 and before[-1:] == after[-1:]
    return len(before) - 1 if same else None
