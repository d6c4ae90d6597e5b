"""Plans a model's memory by rows, and chooses among the plans. docs/memory.md explains how they work.

search.py sketches the plans that are worth having, and assembly.py makes a Program of one: schedule.py orders each
chain's calls, and packing.py places the tensors.
"""

from functools import cache

from kernlet_sim import boards
from kernlet_sim.klm.program import Program

from kernlet_tools import known_answer
from kernlet_tools.errors import KernletError
from kernlet_tools.planning import assembly, costs, search
from kernlet_tools.planning.bound import Bound
from kernlet_tools.planning.packing import ANY_BLOCKS, Blocks

_SLOWER = 0.05  # than layer by layer, at most, by default
_AS_FAST = 0.005  # Plans this near in time count as equally fast.
_AS_SMALL = 1.01
_WORTH_CHAINING = 6144  # bytes saved
_FINALISTS = 5  # The smallest sketches, which are all assembled because a sketch may be a little off
_DOUBT = 6000  # bytes by which it may be
_USUAL_BOARD = "rpi_pico"  # whose code --ram counts, without --board


def layer_by_layer(program: Program) -> Program:
    """The same model with every tensor whole."""
    return assembly.layer_by_layer(program, _scores(program))


def choose(program: Program, ram: int | None = None, board: str | None = None, stream_input: bool = False) -> Program:
    """The plan that `kernlet convert` takes with these options. Its known-answer case has to be made again."""
    program = layer_by_layer(program)
    if ram is None and board is None:
        return _smallest(Plans(program, stream_input)) if stream_input or _may_gain(program) else program
    if board is not None and board not in boards.known():
        raise KernletError(f"there is no board {board!r}: choose from {', '.join(boards.known())}")
    bound = Bound(boards.known()[board or _USUAL_BOARD], ram, whole_board=board is not None)
    return _fastest(Plans(program, stream_input), bound)


class Plans:
    """The plans worth having for a layer-by-layer program, from the fastest to the smallest."""

    def __init__(self, program: Program, stream_input: bool = False) -> None:
        self.whole = None if stream_input else program
        self._kept = _scores(program)
        self._plain = assembly.unplaced(program)
        assembly.shrink_early(self._plain)
        if stream_input:
            assembly.stream_input(self._plain)
        self.sketches = search.sketches(self._plain, assembly.in_place(self._plain), self._kept)
        self.cycles = sum(program.steps[index].cost for index in program.order())
        self.program = cache(self._assemble)

    def _assemble(self, sketch: search.Sketch, blocks: Blocks = ANY_BLOCKS) -> Program:
        return assembly.assemble(self._plain, sketch.segments, self._kept, blocks)


def _may_gain(program: Program) -> bool:
    sizes = [program.tensors[index].nbytes for index in {step.out for step in program.steps}]
    return min(sum(size for size in sizes if size >= search.SMALL), program.arena) >= _WORTH_CHAINING


def _smallest(plans: Plans) -> Program:
    quick = [sketch for sketch in plans.sketches if sketch.cycles <= _SLOWER * plans.cycles] or plans.sketches[:1]
    finalists = [plans.program(sketch) for sketch in quick[-_FINALISTS:]]
    heaps = [costs.heap(program) + costs.UNCHAINED_BYTES * (not program.chains) for program in finalists]
    best = next(program for program, heap in zip(finalists, heaps, strict=True) if heap <= _AS_SMALL * min(heaps))
    return plans.whole if plans.whole and costs.heap(plans.whole) - costs.heap(best) < _WORTH_CHAINING else best


def _fastest(plans: Plans, bound: Bound) -> Program:
    if plans.whole and bound.allows(bound.needs(plans.whole)):
        return plans.whole
    needs = cache(lambda sketch, blocks: bound.needs(plans.program(sketch, blocks)))
    usual, smallest = bound.blocks[0], plans.sketches[-1]
    beside = needs(smallest, usual).streamed - smallest.heap  # code, and all else that no plan changes

    def hopeful(heap: int) -> list[search.Sketch]:
        finalists = plans.sketches[-_FINALISTS:]
        return [sketch for sketch in plans.sketches if sketch.heap + beside <= heap + _DOUBT or sketch in finalists]

    for blocks in bound.blocks:
        fitting = (sketch for sketch in hopeful(bound.heap) if bound.allows(needs(sketch, blocks)))
        if fastest := next(fitting, None):
            alike = [sketch for sketch in plans.sketches if sketch.cycles <= fastest.cycles + _AS_FAST * plans.cycles]
            return plans.program(next(s for s in reversed(alike) if bound.allows(needs(s, blocks))), blocks)
    least = min(hopeful(needs(smallest, usual).streamed), key=lambda sketch: needs(sketch, usual).streamed)
    programs = [plans.program(least, usual), *filter(None, [plans.whole])]
    raise KernletError(bound.refusal(min(programs, key=lambda program: bound.needs(program).streamed)))


def _scores(program: Program) -> list[int]:
    """The small tensors that the known-answer case can check, which must outlive a run in any plan."""
    return [index for index in known_answer.survivors(program) if program.tensors[index].size <= 256]
