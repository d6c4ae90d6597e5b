"""TensorFlow Lite graphs with loops and state."""

import numpy as np

from tests.support.tflite_writer import Model

RANDOM = np.random.default_rng(0)
UNITS = 3
WEIGHTS, RECURRENT = RANDOM.uniform(-1, 1, (2, UNITS, UNITS)).astype(np.float32)


def like(subgraph, tensors):
    return [subgraph.input(tensor.shape, tensor.dtype) for tensor in tensors]


def add_while(model, values, times, step):
    """`step(body, turn, *others)` gives the other values' successors. The first value counts the turns."""
    values = [model.constant(0), *values]
    condition, body = model.subgraph(), model.subgraph()
    condition.outputs = [condition.op("LESS", [like(condition, values)[0], times], dtype="bool")]
    turn, *others = like(body, values)
    body.outputs = [body.op("ADD", [turn, 1]), *step(body, turn, *others)]
    results = [model.tensor(value.shape, value.dtype) for value in values]
    return model.add("WHILE", values, results, cond_subgraph_index=condition.index, body_subgraph_index=body.index)[1:]


def position(body, index):
    return body.op("PACK", [index, 0, 0], (3,), values_count=3)


def store_by_slices(body, rows, row, index):
    """How the converter writes an assignment to a row of a list."""
    before = body.op("SLICE", [rows, [0, 0, 0], body.op("PACK", [index, -1, -1], (3,), values_count=3)])
    after = body.op("SLICE", [rows, position(body, body.op("ADD", [index, 1])), [-1, -1, -1]])
    return body.op("CONCATENATION", [before, row, after], rows.shape, axis=0)


def store_by_update(body, rows, row, index):
    return body.op("DYNAMIC_UPDATE_SLICE", [rows, row, position(body, index)])


def fetch_by_gather(body, rows, index):
    return body.op("GATHER", [rows, index], (1, UNITS))


def fetch_by_slice(body, rows, index):
    row = body.op("SLICE", [rows, position(body, index), [1, -1, -1]], (1, 1, UNITS))
    return body.op("RESHAPE", [row, [1, UNITS]], (1, UNITS))


def add_rnn(model, x, order, fetch=fetch_by_gather, store=store_by_slices, rows=None):
    def step(body, turn, state, rows, source):
        index = body.op("GATHER", [order, turn], (), dtype="int32")
        new = body.op("FULLY_CONNECTED", [fetch(body, source, index), WEIGHTS, None])
        state = body.op("TANH", [body.op("ADD", [new, body.op("FULLY_CONNECTED", [state, RECURRENT, None])])])
        return state, store(body, rows, body.op("EXPAND_DIMS", [state, 0], (1, 1, UNITS)), index), source

    zeros = [model.constant(np.zeros(shape, np.float32)) for shape in ((1, UNITS), x.shape)]
    return add_while(model, [zeros[0], rows or zeros[1], x], len(order), step)[:2]


def rnn(x, order):
    state, rows = np.zeros((1, UNITS)), np.zeros(x.shape)
    for index in order:
        rows[index] = state = np.tanh(x[index] @ WEIGHTS.T + state @ RECURRENT.T)
    return state, rows


def fused_lstm(batch, time_major, peephole=False, **options):
    model, shape = Model(), (4, batch) if time_major else (batch, 4)
    sizes = [(UNITS, 2)] * 4 + [(UNITS, UNITS)] * 4 + [(UNITS,)] * 4
    weights = [RANDOM.uniform(-1, 1, size).astype(np.float32) for size in sizes]
    states = [model.tensor((batch, UNITS), "float32", variable=True) for _ in "hc"]
    peepholes = weights[8:11] if peephole else [None] * 3
    inputs = [model.input((*shape, 2)), *weights[:8], *peepholes, *weights[8:], None, None, *states, *[None] * 4]
    options |= {"time_major": time_major, "fused_activation_function": "TANH"}
    return model, model.to_bytes(model.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, (*shape, UNITS), **options))


def delay_line():
    """Gives the last three inputs, the state as it was before the input, and as it is after."""
    model = Model()
    start = model.subgraph()
    start.add("ASSIGN_VARIABLE", [start.op("VAR_HANDLE", [], (), dtype="resource", shared_name="v"), [[7.0, 8.0]]], [])
    model.add("CALL_ONCE", [], [], init_subgraph_index=start.index)
    handle = model.op("VAR_HANDLE", [], (), dtype="resource", shared_name="v")
    before = model.op("READ_VARIABLE", [handle], (1, 2), dtype="float32")
    joined = model.op("CONCATENATION", [before, model.input((1, 1))], (1, 3), axis=1)
    model.add("ASSIGN_VARIABLE", [handle, model.op("SLICE", [joined, [0, 1], [1, 2]], (1, 2))], [])
    return model.to_bytes(joined, before, model.op("READ_VARIABLE", [handle], (1, 2), dtype="float32"))
