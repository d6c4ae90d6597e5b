"""Ends a model earlier or later than its source does."""

from dataclasses import replace

from kernlet_tools.errors import KernletError
from kernlet_tools.graph import INDEX, Graph, Node, Type, Value
from kernlet_tools.operations import OPERATIONS, Trait, has, of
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


def add_softmax(graph: Graph) -> None:
    """Along the output's last axis, or along its channels if they come first."""
    if len(graph.outputs) != 1:
        raise KernletError(
            f"--softmax is for a model with one output, and this one has {len(graph.outputs)}: "
            "choose the layer of the scores with --until"
        )
    (output,), rank = graph.outputs, len(graph.outputs[0].shape)
    axis = 1 if output.layout.startswith("NC") else rank - 1
    found = _final_softmax(graph.producers(), output)
    if found and found[0].op == "softmax":
        raise KernletError("--softmax adds a final softmax, and this model has one: convert it without --softmax")
    if output.type == INDEX or not rank or output.shape[axis] == 1:
        raise KernletError(
            f"--softmax needs the scores of several classes, but the output is {output.type.dtype} of shape "
            f"{output.shape}: convert it without --softmax"
        )
    types = OPERATIONS["softmax"].own_types | {"uint8": Type("uint8", 2.0**-8)}
    order = list(range(rank))
    order[axis], order[-1] = order[-1], order[axis]
    scores = graph.add("transpose", output, order=tuple(order))
    shares = graph.add("softmax", scores, type=types.get(output.type.dtype), name="softmax")
    graph.outputs = [graph.stand_in(graph.add("transpose", shares, order=tuple(order)), output)]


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


def layers(graph: Graph) -> dict[str, Value]:
    """Where the model can be cut: the last value of each name."""
    results: dict[str, Value] = {}
    looping = False
    for node in graph.nodes:
        looping = node.op == "loop" or (looping and node.op != "end_loop")
        if not (looping or has(node, Trait.WRITES) or node.output in graph.outputs):
            results |= {name: node.output for name in (node.output.name, *node.output.aliases) if name}
    return results


def cut(graph: Graph, layer: str) -> None:
    """The layer's result becomes the one output."""
    if layer not in (results := layers(graph)):
        raise KernletError(f"the model has no layer {layer!r}: choose from {', '.join(results)}")
    value = results[layer]
    graph.outputs = [graph.stand_in(value, replace(value, name=layer, layout="ND"))]
    drop_unused(graph)
