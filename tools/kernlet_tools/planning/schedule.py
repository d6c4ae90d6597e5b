"""The calls of one chain: their order, the buffers that hold their rows, and the slides that keep those in place."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from kernlet._operators import moves
from kernlet_sim.klm.program import Call, Program, Step
from kernlet_sim.klm.reach import ELEMENTWISE, Reach

from kernlet_tools.lowering.placement import Interval
from kernlet_tools.planning import costs
from kernlet_tools.planning.stages import Stage, row_bytes


@dataclass
class _Buffer:
    """The rows that are held of a tensor which is never whole."""

    unit: int  # bytes that slide together
    size: int = 0
    busy: int = 0  # A bit for each call during which it holds anything that is needed
    # For each call that writes it: the first byte that is still needed, the end of those made, and the call's own end
    writes: dict[int, tuple[int, int, int]] = field(default_factory=dict)


class Schedule:
    """`banded` are the tensors that nothing outside the chain uses."""

    def __init__(self, program: Program, stages: list[Stage], height: int, banded: Collection[int]) -> None:
        self._program, self.stages = program, stages
        self._writers: dict[int, list[int]] = defaultdict(list)
        self._readers: dict[int, list[tuple[int, Reach]]] = defaultdict(list)
        for index, found in enumerate(stages):
            self._writers[found.out.owner].append(index)
            for reach in found.reads.values():
                self._readers[reach.owner].append((index, reach))
        self._bands = self._rows_a_call(height)
        self._done = [0] * len(stages)
        self._order: list[Call] = []
        self._run_all()
        self.buffers = {owner: self._buffer(owner) for owner in self._writers if owner in banded}

    def calls(self) -> tuple[list[Call], list[Step]]:
        """With their shifts and the slides between them; and the steps for those, to follow the chain's own."""
        starts = dict.fromkeys(self.buffers, 0)  # The byte of each tensor that is first in its buffer
        slides: dict[int, Step] = {}
        calls = []
        for time, call in enumerate(self._order):
            found = self.stages[call.step]
            owner = found.out.owner
            if buffer := self.buffers.get(owner):
                first, made, end = buffer.writes[time]
                if end - starts[owner] > buffer.size:
                    if first < made:
                        slide = slides.setdefault(owner, _slide(self._program, owner, buffer.unit))
                        slide.cost += round(costs.slide_cycles(made - first))
                        index = len(self.stages) + list(slides).index(owner)
                        rows = first // buffer.unit, made // buffer.unit
                        calls.append(Call(index, *rows, -(first & ~3), -starts[owner]))
                    starts[owner] = first & ~3
            operands = found.out, found.reads.get("a"), found.reads.get("b")
            shifts = [reach.low - starts[reach.owner] if reach and reach.owner in starts else 0 for reach in operands]
            shifts = [shift if reach else shifts[0] for shift, reach in zip(shifts, operands, strict=True)]
            calls.append(Call(*call[:3], shifts[0], shifts[1], 0 if found.step.channels else shifts[2]))
        return calls, list(slides.values())

    def turns(self) -> list[list[int]]:
        """The buffers in groups that can share memory, since they are never busy together."""
        groups: list[list[int]] = []
        for owner in sorted(self.buffers, key=lambda owner: -self.buffers[owner].size):
            busy = self.buffers[owner].busy
            free = (group for group in groups if not any(busy & self.buffers[other].busy for other in group))
            if group := next(free, None):
                group.append(owner)
            else:
                groups.append([owner])
        return groups

    def clashes(self, made: int, read: int) -> list[Interval]:
        """The open intervals in which the offset of a whole output less that of a dying input must not lie."""
        highest, exactly = self._lag(made, read)
        lowest = self._program.tensors[read].nbytes
        found, *others = self.stages
        if not others and not found.step.serial and len(found.reads) == 1:  # Such calls can also go backwards.
            (source,) = found.reads.values()
            lowest = max(source.span(*call[1:3])[1] - found.out.span(*call[1:3])[0] for call in self._order)
        highest, lowest = highest & ~3, lowest + 3 & ~3
        return [(highest, 0), (0, lowest)] if exactly and highest < 0 < lowest else [(highest, lowest)]

    def _lag(self, made: int, read: int) -> tuple[int, bool]:
        """The highest offset of `made` over `read` that spares what is still to be read; and whether 0 does too."""
        unread = highest = self._program.tensors[read].nbytes
        exactly = True
        for call in reversed(self._order):
            found, later = self.stages[call.step], unread
            if source := self._span_read(call, read):
                unread = min(unread, source[0])
            if found.out.owner == made and unread < self._program.tensors[read].nbytes:
                target = found.out.span(*call[1:3])
                highest = min(highest, unread - target[1])
                spans = {reach.span(*call[1:3]) for reach in found.reads.values() if reach.owner == read}
                in_place = found.step.op in ELEMENTWISE and spans == {target} and self._same_elements(found.step)
                exactly &= target[1] <= (later if in_place else unread)
        return highest, exactly

    def _same_elements(self, step: Step) -> bool:
        tensors = [self._program.tensors[index] for index in (step.out, step.a, step.b) if index is not None]
        return len({(tensor.size, tensor.nbytes) for tensor in tensors}) == 1

    def _span_read(self, call: Call, owner: int) -> Interval | None:
        spans = [reach.span(*call[1:3]) for reach in self.stages[call.step].reads.values() if reach.owner == owner]
        return (min(span[0] for span in spans), max(span[1] for span in spans)) if spans else None

    def _rows_a_call(self, height: int) -> list[int]:
        bands = [0] * len(self.stages)
        for index, found in reversed(list(enumerate(self.stages))):
            demands = [bands[reader] * reach.stride for reader, reach in self._readers[found.out.owner]]
            bands[index] = found.rows_a_call(height, max(demands, default=0))
        return bands

    def _run_all(self) -> None:
        """The last steps take turns to make a band, and each pulls what it needs from those before it."""
        rows = [found.step.rows for found in self.stages]
        ends = [index for index, found in enumerate(self.stages) if not self._readers[found.out.owner]]
        while unfinished := [index for index in ends if self._done[index] < rows[index]]:
            index = min(unfinished, key=lambda index: (self._done[index] + self._bands[index]) / rows[index])
            self._run(index, min(self._done[index] + self._bands[index], rows[index]))
        for index in reversed(range(len(rows))):  # Rows that nothing reads
            self._run(index, rows[index])

    def _run(self, index: int, end_row: int) -> None:
        found = self.stages[index]
        needs = sorted([*found.reads.values(), found.out], key=lambda reach: self._writers.get(reach.owner, [])[-1:])
        while (left := end_row - self._done[index]) > 0:
            first = self._done[index]
            end = first + -(-left // -(-left // self._bands[index]))
            for reach in reversed(needs):
                for writer in self._writers.get(reach.owner, ()):
                    if writer < index:
                        source = self.stages[writer]
                        self._run(writer, source.out.rows_below(reach.span(first, end)[1], source.step.rows))
            self._order.append(Call(index, first, end))
            self._done[index] = end

    def _buffer(self, owner: int) -> _Buffer:
        tensor = self._program.tensors[owner]
        users = self._readers[owner] + [(index, self.stages[index].out) for index in self._writers[owner]]
        buffer = _Buffer(math.gcd(row_bytes(tensor), max(reach.stride for _, reach in users)))
        wanted = {(index, reach): reach.span(0, 1)[0] for index, reach in users}  # The first byte that each still needs
        touching = {index for index, _ in users}
        made, since = 0, None
        for time, call in enumerate(self._order):
            if call.step not in touching:
                continue
            found = self.stages[call.step]
            if found.out.owner == owner:
                first = min(wanted.values()) // buffer.unit * buffer.unit
                end = max(made, -(-found.out.span(*call[1:3])[1] // buffer.unit) * buffer.unit)
                buffer.writes[time], made = (first, made, end), end
                buffer.size = max(buffer.size, end - (first & ~3) + 3 & ~3)
            for index, reach in users:
                if index == call.step:
                    finished = call.end_row == found.step.rows
                    wanted[index, reach] = tensor.nbytes if finished else reach.span(call.end_row, call.end_row + 1)[0]
            buffer.busy |= (2 << time) - (1 << (time if since is None else since))
            since = time if min(wanted.values()) // buffer.unit * buffer.unit < made else None
        return buffer


def _slide(program: Program, owner: int, unit: int) -> Step:
    size = math.gcd(unit, 4)
    inner = unit // size
    p = {"size": size, "outer": 1, "middle": 1, "inner": inner, "from_row": inner, "to_row": inner}
    params = [(p | {"from_inner": 1, "to_inner": 1}).get(name, 0) for name in moves.FIELDS["copy"].split()]
    return Step("copy", params, owner, owner, rows=program.tensors[owner].nbytes // unit, name="kept rows", serial=True)
