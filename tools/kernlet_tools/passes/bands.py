"""Computes a convolution and the pool after it a band of rows at a time, where the whole result would fill the RAM."""

import math
from itertools import pairwise

from kernlet_tools.graph import Graph, Node, Value
from kernlet_tools.operations import Trait, has

_TOO_LARGE = 64 << 10  # bytes of a convolution's result
_BAND = 24 << 10


def pool_in_bands(graph: Graph) -> None:
    producers, users = graph.producers(), graph.users()

    def banded(pool: Node) -> Value | None:
        if not has(pool, Trait.ONE_IMAGE | Trait.KEEPS_SCALE):
            return None
        chain = [pool]
        while (node := producers.get(chain[0].inputs[0])) and len(users[node.output]) == 1:
            if has(node, Trait.ONE_IMAGE | Trait.WEIGHTED):
                return _in_bands(graph, [node, *chain])
            if not _keeps_rows_apart(node):
                break
            chain.insert(0, node)
        return None

    graph.rewrite(banded)


def _keeps_rows_apart(node: Node) -> bool:
    """As an activation or a batch norm does."""
    if has(node, Trait.ELEMENTWISE) and len(node.inputs) == 2:
        return node.inputs[0].shape == node.output.shape and math.prod(node.inputs[1].shape[:-1]) == 1
    return has(node, Trait.ELEMENTWISE | Trait.FOLDS) and len(node.inputs) == 1 or node.op == "lookup"


def _in_bands(graph: Graph, chain: list[Node]) -> Value | None:
    conv, *between, pool = chain
    x, weights, bias = conv.inputs
    size, rows = conv.output.size * conv.output.type.itemsize, pool.output.shape[1]
    # Each band stores the weights again.
    count = min(-(-size // _BAND), rows, size // (2 * weights.size * weights.type.itemsize))
    if size <= _TOO_LARGE or count < 3 or 2 * pool.output.size > conv.output.size:
        return None
    macs = conv.output.size * math.prod(weights.shape[1:]) if conv.macs is None else conv.macs
    bands = []
    for first, end in pairwise(rows * band // count for band in range(count + 1)):
        pooled, pool_padding = _rows_read(pool, range(first, end), pool["window"][0])
        read, padding = _rows_read(conv, pooled, (weights.shape[1] - 1) * conv["dilation"][0] + 1)
        band = graph.redo(conv, graph.slice(x, 1, read), weights, bias, padding=padding)
        graph.nodes[-1].macs = macs * end // rows - macs * first // rows
        for node in between:
            band = graph.redo(node, band, *node.inputs[1:])
        bands.append(graph.redo(pool, band, padding=pool_padding))
    return graph.add("concatenate", *bands, name=pool.name, axis=1)


def _rows_read(node: Node, rows: range, reach: int) -> tuple[range, tuple[tuple[int, int], ...]]:
    """The input's rows that these rows of the output need, and the padding that is left around them."""
    (top, _), sides = node["padding"]
    first, end = rows[0] * node["stride"][0] - top, rows[-1] * node["stride"][0] - top + reach
    inside = range(max(first, 0), min(end, node.inputs[0].shape[1]))
    return inside, ((inside.start - first, end - inside.stop), sides)
