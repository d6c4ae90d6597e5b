"""Removes the channels of int8 layers that provably make no difference. Outputs stay the same, bit for bit.

Training often leaves channels that are constant for every input, or that the next layer weighs with zeros alone.
"""

import math
from dataclasses import replace

import numpy as np
from kernlet._operators.int8 import multiplier
from kernlet_sim.oracles.fixed_point import rescale

from kernlet_tools.graph import Graph, Node, Value
from kernlet_tools.operations import NO_PADDING, Trait, has

_TOGETHER = 4  # Kernels are fastest on a multiple of this many channels.
_ANY = np.array([[-128], [127]])

Bounds = dict[Value, np.ndarray]  # The least and the greatest element of each channel


def drop_dead_channels(graph: Graph) -> None:
    users, bounds = graph.users(), _bounds(graph)
    for node in reversed(graph.nodes):
        if _mixes(node) and (followers := _followers(node, users)):
            _narrow(node, *followers, bounds)


def _is_layer(node: Node) -> bool:
    if not has(node, Trait.WEIGHTED):
        return False
    x, weights, bias = node.inputs
    dtypes = [value.type.dtype for value in (x, weights, node.output, bias)]
    usable = all(value.type.scale for value in (x, weights, node.output)) and not weights.type.zero_point
    return dtypes == ["int8"] * 3 + ["int32"] and usable and weights.data is not None and bias.data is not None


def _mixes(node: Node) -> bool:
    """Every output channel reads every input channel."""
    return _is_layer(node) and node.op != "depthwise" and node.inputs[0].shape[-1] == node.inputs[1].shape[-1]


def _keeps_apart(node: Node) -> bool:
    """Each output channel reads the same input channel alone."""
    if not (node.inputs and node.output.shape) or node.inputs[0].shape[-1:] != node.output.shape[-1:]:
        return False
    if node.op == "depthwise":
        return _is_layer(node)
    return has(node, Trait.KEEPS_CHANNELS) and len(node.inputs[0].shape) - 1 not in node.attributes.get("axes", ())


def _rows(node: Node) -> np.ndarray:
    """The weights, as [output channel, place in the window, input channel]."""
    weights = np.asarray(node.inputs[1].data, np.int64)
    return weights.reshape(len(weights), -1, 1 if node.op == "depthwise" else weights.shape[-1])


def _seen(node: Node, bounds: Bounds) -> np.ndarray:
    """The bounds of what a layer multiplies: its input less the zero point, and its padding."""
    x = node.inputs[0]
    low, high = np.broadcast_to(bounds.get(x, _ANY), (2, x.shape[-1])) - x.type.zero_point
    padded = node.attributes.get("padding", NO_PADDING) != NO_PADDING
    return np.array([np.minimum(low, 0), np.maximum(high, 0)] if padded else [low, high])


def _bounds(graph: Graph) -> Bounds:
    bounds: Bounds = {}
    for node in graph.nodes:
        out = node.output
        if _mixes(node) or (node.op == "depthwise" and _keeps_apart(node)):
            found = _layer_bounds(node, _seen(node, bounds))
        elif _keeps_apart(node) and not has(node, Trait.REDUCES) and node.inputs[0].type == out.type:
            found = bounds.get(node.inputs[0])
        else:
            continue
        if found is not None:
            bounds[out] = np.clip(found, *out.type.elements(np.array(node.attributes.get("clamp", (-np.inf, np.inf)))))
    return bounds


def _layer_bounds(node: Node, seen: np.ndarray) -> np.ndarray | None:
    (x, weights, bias), out, rows = node.inputs, node.output.type, _rows(node)
    seen = seen[:, :, None] if node.op == "depthwise" else seen[:, None, :]
    sums = (rows.clip(min=0).sum(1) * seen + rows.clip(max=0).sum(1) * seen[::-1]).sum(2) + bias.data
    scales = np.broadcast_to(weights.type.scale, len(rows))
    fractions, shifts = np.array([multiplier(x.type.scale, scale, out.scale) for scale in scales]).T
    if (np.abs(sums) * 2.0 ** shifts.clip(min=0) >= 1 << 31).any():  # Rescaling is monotonic until it overflows.
        return None
    return rescale(sums, fractions, shifts) + out.zero_point


def _followers(layer: Node, users: dict[Value, list[Node | None]]) -> tuple[list[Node], list[Node]] | None:
    """The nodes that carry the layer's channels along, and the layers that mix them, if nothing else sees them."""
    carriers = [layer]
    readers: list[Node] = []
    for carrier in carriers:
        for user in users[carrier.output]:
            if user is None or not (_mixes(user) or _keeps_apart(user)):
                return None
            (readers if _mixes(user) else carriers).append(user)
    return carriers, readers


def _narrow(layer: Node, carriers: list[Node], readers: list[Node], bounds: Bounds) -> None:
    needed = np.zeros(layer.output.shape[-1], bool)
    for reader in readers:
        low, high = _seen(reader, bounds)
        needed |= (low != high) & _rows(reader).any((0, 1))
    needed[np.flatnonzero(~needed)[: -needed.sum() % _TOGETHER if needed.any() else 1]] = True
    if needed.all():
        return
    for reader in readers:
        _remember_macs(reader)
        _, weights, bias = reader.inputs
        constant_part = _rows(reader)[:, :, ~needed].sum(1) @ _seen(reader, bounds)[0, ~needed]
        reader.inputs[1] = _with(weights, np.asarray(weights.data)[..., needed])
        reader.inputs[2] = _with(bias, bias.data + constant_part)
    for carrier in carriers:
        if _is_layer(carrier):
            _remember_macs(carrier)
            carrier.inputs[1:] = [_some(value, needed) for value in carrier.inputs[1:]]
        carrier.output.shape = (*carrier.output.shape[:-1], int(needed.sum()))
        if carrier.op == "reshape":
            carrier.attributes = {"shape": carrier.output.shape}


def _remember_macs(layer: Node) -> None:
    if layer.macs is None:
        layer.macs = layer.output.size * math.prod(layer.inputs[1].shape[1:])


def _with(value: Value, data: np.ndarray) -> Value:
    return replace(value, shape=data.shape, data=data.astype(value.type.dtype))


def _some(value: Value, channels: np.ndarray) -> Value:
    value = _with(value, np.asarray(value.data)[channels])
    if isinstance(value.type.scale, tuple):
        value.type = replace(value.type, scale=tuple(np.array(value.type.scale)[channels].tolist()))
    return value
