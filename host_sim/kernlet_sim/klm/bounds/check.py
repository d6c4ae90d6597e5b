"""What a rule states an operator's needs with. Each method raises ValueError if its need is not met."""

from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np

from kernlet_sim.klm import packing

if TYPE_CHECKING:
    from kernlet_sim.klm.program import Program, Step, Tensor

_MOST = 1 << 26


class Check:
    def __init__(self, program: "Program", step: "Step", turns: int) -> None:
        self.program, self.step, self.turns = program, step, turns
        self.p = SimpleNamespace(rows=step.rows, **step.named)
        self.weighted = False

    def require(self, holds: object, problem: str) -> None:
        if not holds:
            raise ValueError(problem)

    def within(self, names: str, low: int, high: int) -> None:
        for name in names.split():
            value = getattr(self.p, name)
            self.require(low <= value <= high, f"{name} is {value}, outside {low} to {high}")

    def counts(self, names: str) -> None:
        self.within(names, 1, _MOST)

    def strides(self, names: str) -> None:
        self.within(names, 0, 4 * _MOST)

    def operand(self, name: str) -> "Tensor":
        index = getattr(self.step, name)
        return self.program.tensors[self.step.out if index is None else index]

    def tensor(self, operand: str, dtypes: str | tuple[str, ...], count: int, exactly: bool = True) -> None:
        tensor = self.operand(operand)
        dtypes = (dtypes,) if isinstance(dtypes, str) else dtypes
        fits = tensor.dtype in dtypes and (tensor.size == count if exactly else tensor.size >= count)
        self.require(fits, f"`{operand}` has {tensor.size} {tensor.dtype}, not {count} {' or '.join(dtypes)}")

    def same(self, dtype: str, count: int) -> None:
        self.tensor("a", dtype, count)
        self.tensor("out", dtype, count)

    def broadcast(self, dtype: str) -> None:
        p = self.p
        self.counts("middle inner")
        self.strides("a_row a_middle a_inner b_row b_middle b_inner")
        self.tensor("out", dtype, p.rows * p.middle * p.inner)
        for operand in "ab":
            row, middle, inner = (getattr(p, f"{operand}_{axis}") for axis in ("row", "middle", "inner"))
            self.tensor(operand, dtype, (p.rows - 1) * row + (p.middle - 1) * middle + (p.inner - 1) * inner + 1, False)

    def records(self, channels: int, record: int, *packings: str) -> np.ndarray:
        """Returns them as they are stored: [channel, byte]."""
        step, self.weighted = self.step, True
        self.require(
            (step.channels, step.record) == (channels, record), f"it needs {channels} records of {record} bytes"
        )
        self.require(step.packing in (None, *packings), "its packing does not suit it")
        size = packing.stored_size(step.packing, record) if step.packing else record
        self.require(len(step.data) == channels * size, f"its records take {len(step.data)} bytes")
        stored = np.frombuffer(step.data, np.uint8).reshape(channels, size)
        self.require(step.packing != "int8" or packing.has_modest_scales(stored), "a record's scale is out of range")
        return stored
