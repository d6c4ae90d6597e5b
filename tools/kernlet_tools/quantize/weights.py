"""Rounds the weights of a float graph's layers, in place."""

import math
from dataclasses import replace

import numpy as np

from kernlet_tools.errors import KernletError
from kernlet_tools.graph import FLOAT, Graph, Node, Type, Value, constant
from kernlet_tools.operations import Trait, geometry, has
from kernlet_tools.operations.layers import BIASES
from kernlet_tools.quantize import probes

FEWEST_FOR_INT4 = 32  # weights of a channel. With fewer, int4 saves under a third of a record and costs the most.
_MOST_FOR_COVARIANCE = 2048  # inputs of a channel
_SAMPLES_FOR_COVARIANCE = 512


def _layers(graph: Graph) -> list[Node]:
    layers = [node for node in graph.nodes if has(node, Trait.WEIGHTED)]
    for node in layers:
        if not all(value.data is not None and np.isfinite(value.data).all() for value in node.inputs[1:]):
            raise KernletError(f"the layer {node.name!r} has weights that are NaN or infinite: train it again")
    return layers


def _parameters(node: Node) -> tuple[np.ndarray, np.ndarray]:
    """Weights as [channel, input], and biases."""
    weights, bias = (np.asarray(value.data, float) for value in node.inputs[1:])
    return weights.reshape(len(bias), -1), bias


def _set(node: Node, weights: np.ndarray, bias: np.ndarray, packing: str | None) -> None:
    x, old, old_bias = node.inputs
    new = replace(constant(weights.reshape(old.shape), FLOAT, old.name), packing=packing)
    node.inputs = [x, new, constant(bias, FLOAT, old_bias.name)]


def to_float16(graph: Graph) -> None:
    for node in _layers(graph):
        weights, bias = _parameters(node)
        largest = max(np.abs(weights).max(), np.abs(bias).max())
        if largest > np.finfo(np.float16).max:
            raise KernletError(
                f"the layer {node.name!r} has a weight of {largest:g}, and float16 ends at 65504: leave out --weights"
            )
        _set(node, weights.astype(np.float16), bias.astype(np.float16), "float16")


def to_integers(graph: Graph, types: dict[Value, Type], samples: list[np.ndarray], int4: bool) -> None:
    """Put the weights on a grid with a scale for each output channel, and add their types to `types`."""
    layers = [node for node in _layers(graph) if node.inputs[0] in types and node.output in types]
    narrow = {node: _Inputs(node) for node in layers if int4 and math.prod(node.inputs[1].shape[1:]) >= FEWEST_FOR_INT4}
    _gather(graph, samples, narrow)
    for node in layers:
        weights, bias = _parameters(node)
        x, out = types[node.inputs[0]], types[node.output]
        # A channel with next to no weights must still hold its bias, and have a multiplier that is not 0.
        least = np.maximum(2 * np.abs(bias) / BIASES[x.dtype][1], out.scale * 2.0**-30 * (x.dtype == "int8")) / x.scale
        if node in narrow:
            steps = np.float32(np.maximum(_int4_steps(weights), 16 * least + 1e-30)).astype(float)
            rounded = narrow[node].round(weights, steps)
            _set(node, rounded, bias + narrow[node].mean_of(weights - rounded), "int4")
            scales = steps / 16  # A weight is expanded to 16 times its value.
        else:
            scales = np.maximum(np.abs(weights).max(1) / 127, least + 1e-30)
            _set(node, weights, bias, None)
        types[node.inputs[1]] = Type("int8", tuple(scales.astype(np.float32).tolist()))


def _to_grid(weights: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return np.clip(np.rint(weights / steps), -8, 7) * steps


def _int4_steps(weights: np.ndarray) -> np.ndarray:
    """The step with the least squared error. Clipping a channel's largest weights buys precision for the rest."""
    widest = np.maximum(np.maximum(weights.max(1) / 7, weights.min(1) / -8), 1e-30)
    shares = np.linspace(1, 0.5, 11)
    errors = [np.square(_to_grid(weights, share * widest[:, None]) - weights).sum(1) for share in shares]
    return widest * shares[np.argmin(errors, 0)]


class _Inputs:
    """The mean and the covariance of what a layer's weights multiply, for each of its groups."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._count = 0
        self._sum: np.ndarray = np.zeros(())
        self._products: np.ndarray = np.zeros(())

    def add(self, batch: np.ndarray) -> None:
        rows = self._rows(batch).astype(float)
        self._count += rows.shape[1]
        self._sum = self._sum + rows.sum(1)
        if rows.shape[2] <= _MOST_FOR_COVARIANCE:
            self._products = self._products + rows.mT @ rows

    def _rows(self, batch: np.ndarray) -> np.ndarray:
        """[group, place, input]"""
        node = self._node
        x, weights, _ = node.inputs
        if node.op == "dense":
            return batch.reshape(1, -1, x.shape[-1])
        images = batch.reshape(-1, *x.shape[1:])
        windows = geometry.windows(images, weights.shape[1:3], node["stride"], node["padding"], node["dilation"])
        depth = math.prod(weights.shape[3:])
        grouped = windows.reshape(-1, x.shape[3] // depth, depth, math.prod(weights.shape[1:3]))
        return grouped.transpose(1, 0, 3, 2).reshape(grouped.shape[1], len(grouped), -1)

    def mean_of(self, weights: np.ndarray) -> np.ndarray:
        """Each channel's mean sum, with these weights."""
        mean = self._sum / self._count
        return np.einsum("gci,gi->gc", weights.reshape(len(mean), -1, mean.shape[1]), mean).ravel()

    def round(self, weights: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Round one input's weights at a time, and let the later inputs that vary with it make up for the error.

        This is the method of GPTQ (Frantar and others, 2022).
        """
        if not self._products.ndim:
            return _to_grid(weights, steps[:, None])
        mean = self._sum / self._count
        groups, size = mean.shape
        covariance = self._products / self._count - mean[:, :, None] * mean[:, None, :]
        variance = np.trace(covariance, axis1=1, axis2=2) / size + 1e-9 * np.square(mean).mean(1) + 1e-30
        damping = variance * max(0.01, 0.1 * size / self._count)  # Few samples say little about a covariance.
        spread = np.linalg.cholesky(np.linalg.inv(covariance + damping[:, None, None] * np.eye(size)))
        columns, steps = weights.reshape(groups, -1, size).transpose(0, 2, 1), steps.reshape(groups, -1)
        rounded, errors = np.empty(columns.shape), np.empty(columns.shape)
        for i in range(size):
            target = columns[:, i] - (spread[:, i, None, :i] @ errors[:, :i])[:, 0]
            rounded[:, i] = _to_grid(target, steps)
            errors[:, i] = (target - rounded[:, i]) / spread[:, i, i, None]
        return rounded.transpose(0, 2, 1).reshape(weights.shape)


def _gather(graph: Graph, samples: list[np.ndarray], layers: dict[Node, _Inputs]) -> None:
    readers: dict[Value, list[_Inputs]] = {}
    for node, inputs in layers.items():
        readers.setdefault(node.inputs[0], []).append(inputs)

    def see(value: Value, real: np.ndarray) -> None:
        for inputs in readers[value]:
            inputs.add(real)

    if readers:
        probes.run(graph, probes.some(graph, samples, _SAMPLES_FOR_COVARIANCE), readers, see)
