"""Checks a Program whole: its fields, its memory plan and its loops here, and each step's geometry in bounds/,
and each chain's calls in chains.py.
"""

import math
from bisect import bisect_left
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from kernlet._tensor import ITEMSIZE

from kernlet_sim.klm import bounds, chains, packing

if TYPE_CHECKING:
    from kernlet_sim.klm.program import Loop, Program, Step, Tensor

LARGEST_ARENA = 256 << 20
LONGEST_RUN = 1_000_000  # steps, with loops written out
_INT32 = (-(1 << 31), (1 << 31) - 1)

Span = tuple[int, int]  # An offset and a size


class Lacking(ValueError):
    def __init__(self, kind: str, name: object) -> None:
        super().__init__(f"this kernlet lacks the {kind} {name!r}: update kernlet")


def check(program: "Program") -> None:
    """Raise ValueError, with the cause, unless every step stays inside its own buffers."""
    where = "the plan"
    try:
        _check_plan(program)
        for index, tensor in enumerate(program.tensors):
            where = f"tensor {index}"
            _check_tensor(program, tensor)
        where = "the plan"
        lasting = _lasting(program)
        for index, step in enumerate(program.steps):
            where = f"step {index}"
            _check_step(program, step, lasting)
        where = "a loop"
        turns = _turns(program)
        for index, step in enumerate(program.steps):
            where = f"step {index} ({step.op})"
            if step.op != "read_rows":
                bounds.check_step(program, step, turns.get(index, 0))
        where = "the plan"
        _check_rows(program)
        for chain, needed_later in zip(program.chains, _needed_later(program), strict=True):
            where = f"the chain from step {chain.first}"
            chains.check(program, chain, needed_later)
    except Lacking:
        raise
    except ValueError as error:
        raise ValueError(f"the file is damaged: in {where}, {error}") from None


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _integers(what: str, values: Any, low: int, high: int) -> None:
    wrong = [n for n in values if type(n) is not int or not low <= n <= high] if isinstance(values, list) else [values]
    _require(not wrong, f"{what} has {str(wrong[:1])[1:-1]:.40}, where whole numbers from {low} to {high} belong")


def _check_plan(program: "Program") -> None:
    _integers("the arena's size", [program.arena], 1, LARGEST_ARENA)
    _integers("the list of inputs", program.inputs, 0, len(program.tensors) - 1)
    _integers("the list of outputs", program.outputs, 0, len(program.tensors) - 1)
    _require(program.outputs, "there are no outputs")
    labels = [] if program.labels is None else program.labels
    _require(isinstance(labels, list) and all(isinstance(label, str) for label in labels), "the labels are not text")
    _require(isinstance(program.frontend, dict | None), "the front end is not an object")


def _check_span(program: "Program", what: str, offset: int, size: int) -> None:
    _integers(what, [offset, size], 0, program.arena)
    _require(offset % 4 == 0 and offset + size <= program.arena, f"{what} is unaligned or lies outside the arena")


def _check_tensor(program: "Program", tensor: "Tensor") -> None:
    _require(all(isinstance(text, str) for text in (tensor.dtype, tensor.name, tensor.layout)), "a name is not text")
    if tensor.dtype not in ITEMSIZE:
        raise Lacking("dtype", tensor.dtype)
    _require(len(tensor.shape) <= 8, "there are more than 8 axes")
    _integers("the shape", list(tensor.shape), 1, LARGEST_ARENA)
    _integers("the size", [tensor.nbytes], 1, LARGEST_ARENA)
    _integers("the start", [tensor.start], 0, 0 if tensor.held is None else LARGEST_ARENA)
    _check_span(program, "its memory", tensor.offset, tensor.room)
    _require(tensor.held is None or not tensor.data, "it has a value but is never whole")
    _integers("the zero point", [tensor.zero_point], -(1 << 15), 1 << 15)
    _require(tensor.scale is None or 0 < tensor.scale < math.inf, "the scale is not a positive number")
    _require(tensor.nbytes % (len(tensor.data) or 1) == 0, "the data does not fill it")
    _require(tensor.data or not tensor.state, "a state has no first value")
    if tensor.view_of is not None:
        _integers("view_of", [tensor.view_of], 0, len(program.tensors) - 1)


def _span(program: "Program", index: int) -> Span:
    return program.tensors[index].offset, program.tensors[index].room


def _overlap(a: Span, b: Span) -> bool:
    return max(a[0], b[0]) < min(sum(a), sum(b))


def _lasting(program: "Program") -> list[Span]:
    """The inputs and constants, which no step may write, in order."""
    fixed = {i for i, tensor in enumerate(program.tensors) if tensor.data and not tensor.state} | {*program.inputs}
    spans = sorted(_span(program, index) for index in fixed if program.tensors[index].held is None)
    _require(not any(_overlap(*pair) for pair in pairwise(spans)), "inputs or constants overlap")
    return spans


