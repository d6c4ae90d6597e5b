"""Breaks nodes into ones whose shapes the kernels take."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kernlet_tools.graph import Graph, Node, Value, variable
from kernlet_tools.operations import NO_PADDING, Trait, has, of


def trim_windows(graph: Graph) -> None:
    """A window that mostly lies in the padding keeps only the part that ever meets the image."""

    def trimmed(node: Node) -> Value | None:
        if not has(node, Trait.ONE_IMAGE):
            return None
        x, *parameters = node.inputs
        window = list(parameters[0].shape[1:3] if parameters else node["window"])
        padding, dilation = list(node["padding"]), list(node.attributes.get("dilation", (1, 1)))
        for i in 0, 1:
            extent, stride, gap = x.shape[1 + i], node["stride"][i], dilation[i]
            travel = (node.output.shape[1 + i] - 1) * stride
            starts = range(-padding[i][0], window[i] * gap - padding[i][0], gap)  # Where each tap first reads
            taps = [tap for tap, at in enumerate(starts) if at + travel >= 0 and max(at, at % stride) < extent]
            if not taps and window[i] > 1:  # Then the results are the biases, as one tap of zeros gives them anywhere.
                taps, starts = [0], range(1)
                parameters[0] = replace(parameters[0], data=0 * np.asarray(parameters[0].data))
            if taps and 2 * (taps[-1] - taps[0]) < window[i] - 1:
                first, end = starts[taps[0]], starts[taps[-1]] + travel + 1
                x = graph.slice(x, 1 + i, range(max(first, 0), min(end, extent)))
                parameters[:1] = [graph.slice(w, 1 + i, range(taps[0], taps[-1] + 1)) for w in parameters[:1]]
                window[i], dilation[i] = taps[-1] - taps[0] + 1, gap if len(taps) > 1 else 1
                padding[i] = max(-first, 0), max(end - extent, 0)
        changes: dict[str, Any] = {"dilation": tuple(dilation)} if parameters else {"window": tuple(window)}
        return None if x is node.inputs[0] else graph.redo(node, x, *parameters, padding=tuple(padding), **changes)

    graph.rewrite(trimmed)


def split_groups(graph: Graph) -> None:
    """A grouped convolution becomes a depthwise one, or one for each group."""

    def split(node: Node) -> Value | None:
        if node.op != "conv" or node.inputs[0].shape[3] == node.inputs[1].shape[3]:
            return None
        x, weights, bias = node.inputs
        depth = weights.shape[3]
        if depth == 1:
            node.op, node.inputs[1] = "depthwise", graph.reshape(weights, weights.shape[:3])
            return None
        outputs = bias.size * depth // x.shape[3]
        parts = []
        for group in range(x.shape[3] // depth):
            own = range(group * outputs, (group + 1) * outputs)
            source = graph.slice(x, 3, range(group * depth, (group + 1) * depth))
            parts.append(graph.redo(node, source, graph.slice(weights, 0, own), graph.slice(bias, 0, own)))
        return graph.add("concatenate", *parts, name=node.name, axis=3)

    graph.rewrite(split)


def split_wide_padding(graph: Graph) -> None:
    """A kernel's window always reaches the image. Padding that is wider than that is a node of its own."""

    def split(node: Node) -> None:
        if has(node, Trait.WEIGHTED | Trait.ONE_IMAGE) and not window_reaches(node, node["padding"]):
            padding = (0, 0), *node["padding"], (0, 0)
            node.inputs[0] = graph.add("pad", node.inputs[0], name=node.name, padding=padding)
            node.attributes = node.attributes | {"padding": NO_PADDING}

    graph.rewrite(split)


def window_reaches(node: Node, padding: Sequence[Sequence[int]]) -> bool:
    return all(max(padding[i]) <= (node.inputs[1].shape[1 + i] - 1) * node["dilation"][i] for i in (0, 1))


def split_batches(graph: Graph) -> None:
    """A kernel slides its window over one image. Several take a loop, so that the weights are stored once."""
    looping = False

    def split(node: Node) -> Value | None:
        nonlocal looping
        looping = node.op == "loop" or (looping and node.op != "end_loop")
        if not has(node, Trait.ONE_IMAGE) or node.output.shape[0] == 1:
            return None
        (x, *weights), out = node.inputs, node.output
        batch, height, width, channels = x.shape
        kernel_height = weights[0].shape[1] if weights else node["window"][0]
        if kernel_height == node["stride"][0] == 1 and out.shape[1] == height:  # Rows do not meet: stack them.
            stacked = graph.reshape(x, (1, batch * height, width, channels))
            return graph.reshape(graph.redo(node, stacked, *weights), out.shape)
        if looping:
            parts = [graph.redo(node, graph.slice(x, 0, range(i, i + 1)), *weights) for i in range(batch)]
            return graph.add("concatenate", *parts, name=node.name, axis=0)
        results = variable(out.shape, out.type)
        each: dict[str, Any] = {"name": node.name, "axis": 0, "indices": range(batch)}
        with graph.loop(batch) as turn:
            image = graph.reshape(graph.add("take", x, turn, **each), (1, height, width, channels))
            graph.add("put", results, graph.reshape(graph.redo(node, image, *weights), out.shape[1:]), turn, **each)
        return graph.add("read", results, name=node.name)

    graph.rewrite(split)


def flatten_reductions(graph: Graph) -> None:
    """A kernel reduces the middle one of three axes."""

    def flattened(node: Node) -> Value | None:
        if not has(node, Trait.REDUCES):
            return None
        (x,) = node.inputs
        reduced = [axis for axis in node["axes"] if x.shape[axis] > 1]
        kept = [axis for axis in range(len(x.shape)) if axis not in reduced]
        before = [axis for axis in kept if reduced and axis < reduced[-1]]
        after = kept[len(before) :]
        moved = graph.add("transpose", x, name=node.name, order=(*before, *reduced, *after))  # A view if it can be
        shape = [math.prod(x.shape[axis] for axis in group) for group in (before, reduced, after)]
        return graph.reshape(graph.redo(node, graph.reshape(moved, shape), axes=(1,)), node.output.shape)

    graph.rewrite(flattened)


def spell_out_broadcasts(graph: Graph) -> None:
    """Operands that an element-wise kernel cannot broadcast take the result's shape."""

    def spell_out(node: Node) -> None:
        if has(node, Trait.ELEMENTWISE) and not of(node).broadcasts(node):
            node.inputs = [spelt_out(node, x) for x in node.inputs]

    def spelt_out(node: Node, x: Value) -> Value:
        """Not folded, since a constant of the whole shape would keep its RAM for good."""
        whole = Value(node.output.shape, x.type, node.name)
        graph.nodes.append(Node("broadcast", [x], whole, {"shape": whole.shape}, node.name))
        return whole

    graph.rewrite(spell_out)
