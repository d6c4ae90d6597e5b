"""ONNX's LSTM, GRU and RNN, as loops."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kernlet_tools.graph import FLOAT, Value, constant, variable
from kernlet_tools.importers import compose
from kernlet_tools.importers.onnx.tensors import OPERATORS, Builder, Tensor, require
from kernlet_tools.operations import NO_CLAMP

_ACTIVATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "sigmoid": ("logistic", {}),
    "tanh": ("tanh", {}),
    "relu": ("clamp", {"clamp": (0.0, math.inf)}),
    "hardsigmoid": ("hard_sigmoid", {"alpha": 0.2, "beta": 0.5}),
}


@dataclass
class _Cell:
    """One direction's weights, each [gate, unit, ...]. Its methods turn an input and the states into new states."""

    b: Builder
    weights: np.ndarray
    recurrent: np.ndarray
    bias: np.ndarray
    recurrent_bias: np.ndarray
    activations: list[str]
    clamp: tuple[float, float]
    linear_before_reset: bool

    def _dense(self, x: Value, weights: np.ndarray, bias: np.ndarray) -> Value:
        return self.b.add("dense", x, constant(weights.reshape(-1, x.shape[-1])), constant(bias.reshape(-1)))

    def _sum(self, x: Value, hidden: Value, gates: slice) -> Value:
        from_input = self._dense(x, self.weights[gates], self.bias[gates])
        from_state = self._dense(hidden, self.recurrent[gates], self.recurrent_bias[gates])
        return self.b.add("add", from_input, from_state, clamp=self.clamp)

    def _activate(self, which: int, x: Value) -> Value:
        op, attributes = _ACTIVATIONS[self.activations[which].lower()]
        return self.b.add(op, x, **attributes)

    def _split(self, gates: Value) -> list[Value]:
        batch, width = gates.shape
        units = self.weights.shape[1]
        return [self.b.add("slice", gates, ranges=(range(batch), range(i, i + units))) for i in range(0, width, units)]

    def rnn(self, x: Value, hidden: Value) -> list[Value]:
        return [self._activate(0, self._sum(x, hidden, slice(1)))]

    def lstm(self, x: Value, hidden: Value, cell: Value) -> list[Value]:
        enter, leave, keep = self._split(self._activate(0, self._sum(x, hidden, slice(3))))
        candidate = self._activate(1, self._sum(x, hidden, slice(3, 4)))
        return compose.lstm_update(self.b.add, (enter, keep, candidate, leave), cell, partial(self._activate, 2))

    def gru(self, x: Value, hidden: Value) -> list[Value]:
        add = self.b.add
        keep, reset = self._split(self._activate(0, self._sum(x, hidden, slice(2))))
        if self.linear_before_reset:
            remembered = add("multiply", reset, self._dense(hidden, self.recurrent[2], self.recurrent_bias[2]))
            total = add("add", self._dense(x, self.weights[2], self.bias[2]), remembered, clamp=self.clamp)
        else:
            total = self._sum(x, add("multiply", reset, hidden), slice(2, 3))
        candidate = self._activate(1, total)
        return [add("add", candidate, add("multiply", keep, add("subtract", hidden, candidate)))]


def _scan(b: Builder, step: Callable[..., list[Value]], x: Value, first: list[Value], turns: range) -> list[Value]:
    """The hidden state at every time, then each state's last value. x is [time, batch, feature]."""
    states = [variable(value.shape, FLOAT) for value in first]
    sequence = variable((len(turns), *first[0].shape), FLOAT)
    for state, value in zip(states, first, strict=True):
        b.add("assign", state, value)
    with b.graph.loop(len(turns)) as turn:
        results = step(b.add("take", x, turn, axis=0, indices=turns), *[b.add("read", state) for state in states])
        for state, value in zip(states, results, strict=True):
            b.add("assign", state, value)
        b.add("put", sequence, results[0], turn, axis=0, indices=turns)
    return [b.add("read", each) for each in (sequence, *states)]


def _recurrent(
    step: Callable[..., list[Value]],
    default_activations: list[str],
    b: Builder,
    x: Tensor,
    weights: Tensor,
    recurrent: Tensor,
    bias: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    hidden_size: int | None = None,
    activations: list[str] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    input_forget: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> list[Tensor]:
    def time_first(tensor: Tensor) -> Tensor:
        return tensor.transposed((1, 0, 2)) if layout else tensor

    x = time_first(x)
    times, batch, _ = x.shape
    steps = {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]}[direction]
    count, rows, units = recurrent.shape
    names = activations or default_activations * count
    if (count, units, rows) != (len(steps), hidden_size or units, units * _GATES[step]):
        raise ValueError(f"its weights of shape {list(recurrent.shape)} do not suit its attributes")
    require(all(name.lower() in _ACTIVATIONS for name in names), f"activations={names}", "use Sigmoid, Tanh or Relu")
    require(peepholes is None or not peepholes.data.any(), "peepholes", "use a plain LSTM")
    require(not input_forget, "input_forget=1", "use a plain LSTM")
    require(
        sequence_lens is None or np.all(sequence_lens.data == times), "sequence_lens", "pad sequences to one length"
    )
    biases = (np.zeros(count * 2 * rows, np.float32) if bias is None else bias.data).reshape(count, 2, -1, units)
    zeros = Tensor.of(np.zeros((count, batch, units)))
    initial = [time_first(each) if each else zeros for each in (initial_h, initial_c)[: 1 + (step is _Cell.lstm)]]
    clamp = NO_CLAMP if clip is None else (-clip, clip)
    results = []
    for index, stride in enumerate(steps):
        matrices = [each.data[index].reshape(_GATES[step], units, -1) for each in (weights, recurrent)]
        own_names = names[index * len(default_activations) :]
        cell = _Cell(
            b, matrices[0], matrices[1], biases[index, 0], biases[index, 1], own_names, clamp, bool(linear_before_reset)
        )
        first = [b.arrange(b.slice(each, {0: range(index, index + 1)}), range(3), (batch, units)) for each in initial]
        results.append(_scan(b, partial(step, cell), b.arrange(x, range(3)), first, range(times)[::stride]))
    sequences, *states = zip(*results, strict=True)
    sequence = b.concatenate([b.reshape(Tensor.plain(each), (times, 1, batch, units)) for each in sequences], 1)
    last = [b.concatenate([b.reshape(Tensor.plain(each), (1, batch, units)) for each in state], 0) for state in states]
    return [sequence.transposed((2, 0, 1, 3)) if layout else sequence, *map(time_first, last)]


_GATES: dict[Callable[..., list[Value]], int] = {_Cell.rnn: 1, _Cell.gru: 3, _Cell.lstm: 4}

OPERATORS.update(
    RNN=partial(_recurrent, _Cell.rnn, ["Tanh"]),
    GRU=partial(_recurrent, _Cell.gru, ["Sigmoid", "Tanh"]),
    LSTM=partial(_recurrent, _Cell.lstm, ["Sigmoid", "Tanh", "Tanh"]),
)
