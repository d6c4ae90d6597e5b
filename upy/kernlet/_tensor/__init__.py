"""The Tensor. `import kernlet` loads this, so each method's body lives in a module that loads on first use."""

from uctypes import addressof

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ITEMSIZE = {"float32": 4, "float16": 2, "int32": 4, "int16": 2, "int8": 1, "uint8": 1}
LAYOUTS = ("NC", "NCL", "NLC", "NCHW", "NHWC", "HWCN", "NCDHW", "NDHWC")


def _use(module: str) -> "Any":
    # Importing is slow even when there is nothing to load, and it leaves a submodule among this package's names.
    return globals().get(module) or __import__("kernlet._tensor." + module, None, None, ("",))


def _shareable(data: "Any", size: int) -> bool:
    """Whether data is `size` aligned bytes that can be written."""
    try:
        memoryview(data)[:0] = b""
    except (TypeError, ValueError, NotImplementedError):
        return False
    return isinstance(data, (bytearray, memoryview)) and len(data) == size and not addressof(data) & 3


class Tensor:
    """Row-major elements in `data`. A stored integer q stands for (q - zero_point) * scale."""

    name: "str | None" = None

    def __init__(
        self,
        shape: "Any",
        dtype: str = "float32",
        data: "Any" = None,
        layout: str = "ND",
        scale: "Any" = 1.0,
        zero_point: int = 0,
    ) -> None:
        self.shape: tuple[int, ...] = (shape,) if isinstance(shape, int) else tuple(shape)
        self.dtype = dtype
        self.layout = layout
        self.scale = scale
        self.zero_point = zero_point
        size = ITEMSIZE.get(dtype, 0)
        for extent in self.shape:
            size *= extent if isinstance(extent, int) and extent > 0 else 0
        # Only what is out of the ordinary loads the module that checks in full and explains.
        if not (
            size
            and (layout == "ND" or layout in LAYOUTS and len(layout) == len(self.shape))
            and isinstance(scale, float)
            and 0 < scale < 1e38
            and isinstance(zero_point, int)
            and (scale == 1 and not zero_point or dtype[0] != "f" and -128 * (dtype[0] == "i") <= zero_point < 128)
        ):
            size = _use("construct").check(self)
        if data is None:
            data = bytearray(size)
        elif not _shareable(data, size):
            data = _use("construct").storage(self, data, size)
        self.data = memoryview(data)

    @property
    def size(self) -> int:
        return len(self.data) // ITEMSIZE[self.dtype]

    def tolist(self) -> "Any":
        """The stored values, as nested lists."""
        return _use("values").tolist(self)

    def reshape(self, *shape: "Any", layout: str = "ND") -> "Tensor":
        """The same memory with another shape, in which one extent may be -1."""
        return _use("construct").reshape(self, shape, layout)

    def astype(self, dtype: str) -> "Tensor":
        """A copy of the real values in another dtype, rounded to nearest and saturated."""
        return self.quantize(1.0, 0, dtype)

    def quantize(self, scale: "Any", zero_point: int = 0, dtype: str = "int8") -> "Tensor":
        """A copy that stores round(value / scale) + zero_point, saturated."""
        from kernlet._tensor.convert import convert

        return convert(self, dtype, scale, zero_point)

    def dequantize(self) -> "Tensor":
        """A float32 copy of the real values."""
        return self.astype("float32")

    def to_layout(self, layout: str, c0: "int | None" = None) -> "Tensor":
        """A copy with its axes in another order, or packed into a blocked layout."""
        return _use("layouts").to_layout(self, layout, c0)

    def save(self, path: str) -> None:
        """Write the stored values as a .npy file."""
        _use("npy").save(self, path)

    @staticmethod
    def load(path: str) -> "Tensor":
        """Read a .npy file."""
        return _use("npy").load(path)

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 1

    def __getitem__(self, index: "Any") -> "Any":
        return _use("values").get(self, index)

    def __setitem__(self, index: "Any", value: "Any") -> None:
        _use("values").put(self, index, value)

    def __repr__(self) -> str:
        return _use("show").show(self)

    def __add__(self, other: "Any") -> "Tensor":
        return _use("arithmetic").apply(self, "+", other)

    def __sub__(self, other: "Any") -> "Tensor":
        return _use("arithmetic").apply(self, "-", other)

    def __mul__(self, other: "Any") -> "Tensor":
        return _use("arithmetic").apply(self, "*", other)

    def __truediv__(self, other: "Any") -> "Tensor":
        return _use("arithmetic").apply(self, "/", other)

    def __matmul__(self, other: "Any") -> "Tensor":
        return _use("arithmetic").apply(self, "@", other)

    def __rsub__(self, other: "Any") -> "Tensor":
        return _use("arithmetic").apply(other, "-", self)

    def __rtruediv__(self, other: "Any") -> "Tensor":
        return _use("arithmetic").apply(other, "/", self)

    def __neg__(self) -> "Tensor":
        return self * -1

    __radd__ = __add__
    __rmul__ = __mul__

    @property
    def __array_interface__(self) -> "dict[str, Any]":
        return _use("npy").interface(self)


def tensor(values: "Any", dtype: str = "float32", layout: str = "ND") -> Tensor:
    """A new Tensor with the shape and values of nested lists."""
    return _use("construct").from_nested(values, dtype, layout)
