"""What a graph is made of: typed values, and the nodes that compute them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from kernlet_sim.oracles import quantize

Shape = tuple[int, ...]
Pair = tuple[int, int]
NO_CLAMP = (-math.inf, math.inf)
NO_PADDING = ((0, 0), (0, 0))


@dataclass(frozen=True)
class Type:
    """How elements stand for real numbers: real = (element - zero_point)·scale, or as they are if scale is None.

    A scale is a float32's value. Weights and biases may have a tuple of them, one for each index of their first axis.
    """

    dtype: str
    scale: Any = None
    zero_point: int = 0

    def real(self, elements: np.ndarray) -> np.ndarray:
        if self.scale is None:
            return elements.astype(np.float32)
        with np.errstate(over="ignore"):
            return ((elements.astype(np.float64) - self.zero_point) * self._scales(elements)).astype(np.float32)

    def elements(self, real: np.ndarray) -> np.ndarray:
        if self.scale is None:
            return real.astype(self.dtype)
        return quantize(real, self._scales(real), self.zero_point, self.dtype)

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    def _scales(self, like: np.ndarray) -> np.ndarray:
        scales = np.array(self.scale, np.float32)
        return scales.reshape(-1, *[1] * (like.ndim - 1)) if scales.ndim else scales


FLOAT = Type("float32")
INDEX = Type("int32")  # Of an id, a position or a loop's turn. It is never quantised.


@dataclass(eq=False)
class Value:
    shape: Shape
    type: Type
    name: str = ""
    data: np.ndarray | None = None  # A constant's elements
    layout: str = "ND"  # Matters at the model's edges only
    packing: str | None = None  # Of weights that lose nothing when stored so: see kernlet_sim.klm.packing
    grid: Type | None = None  # The type in which the file quantises a float constant
    initial: np.ndarray | None = None  # The first elements of a variable that lasts from run to run
    aliases: tuple[str, ...] = ()  # The names of the values that it has come to stand for

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(eq=False)
class Node:
    op: str
    inputs: list[Value]
    output: Value
    attributes: dict[str, Any]
    name: str = ""
    macs: int | None = None  # The source layer's, where a pass has made the node smaller

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]


def constant(data: Any, type: Type | None = None, name: str = "") -> Value:
    data = np.asarray(data, type.dtype if type else None)
    return Value(data.shape, type or Type(data.dtype.name), name, data)


def variable(shape: Shape, type: Type, initial: np.ndarray | None = None, name: str = "") -> Value:
    """Memory that may be written many times. With `initial` it is state, and lasts until the model is reset."""
    return Value(shape, type, name, initial=initial)
