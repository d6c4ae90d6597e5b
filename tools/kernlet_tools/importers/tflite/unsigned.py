"""TensorFlow 1's quantisation: uint8 tensors throughout, and weights with a zero point. kernlet computes it in int8."""

from collections.abc import Container

import numpy as np

from kernlet_tools.errors import KernletError
from kernlet_tools.graph import INDEX, Graph, Type, Value, constant
from kernlet_tools.importers.tflite.file import Subgraph, Tensor


def make_signed(subgraphs: list[Subgraph], harmless: Container[str]) -> None:
    """If any but the harmless operators reads uint8 data, every uint8 tensor becomes the int8 one of equal meaning."""
    read = [
        subgraph.tensors[index]
        for subgraph in subgraphs
        for operator in subgraph.operators
        for index in operator.inputs
        if index >= 0 and operator.kind not in harmless
    ]
    if any(_is_unsigned(tensor) and tensor.data is None for tensor in read):
        for tensor in (tensor for subgraph in subgraphs for tensor in subgraph.tensors if _is_unsigned(tensor)):
            tensor.dtype, tensor.zero_points = "int8", tuple(each - 128 for each in tensor.zero_points or (0,))
            tensor.data = None if tensor.data is None else (tensor.data ^ 128).view(np.int8)


def _is_unsigned(tensor: Tensor) -> bool:
    return tensor.dtype == "uint8" and bool(tensor.scales)


def centred(weights: Value) -> Value:
    """Less their zero point, which may leave nine bits. They are then int16."""
    steps = np.asarray(weights.data, np.int16) - weights.type.zero_point
    fits = -128 <= steps.min() and steps.max() <= 127
    return constant(steps, Type("int8" if fits else "int16", weights.type.scale), weights.name)


def narrowed(graph: Graph, x: Value, weights: Value, name: str) -> tuple[Value, Value]:
    """An input and int8 weights that give the same sums: a channel whose weights overflow comes again, for the rest."""
    if weights.type.dtype != "int16" or x.type.dtype != "int8":
        return x, weights
    if weights.shape[-1] != x.shape[-1] or np.abs(weights.data).max() > 255:  # type: ignore[arg-type]
        raise KernletError("weights of more than 8 bits: quantise the model to int8")
    rest, parts = np.asarray(weights.data), []
    channels, again = np.arange(x.shape[-1]), []
    while channels.size:
        parts.append(rest.clip(-128, 127))
        rest = rest - parts[-1]
        left = rest.reshape(-1, channels.size).any(0)
        rest, channels = rest[..., left], channels[left]
        again += channels.tolist()
    filler = -len(again) % 4 if x.shape[-1] % 4 == 0 else 0  # Kernels are fastest on whole words.
    parts.append(np.zeros((*weights.shape[:-1], filler)))
    axis = len(x.shape) - 1
    repeated = graph.add("gather", x, constant(again + [0] * filler, INDEX), name=name, axis=axis)
    wider = graph.add("concatenate", x, repeated, name=name, axis=axis)
    return wider, constant(np.concatenate(parts, -1), Type("int8", weights.type.scale), weights.name)
