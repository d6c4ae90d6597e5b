"""Lifts the float steps that multiply two tensors, choose, or compute with indices. klm.py has the others."""

from collections.abc import Callable
from typing import Any

import numpy as np
from kernlet._operators import float32
from kernlet_sim.klm.program import Step
from kernlet_sim.oracles.selection import INTEGER_FUNCTIONS

from kernlet_tools.graph import FLOAT, INDEX, Value, constant
from kernlet_tools.operations.selection import TRUNCATING
from kernlet_tools.operations.trees import Tree


def is_truncating(step: Step) -> bool:
    """Such a formula is part of the cast that follows it."""
    text, *constants = TRUNCATING
    return step.params[1:] == list(float32.formula(text, 1, *constants).params[1:])


def _matmul(lifter: Any, step: Step, p: Any) -> Value:
    batches, transposed = p.rows // p.height, p.b_column != 1
    a = lifter.read(step.a, (batches if p.a_batch else 1, p.height, p.depth))
    b = lifter.read(step.b, (batches if p.b_batch else 1, *(p.depth, p.width)[:: -1 if transposed else 1]))
    return lifter.add(step, "matmul", a, b, transposed=transposed)


def _top_k(lifter: Any, step: Step, p: Any) -> Value:
    x = lifter.read(step.a, (p.rows, p.count, p.inner))
    return lifter.add(step, "top_k", x, type=INDEX, axis=1, count=p.picks, largest=bool(p.largest))


def _gather(lifter: Any, step: Step, p: Any) -> Value:
    shape = p.rows, p.count, p.size // 4
    x = (
        constant(step.records().view(lifter.dtype(step.out)).reshape(shape))
        if step.data
        else lifter.read(step.b, shape)
    )
    indices = lifter.read(step.a, (p.rows, p.picks) if p.a_row else (p.picks,))
    return lifter.add(step, "gather", x, indices, axis=1, batch_axes=int(p.a_row > 0))


def _integers(lifter: Any, step: Step, p: Any) -> Value:
    return lifter.add(step, "integers", *lifter.operands(step, p), function=list(INTEGER_FUNCTIONS)[p.operation])


def _trees(lifter: Any, step: Step, p: Any) -> Value:
    trees = tuple(Tree.from_words(words, p.width) for words in step.records().view("<u4"))
    return lifter.add(step, "trees", lifter.read(step.a, (p.rows, p.inputs)), trees=trees)


def _suppress(lifter: Any, step: Step, p: Any) -> Value:
    least, overlap = np.array([p.least, p.overlap], np.int32).view(np.float32).tolist()
    inputs = lifter.read(step.a, (p.count, 4)), lifter.read(step.b, (p.count, p.columns))
    counts = {"classes": p.classes, "most": p.most, "most_each": p.most_each}
    return lifter.add(step, "suppress", *inputs, least=least, overlap=overlap, **counts)


LIFTS: dict[str, Callable[[Any, Step, Any], Value]] = {
    "matmul_f32": _matmul,
    "top_k": _top_k,
    "gather": _gather,
    "binary_i32": _integers,
    "quantize": lambda lifter, step, p: lifter.add(step, "cast", lifter.read(step.a), type=INDEX),
    "dequantize": lambda lifter, step, p: lifter.add(step, "cast", lifter.read(step.a), type=FLOAT),
    "trees_f32": _trees,
    "suppress_f32": _suppress,
}
