"""What to tell someone whose model fits in no plan."""

from kernlet_sim.boards import Board
from kernlet_sim.klm.program import Program

from kernlet_tools.device.estimate import Ram
from kernlet_tools.lowering import placement, planner
from kernlet_tools.planning import costs

_NAMED = 3  # tensors


def explain(program: Program, needed: Ram, board: Board, heap: int, block: int) -> str:
    """`program` is the smallest plan. `block` is the largest buffer that there is room for, or 0."""
    if needed.streamed > heap:
        short = f"no plan fits in {heap:,} bytes on the {board.title}: the least is {needed.streamed:,}, with code"
    else:
        short = (
            f"no plan fits the {board.title}'s largest block of {block:,} bytes: the least takes "
            f"{needed.streamed:,}, with {needed.largest:,} in one piece"
        )
    largest = _at_the_peak(program)
    remedy = "make the model's input or those layers smaller, or allow it more RAM"
    if len(program.inputs) == 1 and program.inputs[0] in largest and not program.streams_input:
        remedy = f"read the input a few rows at a time with --stream-input, {remedy}"
    return f"{short}. At its peak it holds {', '.join(_describe(program, index) for index in largest)}: {remedy}"


def _at_the_peak(program: Program) -> list[int]:
    """The largest tensors of the step or chain that needs the most."""
    blocks = planner.lifetimes(program, (), ())
    needs = zip(
        placement.needs_by_step(list(blocks.values()), len(program.steps)),
        costs.scratch(program, range(len(program.steps))),
        strict=False,
    )
    _, time = max((tensors + scratch, time) for time, (tensors, scratch) in enumerate(needs))
    live = [index for index, block in blocks.items() if block.first <= time <= block.last]
    return sorted(live, key=lambda index: -blocks[index].size)[:_NAMED]


def _describe(program: Program, index: int) -> str:
    tensor = program.tensors[index]
    writer = next((step for step in program.steps if step.out == index), None)
    if index in program.inputs:
        name = f"the input {tensor.name!r}"
    elif writer and not tensor.state:
        name = f"the result of {writer.op} {writer.name!r}"
    else:
        name = "a state" if tensor.state else "a constant"
    return f"{'rows of ' if tensor.room < tensor.nbytes else ''}{name} {list(tensor.shape)} ({tensor.room:,} bytes)"
