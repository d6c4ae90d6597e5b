"""Compares a target with the oracle, layer by layer."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from kernlet_sim.klm.program import Program
from kernlet_sim.oracle import Oracle

from kernlet_tools.device.runner import Runner

_FLOAT_TOLERANCE = 1e-4  # times the largest expected magnitude, or 1 if that is more


@dataclass(frozen=True)
class Difference:
    layer: int
    op: str
    name: str
    differing: int
    elements: int
    position: tuple[int, ...]
    got: float
    expected: float

    def __str__(self) -> str:
        layer = f"layer {self.layer} ({self.op}{' ' + repr(self.name) if self.name else ''})"
        return (
            f"{layer} is the first to differ, in {self.differing:,} of {self.elements:,} values: "
            f"{list(self.position)} is {self.got:g}, not {self.expected:g}"
        )


def random_inputs(program: Program, count: int) -> list[np.ndarray]:
    """The same samples on every call."""
    random = np.random.default_rng(0)
    batches = []
    for tensor in (program.tensors[index] for index in program.inputs):
        shape = (count, *tensor.shape)
        if tensor.dtype.startswith("float"):
            batches.append(random.uniform(-1, 1, shape).astype(tensor.dtype))
        else:
            bounds = np.iinfo(tensor.dtype)
            batches.append(random.integers(bounds.min, bounds.max, shape, tensor.dtype, endpoint=True))
    return batches


def first_difference(runner: Runner, sample: Sequence[np.ndarray]) -> Difference | None:
    """The oracle takes over each result that is near enough, so that float rounding never adds up across layers."""
    program = runner.program
    layers = enumerate(runner.layers(sample))
    last_writes = {program.steps[index].out: turn for turn, index in enumerate(program.order())}
    found: list[Difference] = []

    def compare(index: int, out: np.ndarray) -> None:
        if found:
            return
        (turn, layer), step, expected = next(layers), program.steps[index], out[0]
        unfinished = step.op == "copy" and turn < last_writes[step.out]  # the rest of its tensor is anything
        if unfinished or layer.checksum == zlib.crc32(expected.tobytes()):
            return
        got = layer.fetch()
        wrong = ~_near(got, expected)
        if wrong.any():
            position = tuple(int(axis) for axis in np.argwhere(wrong)[0])
            values = got[position].item(), expected[position].item()
            found.append(Difference(index, step.op, step.name, int(wrong.sum()), wrong.size, position, *values))
        out[0] = got

    Oracle(program).invoke(*(elements[None] for elements in sample), after=compare)
    return found[0] if found else None


def _near(got: np.ndarray, expected: np.ndarray) -> np.ndarray:
    if expected.dtype.kind != "f":
        return got == expected
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    return np.isclose(got, expected, rtol=0, atol=_FLOAT_TOLERANCE * largest, equal_nan=True)
