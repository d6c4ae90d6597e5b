"""From a graph to the steps of a planned Program. Each operation adds its own steps."""

from dataclasses import replace

from kernlet_sim.klm.program import Program

from kernlet_tools import limits
from kernlet_tools.errors import KernletError
from kernlet_tools.graph import Graph, Value
from kernlet_tools.lowering import planner
from kernlet_tools.lowering.emitter import Emitter
from kernlet_tools.operations import Trait, has, of
from kernlet_tools.passes import legalize


def lower(graph: Graph) -> tuple[Program, dict[Value, int]]:
    """The program, and the tensor of each value that has one. The graph is left as it was."""
    graph = Graph(graph.inputs, graph.outputs, [replace(node) for node in graph.nodes])
    legalize(graph)
    emitter = Emitter(graph)
    for node in graph.nodes:
        try:
            of(node).lower(emitter, node)
        except (ValueError, OverflowError) as error:
            raise KernletError(f"the layer {node.name!r} ({node.op}) cannot be converted: {error}") from None
    program = emitter.finish()
    limits.check("steps in a run", sum((loop.end - loop.first) * loop.times for loop in program.loops))
    limits.check("MACs in a run", sum(program.steps[index].macs for index in program.order()))
    planner.plan(program, emitter.in_place, [emitter.tensor(value) for value in _scores(graph)])
    return program, emitter.indices


def _scores(graph: Graph) -> list[Value]:
    """Small tensors from before each output's last activation. They outlive a run, for the known-answer test."""
    producers = graph.producers()
    scores = []
    for value in graph.outputs:
        while value in producers and has(producers[value], Trait.FINISHES):
            value = producers[value].inputs[0]
        if value.size <= 256:
            scores.append(value)
    return scores