def _check_step(program: "Program", step: "Step", lasting: list[Span]) -> None:
    _require(all(isinstance(text, str) for text in (step.op, step.name, step.packing or "")), "a name is not text")
    if step.op not in bounds.RULES and step.op != "read_rows":
        raise Lacking("operator", step.op)
    if step.packing not in (None, *packing.PACKINGS):
        raise Lacking("packing", step.packing)
    _integers("the list of parameters", step.params, *_INT32)
    _require(
        len(step.params) == len(step.fields), f"{step.op} has {len(step.params)} parameters, not {len(step.fields)}"
    )
    operands = [step.out, *(index for index in (step.a, step.b) if index is not None)]
    _integers("the list of tensors", operands, 0, len(program.tensors) - 1)
    _integers("the count of rows", [step.rows], 1, LARGEST_ARENA)
    _integers("a size", [step.cost, step.macs, step.channels, step.record], 0, 1 << 62)
    spare = step.spare or (0, 0)
    _check_span(program, "the spare memory", *spare)
    _require(not any(_overlap(spare, _span(program, index)) for index in operands), "the spare memory holds an operand")
    for written in spare, _span(program, step.out):
        place = bisect_left(lasting, (sum(written), 0))
        _require(not (place and _overlap(written, lasting[place - 1])), "an input or a constant is overwritten")


def _check_rows(program: "Program") -> None:
    """Chains lie apart, and only their calls touch a tensor that is never whole."""
    spans = sorted([(c.first, c.end) for c in program.chains] + [(loop.first, loop.end) for loop in program.loops])
    ordered = all(a.end <= b.first for a, b in pairwise(program.chains)) and all(0 <= a < b for a, b in spans)
    _require(ordered and all(a[1] <= b[0] for a, b in pairwise(spans)), "a chain's steps are missing or not its own")
    chained = {index for chain in program.chains for index in range(chain.first, chain.end)}
    outside = [step for index, step in enumerate(program.steps) if index not in chained]
    for index in {*program.outputs, *(index for step in outside for index in (step.out, step.a, step.b))} - {None}:
        tensor = program.tensors[index or 0]
        whole = tensor.held is None or (tensor.view_of is None and tensor.room >= tensor.nbytes)
        _require(whole, f"tensor {index} is never whole, but is used outside a chain")
    for index, tensor in enumerate(program.tensors if program.chains else ()):
        owner, start = program.owner(index)
        inside = program.tensors[owner].view_of is None and 0 <= start <= program.tensors[owner].nbytes - tensor.nbytes
        _require(inside and start % 4 == 0, f"tensor {index} lies outside the tensor that it is a view of")
    reads = [(index, step) for index, step in enumerate(program.steps) if step.op == "read_rows"]
    streamed = [index for index in program.inputs if program.tensors[index].held is not None]
    _require([step.out for _, step in reads] == streamed, "a streamed input is not read exactly once")
    for index, step in reads:
        fits = step.rows * step.params[0] == program.tensors[step.out].nbytes and not (step.data or step.channels)
        _require(fits and index in chained, "read_rows does not fill its input, in a chain")


def _needed_later(program: "Program") -> list[set[int]]:
    """For each chain, the tensors that are outputs or are used after it."""
    last = {program.owner(index)[0]: len(program.steps) for index in program.outputs}
    for time, step in reversed(list(enumerate(program.steps))):
        for index in step.out, step.a, step.b:
            last.setdefault(program.owner(step.out if index is None else index)[0], time)
    return [{owner for owner, time in last.items() if time >= chain.end} for chain in program.chains]


def _turns(program: "Program") -> dict[int, int]:
    """For each step whose `b` provably counts the turns of its loop from 0: how many there are."""
    turns: dict[int, int] = {}
    done, length = 0, len(program.steps)
    for loop in program.loops:
        _integers("the count of turns", [loop.times], 1, LONGEST_RUN)
        _require(done <= loop.first < loop.end, "its steps are missing or belong to another")
        length += (loop.end - loop.first) * (loop.times - 1)
        _require(length <= LONGEST_RUN, f"a run has more than {LONGEST_RUN:,} steps")
        if done < loop.first and _counts(program, loop):
            counter = program.steps[loop.end - 1].out
            turns |= {i: loop.times for i in range(loop.first, loop.end) if program.steps[i].b == counter}
        done = loop.end
    return turns


def _counts(program: "Program", loop: "Loop") -> bool:
    """The step before the loop copies a constant 0 to an int32, and only the loop's last step changes it, by 1."""
    start, *body, end = program.steps[loop.first - 1 : loop.end]
    if (start.op, start.out, end.op, end.params) != ("copy", end.out, "count", [1]) or start.a is None:
        return False
    zero = program.tensors[start.a]
    spans = [span for step in body for span in (_span(program, step.out), step.spare or (0, 0))]
    zeroed = zero.data and not any(zero.data) and not zero.state and start.named["size"] == 4
    return bool(zeroed) and not any(_overlap(span, _span(program, end.out)) for span in spans)
