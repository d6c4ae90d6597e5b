"""The Tensor's definition. Loading this gives its members to the shell that `import kernlet` made.

Each method's body lives in a module that loads on first use.
"""

from kernlet import _use
from kernlet._tensor import Tensor as _Shell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from kernlet._types import Index, Scale, Shape, Values


class Tensor:
    """Row-major elements in `data`. A stored integer q stands for (q - zero_point) * scale.

    Every assignment is checked, so `data` is always aligned, and as long as `shape` and `dtype` say.
    """

    if TYPE_CHECKING:
        shape: Shape
        dtype: str
        data: memoryview
        layout: str
        scale: Any  # A float, or a tuple of them
        zero_point: int
        size: int
        name: str | None
        _held: bool  # By a model or a front end, which relies on its data and on what that means
        _plain: tuple[Shape, str]  # Only with a blocked layout: the shape and layout before packing

        def _set(self, **kwargs: object) -> "Tensor":
            """Assigns attributes without a check. The shell has this."""

    def __init__(
        self,
        shape: "int | Sequence[int]",
        dtype: str = "float32",
        data: "Values" = None,
        layout: str = "ND",
        scale: "Scale" = 1.0,
        zero_point: int = 0,
    ) -> None:
        _use("_tensor.construct").build(self, shape, dtype, data, layout, scale, zero_point)

    def __setattr__(self, name: str, value: object) -> None:
        _use("_tensor.changes").change(self, name, value)

    def tolist(self) -> "Values":
        """The stored values, as nested lists."""
        return _use("_tensor.values").tolist(self)

    def reshape(self, *shape: "int | Sequence[int]", layout: str = "ND") -> "Tensor":
        """The same memory with another shape, in which one extent may be -1."""
        return _use("_tensor.changes").reshape(self, shape, layout)

    def astype(self, dtype: str) -> "Tensor":
        """A copy of the real values in another dtype, rounded to nearest and saturated."""
        return self.quantize(1.0, 0, dtype)

    def quantize(self, scale: "Scale", zero_point: int = 0, dtype: str = "int8") -> "Tensor":
        """A copy that stores round(value / scale) + zero_point, saturated."""
        return _use("_tensor.convert").convert(self, dtype, scale, zero_point)

    def dequantize(self) -> "Tensor":
        """A float32 copy of the real values."""
        return _use("_tensor.convert").real(self)

    def to_layout(self, layout: str, c0: "int | None" = None) -> "Tensor":
        """A copy with its axes in another order, or packed into a blocked layout."""
        return _use("_tensor.layouts").to_layout(self, layout, c0)

    def save(self, path: str) -> None:
        """Write the stored values as a .npy file."""
        _use("_tensor.npy").save(self, path)

    @staticmethod
    def load(path: str) -> "Tensor":
        """Read a .npy file."""
        return _use("_tensor.npy").load(path)

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 1

    def __getitem__(self, index: "Index") -> "Values":
        return _use("_tensor.values").get(self, index)

    def __setitem__(self, index: "Index", value: "Values") -> None:
        _use("_tensor.values").put(self, index, value)

    def __repr__(self) -> str:
        return _use("_tensor.show").show(self)

    def __add__(self, other: "Values") -> "Tensor":
        return _use("_tensor.arithmetic").apply(self, "+", other)

    def __sub__(self, other: "Values") -> "Tensor":
        return _use("_tensor.arithmetic").apply(self, "-", other)

    def __mul__(self, other: "Values") -> "Tensor":
        return _use("_tensor.arithmetic").apply(self, "*", other)

    def __truediv__(self, other: "Values") -> "Tensor":
        return _use("_tensor.arithmetic").apply(self, "/", other)

    def __matmul__(self, other: "Values") -> "Tensor":
        return _use("_tensor.arithmetic").apply(self, "@", other)

    def __rsub__(self, other: "Values") -> "Tensor":
        return _use("_tensor.arithmetic").apply(other, "-", self)

    def __rtruediv__(self, other: "Values") -> "Tensor":
        return _use("_tensor.arithmetic").apply(other, "/", self)

    def __neg__(self) -> "Tensor":
        return self * -1

    __radd__ = __add__
    __rmul__ = __mul__

    @property
    def __array_interface__(self) -> "dict[str, object]":
        return _use("_tensor.npy").interface(self)


for _name, _member in Tensor.__dict__.items():
    if _name not in ("__dict__", "__weakref__", "__module__"):
        setattr(_Shell, _name, _member)
Tensor = _Shell  # type: ignore[misc]
