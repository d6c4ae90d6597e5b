"""A Tensor's `data`, from a buffer or from flat values."""

import struct
from array import array

import uctypes

from kernlet import _use
from kernlet._tensor import ITEMSIZE, Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from kernlet._types import Buffer, Values

# The array typecodes whose memory a dtype can share. MicroPython has no array of halves, so "H" holds their bits.
_SHARED = {"float32": "f", "float16": "eH", "int32": "il", "int16": "h"}


def storage(t: Tensor, data: "Values") -> "Buffer":
    """Bytes for `t`: the memory of `data` where that holds its dtype and can be written, otherwise a copy."""
    try:
        if isinstance(data, str):
            raise TypeError
        view = memoryview(data)
    except TypeError:
        return _flat(t, data)
    code, width = _element(data, view)
    if width > 1 and (width != ITEMSIZE[t.dtype] or code not in _SHARED[t.dtype]):
        return _flat(t, data.flat if hasattr(data, "flat") else data)
    got, size = getattr(view, "nbytes", len(view) * width), t.size * ITEMSIZE[t.dtype]
    if got != size:
        raise ValueError("got %d bytes, but %s of shape %s takes %d" % (got, t.dtype, t.shape, size))
    if not _writable(view):
        return bytearray(view)
    if uctypes.addressof(view) & 3:
        raise ValueError("the buffer is not aligned to a multiple of 4 bytes: pass bytes(buffer) to copy it")
    return view.cast("B") if hasattr(view, "cast") else _cast(view, width)


def _cast(view: memoryview, width: int) -> memoryview:
    """MicroPython's missing view.cast("B").

    Only the address of a block's start keeps it from the collector, and a slice does not tell that. So it is read from
    the memoryview's mp_obj_array_t (py/objarray.h), and believed only if it leads to the slice's own address.
    """
    (address,) = struct.unpack("P", struct.pack("O", view))
    _, bits, _, start = struct.unpack("4P", uctypes.bytes_at(address, struct.calcsize("4P")))
    offset = (bits >> 8) * width
    if (start + offset - uctypes.addressof(view)) & 0xFFFFFFFF:
        raise ValueError("this firmware cannot share the buffer: pass bytes(buffer) to copy it")
    return memoryview(uctypes.bytearray_at(start, offset + len(view) * width))[offset:]


def _element(data: object, view: "Any") -> "tuple[str, int]":
    """A buffer's typecode and item size. MicroPython has neither attribute."""
    if hasattr(view, "format"):
        return view.format.lstrip("<=@"), view.itemsize
    width = len(bytes(view[:1]))
    if isinstance(data, array):
        return repr(data[:0])[7], width
    return "f" if width and isinstance(view[0], float) else "h" if width == 2 else "i", width


def _writable(view: "Any") -> bool:
    if hasattr(view, "readonly"):
        return view.c_contiguous and not view.readonly
    try:
        view[:0] = view[:0]
    except TypeError:
        return False
    return True


def _flat(t: Tensor, values: "Values") -> bytearray:
    if isinstance(values, (list, tuple)) and values and isinstance(values[0], (list, tuple, Tensor)):
        raise TypeError("data takes flat values: for nested lists or Tensors, use kernlet.tensor()")
    nested = _use("_tensor.nested")
    if isinstance(values, Tensor) and nested.is_quantised(values):
        nested.require_same_scale(values, t)
    data: bytearray = nested.encode(t.dtype, values)
    got = len(data) // ITEMSIZE[t.dtype]
    if got != t.size:
        raise ValueError("got %d values, but shape %s takes %d" % (got, t.shape, t.size))
    return data
