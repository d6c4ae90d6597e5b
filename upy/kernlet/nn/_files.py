"""A network as a .klm: the steps that predict() runs, and a `netw` chunk. See docs/learner-format.md."""

from micropython import const

import kernlet._saving as _saving
from kernlet._format import chunks as read_chunks
from kernlet.nn import Network, _weights
from kernlet.nn._passes import Plan
from kernlet.nn._schedule import Buffer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, BinaryIO

    from kernlet._writer import Chunk

# Rough cycles on an RP2040, for a step's cost.
_MAC_CYCLES = const(100)
_ELEMENT_CYCLES = const(400)
_LAYOUTS = ("NC", "NCL", "NCHW")


def save(net: Network, path: str, labels: "list[str] | None") -> None:
    _check_labels(net, labels)
    net.labels = labels
    _saving.save(path, _chunks(net))


def _check_labels(net: Network, labels: "list[str] | None") -> None:
    classes = net.output_shape[-1] if len(net.output_shape) == 2 else 0
    if labels is not None:
        if not isinstance(labels, (list, tuple)) or not all(isinstance(label, str) for label in labels):
            raise TypeError("labels must be a list of strings")
        if len(labels) != classes + (classes == 1):
            raise ValueError("%d labels do not fit an output of %s" % (len(labels), net.output_shape))


def _chunks(net: Network) -> "Iterator[Chunk]":
    plan = Plan(net)
    forward, output = plan.forward, plan.output
    if output is forward.input:
        output = Buffer(output.shape, None, output)
    numbers: dict[Buffer, int] = {}
    tensors: list[Buffer] = []
    arena = forward.arena
    operands = [buffers[:2] if step.channels else buffers for step, buffers, _ in forward.entries]
    for group in [(forward.input,)] + operands + [(output,)]:
        for used in group:
            for buffer in used.root, used:
                if buffer not in numbers:
                    numbers[buffer] = len(tensors)
                    tensors.append(buffer)
                    if buffer.data is not None:
                        buffer.offset = arena
                        arena += 4 * buffer.size
    fields: dict[str, Any] = {"arena": arena, "inputs": [0], "outputs": [numbers[output]]}
    if net.labels:
        fields["labels"] = net.labels
    yield b"PLAN", fields, ()
    for buffer in tensors:
        fields = {"dtype": "float32", "shape": buffer.shape, "offset": buffer.root.offset}
        if buffer.root is not buffer:
            fields["view_of"] = numbers[buffer.root]
        if buffer in (forward.input, output):
            fields["name"] = net._nodes[-1].name if buffer is output else "x"
            fields["layout"] = _LAYOUTS[len(buffer.shape) - 2]
        yield b"TENS", fields, () if buffer.data is None else (buffer.data,)
    for index, (step, buffers, name) in enumerate(forward.entries):
        fields = {"op": step.operator, "params": list(step.params), "rows": step.rows, "name": name}
        for place, buffer in enumerate(operands[index]):
            fields[("out", "a", "b")[place]] = numbers[buffer]
        macs = step.channels and buffers[0].size * (step.record // 4 - 1)
        fields["cost"] = _MAC_CYCLES * macs + _ELEMENT_CYCLES * max(buffers[0].size, 0 if macs else buffers[1].size)
        if macs:
            fields.update(channels=step.channels, record=step.record, macs=macs)
        yield b"STEP", fields, (buffers[2].data,) if macs else ()
    fields = {"text": net._text, "input_shape": net.input_shape[1:], "output_shape": net.output_shape[1:]}
    fields["frozen"] = [node.name for node in net._nodes if node.frozen]
    yield b"netw", fields, _normalisers(net)


def _normalisers(net: Network) -> "list[memoryview]":
    return [view for node in net._nodes if node.statistics for view in (node.weights, node.statistics)]


def load(path: str, seed: int) -> Network:
    return _saving.load(path, _read, seed)


def _read(file: "BinaryIO", seed: int) -> Network:
    records: dict[str, list[tuple[int, int]]] = {}
    net = labels = None
    for tag, fields, position, size in read_chunks(file):
        if tag == b"PLAN":
            labels = fields.get("labels")
        elif tag == b"STEP" and size and fields["op"].endswith("_f32") and "packing" not in fields:
            records.setdefault(fields.get("name"), []).append((position, size))
        elif tag == b"netw":
            net = Network(fields["text"], ["B"] + fields["input_shape"], ["B"] + fields["output_shape"], seed)
            _check_labels(net, labels)
            net.labels = labels
            for name in fields["frozen"]:
                net.freeze(name)
            views = _normalisers(net)
            _require(sum(len(view) for view in views) == size)
            for view in views:
                file.readinto(view)  # type: ignore[attr-defined]
    if not net:
        raise ValueError("only a file from Network.save() can be trained further: kernlet.load() runs any model")
    for node in net._nodes:
        if node.weights and not node.statistics:
            start = 0
            for position, size in records.get(node.name, ()):
                file.seek(position)
                file.readinto(node.weights[start : start + size])  # type: ignore[attr-defined]
                start += size
            _require(start == len(node.weights))
    _weights.fold(net._nodes)
    return net


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError("the file is damaged: its weights do not fit its network")
