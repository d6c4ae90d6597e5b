"""A variant for the int16 convolutions that are dense layers, as the products in a recurrent cell are."""

from collections.abc import Sequence
from functools import partial

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.viper import Generator
from kernlet_native.fixed_point import clamp, rescale
from kernlet_native.int8 import dense
from kernlet_native.int8.step import BIAS, MULTIPLIER, SHIFT, Step
from kernlet_native.layers import Choice, Layer, Variant
from kernlet_native.specialise import sizes

_ENTRIES = 256
_POINTWISE = {"kernel_height": 1, "kernel_width": 1, "stride_y": 1, "stride_x": 1, "pad_top": 0, "pad_left": 0}


def choose(layers: Sequence[Layer], isa: str) -> list[Choice | None]:
    return [_choice(layer, isa) if _is_dense(layer.params) else None for layer in layers]


def bodies(variant: Variant) -> dict[str, Generator]:
    return {"run": _run}


def _is_dense(p: dict[str, int]) -> bool:
    unpadded = (p["out_height"], p["out_width"]) == (p["height"], p["width"])
    one_group = (p["depth"], p["group_outputs"]) == (p["channels"], p["out_channels"])
    return _POINTWISE.items() <= p.items() and unpadded and one_group and not p["long_sum"]


def _choice(layer: Layer, isa: str) -> Choice:
    variant = Variant(layer.op, isa, "kernels.conv_i16")
    (work,) = sizes(variant, layer, lambda f, p: [dense.work_size(f, p.depth, _ENTRIES)])
    return Choice(variant, work, work, dense.ROWS)


def _run(f: Function, *arguments: Value) -> None:
    step = Step(f, "conv_i16", *arguments)
    p = step.p
    layer = dense.Dense(step, p.depth, p.out_channels, 2, 0, partial(_result, step))
    layer.run(step.first_row * p.width, step.end_row * p.width)


def _result(step: Step, product: Value, record: Value) -> Value:
    f = step.f
    total = product + (f.load("i32", record, BIAS) << 16) + f.load("u16", record, SHIFT + 2)
    value = rescale(f, total, f.load("i32", record, MULTIPLIER), f.load("i16", record, SHIFT))
    return clamp(f, step.p, value)
