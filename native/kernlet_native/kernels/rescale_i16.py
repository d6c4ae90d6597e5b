"""A variant for a change between 8 and 16 bits that keeps the scale."""

from collections.abc import Sequence

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.viper import Generator
from kernlet_native.fixed_point import clamp
from kernlet_native.int8.step import Step
from kernlet_native.layers import Choice, Layer, Variant

_UNSCALED = {"multiplier": 1 << 30, "shift": 1, "below_multiplier": 1 << 30, "below_shift": 1}


def choose(layers: Sequence[Layer], isa: str) -> list[Choice | None]:
    return [_choice(layer, isa) if _UNSCALED.items() <= layer.params.items() else None for layer in layers]


def bodies(variant: Variant) -> dict[str, Generator]:
    return {"run": _run}


def _choice(layer: Layer, isa: str) -> Choice:
    constants = tuple((name, layer.params[name]) for name in ("in_size", "out_size", "sign"))
    return Choice(Variant(layer.op, isa, "kernels.rescale_i16", constants), 0, 0)


def _run(f: Function, *arguments: Value) -> None:
    step = Step(f, "rescale_i16", *arguments)
    p, first = step.p, step.first_row * step.p.inner
    source, target = step.input + first * p.in_size, step.out + first * p.out_size
    end, offset = step.out + step.end_row * p.inner * p.out_size, p.out_zero_point - p.zero_point - p.sign
    with f.do_while(lambda: target.differs(end)):
        raw = f.variable()
        f.either(p.in_size.equals(1), lambda: raw.set(f.load("u8", source)), lambda: raw.set(f.load("u16", source)))
        value = clamp(f, p, (raw ^ p.sign) + offset)
        f.either(p.out_size.equals(1), lambda: f.store("u8", value, target), lambda: f.store("u16", value, target))
        source += p.in_size
        target += p.out_size
