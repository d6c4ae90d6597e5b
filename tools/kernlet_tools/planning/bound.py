"""The room that `--ram` and `--board` allow a model, and what to tell someone whose model fits it in no plan."""

from dataclasses import dataclass

from kernlet_sim.boards import Board
from kernlet_sim.klm.program import Program

from kernlet_tools.device import estimate
from kernlet_tools.lowering import placement, planner
from kernlet_tools.planning import costs
from kernlet_tools.planning.packing import ANY_BLOCKS, Blocks

_NAMED = 3  # tensors
_SMALL_BLOCKS = (0, 8192)


@dataclass(frozen=True)
class Bound:
    board: Board  # whose code is counted
    ram: int | None
    whole_board: bool  # whether the model must also fit that board

    @property
    def heap(self) -> int:
        return min(size for size in (self.ram, self.board.heap_bytes if self.whole_board else None) if size is not None)

    @property
    def blocks(self) -> list[Blocks]:
        """The ways to cut the arena, in the order to try them. A small block can use a gap that the others cannot."""
        return (
            [Blocks(self.board.largest_block, small) for small in _SMALL_BLOCKS] if self.whole_board else [ANY_BLOCKS]
        )

    def needs(self, program: Program) -> estimate.Ram:
        return estimate.ram(program, self.board)

    def allows(self, needed: estimate.Ram) -> bool:
        fits = needed.largest <= self.board.largest_block and estimate.fits(needed, self.board)
        return needed.streamed <= self.heap and (fits or not self.whole_board)

    def refusal(self, smallest: Program) -> str:
        needed, board = self.needs(smallest), self.board
        if self.ram is not None and needed.streamed > self.ram:
            short = (
                f"no plan fits in {self.ram:,} bytes on the {board.title}: the least is {needed.streamed:,} with code"
            )
        else:
            short = (
                f"no plan fits the {board.title}, which has {board.heap_bytes:,} bytes with a largest block of "
                f"{board.largest_block:,} and needs some to load a model: the least is {needed.streamed:,} with code, "
                f"and {needed.largest:,} in one piece"
            )
        largest = _at_the_peak(smallest)
        remedy = "make the model's input or those layers smaller, or allow it more RAM"
        if len(smallest.inputs) == 1 and smallest.inputs[0] in largest and not smallest.streams_input:
            remedy = f"read the input a few rows at a time with --stream-input, {remedy}"
        tensors = "".join(f"\n  {_describe(smallest, index)}" for index in largest)
        return f"{short}. The largest tensors at its peak are:{tensors}\n{remedy.capitalize()}."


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
