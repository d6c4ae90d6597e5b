"""The training loop, and the memory that it takes."""

import gc
from array import array

from micropython import const

from kernlet import _use
from kernlet.nn import _data, _weights
from kernlet.nn._nodes import product
from kernlet.nn._optimizers import Optimizer, pieces

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from kernlet._types import Values
    from kernlet.nn import Network
    from kernlet.nn._losses import Loss
    from kernlet.nn._nodes import Node
    from kernlet.nn._passes import Pass, Plan

_GROUP_BYTES = const(12288)  # a batch whose tensors would take more goes through in smaller groups
# Bytes of heap for the code that plans (it leaves only small gaps), for a layer's optimiser, and for the rest.
_PLANNER_BYTES = const(16384)
_LAYER_BYTES = const(512)
_OTHER_BYTES = const(6144)


def _check_count(name: str, value: object) -> None:
    if type(value) is not int or value < 1:
        raise ValueError("%s must be a whole number from 1, not %r" % (name, value))


def _mean_loss(one: "Pass", data: "_data.Data") -> float:
    return sum(_data.run(one, data, (index,))[0] for index in range(data[0].count)) / data[0].count


def evaluate(net: "Network", x: "Values", y: "Values", name: "str | None") -> float:
    loss, passes = _use("nn._losses").Loss(name, net._nodes), _use("nn._passes")
    return _mean_loss(passes.bind([passes.Plan(net, loss)])[0], _data.pair(x, y, net, loss.name))


