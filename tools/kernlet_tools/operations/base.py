"""What defines an operation. Every default is the safe one: no trait, and floats where an integer rule is missing.

Two attributes recur. `clamp` is (low, high) in real numbers: a fused ReLU. A window's `padding` is ((top, bottom),
(left, right)). The `cost` of a step is in cycles of an RP2040's machine code.
"""

from collections.abc import Callable
from enum import Flag, auto
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from kernlet_tools.graph.values import Node, Shape, Type, Value

if TYPE_CHECKING:
    from kernlet_tools.lowering.emitter import Emitter as Emitter
    from kernlet_tools.quantize.integers import Rewriter as Rewriter
else:  # They come as arguments, and their modules import this one.
    Emitter = Rewriter = Any

Rule = Callable[[Emitter, Node], None]
Definition = TypeVar("Definition", bound="type[Operation]")

FLOAT_CYCLES = 80  # of an addition, a product or a MAC, with no floating-point unit
EXP_CYCLES = 1500


class Trait(Flag):
    FOLDS = auto()  # On constants, evaluate() gives what a board would.
    MOVES = auto()  # It only moves elements, so it suits any type.
    MAY_VIEW = auto()  # Its output may be the very bytes of its input.
    WRITES = auto()  # Its output is its first input, a variable.
    KEEPS_SCALE = auto()  # Its results lie within its inputs' range, and its kernels keep their type.
    ONE_SCALE = auto()  # Its kernels need every operand in the output's type.
    COMMUTES = auto()  # Quantising before it gives the same as quantising after it.
    KEEPS_CHANNELS = auto()  # If the last axis stays, each of its channels comes from the same channel alone.
    WEIGHTED = auto()  # Its inputs are x, constant weights [output channel, ...] and a constant bias.
    ONE_IMAGE = auto()  # It slides a window, and its kernels take a batch of one.
    REDUCES = auto()  # The output lacks its `axes`. Its kernels reduce the middle one of three.
    ELEMENTWISE = auto()  # Each result comes from the operands' elements in the same place, broadcast as in numpy.
    STAYS_FLOAT = auto()  # No one scale suits its results, so they are never quantised, nor what is moved from them.
    RISES = auto()  # A larger element gives a larger result, but the results crowd together at the ends.
    RISES_IN_ROWS = auto()  # Likewise, among the elements of one row.
    FINISHES = auto()  # It often ends a model, whose known answer is sharper before it.


class Operation:
    """It lowers by a method (emitter, node) for each dtype that it has kernels for.

    They are named float32_steps, int16_steps and int8_steps, or just `steps` for one that suits every dtype.
    """

    name: str
    traits = Trait(0)
    defaults: dict[str, Any] = {}
    own_types: dict[str, Type] = {}  # By dtype: the type in which its kernel gives any result
    saturation: dict[str, float] = {}  # By dtype: beyond this input, it is within half a step of its limit

    def shape(self, /, *shapes: Any, **attributes: Any) -> Shape:
        """The output's, from the inputs'. Raises ValueError if they do not agree."""
        return shapes[0]

    def evaluate(self, /, *arrays: Any, **attributes: Any) -> np.ndarray:
        """Its meaning, on real numbers. One that writes returns what its variable then holds."""
        raise NotImplementedError

    def quantise(self, rewriter: Rewriter, node: Node, wanted: Type) -> Value | None:
        """Add its form in integers, once its first computed input is quantised. None leaves it in floats."""
        return None

    def exact(self, node: Node, /, *operands: Any, **_: Any) -> np.ndarray | None:
        """For a table: TensorFlow Lite Micro's 8-bit result, with no zero points. None leaves it to evaluate()."""
        return None

    def broadcasts(self, node: Node) -> bool:
        """Whether its kernels take element-wise operands of these shapes, and need none spelt out."""
        return len(node.inputs) == 1

    def needs_floats(self, node: Node) -> bool:
        """Whether a quantised node must run between conversions."""
        return self._rule(node) is None or "float32" in _dtypes(node)

    def lower(self, emitter: Emitter, node: Node) -> None:
        if (rule := self._rule(node)) is None:
            dtypes = " and ".join(sorted(_dtypes(node)))
            raise ValueError(f"kernlet has no {self.name} for {dtypes}: export it as int8 or float32")
        rule(emitter, node)

    def _rule(self, node: Node) -> Rule | None:
        dtype = next((each for each in ("float32", "int16", "int8", "uint8") if each in _dtypes(node)), "")
        return getattr(self, dtype.removeprefix("u") + "_steps", getattr(self, "steps", None))


OPERATIONS: dict[str, Operation] = {}


def define(**instances: Operation) -> None:
    for name, instance in instances.items():
        instance.name, OPERATIONS[name] = name, instance


def operation(*names: str) -> Callable[[Definition], Definition]:
    """Enter a class in the table, once for each name."""

    def enter(definition: Definition) -> Definition:
        define(**{name: definition() for name in names})
        return definition

    return enter


def of(node: Node) -> Operation:
    return OPERATIONS[node.op]


def has(node: Node, traits: Trait) -> bool:
    """Whether the node's operation has all of these traits."""
    return traits in of(node).traits


def require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _dtypes(node: Node) -> set[str]:
    return {value.type.dtype for value in (*node.inputs[:1], node.output)}
