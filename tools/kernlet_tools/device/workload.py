"""Describes each step of a model by amounts of work, to which a board's costs give weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kernlet._loader import schedule
from kernlet_native.layers import Choice
from kernlet_sim.klm.program import Program, Step

from kernlet_tools.device.compiling import Compiler
from kernlet_tools.device.plan import Plan

Work = dict[str, list[float]]  # by the keys of a board's costs

# An operator's paths that take very different times, each known by the one that its variant is made without.
_PATHS = {"paired": "sparse", "tiled": "direct"}
_LEAN_TILE = 2688  # about what the loader lets a tile cost in a lean plan


@dataclass
class _Calls:
    """Of one step: each call's rows and channels, and the bytes of each tile that is read from the file."""

    spans: list[tuple[int, int]] = field(default_factory=list)
    reads: list[int] = field(default_factory=list)


def of_steps(program: Program, compiler: Compiler, room: int, multiplied: Mapping[int, float]) -> list[Work]:
    """With `room` bytes for weights; with less than none, the plan is the lean one.

    `multiplied` is the share of its inputs that a step multiplies, for those that skip zeros.
    """
    plan, works = Plan(program.to_bytes(), compiler, program), []
    for index, (step, calls) in enumerate(zip(program.steps, _calls(program, plan, room), strict=True)):
        choice = plan.choices.get(index)
        work = {_key(step, choice): _amounts(program, step, calls, choice, multiplied.get(index, 1))}
        if step.packing:
            work[f"expand_{step.packing}"] = [step.channels * step.record]
        work["streaming"] = [sum(calls.reads)]
        works.append(work)
    return works


def _calls(program: Program, plan: Plan, room: int) -> list[_Calls]:
    """The board's own scheduler makes them. It spoils the plan, whose kernels it renames after their steps."""
    contents, choose = plan.contents, plan.contents.choose
    calls = [_Calls() for _ in program.steps]
    unclaimed: list[int] = []

    def choose_renamed(index: int, fields: dict[str, Any]) -> Any:
        key, *rest = choose(index, fields)
        return type(key)(index), *rest  # the key's type tells a general kernel from a variant

    def note(head: int, kernel: int, params: object, *rest: Any) -> None:
        first_row, end_row, first, end = rest[5:9]
        if head in (schedule.READ, schedule.AHEAD):
            unclaimed.append(first)
        elif params is not None:
            function, key = contents.kernels[kernel]
            if str(key).isdigit():  # and so no expander
                calls[int(key)].reads += unclaimed
                calls[int(key)].spans += [(end_row - first_row, end - first)] * (function == "run")
                unclaimed.clear()

    contents.choose = choose_renamed
    made = schedule.Schedule(contents, _LEAN_TILE * (room < 0), note)
    for each in calls:  # so far, `reads` are the numbers of views
        sizes, each.reads = [made.views[view][2] for view in each.reads], []
        for size in sizes:
            if size <= room:
                room -= size
            else:
                each.reads.append(size)
    return calls


def _key(step: Step, choice: Choice | None) -> str:
    if not choice:
        return step.op
    paths = [path for other, path in _PATHS.items() if other in choice.variant.without]
    return "-".join([step.op, *(paths or ["special"] * bool(choice.variant.method))])


def _amounts(program: Program, step: Step, calls: _Calls, choice: Choice | None, multiplied: float) -> list[float]:
    passes = sum(rows for rows, _ in calls.spans) / step.rows  # over its input: one for each tile of channels
    share = 1 if step.channels else passes  # a chain may run a copy's rows any number of times
    channels = sum(count for _, count in calls.spans)
    group = choice.group if choice else 1
    groups = sum(rows * -(-count // group) for rows, count in calls.spans) / step.rows  # a part of one costs as much
    out, named = program.tensors[step.out].size, step.named
    read = 0 if step.a is None else program.tensors[step.a].size
    window = named.get("kernel_height", 1) * named.get("kernel_width", 1)
    pixels = named.get("out_height", step.rows) * named.get("out_width", 1)
    gathered = pixels * named.get("channels", 0) * window * (window > 1)
    if step.op == "copy":
        out = read = step.rows * named["outer"] * named["middle"] * named["inner"]
    return [
        len(calls.spans),
        channels,
        step.macs * multiplied,
        out * share,
        read * passes,
        step.channels * step.record,
        channels * step.record * multiplied,
        groups * pixels,
        groups * pixels * step.record,
        gathered * passes,
        pixels * window * passes,
        step.cost * multiplied * share,  # the converter's hint stays last, for the fit
    ]
