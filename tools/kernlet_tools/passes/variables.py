"""Decides which values may share the bytes of a variable or an input."""

from collections import defaultdict

from kernlet_tools.graph import Graph, Value
from kernlet_tools.operations import Trait, has


def read_in_place(graph: Graph) -> None:
    """A variable's value needs no copy if its last use comes before the variable is written again."""
    last_use: dict[Value, int] = defaultdict(int, dict.fromkeys(graph.outputs, len(graph.nodes)))
    next_write: dict[Value, int] = {}
    used_in_loop: list[Value] = []
    loop_end = 0
    for time, node in reversed(list(enumerate(graph.nodes))):
        if node.op == "end_loop":
            loop_end, used_in_loop = time, []
        elif node.op == "loop":  # What was made before a loop is needed on its last turn too.
            for value in used_in_loop:
                last_use[value] = max(last_use[value], loop_end)
        elif node.op == "read" and last_use[node.output] < next_write.get(node.inputs[0], len(graph.nodes) + 1):
            node.op, node.attributes = "reshape", {"shape": node.output.shape}
        elif has(node, Trait.WRITES):
            next_write[node.output] = time
        for value in node.inputs:
            last_use[value] = max(last_use[value], time, last_use[node.output] if has(node, Trait.MAY_VIEW) else 0)
        used_in_loop += node.inputs


def separate_outputs(graph: Graph) -> None:
    """Copy an output that might be a view of an input, a state or a constant: it must last until the next run."""
    producers = graph.producers()
    outputs = []
    for output in graph.outputs:
        owner = output
        while owner in producers and has(producers[owner], Trait.MAY_VIEW):
            owner = producers[owner].inputs[0]
        lasting = owner not in producers or owner.initial is not None
        outputs.append(graph.stand_in(graph.add("read", output, name=output.name), output) if lasting else output)
    graph.outputs = outputs
