"""A variant for copies whose rows are runs of whole words, such as those that slide a chain's rows or keep a state."""

from collections.abc import Sequence

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.viper import Generator
from kernlet_native.int8.step import Step, thumb_pinned
from kernlet_native.layers import Choice, Layer, Variant

_RUNS = {"size": 4, "outer": 1, "middle": 1, "from_inner": 1, "to_inner": 1}


def choose(layers: Sequence[Layer], isa: str) -> list[Choice | None]:
    runs = Choice(Variant("copy", isa, "kernels.copy"), 0, 0)
    return [runs if _RUNS.items() <= layer.params.items() else None for layer in layers]


def bodies(variant: Variant) -> dict[str, Generator]:
    return {"run": _run}


def _run(f: Function, *arguments: Value) -> None:
    step, turn = Step(f, "copy", *arguments), f.variable(0)
    p = step.p
    with f.when((p.from_turn | p.to_turn).differs(0)):
        turn.set(f.load("i32", step.records))
    with f.weighted(1 / 8), f.count(step.first_row, step.end_row) as row:
        source = (p.from_start + turn * p.from_turn + row * p.from_row << 2) + step.input
        target = (p.to_start + turn * p.to_turn + row * p.to_row << 2) + step.out
        singles_end, end = target + ((p.inner & 3) << 2), target + (p.inner << 2)
        with f.while_(lambda: target.differs(singles_end)):
            f.put(target, *f.take(source))
        with f.while_(lambda: target.differs(end)):
            f.put(target, *f.take(source, into=thumb_pinned(f, 0, 1, 2, 3)))
