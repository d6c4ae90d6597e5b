"""Gives every tensor a place in the arena, so that tensors which are never needed together share memory."""

from collections.abc import Collection, Iterable

from kernlet_sim.klm.program import Chain, Loop, Program

from kernlet_tools import limits
from kernlet_tools.lowering import placement
from kernlet_tools.lowering.placement import Block, Offsets


def plan(program: Program, in_place: Collection[int] = (), kept: Iterable[int] = ()) -> None:
    """Set the offsets, the arena's size and each step's spare memory. A view's offset comes in relative to its owner.

    The steps `in_place` may write over an operand that dies there. The tensors `kept` last to the end of a run.
    """
    blocks = lifetimes(program, in_place, kept)
    offsets = placement.place(list(dict.fromkeys(blocks.values())), len(program.steps))
    set_offsets(program, blocks, offsets)
    for step, (size, start, top) in zip(program.steps, placement.gaps(offsets, len(program.steps)), strict=True):
        size, start = max((size, start), (program.arena - top, top))
        step.spare = (start, size) if size else None


def set_offsets(program: Program, blocks: dict[int, Block], offsets: Offsets) -> None:
    program.arena = placement.height(offsets)
    limits.check("bytes of tensors", program.arena)
    for index, tensor in enumerate(program.tensors):
        tensor.offset += offsets[blocks[_owner(program, index)]]


def lifetimes(program: Program, in_place: Collection[int], kept: Iterable[int]) -> dict[int, Block]:
    """The block of each tensor that is no view."""
    end = len(program.steps)
    blocks = {}
    for index, tensor in enumerate(program.tensors):
        if tensor.view_of is None:
            fixed = bool(tensor.data) or (index in program.inputs and tensor.held is None)
            blocks[index] = Block(tensor.room + 3 & ~3, *((0, end) if fixed else (end, 0)), fixed)
    uses = [(time, index) for time, step in enumerate(program.steps) for index in (step.out, step.a, step.b)]
    for time, used in uses + [(end, index) for index in (*program.outputs, *kept)]:
        if used is not None:
            block = blocks[_owner(program, used)]
            block.first, block.last = min(block.first, time), max(block.last, time)
    # What enters or leaves a loop is needed on every turn, and all that a chain touches throughout it.
    runs: list[Loop | Chain] = [*program.loops, *program.chains]
    around = {time: run for run in runs for time in range(run.first, run.end)}
    for block in blocks.values():
        begins, ends = around.get(block.first), around.get(block.last)
        if begins is not ends or isinstance(begins, Chain):
            block.first = begins.first if begins else block.first
            block.last = ends.end - 1 if ends else block.last
    for time in sorted(in_place):
        _share(program, blocks, time)
    return blocks


def _owner(program: Program, index: int) -> int:
    viewed = program.tensors[index].view_of
    return index if viewed is None else viewed


def _share(program: Program, blocks: dict[int, Block], time: int) -> None:
    step = program.steps[time]
    out, result = program.tensors[step.out], blocks[step.out]
    operands = [(blocks[_owner(program, i)], program.tensors[i]) for i in (step.a, step.b) if i is not None]
    for block, _ in operands:
        same = all((t.size, t.nbytes, t.offset) == (out.size, out.nbytes, 0) for b, t in operands if b is block)
        if same and block.size == result.size and block.last == time == result.first and not block.fixed:
            block.last = result.last
            blocks[step.out] = block
            return
