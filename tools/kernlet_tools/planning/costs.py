"""What a plan costs beyond its tensors: cycles of an RP2040, and bytes of heap.

These follow the machine code and the loader closely enough to compare plans. device/estimate.py has the true heap.
"""

from collections.abc import Collection

from kernlet_sim.klm.program import Program, Step
from kernlet_sim.klm.reach import RUNNING

CALL_BYTES = 16
STEP_BYTES = 100
LONGEST_CALL = 1_400_000  # cycles, so that steps() keeps its short slices
TILE = 2688  # bytes of weights that are read at once, when they need not all be in RAM together
_WORK = {"depthwise_i8": 3584, "dense_i8": 2048}
_SHORT = 76  # bytes; a conv_i8 with shorter records takes 4 channels at a time
# With records of these sizes, it is fastest on 16 channels at a time, and takes 8 when there is little room.
_CRAMPABLE = range(112, 424)
_CRAMPED = 0.25  # more time
_CALL_CYCLES = 1000
_CHANNEL_CYCLES = 170  # more in each call of depthwise_i8, for each channel
_SLIDE_CYCLES = 2.5  # a byte


def _prepared(step: Step) -> int:
    """The bytes of a channel's weights as its kernel takes them."""
    return 2 * step.record + 12 if step.op == "conv_i8" else step.record


def _staged(step: Step) -> int:
    """The bytes of a channel's weights as they are read, if they have to be changed before use."""
    if not step.channels:
        return 0
    return (step.op == "conv_i8") * step.record + bool(step.packing) * len(step.data) // step.channels


def _work(step: Step) -> int:
    if step.op == "conv_i8":
        return 3072 if step.record < _SHORT else max(8 * step.record + 2200, 4096)
    return _WORK.get(step.op, 256)


def held_weights(step: Step) -> int:
    """The bytes of weights that are in RAM throughout a chain."""
    size = step.channels * _prepared(step)
    return min(size, max(TILE, size // step.rows)) if step.op in RUNNING else size


def chained_work(step: Step) -> int:
    """What a chain's step needs beside those, while it prepares them or while it runs."""
    return max(_work(step), 0 if step.op in RUNNING else step.channels * _staged(step))


def whole_scratch(step: Step, cramped: bool = False) -> int:
    """What a step outside a chain needs beside its tensors."""
    each, group = _prepared(step) + _staged(step), 1
    if step.op == "conv_i8":
        group = 4 if step.record < _SHORT else 8 if cramped or step.record >= _CRAMPABLE.stop else 16
    return _work(step) + min(step.channels * each, max(TILE, group * each))


def cramping_cycles(step: Step) -> float:
    """What it costs to leave a whole step the least scratch memory, or 0 if that makes no difference."""
    return _CRAMPED * step.cost if step.op == "conv_i8" and step.channels > 8 and step.record in _CRAMPABLE else 0


def call_cycles(step: Step) -> float:
    """What each further call of a step adds."""
    return _CALL_CYCLES + _CHANNEL_CYCLES * step.channels * (step.op == "depthwise_i8")


def slide_cycles(size: int) -> float:
    return _CALL_CYCLES + _SLIDE_CYCLES * size


def scratch(program: Program, cramped: Collection[int]) -> list[int]:
    """For each step."""
    needs = [whole_scratch(step, time in cramped) for time, step in enumerate(program.steps)]
    for chain in program.chains:
        steps = program.steps[chain.first : chain.end]
        needs[chain.first : chain.end] = [sum(map(held_weights, steps)) + max(map(chained_work, steps))] * len(steps)
    return needs


def heap(program: Program) -> int:
    """The part of the heap that depends on the plan."""
    beyond, spares = 0, [step.spare[1] if step.spare else 0 for step in program.steps]
    cramped = {time for time, step in enumerate(program.steps) if spares[time] < whole_scratch(step, cramped=True)}
    for step, need in zip(program.steps, scratch(program, cramped), strict=True):
        start, size = step.spare or (program.arena, 0)
        if need > size:
            beyond = max(beyond, need - size if start + size == program.arena else need)
    calls = sum(len(chain.calls) for chain in program.chains)
    return program.arena + beyond + CALL_BYTES * calls + STEP_BYTES * len(program.steps)
