"""Drives a model that kernlet itself runs: on a board, or on the simulator in this process."""

import base64
import contextlib
import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from kernlet_sim.klm.program import Program, Tensor

from kernlet_tools.device import on_board
from kernlet_tools.device.connection import Connection, literal

SILENCE = 30  # seconds without a sign of life, after which a board has hung
_LONGEST_RUN = 3600  # seconds; nothing is printed while invoke() is timed


class Simulator:
    """Stands in for a Connection, and runs the board's code on CPython."""

    def __init__(self) -> None:
        self._globals: dict[str, Any] = {}

    def run(self, code: str, timeout: float = 0) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, self._globals)
        return printed.getvalue()

    def evaluate(self, expression: str, timeout: float = 0) -> Any:
        self.run(f"value = {expression}")
        return self._globals["value"]

    def send(self, sink: str, content: bytes) -> None:
        self.evaluate(sink)(content)


@dataclass(frozen=True)
class Layer:
    """A step that has just run. `fetch` gives its output, until the next one runs."""

    index: int
    microseconds: int
    checksum: int
    fetch: Callable[[], np.ndarray]


class Runner:
    def __init__(self, board: Connection | Simulator, program: Program, path: str, resident: bool | None = None):
        self._board, self.program = board, program
        board.run(on_board.script("probe"))
        board.run(f"probe = Probe({literal(path)}, {resident})", SILENCE)
        self.heap_bytes: int = board.evaluate("probe.heap")  # with kernlet's code; 0 on the simulator

    def invoke(self, *inputs: np.ndarray, stream: bool = False) -> list[np.ndarray]:
        """As Oracle.invoke."""
        results = []
        for number, sample in enumerate(zip(*inputs, strict=True)):
            self._fill(sample, reset=number == 0 or not stream)
            self._board.run("probe.run()", SILENCE)
            results.append(self.outputs())
        return [np.stack(batch) for batch in zip(*results, strict=True)]

    def outputs(self) -> list[np.ndarray]:
        """The last run's raw outputs."""
        tensors = enumerate(self.program.tensors[index] for index in self.program.outputs)
        return [self._fetch(f"probe.model.outputs[{place}].data", tensor) for place, tensor in tensors]

    def time(self, sample: Sequence[np.ndarray]) -> int:
        """The microseconds of one invoke()."""
        self._fill(sample)
        return self._board.evaluate("probe.time()", _LONGEST_RUN)

    def layers(self, sample: Sequence[np.ndarray]) -> Iterator[Layer]:
        self._fill(sample)
        self._board.run("layers = probe.layers()")
        for index in self.program.order():
            microseconds, checksum = self._board.evaluate("next(layers)", SILENCE)
            out = self.program.tensors[self.program.steps[index].out]
            yield Layer(index, microseconds, checksum, partial(self._fetch, "probe.out", out))

    def time_layers(self, sample: Sequence[np.ndarray]) -> Counter[int]:
        """The microseconds of each step, over all its turns."""
        times: Counter[int] = Counter()
        for layer in self.layers(sample):
            times[layer.index] += layer.microseconds
        return times

    def close(self) -> None:
        self._board.run("probe.model.close()\nprobe = layers = None")

    def _fill(self, sample: Sequence[np.ndarray], reset: bool = True) -> None:
        if reset:
            self._board.run("probe.model.reset()")
        for place, elements in enumerate(sample):
            self._board.run(f"probe.select({place})")
            self._board.send("probe.fill", elements.tobytes())

    def _fetch(self, view: str, tensor: Tensor) -> np.ndarray:
        content = b"".join(map(base64.b64decode, self._board.run(f"dump({view})").split()))
        return np.frombuffer(content, tensor.dtype).reshape(tensor.shape)
