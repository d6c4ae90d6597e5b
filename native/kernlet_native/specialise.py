"""Settles what a variant may take for granted.

Code is RAM, so a model gets one variant for all its layers of a kind, with the constants and the paths that they have
in common. An ESP32 never frees machine code, so there models must also share their variants with one another. Only what
gains much is then taken for granted.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.evaluate import evaluate
from kernlet_native.int8.step import SHIFT, Params
from kernlet_native.layers import Layer, Variant
from kernlet_native.targets import TARGETS

RECTIFIED = {"out_zero_point": -128, "low": -128, "high": 127}  # the result of a ReLU
_KEEPS_CODE = ("xtensawin", "rv32imc")

Paths = Callable[[Layer], dict[str, bool]]  # whether a layer takes each path


@dataclass
class Kind:
    """Parameters that become constants together, if all the layers have these values."""

    values: dict[str, int]
    worth_sharing: bool = False  # whether it is worth another variant where code is never freed


def shared_variant(
    layers: Sequence[Layer],
    isa: str,
    kinds: Sequence[Kind] = (),
    paths: Paths | None = None,
    without: Sequence[str] = (),
    method: str = "",
) -> Variant:
    """One variant for layers of one operator. It lacks the paths in `without`, and those that no layer takes."""
    constants: dict[str, int] = {}
    particular = isa not in _KEEPS_CODE
    for kind in kinds:
        if all(kind.values.items() <= layer.params.items() for layer in layers):
            particular |= kind.worth_sharing
            if kind.worth_sharing or isa not in _KEEPS_CODE:
                constants |= kind.values
    taken = [paths(layer) for layer in layers] if paths and particular else [{}]
    unused = [path for path in taken[0] if not any(each[path] for each in taken)]
    return Variant(layers[0].op, isa, method, tuple(sorted(constants.items())), (*without, *unused))


def meets_borders(p: dict[str, int]) -> bool:
    bottom = (p["out_height"] - 1) * p["stride_y"] + (p["kernel_height"] - 1) * p["dilation_y"]
    right = (p["out_width"] - 1) * p["stride_x"] + (p["kernel_width"] - 1) * p["dilation_x"]
    return p["pad_top"] > 0 or p["pad_left"] > 0 or bottom >= p["height"] or right >= p["width"]


def shifts_left(layer: Layer) -> bool:
    """Whether any channel's scale is 1 or more, which trained layers hardly have."""
    starts = range(0, len(layer.records), len(layer.records) // layer.channels)
    return any(0 < layer.records[start + SHIFT] < 128 for start in starts)


def sizes(variant: Variant, layer: Layer, measure: Callable[[Function, Params], Sequence[Value | int]]) -> list[int]:
    """What a generator's own expressions come to for a layer."""
    f = Function(TARGETS[variant.isa])
    f.without = variant.without
    results = measure(f, Params(f, layer.op, f.variable(0)))
    return [evaluate(f, result, list(layer.params.values())) for result in results]
