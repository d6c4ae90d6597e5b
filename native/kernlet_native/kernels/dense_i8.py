"""The int8 dense layer."""

from collections.abc import Sequence

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.compiler.viper import Generator
from kernlet_native.int8 import dense
from kernlet_native.int8.finish import exact
from kernlet_native.int8.step import BIAS, SHIFT, Params, Step
from kernlet_native.layers import Choice, Layer, Variant
from kernlet_native.specialise import sizes

_LEAST_ENTRIES, _AMPLE_ENTRIES = 56, 1024


def replacements(isa: str) -> dict[str, Generator]:
    return {"work_size": _work_size, "run": _run}


def choose(layers: Sequence[Layer], isa: str) -> list[Choice]:
    def measure(f: Function, p: Params) -> list[Value]:
        return [dense.work_size(f, p.inputs, entries) for entries in (_LEAST_ENTRIES, _AMPLE_ENTRIES)]

    variant = Variant("dense_i8", isa)
    return [
        Choice(variant, least, ample, dense.ROWS) for least, ample in (sizes(variant, each, measure) for each in layers)
    ]


def _work_size(f: Function, params: Value) -> Value:
    return dense.work_size(f, Params(f, "dense_i8", params).inputs, _AMPLE_ENTRIES)


def _run(f: Function, *arguments: Value) -> None:
    step = Step(f, "dense_i8", *arguments)
    p = step.p

    def result(product: Value, record: Value) -> Value:
        total, byte, done = product + f.load("i32", record, BIAS), f.variable(), Label()
        with f.when(total <= 0):  # after a ReLU it needs no multiplying
            byte.set(p.low)
            with f.when(byte >= p.out_zero_point):
                f.jump(done, f.load("i32", record, SHIFT) <= 0)
        byte.set(exact(f, p, total, record))
        f.place(done)
        return byte

    dense.Dense(step, p.inputs, p.outputs, 1, p.zero_point, result).run(step.first_row, step.end_row)
