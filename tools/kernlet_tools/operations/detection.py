"""Choosing among the boxes of a detector."""

from typing import Any

import numpy as np
from kernlet._operators.float32 import bits
from kernlet_sim.oracles.selection import suppress

from kernlet_tools.graph.values import Node, Shape
from kernlet_tools.operations import geometry
from kernlet_tools.operations.base import Emitter, Operation, Trait, operation, require
from kernlet_tools.operations.stages import built


@operation("suppress")
class Suppress(Operation):
    """Non-maximum suppression of boxes [N, 4] by scores [N, C]. suppress_f32 in docs/steps.md has the attributes.

    A node has one output, so this holds `most` boxes, their scores, their classes, and then how many of them count.
    """

    traits = Trait.STAYS_FLOAT

    def shape(self, boxes: Shape, scores: Shape, *, classes: int, most: int, most_each: int, **limits: float) -> Shape:
        require(len(scores) == 2 and boxes == (scores[0], 4), "it takes four corners and a row of scores for each box")
        require(0 < classes <= scores[1] < 4096, f"it has no scores for {classes} classes, or more than 4,095")
        require(0 <= most_each <= most and 0 < most and max(most, scores[0]) <= 1 << 17, "a count is out of range")
        require(0 <= limits["overlap"] <= 1 and not np.isnan(limits["least"]), "a threshold is out of range")
        return (6 * most + 1,)

    def evaluate(self, boxes: np.ndarray, scores: np.ndarray, *, classes: int, **limits: Any) -> np.ndarray:
        return suppress(boxes, scores[:, -classes:], **limits)

    def float32_steps(self, emitter: Emitter, node: Node) -> None:
        geometry.check_floats(node)
        (count, columns), most = node.inputs[1].shape, node["most"]
        values = node.attributes | {"least": bits(node["least"]), "overlap": bits(abs(node["overlap"]))}
        step = built("suppress_f32", 1, count=count, columns=columns, **values)
        emitter.step(node, step, node.output, *node.inputs, cost=30 * count * (columns + 2 * most) + 800 * most * most)
