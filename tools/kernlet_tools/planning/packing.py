"""Places a chained program's tensors, with outputs over finished inputs and room left for weights and work memory."""

from collections.abc import Sequence
from typing import NamedTuple

from kernlet_sim.klm.program import Program

from kernlet_tools.lowering import placement, planner
from kernlet_tools.lowering.placement import Block, Offsets
from kernlet_tools.planning import costs
from kernlet_tools.planning.schedule import Schedule

_EFFORT = 3000  # blocks placed while looking for a better order
_DOUBT = 4096  # bytes by which a gap must exceed a step's scratch memory, whose true size depends on the kernels
_USUAL_BLOCK = 64 << 10  # Above this, an arena is cut where that costs little.
_LITTLE = 1.02


class Blocks(NamedTuple):
    """How the runtime must be able to take the arena in pieces, beyond its inputs and constants. 0 asks for nothing."""

    largest: int = 0
    first: int = 0


ANY_BLOCKS = Blocks()


def pack(
    program: Program, schedules: list[Schedule], blocks: dict[int, Block], cramped: set[int], cutting: Blocks
) -> None:
    """Set the offsets, the arena's size and the spares. The steps `cramped` get no more scratch than they must have."""
    covered = []
    for chain, schedule in zip(program.chains, schedules, strict=True):
        for largest, *others in schedule.turns():
            blocks.update(dict.fromkeys(others, blocks[largest]))
        made = {found.out.owner for found in schedule.stages}
        read = {reach.owner for found in schedule.stages for reach in found.reads.values()}
        for out in sorted(made - schedule.buffers.keys()):
            for source in sorted(read - made):
                new, old = blocks[out], blocks[source]
                if new.first == chain.first and old.last == chain.end - 1 and not new.fixed:
                    new.clashes[old] = schedule.clashes(out, source)
                    old.clashes[new] = [(-high, -low) for low, high in new.clashes[old]]
                    covered.append((chain, new, old))
    scratch = costs.scratch(program, cramped)
    offsets = _place(list(dict.fromkeys(blocks.values())), scratch, cutting)
    planner.set_offsets(program, blocks, offsets)
    for chain, new, old in covered:
        if new.clashes[old][-1][1] <= offsets[new] - offsets[old] < old.size and chain.end - chain.first == 1:
            chain.calls.sort(reverse=True)
    _set_spares(program, offsets, scratch, cramped)


def _set_spares(program: Program, offsets: Offsets, scratch: list[int], cramped: set[int]) -> None:
    """The runtime lengthens a spare that ends the arena, but only as far as a step must have it."""
    gaps = list(placement.gaps(offsets, len(scratch)))
    chained = {time for chain in program.chains for time in range(chain.first, chain.end)}
    for time, (step, need, (size, _, top)) in enumerate(zip(program.steps, scratch, gaps, strict=True)):
        if costs.cramping_cycles(step) and time not in cramped | chained and size < need + _DOUBT:
            program.arena = max(program.arena, top + need)
    for step, need, (size, start, top) in zip(program.steps, scratch, gaps, strict=True):
        if size < max(need + _DOUBT, program.arena - top):
            size, start = program.arena - top, top
        step.spare = (start, size) if size else None


def _place(blocks: list[Block], scratch: list[int], cutting: Blocks) -> Offsets:
    floor = placement.floor_of(placement.fit([block for block in blocks if block.fixed])) + 15 & ~15
    floor, first = floor + cutting.first, [floor + cutting.first] if cutting.first else []
    height, offsets = _lowest(blocks, scratch, first)
    longest = cutting.largest or _USUAL_BLOCK
    if height - floor <= longest:
        return offsets
    biggest = max(block.size + 15 & ~15 for block in blocks if not block.fixed)
    sizes = sorted({biggest, max((height - floor) // 2 & ~15, biggest), max(longest & ~15, biggest)})
    cut = [_lowest(blocks, scratch, [*first, *range(floor + size, 2 * height, size)]) for size in sizes]
    cut_height, cut_offsets = min(cut, key=lambda found: found[0])
    return cut_offsets if cutting.largest or cut_height <= _LITTLE * height else offsets


def _lowest(blocks: list[Block], scratch: list[int], cuts: Sequence[int] = ()) -> tuple[int, Offsets]:
    """Start from the best of the usual orders, and keep giving the first turn to the block that ends up on top."""
    needs = [need + extra for need, extra in zip(placement.needs_by_step(blocks, len(scratch)), scratch, strict=False)]
    tried = []
    for key in placement.orders(needs + [0]):
        order = sorted(blocks, key=key)
        for _ in range(max(min(_EFFORT // 5 // len(blocks), 12), 1)):
            offsets = placement.fit(order, cuts=cuts)
            height, time = _peak(offsets, scratch)
            tried.append((height, offsets))
            live = [block for block in order if block.first <= time <= block.last]
            order.insert(0, order.pop(order.index(max(live, key=lambda block: offsets[block] + block.size))))
    return min(tried, key=lambda found: found[0])


def _peak(offsets: Offsets, scratch: list[int]) -> tuple[int, int]:
    """The bytes needed with scratch memory, and at which step."""
    gaps = zip(scratch, placement.gaps(offsets, len(scratch)), strict=True)
    return max((top if size >= need + _DOUBT else top + need, time) for time, (need, (size, _, top)) in enumerate(gaps))
