"""Names for the types that many signatures share. They are imported under TYPE_CHECKING, and never reach a board."""

from array import array
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from kernlet._model import Model
from kernlet._tensor import Tensor

# What a kernel can be given
Buffer: TypeAlias = bytes | bytearray | memoryview | array[int] | array[float]
# A kernel's function, and its arguments
Call: TypeAlias = tuple[Callable[..., object], tuple[object, ...]]

Shape: TypeAlias = tuple[int, ...]
Index: TypeAlias = int | slice | tuple[int | slice, ...]
# One for the whole Tensor, or one for each channel
Scale: TypeAlias = float | Sequence[float]
# A number, nested lists, a Tensor, an array or a numpy array. Only looking at it tells which.
Values: TypeAlias = Any
# A window's size, stride or dilation: one for all its axes, or one for each
Extents: TypeAlias = int | Sequence[int]
Padding: TypeAlias = str | Extents

# A front end's setting, as JSON holds it
Setting: TypeAlias = Any
Settings: TypeAlias = dict[str, Setting]
# What a front end fills
Target: TypeAlias = Model | Tensor
# A numerator and a denominator
Ratio: TypeAlias = tuple[int, int]

class Source(Protocol):
    def readinto(self, buffer: Buffer, /) -> int | None: ...
