"""The words and pointers that translated viper code runs on."""

import operator
from typing import Any, NoReturn

import numpy as np

_FORMATS: dict[int, Any] = {1: "B", 2: "H", 4: "i"}


class ViperFault(Exception):
    """What would crash a board, corrupt its memory, or differ from chip to chip."""


class _Unaligned:
    def __getitem__(self, *_: object) -> NoReturn:
        raise ViperFault("unaligned access")

    __setitem__ = __getitem__


class _ReadOnly:
    def __setitem__(self, *_: object) -> NoReturn:
        raise ViperFault("store to a read-only buffer")


class _Buffer:
    """A buffer's address on the host, and views of its aligned elements of each size."""

    def __init__(self, source: Any) -> None:
        view = memoryview(source)
        self.bytes = view.cast("B") if view.nbytes else memoryview(bytearray())
        self.address: int = np.frombuffer(self.bytes, np.uint8).__array_interface__["data"][0]
        self._elements: dict[int, memoryview] = {}

    def elements(self, size: int) -> memoryview:
        if size not in self._elements:
            aligned = self.bytes[-self.address % size :]
            self._elements[size] = aligned[: len(aligned) // size * size].cast(_FORMATS[size])
        return self._elements[size]


class Address(int):
    """An address that remembers its buffer, so that a pointer made from it cannot stray into the one next door."""

    buffer: _Buffer

    def __add__(self, step: int) -> "Address":
        return _address(self.buffer, int(self) + int(step))

    __radd__ = __add__

    def __sub__(self, other: int) -> int:
        return int(self) - int(other) if isinstance(other, Address) else self + -other

    def __and__(self, mask: int) -> int:
        return _address(self.buffer, int(self) & mask) if mask < 0 else int(self) & mask


def _address(buffer: _Buffer, value: int) -> Address:
    address = Address(value)
    address.buffer = buffer
    return address


def address_of(source: Any) -> Address:
    buffer = _Buffer(source)
    return _address(buffer, buffer.address)


class Pointer:
    """p[i] is loads[origin + i] or stores[origin + i], which raise IndexError past the end of the buffer."""

    __slots__ = ("address", "loads", "origin", "stores")

    def __init__(self, source: Any, size: int) -> None:
        if not isinstance(source, Address):
            if isinstance(source, int):
                raise ViperFault("a pointer was made from an integer that is not an offset from a buffer")
            source = address_of(source)
        buffer = source.buffer
        self.address = source
        self.origin = (int(source) - buffer.address) // size
        self.loads: Any = _Unaligned() if source % size else buffer.elements(size)
        self.stores: Any = _ReadOnly() if buffer.bytes.readonly else self.loads


def to_int(value: Any) -> int:
    return value if isinstance(value, Address) else (operator.index(value) + 0x80000000 & 0xFFFFFFFF) - 0x80000000


def to_uint(value: Any) -> int:
    return value if isinstance(value, Address) else operator.index(value) & 0xFFFFFFFF


def before_start() -> NoReturn:
    raise IndexError("before the start of the buffer")


def bad_shift(count: int) -> NoReturn:
    raise ViperFault(f"a shift by {count} differs from chip to chip")
