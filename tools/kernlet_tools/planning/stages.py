"""A step as it runs in a chain: cut along the image's rows, with the bytes that each row reads and writes."""

import math
from dataclasses import dataclass, replace

from kernlet._tensor import ITEMSIZE
from kernlet_sim.klm.program import Program, Step, Tensor
from kernlet_sim.klm.reach import BINARY, RUNNING, UNARY, WINDOWS, Reach, reaches

from kernlet_tools.planning import costs

_TURNED = "height width out_height out_width kernel_height kernel_width stride_y stride_x dilation_y dilation_x pad_top pad_left".split()  # noqa: E501


@dataclass
class Stage:
    step: Step
    out: Reach
    reads: dict[str, Reach]  # By operand

    def band(self, height: int) -> int:
        """The rows that a call should make.

        Calls cost in proportion to rows / band, and buffers to band · a row's bytes, so their best balance goes with
        this root. `height` is what one call is held to be worth, in bytes.
        """
        step = self.step
        row = max(self.out.stride, *(reach.stride for reach in self.reads.values()), 1)
        most = costs.LONGEST_CALL * step.rows // max(step.cost, 1)
        if step.op in RUNNING and step.channels:
            most = min(most, costs.held_weights(step) * step.rows // (step.channels * step.record))
        return max(min(round(math.sqrt(height * step.rows / row)), most, step.rows), 1)

    def rows_a_call(self, height: int, demand: int) -> int:
        """`demand` is the bytes that one call of a later step asks for, or 0 if none does. Calls divide it evenly."""
        band = self.band(height)
        if not demand or not self.out.stride:
            return band
        rows = min(-(-demand // self.out.stride), self.step.rows)
        calls = -(-rows // band) if self.step.cost * rows > costs.LONGEST_CALL * self.step.rows else round(rows / band)
        return -(-rows // max(calls, 1))


def stage(program: Program, step: Step) -> Stage | None:
    """None if the step cannot run in a chain."""
    found = reaches(program, step)
    return Stage(step, found.pop("out"), found) if found else None


def chainable(program: Program) -> list[Stage | None]:
    """The stage of each step. None for a step in a loop, or one that changes a state or a tensor already read."""
    looped = {time for loop in program.loops for time in range(loop.first, loop.end)}
    read: set[int] = set()
    stages = []
    for time, step in enumerate(program.steps):
        read |= {program.owner(index)[0] for index in (step.a, step.b) if index is not None}
        owner = program.owner(step.out)[0]
        unfit = time in looped or owner in read or program.tensors[owner].data or step.serial
        stages.append(None if unfit else stage(program, along_rows(program, step)))
    return stages


def row_bytes(tensor: Tensor) -> int:
    """Of its outermost axis that has more than one place."""
    return tensor.nbytes // next((extent for extent in tensor.shape if extent > 1), 1)


def along_rows(program: Program, step: Step) -> Step:
    """The same step, with rows that follow its output's where it had others."""
    out = program.tensors[step.out]
    if step.op in WINDOWS:
        p = step.named
        if p["height"] == p["kernel_height"] == p["out_height"] == 1 < p["out_width"]:
            # A signal that lies along one row has the same bytes as one that runs down a column.
            return _with(step, p["out_width"], **{name: p[_TURNED[at ^ 1]] for at, name in enumerate(_TURNED)})
    elif step.op in (*UNARY, *BINARY, "copy"):
        p = step.named
        size = p["size"] if step.op == "copy" else ITEMSIZE[out.dtype]
        count, inner = step.rows * p["inner"], math.lcm(row_bytes(out), 4 * size) // size
        sides = ("from", "to") if step.op == "copy" else ("a", "b") if step.op in BINARY else ()
        flat = step.rows == 1 or all(p[f"{side}_row"] == p["inner"] * p[f"{side}_inner"] for side in sides)
        if flat and p.get("outer", 1) == p.get("middle", 1) == 1 and count % inner == 0:
            return _with(step, count // inner, inner=inner, **{f"{s}_row": inner * p[f"{s}_inner"] for s in sides})
    return step


def _with(step: Step, rows: int, **changes: int) -> Step:
    return replace(step, rows=rows, params=list((step.named | changes).values()))
