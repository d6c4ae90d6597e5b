"""What a plan costs beyond its tensors: cycles of an RP2040, and bytes of heap. Enough to compare plans by."""

from kernlet_sim.klm.program import Program, Step
from kernlet_sim.klm.reach import RUNNING

CALL_BYTES = 16
STEP_BYTES = 100
LONGEST_CALL = 1_400_000  # cycles, so that steps() keeps its short slices
TILE = 4096  # bytes of weights that a step outside a chain reads at once
_WORK = {"conv_i8": 3072, "depthwise_i8": 2048, "dense_i8": 2048}
_CALL_CYCLES = 700
_SLIDE_CYCLES = 2.5  # a byte


def work(step: Step) -> int:
    return _WORK.get(step.op, 256)


def held_weights(step: Step) -> int:
    """The bytes of records that are in RAM throughout a chain."""
    size = step.channels * step.record
    return min(size, max(TILE, size // step.rows)) if step.op in RUNNING else size


def whole_scratch(step: Step) -> int:
    """What a step outside a chain needs beside its tensors."""
    return work(step) + min(step.channels * step.record, max(TILE, step.record))


def scratch(program: Program) -> list[int]:
    """For each step."""
    needs = [whole_scratch(step) for step in program.steps]
    for chain in program.chains:
        steps = program.steps[chain.first : chain.end]
        needs[chain.first : chain.end] = [sum(map(held_weights, steps)) + max(map(work, steps))] * len(steps)
    return needs


def call_cycles(step: Step) -> float:
    """What each further call of a step adds."""
    return _CALL_CYCLES


def slide_cycles(size: int) -> float:
    return _CALL_CYCLES + _SLIDE_CYCLES * size


def heap(program: Program) -> int:
    """The part of the heap that depends on the plan."""
    beyond = 0
    for step, need in zip(program.steps, scratch(program), strict=True):
        start, size = step.spare or (program.arena, 0)
        if need > size:
            beyond = max(beyond, need - size if start + size == program.arena else need)
    calls = sum(len(chain.calls) for chain in program.chains)
    return program.arena + beyond + CALL_BYTES * calls + STEP_BYTES * len(program.steps)
