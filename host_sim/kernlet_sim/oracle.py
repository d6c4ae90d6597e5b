"""Runs a model on a whole batch of samples with numpy, and gives what a board would."""

import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from kernlet_sim import oracles
from kernlet_sim.klm.chains import is_slide
from kernlet_sim.klm.program import Chain, Program, Step, Tensor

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
        A chain's steps run whole here, one after another, and leave in the arena what its calls would.
        """
        self._check_count(inputs)
        batches = [_batch(*pair) for pair in zip(self._edges(self.program.inputs), inputs, strict=True)]
        counts = {len(batch) for batch in batches} or {1}
        if len(counts) > 1:
            raise ValueError(f"the inputs hold different numbers of samples: {[len(batch) for batch in batches]}")
        (count,) = counts
        results = [np.empty((count, *tensor.shape), tensor.dtype) for tensor in self._edges(self.program.outputs)]
        group = 1 if stream else max(_BYTES_AT_ONCE // self._bytes_a_sample(), 1)
        for first in range(0, count, group):
            if first == 0 or not stream:
                views = self._fresh_tensors(min(group, count - first))
            for index, batch in zip(self.program.inputs, batches, strict=True):
                views[index][:] = batch[first : first + group]
            self._run(views, after)
            for index, result in zip(self.program.outputs, results, strict=True):
                result[first : first + group] = views[index].reshape(-1, *result.shape[1:])
        return results

    def _bytes_a_sample(self) -> int:
        return self.program.arena + max((t.nbytes for t in self.program.tensors if t.held is not None), default=0)

    def _edges(self, indices: list[int]) -> list[Tensor]:
        return [self.program.tensors[index] for index in indices]

    def _check_count(self, inputs: tuple[Any, ...]) -> None:
        if len(inputs) != len(self.program.inputs):
            raise TypeError(f"the model takes {len(self.program.inputs)} inputs, not {len(inputs)}")

    def _fresh_tensors(self, count: int) -> dict[int, np.ndarray]:
        """Each whole tensor as [sample, element]. They share arenas as on a board, so a wrong plan shows here too."""
        arenas = np.zeros((count, self.program.arena + 3 & ~3), np.uint8)
        views = {}
        for index, tensor in enumerate(self.program.tensors):
            if tensor.room >= tensor.nbytes and (tensor.held is None or index in self.program.inputs):
                view = arenas[:, tensor.offset : tensor.offset + tensor.nbytes]
                if tensor.data:
                    view[:] = np.resize(np.frombuffer(tensor.data, np.uint8), tensor.nbytes)
                views[index] = view.view(tensor.dtype)
            elif index in self.program.inputs:
                views[index] = np.zeros((count, tensor.size), tensor.dtype)
        return views

    def _run(self, views: dict[int, np.ndarray], after: Hook | None) -> None:
        chains = {index: chain for chain in self.program.chains for index in range(chain.first, chain.end)}
        for index in self.program.order():
            if index not in chains:
                self._run_step(index, views, after)
            elif index == chains[index].first:
                self._run_chain(chains[index], views, after)

    def _run_chain(self, chain: Chain, views: dict[int, np.ndarray], after: Hook | None) -> None:
        """On copies of its tensors, since whole ones would overlap. Reading a file checks the calls themselves."""
        program, count = self.program, len(views[self.program.outputs[0]])
        steps = program.steps[chain.first : chain.end]
        owners: dict[int, np.ndarray] = {}
        apart = {}
        for index in {index for step in steps for index in (step.out, step.a, step.b) if index is not None}:
            tensor, (owner, start) = program.tensors[index], program.owner(index)
            if owner not in owners:
                fresh = np.zeros((count, program.tensors[owner].nbytes), np.uint8)
                owners[owner] = views[owner].view(np.uint8).copy() if owner in views else fresh
            apart[index] = owners[owner][:, start : start + tensor.nbytes].view(tensor.dtype)
        for index in range(chain.first, chain.end):
            self._run_step(index, apart, after)
        for owner in {program.owner(step.out)[0] for step in steps} & views.keys():
            views[owner].view(np.uint8)[:] = owners[owner]

    def _run_step(self, index: int, views: dict[int, np.ndarray], after: Hook | None) -> None:
        step, (parameters, records) = self.program.steps[index], self._steps[index]
        out, a, b = (views[step.out if operand is None else operand] for operand in (step.out, step.a, step.b))
        if step.op != "read_rows" and not is_slide(step):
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
        if tensor.dtype == "int32" and not (whole := oracles.are_indices(real)).all():
            raise ValueError(f"the samples hold {real[~whole][0]}, which int32 cannot")
        return real.astype(tensor.dtype)
    if np.isnan(real).any():
        raise ValueError(f"the samples hold NaN, which {tensor.dtype} cannot")
    return oracles.quantize(real, tensor.scale, tensor.zero_point, tensor.dtype)


def _real(tensor: Tensor, elements: np.ndarray) -> np.ndarray:
    return (elements.astype(np.float32) - np.float32(tensor.zero_point)) * np.float32(tensor.scale or 1)
