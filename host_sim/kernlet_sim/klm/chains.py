"""Follows a chain's calls through the arena, and checks that each finds the rows that it reads where it looks."""

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from kernlet_sim.klm.reach import ELEMENTWISE, RUNNING, Reach, reaches

if TYPE_CHECKING:
    from kernlet_sim.klm.program import Call, Chain, Program, Step


def is_slide(step: "Step") -> bool:
    """Whether a step moves a tensor's kept rows to the start of its buffer, and so computes nothing."""
    return step.op == "copy" and step.serial


def check(program: "Program", chain: "Chain", needed_later: set[int]) -> None:
    """`needed_later` has the owners of the tensors that anything reads after the chain."""
    run = _Run(program, chain)
    # One step alone may start with its last rows, when its output lies over the far end of its input.
    backwards = len(run.steps) == 1 and not run.steps[0].serial and chain.calls[:1] > chain.calls[-1:]
    done = [step.rows if backwards else 0 for step in run.steps]
    for call in chain.calls:
        _require(0 <= call.step < len(run.steps), "a call names a step outside it")
        step = run.steps[call.step]
        _require(0 <= call.first_row < call.end_row <= step.rows, f"a call of {step.op} has rows that the step lacks")
        if is_slide(step):
            run.slide(call)
            continue
        start, end = (call.end_row, call.first_row) if backwards else (call.first_row, call.end_row)
        _require(start == done[call.step], f"the rows of {step.op} are not made once each, in order")
        run.compute(call, done)
        done[call.step] = end
    for step, rows in zip(run.steps, done, strict=True):
        _require(is_slide(step) or rows == (0 if backwards else step.rows), f"some rows of {step.op} are never made")
    for owner, made in run.made.items():
        tensor = program.tensors[owner]
        if owner in needed_later or (tensor.held is None and owner in run.writers):
            intact = tensor.room >= tensor.nbytes and run.intact(owner, 0, len(made), tensor.offset)
            _require(intact, "a tensor that outlives it is not whole at its end")


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


class _Run:
    """Each byte of the arena is marked with the tensor that last wrote it, and where that tensor then started."""

    def __init__(self, program: "Program", chain: "Chain") -> None:
        self.program, self.steps = program, program.steps[chain.first : chain.end]
        self.reaches = [reaches(program, step) for step in self.steps]
        self.writers: dict[int, list[int]] = defaultdict(list)
        for index, (step, found) in enumerate(zip(self.steps, self.reaches, strict=True)):
            _require(found, f"{step.op} cannot run a band at a time")
            _require(step.spare == self.steps[0].spare, "its steps differ in their spare memory")
            _require(step.serial or step.op not in RUNNING, f"{step.op} is not marked as serial")
            if not is_slide(step):
                self.writers[found["out"].owner].append(index)
        self.marks = np.zeros(program.arena, np.int64)
        self.made: dict[int, np.ndarray] = {}  # For each tensor, which of its bytes have been given a value
        earlier = {program.owner(step.out)[0] for step in program.steps[: chain.first]}
        for owner in {reach.owner for found in self.reaches for reach in found.values()}:
            tensor = program.tensors[owner]
            self.made[owner] = np.zeros(tensor.nbytes, bool)
            if owner in earlier or owner not in self.writers:
                _require(tensor.room >= tensor.nbytes, "it reads rows that it does not make")
                self._mark(owner, 0, tensor.nbytes, tensor.offset)

    def compute(self, call: "Call", done: list[int]) -> None:
        step, found = self.steps[call.step], self.reaches[call.step]
        places = {operand: self._place(call, operand) for operand in found}
        out_first, out_end, out_origin = places["out"]
        for operand, (first, end, origin) in places.items():
            owner = found[operand].owner
            for writer in self.writers.get(owner, ()):
                if operand != "out" or writer < call.step:
                    rows = self.reaches[writer]["out"].rows_below(end, self.steps[writer].rows)
                    _require(writer < call.step and done[writer] >= rows, f"{step.op} needs rows that are not yet made")
            _require(self.intact(owner, first, end, origin), f"{step.op} needs rows that are lost or lie elsewhere")
            if operand != "out" and max(origin + first, out_origin + out_first) < min(
                origin + end, out_origin + out_end
            ):
                same = (origin + first, origin + end) == (out_origin + out_first, out_origin + out_end)
                _require(same and step.op in ELEMENTWISE, f"a call of {step.op} overwrites what it reads")
        self._mark(found["out"].owner, out_first, out_end, out_origin)

    def slide(self, call: "Call") -> None:
        step, found = self.steps[call.step], self.reaches[call.step]
        plain = step.a == step.out and found["a"] == found["out"] and step.params[4:10] == step.params[10:]
        dense = found["out"].stride == found["out"].extent == step.named["size"] * step.named["inner"]
        _require(plain and dense and call.out_shift < call.a_shift, "a serial copy does not slide rows up")
        (first, end, source), (_, _, target) = self._place(call, "a"), self._place(call, "out")
        owner = found["out"].owner
        kept = self.marks[source + first : source + end] == _mark_of(owner, source)
        self.marks[target + first : target + end] = np.where(kept, _mark_of(owner, target), 0)

    def intact(self, owner: int, first: int, end: int, origin: int) -> bool:
        lost = self.marks[origin + first : origin + end] != _mark_of(owner, origin)
        return not (lost & self.made[owner][first:end]).any()

    def _place(self, call: "Call", operand: str) -> tuple[int, int, int]:
        """The first and end bytes of the operand's owner that the call touches, and where that owner would start."""
        step, shift = self.steps[call.step], getattr(call, f"{operand}_shift")
        reach: Reach = self.reaches[call.step][operand]
        tensor = self.program.tensors[getattr(step, operand)]
        first, end = reach.span(call.first_row, call.end_row)
        origin = tensor.offset + shift - reach.low
        _require(shift % 4 == 0 and (tensor.held is not None or not shift), f"a call of {step.op} has a wrong shift")
        inside = tensor.offset <= origin + first and origin + end <= tensor.offset + tensor.room
        _require(inside, f"a call of {step.op} goes outside the rows that are held")
        return first, end, origin

    def _mark(self, owner: int, first: int, end: int, origin: int) -> None:
        self.marks[origin + first : origin + end] = _mark_of(owner, origin)
        self.made[owner][first:end] = True


def _mark_of(owner: int, origin: int) -> int:
    return (owner + 1 << 34) + origin
