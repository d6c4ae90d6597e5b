"""From one type to another."""

from typing import Any

import numpy as np
from kernlet._operators import float32, int8

from kernlet_tools.graph.values import FLOAT, Node
from kernlet_tools.operations import exact, int16
from kernlet_tools.operations.base import FLOAT_CYCLES, Emitter, Operation, Trait, operation, require


@operation("convert")
class Convert(Operation):
    """Quantises, dequantises or requantises x to the output's type."""

    traits = Trait.ELEMENTWISE | Trait.FINISHES

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x

    def exact(self, node: Node, x: np.ndarray) -> np.ndarray:
        return exact.convert(node, x)

    def needs_floats(self, node: Node) -> bool:
        return False  # Between 8-bit types it becomes a table.

    def float32_steps(self, emitter: Emitter, node: Node) -> None:
        (x,), out = node.inputs, node.output
        build, type = (float32.quantize, out.type) if x.type == FLOAT else (float32.dequantize, x.type)
        require(type.dtype in ("int8", "uint8", "int16"), f"kernlet does not convert between float32 and {type.dtype}")
        step = build(x.size, type.dtype, type.scale or 1, type.zero_point)
        emitter.step(node, step, out, x, cost=4 * FLOAT_CYCLES * x.size)

    def int16_steps(self, emitter: Emitter, node: Node) -> None:
        int16.rescale(emitter, node)


@operation("lookup")
class Lookup(Operation):
    """An 8-bit x, and a constant table [256] that its elements index as unsigned bytes."""

    traits = Trait.FINISHES

    def evaluate(self, x: np.ndarray, table: np.ndarray) -> Any:
        """For an x whose scale is 1 and whose zero point is 0."""
        return table[x.astype(int)]

    def int8_steps(self, emitter: Emitter, node: Node) -> None:
        count = node.output.size
        emitter.step(node, int8.lookup(count), node.output, *node.inputs, cost=10 * count, in_place=True)
