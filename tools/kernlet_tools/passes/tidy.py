"""Removes nodes that make no difference."""

from collections import defaultdict

from kernlet_tools.graph import Graph, Node, Value
from kernlet_tools.operations import Trait, has


def drop_unused(graph: Graph) -> None:
    """Keep what the outputs depend on, in this run or, through state, in a later one."""
    writers: dict[Value, list[Node]] = defaultdict(list)
    turn: list[Value] = []
    needs: dict[Node, list[Value]] = {}
    for node in graph.nodes:
        writers[node.output].append(node)
        needs[node] = node.inputs + turn
        if node.op in ("loop", "end_loop"):
            turn = [node.output] if node.op == "loop" else []
    waiting = list(graph.outputs)
    used: set[Node] = set()
    while waiting:
        for node in writers.pop(waiting.pop(), []):
            used.add(node)
            waiting += needs[node]
    graph.nodes = [node for node in graph.nodes if node in used]


def merge_moves(graph: Graph) -> None:
    """Join runs of reshapes and runs of transposes, and drop moves that leave every element where it is."""
    producers: dict[Value, Node] = {}

    def merged(node: Node) -> Value | None:
        if not has(node, Trait.MOVES | Trait.FOLDS) and node.op != "convert":
            return None
        node.inputs = [x for x in node.inputs if x.size] or node.inputs
        x, out = node.inputs[0], node.output
        if x.type != out.type or len(node.inputs) > 1:
            return None
        before = producers.get(x)
        if before and before.op == node.op == "transpose" and before.inputs[0].type == x.type:
            x = node.inputs[0] = before.inputs[0]
            node.attributes["order"] = tuple(before["order"][axis] for axis in node["order"])
        if _keeps_order(node):
            node.op, node.attributes = "reshape", {"shape": out.shape}
            before = producers.get(x)
            if before and before.op == "reshape" and before.inputs[0].type == x.type:
                x = node.inputs[0] = before.inputs[0]
            if x.shape == out.shape and out not in graph.outputs:
                return x
        producers[out] = node
        return None

    graph.rewrite(merged)


def _keeps_order(node: Node) -> bool:
    x = node.inputs[0]
    if node.op == "transpose":
        order = [axis for axis in node["order"] if x.shape[axis] > 1]
        return order == sorted(order)
    if node.op == "slice":
        return list(node["ranges"]) == [range(extent) for extent in x.shape]
    return x.size == node.output.size
