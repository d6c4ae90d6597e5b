"""A variant for the mean of a whole image, with which most convolutional networks end."""

from collections.abc import Sequence

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.viper import Generator
from kernlet_native.compiler.walk import Walk
from kernlet_native.fixed_point import clamp
from kernlet_native.int8.step import Step
from kernlet_native.layers import Choice, Layer, Variant

_GLOBAL = {"out_height": 1, "out_width": 1, "dilation_y": 1, "dilation_x": 1, "pad_top": 0, "pad_left": 0}


def choose(layers: Sequence[Layer], isa: str) -> list[Choice | None]:
    whole = Choice(Variant("average_pool_i8", isa, "kernels.average_pool_i8"), 0, 0)
    return [whole if _covers_the_image(layer.params) else None for layer in layers]


def bodies(variant: Variant) -> dict[str, Generator]:
    return {"run": _run}


def _covers_the_image(p: dict[str, int]) -> bool:
    return _GLOBAL.items() <= p.items() and p["kernel_height"] >= p["height"] and p["kernel_width"] >= p["width"]


def _run(f: Function, *arguments: Value) -> None:
    step = Step(f, "average_pool_i8", *arguments)
    p, channels = step.p, step.p.channels
    count = p.height * p.width
    reciprocal = f.divide(1 << 23, count)
    with f.count(0, channels) as channel:
        walk, total = Walk(f, step.input + channel, count * channels, channels), f.variable(0)
        with f.forever() as loop:
            total += walk.load("i8")
            walk.advance(loop.again)
        sign = total >> 31
        size = (total ^ sign) - sign + (count >> 1)
        mean = size * reciprocal >> 23  # which errs on the low side
        with f.weighted(1 / 8), f.while_(lambda: (mean + 1) * count <= size):
            mean += 1
        f.store("u8", clamp(f, p, (mean ^ sign) - sign), step.out, channel)
