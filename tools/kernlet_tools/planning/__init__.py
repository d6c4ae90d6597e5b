"""Plans a model's memory by rows, and chooses among the plans. docs/memory.md explains how they work.

search.py sketches the plans that are worth having, and assembly.py makes a Program of one: schedule.py orders each
chain's calls, and packing.py places the tensors.
"""

from functools import cache

from kernlet_sim import boards
from kernlet_sim.boards import Board
from kernlet_sim.klm.program import Program

from kernlet_tools import known_answer
from kernlet_tools.device import estimate
from kernlet_tools.errors import KernletError
from kernlet_tools.planning import assembly, costs, search
from kernlet_tools.planning.shortage import explain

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
    chip = boards.known()[board or _USUAL_BOARD]
    heap = min(bound for bound in (ram, board and chip.heap_bytes) if isinstance(bound, int))
    block = chip.largest_block if board else 0
    return _fastest(Plans(program, stream_input, block), chip, heap, block)


class Plans:
    """The plans worth having for a layer-by-layer program, from the fastest to the smallest."""

    def __init__(self, program: Program, stream_input: bool = False, largest_block: int = 0) -> None:
        self.whole = None if stream_input else program
        self._kept, self._largest_block = _scores(program), largest_block
        self._plain = assembly.unplaced(program)
        assembly.shrink_early(self._plain)
        if stream_input:
            assembly.stream_input(self._plain)
        self.sketches = search.sketches(self._plain, assembly.in_place(self._plain), self._kept)
        self.cycles = sum(program.steps[index].cost for index in program.order())
        self.program = cache(self._assemble)

    def _assemble(self, sketch: search.Sketch) -> Program:
        return assembly.assemble(self._plain, sketch.segments, self._kept, self._largest_block)


def _may_gain(program: Program) -> bool:
    sizes = [program.tensors[index].nbytes for index in {step.out for step in program.steps}]
    return min(sum(size for size in sizes if size >= search.SMALL), program.arena) >= _WORTH_CHAINING


def _smallest(plans: Plans) -> Program:
    quick = [sketch for sketch in plans.sketches if sketch.cycles <= _SLOWER * plans.cycles] or plans.sketches[:1]
    finalists = [plans.program(sketch) for sketch in quick[-_FINALISTS:]]
    least = min(map(costs.heap, finalists))
    if plans.whole and costs.heap(plans.whole) - least < _WORTH_CHAINING:
        return plans.whole
    return next(program for program in finalists if costs.heap(program) <= _AS_SMALL * least)


def _fastest(plans: Plans, board: Board, heap: int, block: int) -> Program:
    def fits(needed: estimate.Ram) -> bool:
        return needed.streamed <= heap and (not block or needed.largest <= block)

    if plans.whole and fits(estimate.ram(plans.whole, board)):
        return plans.whole
    judge = cache(lambda sketch: estimate.ram(plans.program(sketch), board))
    beside = judge(plans.sketches[-1]).streamed - plans.sketches[-1].heap  # code, and all else that no plan changes

    def hopeful(bound: int) -> list[search.Sketch]:
        finalists = plans.sketches[-_FINALISTS:]
        return [sketch for sketch in plans.sketches if sketch.heap + beside <= bound + _DOUBT or sketch in finalists]

    if fastest := next((sketch for sketch in hopeful(heap) if fits(judge(sketch))), None):
        alike = [sketch for sketch in plans.sketches if 0 <= sketch.cycles - fastest.cycles <= _AS_FAST * plans.cycles]
        return plans.program(next(sketch for sketch in reversed(alike) if fits(judge(sketch))))
    least = min(hopeful(judge(plans.sketches[-1]).streamed), key=lambda sketch: judge(sketch).streamed)
    programs = [plans.program(least), *filter(None, [plans.whole])]
    program = min(programs, key=lambda program: estimate.ram(program, board).streamed)
    raise KernletError(explain(program, estimate.ram(program, board), board, heap, block))


def _scores(program: Program) -> list[int]:
    """The small tensors that the known-answer case can check, which must outlive a run in any plan."""
    return [index for index in known_answer.survivors(program) if program.tensors[index].size <= 256]