class Trainer:
    """One call of fit(). Only prepare() and measure() use the modules that plan."""

    def __init__(self, net: "Network", optimizer: Optimizer, batch_size: int, validates: bool) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError("optimizer must be nn.SGD(...) or nn.Adam(...), not %r" % (optimizer,))
        _check_count("batch_size", batch_size)
        self._net, self._optimizer, self._batch, self._validates = net, optimizer, batch_size, bool(validates)
        self._nodes = [node for node in net._nodes if node.weights and not node.frozen]
        if not any(node.parameter_count for node in self._nodes):
            raise ValueError("nothing can learn: the network has no parameters, or all are frozen")
        self._needed = 0

    def measure(self, samples: int, loss: "str | None") -> int:
        _check_count("samples", samples)
        # The weights stand in for their gradients, which are as large.
        self._plan(
            samples, _use("nn._losses").Loss(loss, self._net._nodes), {node: node.weights for node in self._nodes}
        )
        return self._needed

    def prepare(self, x: "Values", y: "Values", name: "str | None", validation: "Any") -> None:
        if self._validates and not (isinstance(validation, (tuple, list)) and len(validation) == 2):
            raise TypeError("validation must be a pair (x, y)")
        loss = _use("nn._losses").Loss(name, self._net._nodes)
        self._data = _data.pair(x, y, self._net, loss.name)
        self._held_out = validation and _data.pair(validation[0], validation[1], self._net, loss.name)
        samples = self._data[0].count
        try:
            self._gradients: dict[Node, Any] = {node: memoryview(bytearray(len(node.weights))) for node in self._nodes}
            plans = self._plan(samples, loss, self._gradients)
            self._passes = dict(zip(plans, _use("nn._passes").bind(list(plans.values()))))  # noqa: B905
        except MemoryError:
            self._gradients = {}
            raise self._no_room(self._needed or self.measure(samples, name)) from None

    def release(self) -> None:
        """A board's collector takes stale words for pointers, and one to the trainer would keep all of this."""
        for name in "_gradients", "_passes", "_data", "_held_out", "_optimizer", "_order":
            setattr(self, name, None)

    def _no_room(self, needed: int) -> MemoryError:
        self.release()
        gc.collect()
        return MemoryError(
            "training needs about %d bytes of RAM and %d are free, perhaps in small pieces: freeze layers, use SGD, or "
            "make the network or the data smaller" % (needed, gc.mem_free() if hasattr(gc, "mem_free") else 0)
        )

    def _plan(self, samples: int, loss: "Loss", gradients: "dict[Node, memoryview]") -> "dict[int, Plan]":
        """A plan for each size of group, and at 0 one for validation."""
        net, passes = self._net, _use("nn._passes")
        self._batch = self._group = batch = min(self._batch, samples)
        self._used = samples
        if not any(node.statistics for node in self._nodes):
            values = [net._source] + [value for node in net._nodes for value in node.outputs]
            most = max(1, _GROUP_BYTES // (8 * sum(product(value.shape) for value in values)))
            self._group = -(-batch // -(-batch // most))
        elif samples % batch == 1:
            self._used -= 1  # one sample has no statistics
        sizes = {self._group, batch % self._group, self._used % batch % self._group}
        plans = {size: passes.Plan(net, loss, size, gradients) for size in sizes if size}
        if self._validates:
            plans[0] = passes.Plan(net, loss)
        planning, bound = passes.bytes_of(list(plans.values()))
        later = 4 * samples  # what fit() takes, once the plans are gone
        for node in self._nodes:
            copies = self._validates + (0 if node in self._optimizer._layers else self._optimizer._moments)
            later += _LAYER_BYTES + (9 * copies + 1) * len(node.weights) // 8 + len(node.statistics or b"")
        first = _OTHER_BYTES + samples + bound + sum(len(node.weights) for node in self._nodes)
        self._needed = first + _PLANNER_BYTES + max(later, planning)
        return plans

    def fit(
        self, epochs: int, shuffle: bool, patience: "int | None", callback: "Callable[[int, float], object] | None"
    ) -> "list[float]":
        _check_count("epochs", epochs)
        if patience is not None:
            _check_count("patience", patience)
        if callback is not None and not callable(callback):
            raise TypeError("callback must be a function of the epoch and its loss")
        copies = self._take_memory(bool(self._held_out and patience))
        losses = array("d")  # In a list, each float would stay where its epoch's garbage ended, and split the heap.
        self._net.validation_losses = []
        validation = self._net.validation_losses
        watched = validation if self._held_out else losses
        best = 0
        for epoch in range(epochs):
            if shuffle:
                self._shuffle()
            try:
                losses.append(self._epoch())
            finally:
                _weights.fold(self._nodes)
            if self._held_out:
                watched.append(_mean_loss(self._passes[0], self._held_out))
            if epoch == 0 or watched[epoch] < watched[best]:
                best = epoch
                for live, kept in copies:
                    kept[:] = live
            if callback and callback(epoch, losses[epoch]) is True or patience and epoch - best >= patience:
                break
        for live, kept in copies:
            live[:] = kept
        _weights.fold(self._nodes)
        gc.collect()
        for epoch, loss in enumerate(validation):
            validation[epoch] = loss * 1.0  # a new float, which goes beside the others
        return list(losses)

    def _take_memory(self, restores: bool) -> "list[tuple[memoryview | bytearray, bytearray]]":
        """Returns each buffer that early stopping restores, with room for its best values."""
        known = list(self._optimizer._layers)
        try:
            for node in self._nodes:
                self._optimizer._add(node)
                self._gradients[node] = pieces(self._gradients[node])
            self._order = array("I", range(self._data[0].count))
            kept = [view for node in self._nodes for view in (node.weights, node.statistics) if view and restores]
            return [(piece, bytearray(len(piece))) for view in kept for piece in pieces(view)]
        except MemoryError:
            self._optimizer._layers = {node: self._optimizer._layers[node] for node in known}
            raise self._no_room(self._needed) from None

    def _shuffle(self) -> None:
        order, state = self._order, self._net._shuffler
        for index in range(len(order)):  # from the same order each time, so that one fit() equals several shorter ones
            state = (state * 1664525 + 1013904223) & 0xFFFFFFFF
            other = state * (index + 1) >> 32
            order[index] = order[other]
            order[other] = index
        self._net._shuffler = state

    def _epoch(self) -> float:
        order, optimizer, total = memoryview(self._order), self._optimizer, 0.0
        for start in range(0, self._used, self._batch):
            end = min(start + self._batch, self._used)
            for first in range(start, end, self._group):
                indices = order[first : min(first + self._group, end)]
                total += _data.run(self._passes[len(indices)], self._data, indices)[0]
            if total - total:
                raise ValueError("the loss is no longer finite: start again with a lower lr, or scale x to about ±1")
            for node, gradient in self._gradients.items():
                optimizer._step(node, gradient, end - start)
        return total / self._used
