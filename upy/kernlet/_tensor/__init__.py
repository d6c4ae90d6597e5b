"""As much of the Tensor as a model's inputs and outputs need, since every program pays for it. See methods.py."""

import sys

from kernlet import _use

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from kernlet._tensor.methods import Tensor as Tensor
    from kernlet._types import Buffer, Scale, Shape, Values

ITEMSIZE = {"float32": 4, "float16": 2, "int32": 4, "int16": 2, "int8": 1, "uint8": 1}


def _later(name: str) -> "Callable[..., object]":
    return lambda *args, **kwargs: getattr(_use("_tensor.methods").Tensor, name)(*args, **kwargs)


if not TYPE_CHECKING:

    class Tensor:
        """A shell, whose methods each load the real ones."""

        def _set(self, **kwargs: object) -> "Tensor":
            for name in kwargs:
                object.__setattr__(self, name, kwargs[name])
            return self

    for name in [
        "__init__", "__setattr__", "__repr__", "__len__", "__getitem__", "__setitem__", "__neg__", "__add__",
        "__radd__", "__sub__", "__rsub__", "__mul__", "__rmul__", "__truediv__", "__rtruediv__", "__matmul__",
        "tolist", "reshape", "astype", "quantize", "dequantize", "to_layout", "save", "load",
    ]:  # fmt: skip
        setattr(Tensor, name, _later(name))


def wrap(
    shape: "Shape",
    dtype: str = "float32",
    data: "Buffer | None" = None,
    layout: str = "ND",
    scale: "Scale" = 1.0,
    zero_point: int = 0,
    name: "str | None" = None,
    _held: bool = False,
    t: "Tensor | None" = None,
) -> Tensor:
    """Tensor(), for arguments that are known to be right. It checks nothing, and loads nothing. It may fill in `t`."""
    size = 1
    for extent in shape:
        size *= extent
    data = memoryview(bytearray(size * ITEMSIZE[dtype]) if data is None else data)
    return (object.__new__(Tensor) if t is None else t)._set(
        shape=shape, dtype=dtype, data=data, layout=layout, scale=scale, zero_point=zero_point, size=size, name=name,
        _held=_held,
    )  # fmt: skip


def tensor(values: "Values", dtype: str = "float32", layout: str = "ND") -> Tensor:
    """A new Tensor with the shape and values of nested lists."""
    return _use("_tensor.nested").tensor(values, dtype, layout)


if sys.implementation.name != "micropython":  # where memory is ample, and help() and numpy look at the class
    _use("_tensor.methods")
