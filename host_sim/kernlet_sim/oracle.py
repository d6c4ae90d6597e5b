"""Runs a model on a whole batch of samples with numpy, and gives what a board would."""

import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from kernlet_sim import oracles
from kernlet_sim.klm.program import Program, Step, Tensor

Hook = Callable[[int, np.ndarray], object]
_BYTES_AT_ONCE = 1 << 20  # of arenas; a convolution's windows take a hundred times as much


class Oracle:
    """Every call starts from a fresh state, and so does every sample unless `stream` makes them steps of one run."""

    def __init__(self, model: Program | str | os.PathLike[str]) -> None:
        self.program = model if isinstance(model, Program) else Program.read(model)
        self._steps = [(_parameters(step), step.records() if step.channels else None) for step in self.program.steps]

    def predict(self, *inputs: Any, stream: bool = False) -> Any:
        """Real numbers in and out, with the samples along the first axis. Several outputs come as a tuple."""
        tensors = self._edges(self.program.inputs)
        self._check_count(inputs)
        raw = [_elements(tensor, np.asarray(real)) for tensor, real in zip(tensors, inputs, strict=True)]
        outputs = zip(self._edges(self.program.outputs), self.invoke(*raw, stream=stream), strict=True)
        results = tuple(_real(tensor, batch[:, 0] if tensor.shape[:1] == (1,) else batch) for tensor, batch in outputs)
        return results if len(results) > 1 else results[0]

    def invoke(self, *inputs: np.ndarray, stream: bool = False, after: Hook | None = None) -> list[np.ndarray]:
        """Raw elements in, and a raw [sample, *shape] array for each output.

        `after(index, out)` sees each step's result, for some of the samples at a time. It must copy what it keeps.
        """
        self._check_count(inputs)
        batches = [_batch(*pair) for pair in zip(self._edges(self.program.inputs), inputs, strict=True)]
        counts = {len(batch) for batch in batches} or {1}
        if len(counts) > 1:
            raise ValueError(f"the inputs hold different numbers of samples: {[len(batch) for batch in batches]}")
        (count,) = counts
        results = [np.empty((count, *tensor.shape), tensor.dtype) for tensor in self._edges(self.program.outputs)]
        group = 1 if stream else max(_BYTES_AT_ONCE // self.program.arena, 1)
        for first in range(0, count, group):
            if first == 0 or not stream:
                views = self._fresh_tensors(min(group, count - first))
            for index, batch in zip(self.program.inputs, batches, strict=True):
                views[index][:] = batch[first : first + group]
            self._run(views, after)
            for index, result in zip(self.program.outputs, results, strict=True):
                result[first : first + group] = views[index].reshape(-1, *result.shape[1:])
        return results

    def _edges(self, indices: list[int]) -> list[Tensor]:
        return [self.program.tensors[index] for index in indices]

    def _check_count(self, inputs: tuple[Any, ...]) -> None:
        if len(inputs) != len(self.program.inputs):
            raise TypeError(f"the model takes {len(self.program.inputs)} inputs, not {len(inputs)}")

    def _fresh_tensors(self, count: int) -> list[np.ndarray]:
        """Each tensor as [sample, element]. They share arenas as on a board, so a wrong plan shows here too."""
        arenas = np.zeros((count, self.program.arena + 3 & ~3), np.uint8)
        views = []
        for tensor in self.program.tensors:
            view = arenas[:, tensor.offset : tensor.offset + tensor.nbytes]
            if tensor.data:
                view[:] = np.resize(np.frombuffer(tensor.data, np.uint8), tensor.nbytes)
            views.append(view.view(tensor.dtype))
        return views

    def _run(self, views: list[np.ndarray], after: Hook | None) -> None:
        for index in self.program.order():
            step, (parameters, records) = self.program.steps[index], self._steps[index]
            out, a, b = (views[step.out if operand is None else operand] for operand in (step.out, step.a, step.b))
            with np.errstate(all="ignore"):
                result = oracles.table()[step.op](parameters, out, a, b if records is None else records)
                out[:] = result.reshape(out.shape)
            if after:
                after(index, out.reshape(-1, *self.program.tensors[step.out].shape))


def _parameters(step: Step) -> SimpleNamespace:
    # A window's `channels` are its input's, and take the name.
    return SimpleNamespace(**{"rows": step.rows, "channels": step.channels} | step.named)


def _batch(tensor: Tensor, samples: np.ndarray) -> np.ndarray:
    samples = np.asarray(samples)
    if samples.dtype != tensor.dtype:
        raise TypeError(f"got {samples.dtype}, but the model takes {tensor.dtype}: give real numbers to predict()")
    shape = tensor.shape
    if not samples.ndim or samples.shape[1:] not in (shape, shape[1:] if shape[:1] == (1,) else shape, (tensor.size,)):
        raise ValueError(f"got shape {samples.shape}, but the model takes any number of samples of shape {shape}")
    return samples.reshape(-1, tensor.size)


def _elements(tensor: Tensor, real: np.ndarray) -> np.ndarray:
    if tensor.scale is None:
        return real.astype(tensor.dtype)
    if np.isnan(real).any():
        raise ValueError(f"the samples hold NaN, which {tensor.dtype} cannot")
    return oracles.quantize(real, tensor.scale, tensor.zero_point, tensor.dtype)


def _real(tensor: Tensor, elements: np.ndarray) -> np.ndarray:
    return (elements.astype(np.float32) - np.float32(tensor.zero_point)) * np.float32(tensor.scale or 1)
