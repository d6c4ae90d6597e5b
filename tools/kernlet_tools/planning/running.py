"""Turns a global pool or a dense layer at a chain's end into one that takes rows as they come, and back."""

import math
from dataclasses import replace

import numpy as np
from kernlet._operators import window
from kernlet._operators.float32 import UNBOUNDED, bits
from kernlet._operators.int16 import MAXIMUM, MEAN, SUM
from kernlet._tensor import ITEMSIZE
from kernlet_sim.klm import packing
from kernlet_sim.klm.program import Program, Step, Tensor, operator_fields
from kernlet_sim.klm.reach import RUNNING
from kernlet_sim.oracles.running import whole_records

from kernlet_tools.planning import costs
from kernlet_tools.planning.stages import row_bytes

_FUNCTIONS = {"max_pool": MAXIMUM, "average_pool": MEAN, "sum": SUM}
_SLOWER = {"dense_i8": 3}  # times its cost, since it lacks that kernel's machine code
_FEWEST_INPUTS = 32  # in a row of a dense layer, since each row repeats the heads of its records


def running(program: Program, step: Step) -> Step | None:
    """None unless the step is a global pool or a dense layer, with an input of several rows."""
    if step.rows > 1 or step.a is None or program.tensors[step.out].view_of is not None:
        return None
    p, source = step.named, program.tensors[step.a]
    size = ITEMSIZE[source.dtype]
    row = row_bytes(program.tensors[program.owner(step.a)[0]]) // size
    name = step.op.rpartition("_")[0]
    if name == "dense" or (step.op == "conv_i16" and p["depth"] == source.size and _is_one_place(p)):
        found = _dense(step, source.size, row, size)
    elif name == "sum":
        found = _pool(step, p | {"function": SUM}, p["count"], p["inner"], row, size)
    elif (name in _FUNCTIONS or name == "pool") and _is_one_place(p):
        places = p["height"] * p["width"]
        found = _pool(step, {"function": _FUNCTIONS.get(name, 0)} | p, places, p["channels"], row, size)
    else:
        return None
    return found if found and found.rows > 1 else None


def _is_one_place(p: dict[str, int]) -> bool:
    """Whether there is a single window, which starts at the image's corner and covers it."""
    covers = p["kernel_height"] >= p["height"] and p["kernel_width"] >= p["width"]
    exact = "depth" not in p or p["kernel_height"] == p["kernel_width"] == 1
    return p["out_width"] == 1 and p["pad_top"] == p["pad_left"] == 0 and covers and exact


def _pool(step: Step, p: dict[str, int], places: int, channels: int, row: int, size: int) -> Step:
    count = math.gcd(places, max(row // channels, 1))
    p = p | {"size": size, "height": places // count, "count": count, "inner": channels}
    if size == 4:
        low, high = map(bits, UNBOUNDED)
        p = {"divisor": bits(places if p["function"] == MEAN else 1), "low": low, "high": high} | p
    return _as(step, "running_pool_f32" if size == 4 else "running_pool", p, rows=places // count, serial=True)


def _dense(step: Step, inputs: int, row: int, size: int) -> Step | None:
    head, weight = (4, 4) if size == 4 else (12, 1)
    lengths = [n for n in _divisors(math.gcd(row, inputs)) if n < inputs] or _divisors(inputs)[:-1]
    if not lengths:
        return None
    longest = min(max(row, 4 * _FEWEST_INPUTS), (costs.TILE // step.channels - head) // weight)
    length = max([n for n in lengths if n <= longest] or lengths[:1])
    height, records = inputs // length, step.records()
    weights = records[:, head : head + inputs * weight].reshape(step.channels, height, -1).swapaxes(0, 1)
    heads = np.zeros((height, step.channels, head), np.uint8)
    heads[0 if size == 4 else -1] = records[:, :head]
    padding = np.zeros((height, step.channels, -length * weight % 4), np.uint8)
    records = np.concatenate([heads, weights, padding], 2).reshape(height * step.channels, -1)
    p = step.named | {"size": size, "height": height, "inputs": length, "outputs": step.channels}
    op, cost = "running_dense_f32" if size == 4 else "running_dense", step.cost * _SLOWER.get(step.op, 1)
    return _with_records(_as(step, op, p, rows=height, serial=True, cost=min(cost, (1 << 30) - 1)), records)


def _divisors(count: int) -> list[int]:
    small = [n for n in range(1, math.isqrt(count) + 1) if count % n == 0]
    return sorted(n for n in {*small, *(count // n for n in small)} if n >= _FEWEST_INPUTS)


def _as(step: Step, op: str, p: dict[str, int], **changes: int) -> Step:
    """Parameters that `p` lacks are 0."""
    return replace(step, op=op, params=[p.get(name, 0) for name in operator_fields()[op]], **changes)  # type: ignore[arg-type]


def _with_records(step: Step, records: np.ndarray) -> Step:
    """They keep the step's packing, if that loses nothing."""
    plain = replace(step, channels=len(records), record=records.shape[1], packing=None, data=records.tobytes())
    if step.packing is None:
        return plain
    packed = replace(plain, packing=step.packing, data=packing.pack(step.packing, records).tobytes())
    return packed if np.array_equal(packed.records(), records) else plain


def substitute(program: Program, time: int) -> None:
    """In an unplaced program. Integer sums get a tensor of their own, whose first bytes become the result."""
    step = running(program, program.steps[time])
    if step is None:
        return
    program.steps[time], result = step, step.out
    if not step.op.endswith("_f32"):
        step.out = len(program.tensors)
        for index, tensor in enumerate(program.tensors):
            if result in (index, tensor.view_of):
                tensor.view_of = step.out
        words = program.tensors[result].size * (2 if step.channels else 1)
        program.tensors.append(Tensor("int32", (words,)))


def restore(program: Program) -> None:
    """Undo every substitution, in an unplaced program."""
    for time, step in reversed(list(enumerate(program.steps))):
        if step.op in RUNNING:
            program.steps[time] = whole = _whole_dense(step) if step.channels else _whole_pool(step)
            if not step.op.endswith("_f32"):
                views = [index for index, tensor in enumerate(program.tensors) if tensor.view_of == step.out]
                whole.out = views[0]
                for index in views:
                    program.tensors[index].view_of = None if index == views[0] else views[0]
                if step.out == len(program.tensors) - 1:
                    program.tensors.pop()


def _whole_pool(step: Step) -> Step:
    p = step.named
    places = p["height"] * p["count"]
    name = next(name for name, function in _FUNCTIONS.items() if function == p["function"])
    op = {1: f"{name}_i8", 2: "pool_i16", 4: f"{name}_f32"}[p.get("size", 4)]
    p |= {"count": places} | window((1, places, p["inner"]), p["inner"], (1, places))
    return _as(step, op, p, rows=1, serial=False)


def _whole_dense(step: Step) -> Step:
    p = step.named
    size, inputs = p.get("size", 4), p["height"] * p["inputs"]
    records = whole_records(step.records(), p["height"], p["inputs"], floats=size == 4)
    op = {1: "dense_i8", 2: "conv_i16", 4: "dense_f32"}[size]
    p |= {"inputs": inputs, "depth": inputs, "group_outputs": p["outputs"]} | window(
        (1, 1, inputs), p["outputs"], (1, 1)
    )
    return _with_records(_as(step, op, p, rows=1, serial=False, cost=step.cost // _SLOWER.get(op, 1)), records)
