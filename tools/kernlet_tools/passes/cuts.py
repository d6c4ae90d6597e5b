"""Ends a model earlier than its source does."""

from dataclasses import replace

from kernlet_tools.errors import KernletError
from kernlet_tools.graph import Graph, Node, Type, Value
from kernlet_tools.operations import Trait, has, of
from kernlet_tools.operations.softmax import LogSoftmax
from kernlet_tools.passes.tidy import drop_unused


def drop_softmax(graph: Graph) -> None:
    """An output that a softmax makes becomes the softmax's input, in the output's dtype."""
    producers = graph.producers()
    softmaxes = [_final_softmax(producers, output) for output in graph.outputs]
    if not any(softmaxes):
        raise KernletError("--logits drops a final softmax, and this model has none: convert it without --logits")
    for position, (output, softmax) in enumerate(zip(graph.outputs, softmaxes, strict=True)):
        if softmax:
            (x,), *moves = softmax[0].inputs, *softmax[1:]
            for move in moves:
                x = graph.redo(move, x, type=x.type)
            graph.outputs[position] = graph.stand_in(graph.convert(x, _like(x.type, output.type)), output)
    drop_unused(graph)


def _final_softmax(producers: dict[Value, Node], value: Value) -> list[Node]:
    """The softmax, and the moves between it and the output."""
    moves: list[Node] = []
    while node := producers.get(value):
        if isinstance(of(node), LogSoftmax):
            return [node, *reversed(moves)]
        if has(node, Trait.MAY_VIEW) and node.inputs[0].size == value.size:
            moves.append(node)
        elif node.op != "convert":
            break
        value = node.inputs[0]
    return []


def _like(logits: Type, output: Type) -> Type:
    if (logits.dtype, output.dtype) == ("int8", "uint8"):
        return Type("uint8", logits.scale, logits.zero_point + 128)
    return output if output.scale is None else logits


def cut(graph: Graph, layer: str) -> None:
    """The one output becomes the last value of this name."""
    results, looping = {}, False
    for node in graph.nodes:
        looping = node.op == "loop" or (looping and node.op != "end_loop")
        if node.output.name and not (looping or has(node, Trait.WRITES) or node.output in graph.outputs):
            results[node.output.name] = node.output
    if layer not in results:
        raise KernletError(f"the model has no layer {layer!r}: choose from {', '.join(results)}")
    value = results[layer]
    graph.outputs = [graph.stand_in(value, replace(value, name=layer, layout="ND"))]
    drop_unused(graph)
