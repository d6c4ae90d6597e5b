"""For an operation that lowers by way of others, or whose step has no builder on the board."""

from typing import Any

import numpy as np
from kernlet import _operators
from kernlet_sim.klm.program import operator_fields

from kernlet_tools.graph.values import Node, Value
from kernlet_tools.operations.base import OPERATIONS, Emitter


def built(operator: str, rows: int, records: np.ndarray | None = None, /, **values: Any) -> _operators.Step:
    """`records` has a row for each channel."""
    sizes = () if records is None else (len(records), records[0].nbytes)
    return _operators.Step(operator, " ".join(operator_fields()[operator]), values, rows, *sizes)


def stage(emitter: Emitter, node: Node, op: str, *inputs: Value, out: Value | None = None, **attributes: Any) -> Value:
    """Lower another operation on the way to the node's result. Its output has the first input's type."""
    operation = OPERATIONS[op]
    attributes = operation.defaults | attributes
    out = out or Value(operation.shape(*(x.shape for x in inputs), **attributes), inputs[0].type)
    operation.lower(emitter, Node(op, list(inputs), out, attributes, node.name))
    return out
