"""What a plan costs beyond its tensors: cycles of an RP2040, and bytes of heap.

These follow the machine code and the loader closely enough to compare plans, and are quick enough to compare
thousands. device/estimate.py has the true heap.
"""

from collections.abc import Collection

from kernlet_sim.klm.program import Program, Step
from kernlet_sim.klm.reach import RUNNING

CALL_BYTES = 16
STEP_BYTES = 100
UNCHAINED_BYTES = 5000  # of code, which an RP2040 keeps in RAM only a part at a time if the model has chains
LONGEST_CALL = 1_400_000  # cycles, so that steps() keeps its short slices
TILE = 2688  # bytes of weights that are read at once, when they need not all be in RAM together
_EXTRA_WORK = 1536  # what the loader gives a kernel beyond the least that it needs
_CRAMPED = 0.25  # more time, for a convolution that has room for only half a group of channels
_GROWTH = 12288  # what the loader adds to a spare to avoid that, in a model without chains
_CALL_CYCLES = 1000
_CHANNEL_CYCLES = 170  # more in each call of depthwise_i8, for each channel
_SLIDE_CYCLES = 2.5  # a byte


def _group(step: Step) -> int:
    """The channels whose weights are prepared together. A convolution that skips zeros takes the most."""
    if step.op != "conv_i8":
        return 1
    p = step.named
    skips = p["zero_point"] == -128 and min(p["channels"], step.channels) >= 16 and 48 <= step.record <= 652
    return 16 if skips else 4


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
        return 8 * step.record + _EXTRA_WORK
    return 400 + _EXTRA_WORK * (step.op in ("depthwise_i8", "dense_i8"))


def held_weights(step: Step) -> int:
    """The bytes of weights that are in RAM throughout a chain."""
    size = step.channels * _prepared(step)
    return min(size, max(TILE, size // step.rows)) if step.op in RUNNING else size


def chained_work(step: Step) -> int:
    """What a chain's step needs beside those, while it prepares them or while it runs."""
    return max(_work(step), min(step.channels * _staged(step), max(TILE, _group(step) * _staged(step))))


def whole_scratch(step: Step, cramped: bool = False) -> int:
    """What a step outside a chain needs beside its tensors."""
    if not step.channels:
        return _work(step)
    tile = _group(step) // (2 if cramped and cramping_cycles(step) else 1)
    tile = min(max(tile, TILE // _prepared(step)), step.channels)
    return tile * _prepared(step) + max(tile * _staged(step), _work(step))


def cramping_cycles(step: Step) -> float:
    """What it costs to leave a whole step no spare memory, or 0 if that makes no difference."""
    return _CRAMPED * step.cost if _group(step) == 16 else 0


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
    spares = [step.spare or (program.arena, 0) for step in program.steps]
    growth = 0 if program.chains else _GROWTH
    cramped = {time for time, step in enumerate(program.steps) if whole_scratch(step) > spares[time][1] + growth}
    beyond = 0
    for (start, size), need in zip(spares, scratch(program, cramped), strict=True):
        if need > size:
            beyond = max(beyond, need - size if start + size == program.arena else need)
    calls = sum(len(chain.calls) for chain in program.chains)
    return program.arena + beyond + CALL_BYTES * calls + STEP_BYTES * len(program.steps)
