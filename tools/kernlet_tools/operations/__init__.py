"""The graph's operations. Each is defined once, in its family's module: base.py says what a definition holds."""

from kernlet_tools.graph.values import NO_CLAMP, NO_PADDING, Pair, Shape
from kernlet_tools.operations import (  # noqa: F401 (each family enters itself in OPERATIONS)
    conversions,
    detection,
    elementwise,
    functions,
    layers,
    moves,
    pools,
    products,
    reductions,
    resize,
    selection,
    softmax,
    state,
    trees,
)
from kernlet_tools.operations.base import OPERATIONS, Trait, has, of

__all__ = ["NO_CLAMP", "NO_PADDING", "OPERATIONS", "Pair", "Shape", "Trait", "has", "of"]
