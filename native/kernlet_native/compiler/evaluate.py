"""Runs a Function on the host, so that a size is written once and serves both the chip and the planner."""

from collections.abc import Sequence

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import ARITHMETIC, Variable, compare, signed


def evaluate(f: Function, result: Value | int, words: Sequence[int] = ()) -> int:
    """What `result` comes to. The function may branch, compute, and load these words from address 0 on."""
    ops = f.ops + f.rare_ops
    places = {op.detail: index for index, op in enumerate(ops) if op.name == "label"}
    values: dict[Variable, int] = {}
    index = 0
    while index < len(ops):
        op = ops[index]
        ins = [values[x] if isinstance(x, Variable) else x for x in op.ins]
        if op.name == "load":
            values[op.outs[0]] = words[sum(ins) // 4]
        elif op.name == "jump" or (op.name == "branch" and compare(op.detail[1], *ins)):
            index = places[op.destination]
        elif op.name not in ("label", "branch"):
            values[op.outs[0]] = signed(ARITHMETIC[op.name](*ins))
        index += 1
    return values[result.variable] if isinstance(result, Value) else result
