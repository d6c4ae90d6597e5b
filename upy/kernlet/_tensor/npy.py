"""Exchange with numpy: .npy files, and the array interface."""

import struct

from kernlet import _use
from kernlet._tensor import ITEMSIZE, Tensor
from kernlet._tensor.changes import count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

_MAGIC = b"\x93NUMPY"
_DESCRIPTIONS = {"float32": "<f4", "float16": "<f2", "int32": "<i4", "int16": "<i2", "int8": "|i1", "uint8": "|u1"}


def interface(t: Tensor) -> "dict[str, object]":
    return {"version": 3, "shape": t.shape, "typestr": _DESCRIPTIONS[t.dtype], "data": t.data}


def save(t: Tensor, path: str) -> None:
    header = "{'descr': '%s', 'fortran_order': False, 'shape': %s}" % (_DESCRIPTIONS[t.dtype], t.shape)
    header += " " * (-(len(header) + 11) % 64) + "\n"
    pieces = _MAGIC + struct.pack("<BBH", 1, 0, len(header)) + header.encode(), t.data
    _use("_saving").replace(path, lambda file: [file.write(piece) for piece in pieces])


def load(path: str) -> Tensor:
    with open(path, "rb") as file:
        size = file.seek(0, 2)
        file.seek(0)
        try:
            description, fortran_order, shape = _header(file, size)
        except (ValueError, IndexError):
            raise ValueError("%s is not a .npy file of numbers: write one with numpy.save()" % path) from None
        for dtype in _DESCRIPTIONS:
            if _DESCRIPTIONS[dtype] == description:
                break
        else:
            known = ", ".join(sorted(ITEMSIZE))
            raise ValueError("%s holds %r, not %s: save array.astype('float32')" % (path, description, known))
        got, needed = size - file.tell(), count(shape) * ITEMSIZE[dtype]
        if got != needed:
            raise ValueError(
                "%s has %d bytes of data, but %s %s takes %d: copy it again" % (path, got, dtype, shape, needed)
            )
        t = Tensor(shape, dtype)
        if not fortran_order:
            file.readinto(t.data)
            return t
        data = file.read()
    strides, copies = _use("_operators").strides, _use("_operators.moves").copies
    for step in copies(ITEMSIZE[dtype], shape, strides(list(shape)[::-1])[::-1], strides(shape)):
        step.run(t.data, data)
    return t


def _header(file: "BinaryIO", size: int) -> "tuple[str, bool, tuple[int, ...]]":
    """The header is a Python literal, which a board could only parse by running it."""
    start = file.read(8)
    if start[:6] != _MAGIC or not 1 <= start[6] <= 3:
        raise ValueError
    length = int.from_bytes(file.read(2 if start[6] == 1 else 4), "little")
    if length > size - file.tell():
        raise ValueError
    text = file.read(length).decode().replace(" ", "")
    shape = text.split("'shape':(")[1].split(")")[0].split(",")
    fortran_order = text.split("'fortran_order':")[1].startswith("True")
    return text.split("'descr':'")[1].split("'")[0], fortran_order, tuple(int(extent) for extent in shape if extent)
