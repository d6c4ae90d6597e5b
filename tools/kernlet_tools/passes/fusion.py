"""Folds padding, batch norm and activations into the layers beside them."""

from collections.abc import Callable

import numpy as np

from kernlet_tools.graph import FLOAT, Graph, Node, Value, constant
from kernlet_tools.operations import NO_CLAMP, Pair, Trait, has
from kernlet_tools.passes.shapes import window_reaches


def fold_padding(graph: Graph) -> None:
    """Zeros around an image become the convolution's own padding, if every window still meets the image."""
    producers = graph.producers()

    def fold(node: Node) -> None:
        found = _unpadded(producers, node.inputs[0]) if has(node, Trait.WEIGHTED | Trait.ONE_IMAGE) else None
        if found:
            x, (batch, *sides, channels) = found
            padding = tuple(map(tuple, np.add(sides, node["padding"]).tolist()))
            if not any((*batch, *channels)) and window_reaches(node, padding):
                shape = np.subtract(node.inputs[0].shape, np.sum(found[1], 1)).tolist()
                node.inputs[0], node.attributes["padding"] = graph.reshape(x, shape), padding

    graph.rewrite(fold)


def _unpadded(producers: dict[Value, Node], image: Value) -> tuple[Value, list[Pair]] | None:
    """What was padded with zeros to make the image, which may have gained an axis since, and the image's padding."""
    pad = producers.get(image)
    if pad and pad.op == "reshape":
        pad = producers.get(pad.inputs[0])
    if pad is None or pad.op != "pad" or pad["value"] or not pad.inputs[0].type == pad.output.type == image.type:
        return None
    padding, shape = list(pad["padding"]), pad.output.shape
    for axis in 1, 2:
        if image.shape == (*shape[:axis], 1, *shape[axis:]):
            return pad.inputs[0], [*padding[:axis], (0, 0), *padding[axis:]]
    return (pad.inputs[0], padding) if image.shape == shape else None


def _absorb(graph: Graph, into: Callable[[Node, Node, Value], bool]) -> None:
    """Offer each node to the one before it, looking through reshapes, where nothing else uses what lies between.

    into(before, node, x) makes `before` do the work of `node`, whose input `x` it computes, or returns False.
    """
    users = graph.users()
    origins: dict[Value, Node] = {}

    def absorbed(node: Node) -> Value | None:
        alone = len(users[node.output]) == 1
        for x in node.inputs:
            if x in origins and x.type == node.output.type:
                if node.op == "reshape":
                    if alone:
                        origins[node.output] = origins[x]
                    return None
                if x.shape == node.output.shape and into(origins[x], node, x):
                    if not alone:
                        del origins[x]
                    return x
        if alone:
            origins[node.output] = node
        return None

    graph.rewrite(absorbed)


def fold_scaling(graph: Graph) -> None:
    """A float layer takes over a following product or sum with a constant for each channel, as batch norm leaves."""

    def into(layer: Node, node: Node, x: Value) -> bool:
        if not has(layer, Trait.WEIGHTED) or layer["clamp"] != NO_CLAMP or x.type != FLOAT:
            return False
        if node.op not in (("add", "multiply", "subtract", "divide") if x is node.inputs[0] else ("add", "multiply")):
            return False
        other, (_, weights, bias) = node.inputs[x is node.inputs[0]], layer.inputs
        if other.data is None or weights.data is None or bias.data is None or not other.type == weights.type == FLOAT:
            return False
        if other.size > 1 and (other.shape[-1], other.size) != (bias.size, bias.size):
            return False
        if weights.packing and not (weights.packing == "int8" and node.op in ("add", "subtract")):  # It would be lost.
            return False
        numbers = other.data.astype(float).ravel()
        if node.op in ("add", "subtract"):
            shifted = bias.data + (numbers if node.op == "add" else -numbers)
            layer.inputs[2] = constant(shifted, FLOAT, bias.name)
        elif not (np.isfinite(numbers).all() and (node.op == "multiply" or numbers.all())):
            return False
        else:
            factors = numbers if node.op == "multiply" else 1 / numbers
            layer.inputs[1] = constant((weights.data.T * factors).T, FLOAT, weights.name)
            layer.inputs[2] = constant(bias.data * factors, FLOAT, bias.name)
        layer.attributes["clamp"] = node["clamp"]
        return True

    _absorb(graph, into)


def fold_clamps(graph: Graph) -> None:
    """A ReLU that leaves the type as it is becomes the clamp of the node before it."""

    def into(before: Node, node: Node, x: Value) -> bool:
        if node.op != "clamp" or "clamp" not in before.attributes:
            return False
        before.attributes["clamp"] = tuple(np.clip(before["clamp"], *node["clamp"]).tolist())
        return True

    _absorb(graph, into)
