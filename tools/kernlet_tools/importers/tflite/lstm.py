"""UNIDIRECTIONAL_SEQUENCE_LSTM, as a loop over its time steps. Its state lasts from run to run."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kernlet_tools.errors import KernletError
from kernlet_tools.graph import FLOAT, Value, constant, variable
from kernlet_tools.importers import compose
from kernlet_tools.importers.tflite import layers
from kernlet_tools.importers.tflite.integer_lstm import IntegerCell
from kernlet_tools.importers.tflite.moves import along
from kernlet_tools.importers.tflite.scope import Call, Rule

# From one time step's input, the hidden state and the cell state, to the next two states
Cell = Callable[[Value, Value, Value], tuple[Value, Value]]

# Positions among the operator's inputs. The gates are input, forget, candidate and output.
INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES = range(1, 5), range(5, 9), range(12, 16)
_HIDDEN, _CELL = 18, 19
_EXTRAS = {"peephole connections": range(9, 12), "a projection": range(16, 18), "layer normalisation": range(20, 24)}


def _lstm(call: Call) -> Value:
    for extra, positions in _EXTRAS.items():
        if any(call.optional(position) for position in positions):
            raise KernletError(extra)
    if not call.optional(INPUT_WEIGHTS[0]):
        raise KernletError("a coupled input and forget gate")
    call.option("proj_clip")  # There is no projection to clip.
    x, axis = call[0], 0 if call.option("time_major") else 1
    states, times = (call[_HIDDEN], call[_CELL]), x.shape[axis]
    if any(state.initial is None for state in states):
        raise KernletError("a state that is not a variable")
    cell = _float_cell(call) if x.type == FLOAT else IntegerCell(call, INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES)
    results, each = variable((*x.shape[:2], states[0].shape[-1]), call.type), {"axis": axis, "indices": range(times)}
    if call.importer.looping:
        raise KernletError("a fused LSTM inside a loop")
    with call.graph.loop(times) as turn:
        new = cell(call.step("take", x, turn, **each), *(call.step("read", state) for state in states))
        for state, value in zip(states, new, strict=True):
            call.step("assign", state, value)
        call.step("put", results, new[0], turn, **each)
    return call.step("read", results)


def _float_cell(call: Call) -> Cell:
    def stacked(positions: range) -> Value:
        parts = [layers.weights(call, position) for position in positions]
        return replace(call.step("concatenate", *parts, axis=0), packing="int8" if parts[0].packing == "int8" else None)

    def activated(x: Value) -> Value:
        name = layers.activation(call)
        return call.step("tanh", x) if name == "TANH" else call.step("clamp", x, clamp=layers.clamp(call))

    def sums(x: Value, hidden: Value) -> Value:
        if not from_input.packing:
            both = call.step("concatenate", from_input, from_state, axis=1)
            return call.step("dense", call.step("concatenate", x, hidden, axis=1), both, bias)
        # Packed weights have one scale for each row, and so cannot be joined.
        remembered = call.step("dense", hidden, from_state, constant(np.zeros(bias.shape), FLOAT))
        return call.step("add", call.step("dense", x, from_input, bias), remembered)

    from_input, from_state, bias = map(stacked, (INPUT_WEIGHTS, RECURRENT_WEIGHTS, BIASES))
    limit = call.option("cell_clip") or float("inf")

    def cell(x: Value, hidden: Value, memory: Value) -> tuple[Value, Value]:
        gates = sums(x, hidden)
        units = hidden.shape[1]
        enter, keep, candidate, leave = (along(call, gates, 1, range(i * units, (i + 1) * units)) for i in range(4))
        enter, keep, leave = (call.step("logistic", gate) for gate in (enter, keep, leave))
        opened = enter, keep, activated(candidate), leave
        hidden, memory = compose.lstm_update(call.step, opened, memory, activated, clamp=(-limit, limit))
        return hidden, memory

    return cell


RULES: dict[str, Rule] = {"UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm}
