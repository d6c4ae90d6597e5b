"""Gives every tensor a place in the arena, so that tensors which are never needed together share memory."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import accumulate

from kernlet_sim.klm.program import Program

from kernlet_tools import limits

_BUCKET = 32  # steps; blocks are filed by when they live, so that finding a block's neighbours is not a full search


@dataclass(eq=False)
class _Block:
    """Bytes that are needed from step `first` to step `last`."""

    size: int
    first: int
    last: int
    fixed: bool  # Its contents matter outside a run.


def plan(program: Program, in_place: Collection[int] = (), kept: Iterable[int] = ()) -> None:
    """Set the offsets, the arena's size and each step's spare memory. A view's offset comes in relative to its owner.

    The steps `in_place` may write over an operand that dies there. The tensors `kept` last to the end of a run.
    """
    blocks = _lifetimes(program, kept)
    for index in sorted(in_place):
        _share(program, blocks, index)
    distinct = list(dict.fromkeys(blocks.values()))
    offsets = _place(distinct, len(program.steps))
    program.arena = _height(offsets)
    limits.check("bytes of tensors", program.arena)
    for index, tensor in enumerate(program.tensors):
        tensor.offset += offsets[blocks[_owner(program, index)]]
    _find_spares(program, offsets)


def _owner(program: Program, index: int) -> int:
    viewed = program.tensors[index].view_of
    return index if viewed is None else viewed


def _lifetimes(program: Program, kept: Iterable[int]) -> dict[int, _Block]:
    end = len(program.steps)
    blocks = {}
    for index, tensor in enumerate(program.tensors):
        if tensor.view_of is None:
            fixed = bool(tensor.data) or index in program.inputs
            blocks[index] = _Block(tensor.nbytes + 3 & ~3, *((0, end) if fixed else (end, 0)), fixed)
    uses = [(time, index) for time, step in enumerate(program.steps) for index in (step.out, step.a, step.b)]
    for time, used in uses + [(end, index) for index in (*program.outputs, *kept)]:
        if used is not None:
            block = blocks[_owner(program, used)]
            block.first, block.last = min(block.first, time), max(block.last, time)
    # What enters or leaves a loop is needed on every turn.
    loops = {time: loop for loop in program.loops for time in range(loop.first, loop.end)}
    for block in blocks.values():
        begins, ends = loops.get(block.first), loops.get(block.last)
        if begins is not ends:
            block.first = begins.first if begins else block.first
            block.last = ends.end - 1 if ends else block.last
    return blocks


def _share(program: Program, blocks: dict[int, _Block], time: int) -> None:
    step = program.steps[time]
    out, result = program.tensors[step.out], blocks[step.out]
    operands = [(blocks[_owner(program, i)], program.tensors[i]) for i in (step.a, step.b) if i is not None]
    for block, _ in operands:
        same = all((t.size, t.nbytes, t.offset) == (out.size, out.nbytes, 0) for b, t in operands if b is block)
        if same and block.size == result.size and block.last == time == result.first and not block.fixed:
            block.last = result.last
            blocks[step.out] = block
            return


def _place(blocks: list[_Block], steps: int) -> dict[_Block, int]:
    """The lowest of a few greedy placements. The first that reaches the busiest step's needs ends the search."""
    changes = [0] * (steps + 2)
    for block in blocks:
        changes[block.first] += block.size
        changes[block.last + 1] -= block.size
    needs = list(accumulate(changes))
    least = max(needs)
    orders = (
        lambda block: (block.first, -block.size),
        lambda block: -block.size,
        lambda block: (-block.last, -block.size),
        lambda block: -block.size * (block.last - block.first + 1),
        lambda block: (-max(needs[block.first], needs[block.last]), -block.size),
    )
    fixed = [block for block in blocks if block.fixed]
    *starts, floor = accumulate((block.size for block in fixed), initial=0)
    placements = []
    for order in orders:
        for ceiling in least, 0:
            moving = _fit(sorted((block for block in blocks if not block.fixed), key=order), floor, ceiling)
            placements.append(dict(zip(fixed, starts, strict=True)) | moving)
            if _height(placements[-1]) == least:
                return placements[-1]
    return min(placements, key=_height)


def _fit(blocks: list[_Block], floor: int, ceiling: int) -> dict[_Block, int]:
    """Put each block on the floor, or else under the ceiling, which keeps the middle whole, or else as low as fits."""
    offsets: dict[_Block, int] = {}
    alive: dict[int, list[_Block]] = defaultdict(list)
    born: dict[int, list[_Block]] = defaultdict(list)
    for block in blocks:
        first, *later = range(block.first // _BUCKET, block.last // _BUCKET + 1)
        near = alive[first] + [other for bucket in later for other in born[bucket]]
        near = [other for other in near if other.first <= block.last and block.first <= other.last]
        offset = top = floor
        for start, end in sorted([(offsets[other], offsets[other] + other.size) for other in near]):
            if start < offset + block.size and end > offset:
                offset = end
            if end > top:
                top = end
        offsets[block] = ceiling - block.size if offset > floor and top + block.size <= ceiling else offset
        born[first].append(block)
        for bucket in first, *later:
            alive[bucket].append(block)
    return offsets


def _height(offsets: dict[_Block, int]) -> int:
    return max(offset + block.size for block, offset in offsets.items())


def _find_spares(program: Program, offsets: dict[_Block, int]) -> None:
    floor = sum(block.size for block in offsets if block.fixed)
    born = defaultdict(list)
    for block in offsets:
        if not block.fixed:
            born[block.first].append(block)
    live: list[_Block] = []
    for time, step in enumerate(program.steps):
        live = sorted([block for block in live if block.last >= time] + born[time], key=offsets.__getitem__)
        starts = [floor] + [offsets[block] + block.size for block in live]
        ends = [offsets[block] for block in live] + [program.arena]
        size, start = max([(end - start, start) for start, end in zip(starts, ends, strict=True)])
        step.spare = (start, size) if size else None
