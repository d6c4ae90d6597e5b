"""From a layer-by-layer Program and a choice of chains to a whole plan, and back."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from kernlet_sim.klm.chains import is_slide
from kernlet_sim.klm.program import Chain, Loop, Program, Step
from kernlet_sim.klm.reach import ELEMENTWISE

from kernlet_tools.errors import KernletError
from kernlet_tools.lowering import planner
from kernlet_tools.planning import packing, running
from kernlet_tools.planning.schedule import Schedule
from kernlet_tools.planning.search import Segment
from kernlet_tools.planning.stages import along_rows, row_bytes, stage


def unplaced(program: Program) -> Program:
    """A copy with every step whole and no places: a view's offset counts from its owner's start."""
    tensors = [
        replace(tensor, offset=program.owner(index)[1], held=None, start=0)
        for index, tensor in enumerate(program.tensors)
    ]
    copy = replace(program, tensors=tensors, chains=[], extras=list(program.extras))
    _set_steps(copy, [[] if step.op == "read_rows" or is_slide(step) else [replace(step)] for step in program.steps])
    running.restore(copy)
    return copy


def layer_by_layer(program: Program, kept: Iterable[int] = ()) -> Program:
    """The same model with every tensor whole."""
    if not program.chains:
        return program
    plain = unplaced(program)
    planner.plan(plain, in_place(plain), kept)
    return plain


def in_place(program: Program) -> list[int]:
    chained = {time for chain in program.chains for time in range(chain.first, chain.end)}
    return [
        time
        for time, step in enumerate(program.steps)
        if step.op in ELEMENTWISE and time not in chained and program.tensors[step.out].view_of is None
    ]


def shrink_early(program: Program) -> None:
    """Run a step that makes a large tensor's last use, and a smaller result, as soon as it can: a shortcut, say."""
    if program.loops:
        return
    owners = [
        [program.owner(index)[0] for index in (step.out, step.a, step.b) if index is not None] for step in program.steps
    ]
    last = {owner: time for time, used in enumerate(owners) for owner in used}
    touched: dict[int, tuple[int, ...]] = {}
    places = []
    for time, (out, *read) in enumerate(owners):
        freed = {owner for owner in read if last[owner] == time and owner not in (*program.inputs, *program.outputs)}
        shrinks = sum(program.tensors[owner].nbytes for owner in freed) > program.tensors[out].nbytes
        earliest = max(touched.get(owner, (-1,)) for owner in owners[time])
        places.append((*earliest, time) if shrinks and earliest[0] < time - 1 else (time,))
        touched.update(dict.fromkeys(owners[time], places[-1]))
    program.steps = [program.steps[place[-1]] for place in sorted(places)]


def stream_input(program: Program) -> None:
    """Start an unplaced program with a step that reads its input."""
    if len(program.inputs) != 1:
        raise KernletError(f"--stream-input needs a model with one input, and this has {len(program.inputs)}")
    (index,) = program.inputs
    if any(program.owner(output)[0] == index for output in program.outputs):
        raise KernletError("the model's input is also an output, so it has to stay whole: leave out --stream-input")
    tensor = program.tensors[index]
    tensor.held, row = tensor.nbytes, row_bytes(tensor)
    read = Step("read_rows", [row], index, rows=tensor.nbytes // row, cost=4 * tensor.nbytes, name=tensor.name)
    program.steps.insert(0, read)
    program.loops = [Loop(loop.first + 1, loop.end + 1, loop.times) for loop in program.loops]


def assemble(
    plain: Program, segments: Sequence[Segment], kept: list[int], cutting: packing.Blocks = packing.ANY_BLOCKS
) -> Program:
    """`plain` is unplaced, and stays so."""
    program = replace(plain, tensors=[replace(tensor) for tensor in plain.tensors], chains=[])
    program.steps = [replace(step) for step in plain.steps]
    cramped = {id(program.steps[segment.first]) for segment in segments if segment.cramped}
    segments = [segment for segment in segments if not segment.cramped]
    if plain.streams_input and not any(segment.first == 0 for segment in segments):
        segments = [Segment(0, 1, 1 << 40, 0), *segments]
    for first, end, *_ in segments:
        program.steps[first:end] = [along_rows(program, step) for step in program.steps[first:end]]
        running.substitute(program, end - 1)
    lives = planner.lifetimes(program, (), kept)
    groups = [[step] for step in program.steps]
    schedules, added = [], 0
    for first, end, height, *_ in segments:
        stages = [found for step in program.steps[first:end] if (found := stage(program, step))]
        banded = {found.out.owner for found in stages if not found.step.serial}
        banded = {owner for owner in banded if first <= lives[owner].first and lives[owner].last < end}
        schedules.append(Schedule(program, stages, height, banded))
        calls, slides = schedules[-1].calls()
        groups[end - 1] += slides
        program.chains.append(Chain(first + added, end + added + len(slides), calls))
        added += len(slides)
    _set_steps(program, groups)
    sizes = {owner: buffer.size for schedule in schedules for owner, buffer in schedule.buffers.items()}
    for index, tensor in enumerate(program.tensors):
        if (owner := index if tensor.view_of is None else tensor.view_of) in sizes:
            tensor.held, tensor.start, tensor.offset = sizes[owner], tensor.offset, 0
    times = {time for time, step in enumerate(program.steps) if id(step) in cramped}
    packing.pack(program, schedules, planner.lifetimes(program, in_place(program), kept), times, cutting)
    return program


def _set_steps(program: Program, groups: list[list[Step]]) -> None:
    """Put a group of steps in the place of each one."""
    places = [0]
    for group in groups:
        places.append(places[-1] + len(group))
    program.steps = [step for group in groups for step in group]
    program.loops = [Loop(places[loop.first], places[loop.end], loop.times) for loop in program.loops]
