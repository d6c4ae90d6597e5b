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
    """One of Program.stops(). `fetch` gives the elements just written, until the next step runs."""

    index: int
    microseconds: int
    checksum: int
    fetch: Callable[[], np.ndarray]


class Runner:
    def __init__(self, board: Connection | Simulator, program: Program, path: str, **loading: Any) -> None:
        self._board, self.program = board, program
        board.run(on_board.script("probe"))
        board.run(f"probe = Probe({literal(path)}, **{loading})", SILENCE)
        self.cores: int = board.evaluate("probe.model.cores")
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
        tensors = (self.program.tensors[index] for index in self.program.outputs)
        return [self._fetch(tensor, tensor.offset, tensor.nbytes) for tensor in tensors]

    def time(self, sample: Sequence[np.ndarray]) -> int:
        """The microseconds of one invoke()."""
        self._fill(sample)
        return self._board.evaluate("probe.time()", _LONGEST_RUN)

    def layers(self, sample: Sequence[np.ndarray]) -> Iterator[Layer]:
        self._fill(sample)
        self._board.run("layers = probe.layers()")
        for step, offset, size, _ in self.program.stops():
            microseconds, checksum = self._board.evaluate(f"(next(layers), probe.checksum({offset}, {size}))", SILENCE)
            out = self.program.tensors[self.program.steps[step].out]
            yield Layer(step, microseconds, checksum, partial(self._fetch, out, offset, size))

    def time_layers(self, sample: Sequence[np.ndarray]) -> Counter[int]:
        """The microseconds of each step, over all its turns, less what stopping after it costs."""
        layers, times = list(self.layers(sample)), Counter[int]()
        stopping = max(sum(layer.microseconds for layer in layers) - self.time(sample), 0) // len(layers)
        for layer in layers:
            times[layer.index] += max(layer.microseconds - stopping, 0)
        return times

    def close(self) -> None:
        self._board.run("probe.model.close()\nprobe.remove_source()\nprobe = layers = None")

    def _fill(self, sample: Sequence[np.ndarray], reset: bool = True) -> None:
        if reset:
            self._board.run("probe.model.reset()")
        for place, elements in enumerate(sample):
            streamed = self.program.tensors[self.program.inputs[place]].held is not None
            self._board.run(f"probe.select({place}, {streamed})")
            self._board.send("probe.fill", elements.tobytes())

    def _fetch(self, tensor: Tensor, offset: int, size: int) -> np.ndarray:
        """In the tensor's shape if they are all of it."""
        content = b"".join(map(base64.b64decode, self._board.run(f"probe.dump({offset}, {size})").split()))
        return np.frombuffer(content, tensor.dtype).reshape(tensor.shape if size == tensor.nbytes else -1)
