"""Kernels for the ESP32-S3's vector unit. docs/vector.md gives the method.

They take their parameters at run time, so each operator has one piece of code, and only a depthwise layer in a chain
has a variant. All else on this chip is the ESP32's code.
"""

import struct
from collections.abc import Callable, Mapping
from functools import partial

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.evaluate import evaluate
from kernlet_native.compiler.ir import Label
from kernlet_native.esp32s3 import add, convolution, dense, depthwise, pools
from kernlet_native.esp32s3.finish import DIGITS, LARGEST_BIAS, LARGEST_DEPTH
from kernlet_native.esp32s3.memory import LANES, VECTOR
from kernlet_native.int8.step import Params
from kernlet_native.layers import Choice, Layer, Variant
from kernlet_native.xtensawin.target import XtensaLx

Body = Callable[..., Value | int]

ISA, SCALAR_ISA = "esp32s3", XtensaLx.name
_LAYERS = {"conv_i8": convolution, "depthwise_i8": depthwise, "dense_i8": dense}
# These jump to the scalar kernel unless their tensors are aligned.
_WHERE_ALIGNED = {"add_i8": add.run, "max_pool_i8": pools.maximum, "average_pool_i8": pools.average}
OPERATORS = (*_LAYERS, *_WHERE_ALIGNED)
_LEAST_WORK, _GENERAL_WORK, _AMPLE_WORK = 3 * 1024, 8 * 1024, 12 * 1024


def general_bodies(op: str, scalar: Mapping[str, Body]) -> dict[str, Body]:
    """The generators of a kernel module's functions, given the scalar ones."""

    def work_size(f: Function, params: Value) -> Value:
        size: Value = _LAYERS[op].work_within(f, Params(f, op, params), _GENERAL_WORK)
        return size

    def where_aligned(f: Function, *arguments: Value) -> int:
        otherwise, done = Label(), Label()
        _WHERE_ALIGNED[op](f, otherwise, *arguments)
        f.jump(done)
        f.place(otherwise)
        scalar["run"](f, *arguments)
        f.place(done)
        return 0

    if op in _LAYERS:
        return {"work_size": work_size, "run": _LAYERS[op].run}
    return {**scalar, "run": where_aligned} if op in _WHERE_ALIGNED else dict(scalar)


def serves(layer: Layer) -> bool:
    """Whether the vector unit can do this step, if its tensors are aligned."""
    p = layer.params
    if layer.op == "add_i8":
        strides = {p["a_row"], p["b_row"]} if layer.rows > 1 else set()
        return p["middle"] == p["a_inner"] == p["b_inner"] == 1 and strides <= {p["inner"]}
    return layer.op in _LAYERS or (layer.op in _WHERE_ALIGNED and p["channels"] % LANES == 0)


def choose(layer: Layer, general: Choice) -> Choice:
    """For a step that the vector unit serves. `general` is the choice of its general kernel."""
    if layer.op not in _LAYERS:
        return general
    least, ample = (_work(layer, budget) for budget in (_LEAST_WORK, _AMPLE_WORK))
    if layer.op == "depthwise_i8" and layer.band and not _has_odd_channel(layer):
        prepared = layer.params["kernel_height"] * layer.params["kernel_width"] * VECTOR + depthwise.PREPARED_BYTES
        return Choice(Variant(layer.op, ISA, "esp32s3"), least, ample, LANES, prepared)
    return Choice(general.variant, least, ample, 1 if layer.op == "dense_i8" else LANES)


def bodies(variant: Variant) -> dict[str, Callable[..., None]]:
    return {"prepare": depthwise.prepare, "run": partial(depthwise.run, prepared=True)}


def _work(layer: Layer, budget: int) -> int:
    f = Function(XtensaLx())
    size = _LAYERS[layer.op].work_within(f, Params(f, layer.op, f.variable(0)), budget)
    return evaluate(f, size, list(layer.params.values()))


def _has_odd_channel(layer: Layer) -> bool:
    starts = range(0, len(layer.records), len(layer.records) // layer.channels)
    heads = [struct.unpack_from("<3i", layer.records, start) for start in starts]
    deep = layer.params["kernel_height"] * layer.params["kernel_width"] >= LARGEST_DEPTH
    return deep or any(abs(bias) >= LARGEST_BIAS or -shift not in DIGITS.shifts for bias, _, shift in heads)
