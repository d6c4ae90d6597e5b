"""The step of a depthwise layer with int16 weights: SVDF's filters in time, or uint8 weights less their zero point."""

import numpy as np
from kernlet._operators import int8

from kernlet_tools.graph.values import Node
from kernlet_tools.operations import geometry
from kernlet_tools.operations.base import Emitter, require
from kernlet_tools.operations.stages import built


def depthwise_steps(emitter: Emitter, node: Node) -> None:
    x, weights, bias = node.inputs
    require(x.type.dtype in ("int8", "int16") and x.type.scale, f"it has int16 weights for {x.type.dtype}")
    require(weights.type.scale and not weights.type.zero_point, "its weights need a zero point of 0")
    scale, zero_point, low, high = geometry.result(node)
    rescalings = [int8.rescaling(x.type.scale, each, scale) for each in np.broadcast_to(weights.type.scale, bias.size)]
    heads = np.column_stack([geometry.elements(bias, "int32"), rescalings]).astype("<i4", order="C")
    taps = geometry.elements(weights, "int16").reshape(bias.size, -1)
    records = np.hstack([heads.view("<i2"), np.pad(taps, ((0, 0), (0, taps.shape[1] % 2)))])
    values = geometry.window(node) | {"out_zero_point": zero_point, "low": low, "high": high}
    values |= {"size": x.type.itemsize, "zero_point": x.type.zero_point}
    step, macs = built("depthwise_wide", values["out_height"], records, **values), geometry.work(node)
    emitter.step(
        node, step, node.output, x, cost=25 * macs + 150 * node.output.size, macs=macs, records=records.tobytes()
    )
