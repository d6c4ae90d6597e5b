"""Chooses which steps to chain, and how high their bands are, as a shortest path through the steps.

The figures here are estimates, made a step at a time so that every possible chain can be weighed.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from kernlet_sim.klm.program import Program
from kernlet_sim.klm.reach import Reach

from kernlet_tools.lowering import placement, planner
from kernlet_tools.planning import costs
from kernlet_tools.planning.running import running
from kernlet_tools.planning.stages import Stage, chainable, stage

_HEIGHTS = (24, 96, 384, 1536)  # See Stage.band.
_LONGEST = 48  # steps in a chain
SMALL = 512  # bytes; a step on smaller tensors than this costs more in a chain than it can save
_CYCLES_A_BYTE = 40  # what a byte of the table of calls counts for in a path's length
_BOUNDS_APART = 1.015


class Segment(NamedTuple):
    """Steps first to end - 1 as a chain, or one whole step if `height` is 0."""

    first: int
    end: int
    height: int
    peak: int  # bytes of tensors and scratch memory while it runs
    table: int = 0  # bytes for its calls, which stay throughout
    cycles: float = 0  # more than its steps take whole
    cramped: bool = False  # A whole step that takes less scratch memory, and more time


class Sketch(NamedTuple):
    heap: int
    cycles: float
    segments: tuple[Segment, ...]  # The chains and the cramped steps


def sketches(program: Program, in_place: Collection[int], kept: list[int]) -> list[Sketch]:
    """Plans from the fastest to the smallest."""
    flow = _Flow(program, in_place, kept)
    front: list[Sketch] = []
    for sketch in sorted(_shortest_paths(flow), key=lambda sketch: (sketch.cycles, sketch)):
        if not front or sketch.heap < front[-1].heap:
            front.append(sketch)
    # A spare lengthens the arena, and the runtime keeps code above that. So the last resort reserves none.
    taken = {time for segment in front[-1].segments for time in range(segment.first, segment.end)}
    rest = [found for whole in flow.wholes if whole.first not in taken and (found := flow.cramped(whole))]
    cycles, segments = front[-1].cycles + sum(found.cycles for found in rest), sorted([*front[-1].segments, *rest])
    return front + [Sketch(front[-1].heap, cycles, tuple(segments))] * bool(rest)


def _shortest_paths(flow: "_Flow") -> set[Sketch]:
    """For each of many bounds on the peak, the cheapest way through the steps."""
    ending = [[whole, *flow.others(whole)] for whole in flow.wholes]
    ceiling = max(whole.peak for whole in flow.wholes)
    floor = min(segment.peak for segments in ending for segment in segments)
    bounds = np.geomspace(floor, ceiling, int(np.log(ceiling / floor) / np.log(_BOUNDS_APART)) + 2) + 0.5
    lengths, choices = np.zeros((len(ending) + 1, len(bounds))), []
    for end, segments in enumerate(ending, 1):
        first, _, _, peak, table, cycles, _ = np.array(segments).T
        paths = lengths[first.astype(int)] + (cycles + _CYCLES_A_BYTE * table)[:, None]
        paths[peak[:, None] > bounds] = np.inf
        lengths[end] = paths.min(0)
        choices.append(paths.argmin(0))
    found = set()
    for bound in np.flatnonzero(np.isfinite(lengths[-1])):
        path = [ending[-1][choices[-1][bound]]]
        while end := path[-1].first:
            path.append(ending[end - 1][choices[end - 1][bound]])
        found.add(_sketch(path[::-1]))
        found.add(_sketch([flow.wholes[segment.first] if segment.cramped else segment for segment in path[::-1]]))
    return found


def _sketch(path: list[Segment]) -> Sketch:
    table = sum(segment.table for segment in path) or costs.UNCHAINED_BYTES
    unusual = tuple(segment for segment in path if segment.height or segment.cramped)
    return Sketch(max(segment.peak for segment in path) + table, sum(segment.cycles for segment in path), unusual)


@dataclass
class _Demand:
    """What later steps need of a tensor while the last one makes a band, in bytes from where that band lies."""

    low: float = np.inf
    high: float = -np.inf
    step: int = 0  # how far a call moves on
    calls: float = 0
    gradual: bool = True  # Every reader goes through it from end to end.

    def add(self, reach: Reach, ahead: float, band: int, rows: int, size: int) -> None:
        high = ahead * reach.stride + reach.start + reach.extent - reach.stride
        if high > self.high:
            self.high, self.calls = high, rows / band
        self.low = min(self.low, (ahead - band) * reach.stride + reach.start)
        self.step = max(self.step, band * reach.stride)
        self.gradual &= 4 * abs(rows * reach.stride - size) <= size + 4 * reach.extent


class _Flow:
    """When each tensor of a layer-by-layer program is needed, and which steps can be chained."""

    def __init__(self, program: Program, in_place: Collection[int], kept: list[int]) -> None:
        self.steps, count = program.steps, len(program.steps)
        self.blocks = planner.lifetimes(program, (), kept)
        self.live = placement.needs_by_step(list(self.blocks.values()), count)
        self.dying = [0] * (count + 1)
        for block in self.blocks.values():
            self.dying[block.last] += block.size
        shared = dict.fromkeys(planner.lifetimes(program, in_place, kept).values())
        needs = placement.needs_by_step(list(shared), count)
        self.wholes = [
            Segment(time, time + 1, 0, needs[time] + costs.whole_scratch(step))
            for time, step in enumerate(program.steps)
        ]
        self.ceiling = max(whole.peak for whole in self.wholes)
        self.stages = [found if found and self._is_large(found) else None for found in chainable(program)]
        self.endings = [found and stage(program, running(program, found.step) or found.step) for found in self.stages]
        self.slower = [
            found.step.cost - step.cost if found else 0 for found, step in zip(self.endings, program.steps, strict=True)
        ]

    def _is_large(self, found: Stage) -> bool:
        return any(self.blocks[reach.owner].size >= SMALL for reach in (found.out, *found.reads.values()))

    def cramped(self, whole: Segment) -> Segment | None:
        step = self.steps[whole.first]
        saved = costs.whole_scratch(step) - costs.whole_scratch(step, cramped=True)
        cycles = costs.cramping_cycles(step)
        return whole._replace(peak=whole.peak - saved, cycles=cycles, cramped=True) if cycles else None

    def others(self, whole: Segment) -> Iterator[Segment]:
        """The other ways to end with this step."""
        if cramped := self.cramped(whole):
            yield cramped
        for height in _HEIGHTS:
            yield from self._grow(whole.end, height)

    def _grow(self, end: int, height: int) -> Iterator[Segment]:
        """Each chain that ends here, as one more step is put before it."""
        demands: dict[int, _Demand] = {}
        overwritable: dict[int, _Demand] = {}  # The whole tensors that it reads for the last time
        whole, largest_made = self.live[end - 1] - self.dying[end - 1], 0
        kept = passing = weights = work = table = 0
        cycles = float(self.slower[end - 1])
        for first in range(end - 1, max(end - _LONGEST, 0) - 1, -1):
            found = (self.endings if first == end - 1 else self.stages)[first]
            if found is None:
                return
            step, out = found.step, found.out
            block, demand = self.blocks[out.owner], demands.get(out.owner) or _Demand()
            band = found.rows_a_call(height, demand.step)
            ahead = max(demand.high / out.stride, 0) if demand.calls and out.stride else 0
            whole += self.dying[first]
            overwritable.pop(out.owner, None)
            if block.first == first and block.last < end:
                size = max(demand.high - demand.low, band * out.stride, out.extent)
                size = int(min(size, block.size)) if demand.gradual and _gradual(found, block.size) else block.size
                whole -= block.size
                if (slid := size - max(demand.step, band * out.stride)) > 0 and size < block.size:
                    kept += size
                    cycles += demand.calls * costs.slide_cycles(slid)
                    table += costs.STEP_BYTES + int(demand.calls * costs.CALL_BYTES)
                elif size > band * out.stride:
                    kept += size
                else:  # Bands that are used up at once can take turns in one buffer.
                    passing = max(passing, size)
            elif block.first == first and _gradual(found, block.size):
                largest_made = max(largest_made, block.size)
            for reach in found.reads.values():
                read = self.blocks[reach.owner]
                demands.setdefault(reach.owner, _Demand()).add(reach, ahead, band, step.rows, read.size)
                if read.last < end:
                    overwritable[reach.owner] = demands[reach.owner]
            calls = -(-step.rows // band)
            weights, work = weights + costs.held_weights(step), max(work, costs.chained_work(step))
            table += calls * costs.CALL_BYTES
            cycles += (calls - 1) * costs.call_cycles(step)
            if kept + passing + weights > self.ceiling:
                return
            saved = 0.0
            for owner, demand in overwritable.items():
                if demand.gradual:
                    saved = max(saved, min(self.blocks[owner].size, largest_made) - (demand.high - demand.low))
            yield Segment(first, end, height, int(whole - saved) + kept + passing + weights + work, table, cycles)


def _gradual(found: Stage, size: int) -> bool:
    """Whether a step goes through its output from end to end."""
    return 4 * found.step.rows * found.out.stride >= 3 * size
