"""SVDF: a dense layer makes features, and a filter runs over the last few of each. Its state lasts from run to run."""

import numpy as np

from kernlet_tools.errors import KernletError
from kernlet_tools.graph import FLOAT, INDEX, Type, Value, constant
from kernlet_tools.importers.tflite import layers
from kernlet_tools.importers.tflite.scope import Call, Rule
from kernlet_tools.operations import NO_CLAMP


def _svdf(call: Call) -> Value:
    """The state is an image of [time, rank, unit], so that the filters are one depthwise layer."""
    graph, x, state, rank = call.graph, call[0], call[4], call.option("rank")
    if state.initial is None:
        raise KernletError("a state that is not a variable")
    if (x.type.scale is None) != (state.type.scale is None):
        raise KernletError("an input and a state of which only one is quantised")
    features, filters = layers.weights(call, 1), layers.weights(call, 2)
    (count, inputs), times, batch = features.shape, filters.shape[1], x.shape[0]
    units = count // rank

    def by_rank(weights: Value, order: tuple[int, ...]) -> Value:
        return call.step("transpose", graph.reshape(weights, (units, rank, weights.shape[1])), order=order)

    if state.type.dtype == "int16":
        x = graph.convert(x, Type("int16", x.type.scale))
    zeros = constant(np.zeros(count), FLOAT if x.type == FLOAT else INDEX)
    new = call.step("dense", x, graph.reshape(by_rank(features, (1, 0, 2)), (count, inputs)), zeros, type=state.type)
    old = graph.slice(call.step("read", state), 1, range(count, times * count))
    history = call.step("concatenate", old, new, axis=1)
    call.step("assign", state, history)
    filters, clamp = by_rank(filters, (0, 2, 1)), layers.clamp(call)
    parameters = filters, layers.bias(call, 3, filters)
    image = graph.reshape(history, (batch, times, rank, units))
    # In integers, TensorFlow Lite Micro applies no activation: the output's range is what cuts it off.
    result = call.result("depthwise", image, *parameters, clamp=clamp if x.type == FLOAT else NO_CLAMP)
    return graph.reshape(result, (batch, units))


RULES: dict[str, Rule] = {"SVDF": _svdf}
