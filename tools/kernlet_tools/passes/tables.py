"""Turns every function from one 8-bit value to another into a table, with TensorFlow Lite Micro's exact results."""

import numpy as np

from kernlet_tools.graph import FLOAT, Graph, Node, Value, constant
from kernlet_tools.operations import Trait, has, of

_BYTES = np.arange(256, dtype=np.uint8)


def tabulate(graph: Graph) -> None:
    """A run of such functions becomes one table, even where it passes through floats."""
    # For a value that depends on one element of an 8-bit source: the source, and the value for each of its bytes
    known: dict[Value, tuple[Value, np.ndarray]] = {}
    users = graph.users()

    def tabulated(node: Node) -> Value | None:
        out = node.output
        varying = [x for x in node.inputs if x.data is None or x.size > 1]
        origins = {x: known.get(x) or (x, _BYTES.view(x.type.dtype)) for x in varying if x in known or _is_byte(x)}
        sources = {source for source, _ in origins.values()}
        if len(sources) != 1 or len(origins) < len(set(varying)) or not has(node, Trait.ELEMENTWISE):
            return None
        operands = [origins[x][1] if x in origins else np.ravel(x.data) for x in node.inputs]  # type: ignore[arg-type]
        with np.errstate(all="ignore"):
            table = _apply(node, operands)
        (source,) = sources
        if table is None:
            return None
        if not _is_byte(out):
            known[out] = source, table
            return None
        result = graph.reshape(source, out.shape)
        if np.array_equal(table, _BYTES.view(source.type.dtype)):
            relabelled = graph.add("reshape", result, type=out.type, name=node.name, shape=out.shape)
            return result if result.type == out.type else relabelled
        result = graph.add("lookup", result, constant(table), type=out.type, name=node.name)
        if all(user is not None and has(user, Trait.ELEMENTWISE) for user in users[out]):
            known[result] = source, table
        return result

    graph.rewrite(tabulated)


def _is_byte(value: Value) -> bool:
    return value.type.dtype in ("int8", "uint8")


def _apply(node: Node, operands: list[np.ndarray]) -> np.ndarray | None:
    types, out = [x.type for x in node.inputs], node.output.type
    if not (out == FLOAT or _is_byte(node.output)):
        return None
    quantised = [type.scale is not None for type in (*types, out)]
    if all(quantised):
        centred = [elements.astype(np.int64) - type.zero_point for elements, type in zip(operands, types, strict=True)]
        steps = of(node).exact(node, *centred)
        if steps is not None:
            bounds = out.elements(np.array(node.attributes.get("clamp", (-np.inf, np.inf))))
            return np.clip(steps + out.zero_point, *bounds).astype(out.dtype)
    reals = [type.real(elements) for elements, type in zip(operands, types, strict=True)]
    return out.elements(of(node).evaluate(*reals, **node.attributes))
