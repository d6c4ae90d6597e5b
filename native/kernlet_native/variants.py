"""Chooses the machine code for each layer of a model, and makes it."""

import importlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import kernlet

from kernlet_native import Body, esp32s3, general_bodies, generators, target_of
from kernlet_native.compiler.backend import machine_code
from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.evaluate import evaluate
from kernlet_native.int8.step import FIELDS
from kernlet_native.layers import Choice, Layer, Variant
from kernlet_native.micropython_abi import viper_function

__all__ = ["Choice", "Layer", "Variant", "bodies", "choose", "functions", "general_work"]

_KERNELS = Path(kernlet.__file__).with_name("_kernels")
_ARGUMENTS = 10


def choose(layers: Sequence[Layer], isa: str) -> list[Choice]:
    """A choice for each step of a model. It compiles nothing."""
    if isa == esp32s3.ISA:
        scalar = iter(choose([layer for layer in layers if not esp32s3.serves(layer)], esp32s3.SCALAR_ISA))
        return [esp32s3.choose(one, _general(one, isa)) if esp32s3.serves(one) else next(scalar) for one in layers]
    by_operator: dict[str, dict[int, Layer]] = defaultdict(dict)
    first = next((index for index, layer in enumerate(layers) if layer.channels), None)
    for index, layer in enumerate(layers):
        by_operator[layer.op][index] = replace(layer, first=index == first)
    special: dict[int, Choice | None] = {}
    for op, alike in by_operator.items():
        if chooser := getattr(generators().get(op), "choose", None):
            special.update(zip(alike, chooser(list(alike.values()), isa), strict=True))
    return [special.get(index) or _general(layer, isa) for index, layer in enumerate(layers)]


def bodies(variant: Variant) -> dict[str, Body]:
    """The generators of "run" and perhaps "prepare": body(f, *the ten arguments), with no calling convention."""
    found: dict[str, Body]
    if variant.method:
        found = importlib.import_module(f"kernlet_native.{variant.method}").bodies(variant)
    else:
        found = {"run": general_bodies(_KERNELS / f"{variant.op}.py", variant.isa)["run"]}
    return {name: partial(_specialised, variant, body) for name, body in found.items()}


def functions(variant: Variant) -> dict[str, bytes]:
    """The machine code of bodies(variant), as MicroPython calls it."""
    target = target_of(variant.isa)
    return {
        name: machine_code(viper_function(target, _ARGUMENTS, None, body)) for name, body in bodies(variant).items()
    }


def general_work(op: str, params: dict[str, int], isa: str) -> int:
    """What the general kernel's work_size() gives on the chip."""
    work_size = general_bodies(_KERNELS / f"{op}.py", isa).get("work_size")
    f = Function(target_of(isa))
    return evaluate(f, work_size(f, f.variable(0)), list(params.values())) if work_size else 0


def _general(layer: Layer, isa: str) -> Choice:
    work = general_work(layer.op, layer.params, isa) + 3 & ~3
    return Choice(Variant(layer.op, isa), work, work)


def _specialised(variant: Variant, body: Body, f: Function, params: Value, *arguments: Value) -> Value | int:
    f.without = variant.without
    result = body(f, params, *arguments)
    f.fix(params, {4 * FIELDS[variant.op].split().index(name): value for name, value in variant.constants})
    return result
