"""Max pooling: a variant for small windows that meet no border, and else the viper kernel with some constants."""

from collections.abc import Sequence
from itertools import product

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.viper import Generator
from kernlet_native.int8.step import Step
from kernlet_native.layers import Choice, Layer, Variant
from kernlet_native.specialise import Kind, meets_borders, shared_variant

_MOST_TAPS = 4  # each has a register
_UNDILATED, _UNCLAMPED = {"dilation_y": 1, "dilation_x": 1}, {"low": -128, "high": 127}


def choose(layers: Sequence[Layer], isa: str) -> list[Choice]:
    if not all(_is_small(layer.params) for layer in layers):
        return [Choice(shared_variant(layers, isa, [Kind(_UNDILATED), Kind(_UNCLAMPED)]), 0, 0)] * len(layers)
    windows = [tuple((name, layer.params[name]) for name in ("kernel_height", "kernel_width")) for layer in layers]
    return [Choice(Variant("max_pool_i8", isa, "kernels.max_pool_i8", window), 0, 0) for window in windows]


def bodies(variant: Variant) -> dict[str, Generator]:
    height, width = (extent for _, extent in variant.constants)
    return {"run": lambda f, *arguments: _run(Step(f, "max_pool_i8", *arguments), height, width)}


def _is_small(p: dict[str, int]) -> bool:
    plain = (_UNDILATED | _UNCLAMPED).items() <= p.items() and not meets_borders(p)
    return plain and p["kernel_height"] * p["kernel_width"] <= _MOST_TAPS


def _run(step: Step, height: int, width: int) -> None:
    f, p = step.f, step.p
    channels, pitch, out_pitch = p.channels, p.width * p.channels, p.out_width * p.channels
    out, apart = step.out + step.first_row * out_pitch, p.stride_x * channels
    with f.weighted(1 / 8), f.count(step.first_row, step.end_row) as row:
        corner, row_end = step.input + row * p.stride_y * pitch, out + out_pitch
        with f.do_while(lambda: out.differs(row_end)):
            _pixel(
                f, [corner + y * pitch + x * channels for y, x in product(range(height), range(width))], out, channels
            )
            corner += apart
            out += channels


def _pixel(f: Function, taps: list[Value], out: Value, channels: Value) -> None:
    channel = channels - 1
    with f.do_while(lambda: channel >= 0):
        largest = f.load("i8", taps[0], channel)
        for tap in taps[1:]:
            value = f.load("i8", tap, channel)
            with f.when(value > largest):
                largest.set(value)
        f.store("u8", largest, out, channel)
        channel -= 1
