"""Compares a target with the oracle, layer by layer."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from kernlet_sim.klm.chains import is_slide
from kernlet_sim.klm.program import Program, Stop
from kernlet_sim.klm.reach import RUNNING
from kernlet_sim.oracle import Oracle

from kernlet_tools.device.runner import Layer, Runner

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
    try:
        return _Comparison(runner, sample, keep_bands=False).run()
    except _BandIsGone:
        return _Comparison(runner, sample, keep_bands=True).run()


class _BandIsGone(Exception):
    """A band's checksum differs, but its chain has gone on since. Fetching every band is slow, so it comes second."""


def _gone() -> np.ndarray:
    raise _BandIsGone


class _Comparison:
    """The oracle runs a chain's steps whole, so the target first runs all of it, and leaves a record of each band."""

    def __init__(self, runner: Runner, sample: Sequence[np.ndarray], keep_bands: bool) -> None:
        self._program = program = runner.program
        self._sample, self._keep_bands = sample, keep_bands
        self._stops = zip(program.stops(), runner.layers(sample), strict=True)
        self._chains = {index: chain for chain in program.chains for index in range(chain.first, chain.end)}
        steps = [program.steps[index] for index in program.order()]
        self._last_writes = {step.out: turn for turn, step in enumerate(steps) if not is_slide(step)}
        self._turns = iter(range(len(steps)))
        self._bands: dict[int, list[tuple[Stop, Layer]]] = defaultdict(list)
        self._found: Difference | None = None

    def run(self) -> Difference | None:
        Oracle(self._program).invoke(*(elements[None] for elements in self._sample), after=self._compare)
        return self._found

    def _compare(self, index: int, out: np.ndarray) -> None:
        if self._found:
            return
        step, turn, bands = self._program.steps[index], next(self._turns), self._written_by(index)
        if is_slide(step) or (step.op == "copy" and turn < self._last_writes[step.out]):  # the rest of it is anything
            return
        expected = out[0]
        got = expected.copy()
        for stop, layer in bands:
            band = got.reshape(-1).view(np.uint8)[stop.start : stop.start + stop.size]
            if layer.checksum != zlib.crc32(band.tobytes()):
                band[:] = layer.fetch().reshape(-1).view(np.uint8)
        wrong = ~_near(got, expected)
        if wrong.any():
            position = tuple(int(axis) for axis in np.argwhere(wrong)[0])
            values = got[position].item(), expected[position].item()
            self._found = Difference(index, step.op, step.name, int(wrong.sum()), wrong.size, position, *values)
        out[0] = got

    def _written_by(self, index: int) -> list[tuple[Stop, Layer]]:
        chain = self._chains.get(index)
        if chain is None:
            return [next(self._stops)]
        for stop, layer in islice(self._stops, len(chain.calls) if index == chain.first else 0):
            fetch = layer.fetch().copy if self._keep_bands else _gone
            self._bands[stop.step].append((stop, replace(layer, fetch=fetch)))
        bands = self._bands.pop(index, [])
        return bands[-1:] if self._program.steps[index].op in RUNNING else bands  # The earlier ones are partial sums.


def _near(got: np.ndarray, expected: np.ndarray) -> np.ndarray:
    if expected.dtype.kind != "f":
        return got == expected
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    return np.isclose(got, expected, rtol=0, atol=_FLOAT_TOLERANCE * largest, equal_nan=True)
