"""Packs blocks of memory that are each needed for a while into as low an arena as it can."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

_BUCKET = 32  # steps; blocks are filed by when they live, so that finding a block's neighbours is not a full search
_LONG = 256  # bytes; a vector unit is fastest when a tensor this long starts on a multiple of 16

Interval = tuple[int, int]


@dataclass(eq=False)
class Block:
    """Bytes that are needed from step `first` to step `last`."""

    size: int
    first: int
    last: int
    fixed: bool  # Its contents matter outside a run.
    # For a block that it may partly cover: the open intervals in which its offset less the other's must not lie
    clashes: dict["Block", list[Interval]] = field(default_factory=dict, repr=False)

    def aligned(self, offset: int) -> int:
        """The next offset at which it may start."""
        return offset + 15 & ~15 if self.size >= _LONG else offset


Offsets = dict[Block, int]


def place(blocks: list[Block], steps: int) -> Offsets:
    """The lowest of a few greedy placements. The first that reaches the busiest step's needs ends the search."""
    needs = needs_by_step(blocks, steps)
    least = max(needs)
    placements = []
    for order in orders(needs):
        for ceiling in least, 0:
            placements.append(fit(sorted(blocks, key=order), ceiling))
            if height(placements[-1]) < least + 16:
                return placements[-1]
    return min(placements, key=height)


def needs_by_step(blocks: list[Block], steps: int) -> list[int]:
    changes = [0] * (steps + 2)
    for block in blocks:
        changes[block.first] += block.size
        changes[block.last + 1] -= block.size
    return list(accumulate(changes))


def orders(needs: list[int]) -> list[Callable[[Block], Any]]:
    """Keys by which to sort blocks for fit(). They leave the fixed ones first, as they were."""
    keys: list[Callable[[Block], tuple[int, ...]]] = [
        lambda block: (block.first, -block.size),
        lambda block: (-block.size,),
        lambda block: (-block.last, -block.size),
        lambda block: (-block.size * (block.last - block.first + 1),),
        lambda block: (-max(needs[block.first], needs[block.last]), -block.size),
    ]
    return [lambda block, key=key: () if block.fixed else key(block) for key in keys]  # type: ignore[misc]


def fit(blocks: list[Block], ceiling: int = 0, cuts: Sequence[int] = ()) -> Offsets:
    """Put each block on the floor, or else under the ceiling, which keeps the middle whole, or else as low as fits.

    The fixed blocks lie below the floor. Without a ceiling, no block crosses any of the offsets `cuts`.
    """
    offsets, floor = {}, 0
    for block in blocks:
        if block.fixed:
            offsets[block] = block.aligned(floor)
            floor = block.aligned(offsets[block] + block.size)  # since a board may start a new buffer there
    alive: dict[int, list[Block]] = defaultdict(list)
    born: dict[int, list[Block]] = defaultdict(list)
    for block in blocks:
        if block.fixed:
            continue
        first, *later = range(block.first // _BUCKET, block.last // _BUCKET + 1)
        forbidden = [(cut - block.size, cut) for cut in cuts]
        for other in alive[first] + [other for bucket in later for other in born[bucket]]:
            if other.first <= block.last and block.first <= other.last:
                for low, high in block.clashes.get(other, [(-block.size, other.size)]):
                    forbidden.append((offsets[other] + low, offsets[other] + high))
        offset = top = lowest = block.aligned(floor)
        for low, high in sorted(forbidden):
            if low < offset < high:
                offset = block.aligned(high)
            if high > top:
                top = high
        highest = block.aligned(ceiling - block.size)
        offsets[block] = highest if offset > lowest and top <= highest else offset
        born[first].append(block)
        for bucket in first, *later:
            alive[bucket].append(block)
    return offsets


def height(offsets: Offsets) -> int:
    return max(offset + block.size for block, offset in offsets.items())


def floor_of(offsets: Offsets) -> int:
    return max((offset + block.size for block, offset in offsets.items() if block.fixed), default=0)


def gaps(offsets: Offsets, steps: int) -> Iterator[tuple[int, int, int]]:
    """For each step: the size and offset of the largest gap between its blocks, and where the highest one ends."""
    floor = floor_of(offsets)
    born = defaultdict(list)
    for block in offsets:
        if not block.fixed:
            born[block.first].append(block)
    live: list[Block] = []
    for time in range(steps):
        live = sorted([block for block in live if block.last >= time] + born[time], key=offsets.__getitem__)
        gap, top = (0, floor), floor
        for block in live:
            gap = max(gap, (offsets[block] - top, top))
            top = max(top, offsets[block] + block.size)
        yield *gap, top
