"""From a graph to the steps of a planned Program. Each dtype has a module with RULES: {operation: rule}."""

from dataclasses import replace

from kernlet_sim.klm.program import Program

from kernlet_tools import limits
from kernlet_tools.errors import KernletError
from kernlet_tools.graph import Graph, Node, Value
from kernlet_tools.lowering import float32, int8, int16, moves, planner
from kernlet_tools.lowering.emitter import Emitter, Rule
from kernlet_tools.passes import legalize

# The first of these dtypes that a node reads or writes picks its rules.
_RULES: dict[str, dict[str, Rule]] = {
    "float32": float32.RULES,
    "int16": int16.RULES,
    "int8": int8.RULES,
    "uint8": int8.RULES,
}
_SATURATING = ("softmax", "log_softmax", "logistic", "tanh", "lookup", "convert", "reshape")


def lower(graph: Graph) -> tuple[Program, dict[Value, int]]:
    """The program, and the tensor of each value that has one. The graph is left as it was."""
    graph = Graph(graph.inputs, graph.outputs, [replace(node) for node in graph.nodes])
    legalize(graph)
    emitter = Emitter(graph)
    for node in graph.nodes:
        try:
            _rule(node)(emitter, node)
        except (ValueError, OverflowError) as error:
            raise KernletError(f"the layer {node.name!r} ({node.op}) cannot be converted: {error}") from None
    program = emitter.finish()
    limits.check("steps in a run", sum((loop.end - loop.first) * loop.times for loop in program.loops))
    planner.plan(program, emitter.in_place, [emitter.tensor(value) for value in _scores(graph)])
    return program, emitter.indices


def _rule(node: Node) -> Rule:
    dtypes = {value.type.dtype for value in (*node.inputs[:1], node.output)}
    rules = moves.RULES | next((rules for dtype, rules in _RULES.items() if dtype in dtypes), {})
    if node.op not in rules:
        raise ValueError(f"kernlet has no {node.op} for {' and '.join(sorted(dtypes))}: export it as int8 or float32")
    return rules[node.op]


def _scores(graph: Graph) -> list[Value]:
    """Small tensors from before each output's last activation. They outlive a run, for the known-answer test."""
    producers = graph.producers()
    scores = []
    for value in graph.outputs:
        while value in producers and producers[value].op in _SATURATING:
            value = producers[value].inputs[0]
        if value.size <= 256:
            scores.append(value)
    return scores
