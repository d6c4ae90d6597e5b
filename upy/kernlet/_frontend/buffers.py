"""The size in bytes of a buffer of samples. len() counts items, and MicroPython does not tell how big one is."""

from array import array

from kernlet._frontend import whole

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from kernlet._types import Buffer


def _comparable(probe: object, chunk: object) -> bool:
    """MicroPython refuses to compare buffers of different types. That is the one test that allocates nothing."""
    try:
        probe == chunk  # noqa: B015
    except NotImplementedError:
        return False
    return True


_TYPED = () if _comparable(memoryview(b""), array("h")) else (memoryview, array)


class Chunks:
    """Measures buffers of bytes, or of integers of `itemsize` bytes. Only a change of type allocates."""

    def __init__(self, itemsize: int) -> None:
        self.itemsize = itemsize
        self._probe = memoryview(b"")  # Empty, and of the type that came last
        self._step = 1

    def size(self, chunk: "Buffer", nbytes: "int | None" = None) -> int:
        """All of it, or `nbytes` if it has that many."""
        kind = type(chunk)
        if kind is bytearray or kind is bytes:
            size = len(chunk)
        elif kind in _TYPED and _comparable(self._probe, chunk):
            size = len(chunk) * self._step
        else:
            size = self._measure(chunk)
        return size if nbytes is None else whole("nbytes", nbytes, 0, size)

    def _measure(self, chunk: "Buffer") -> int:
        try:
            view: Any = memoryview(None if isinstance(chunk, str) else chunk)  # type: ignore[arg-type]
        except TypeError:
            view = None
        if view is None:
            raise TypeError("got %s: expected a buffer, such as a bytearray or an array" % type(chunk).__name__)
        if not len(view):
            return 0
        step = len(bytes(view[:1]))
        if hasattr(view, "format"):  # The host, where a buffer may have several axes or gaps
            itemsize, floats = view.itemsize, view.format[-1] in "efd"
            if not view.c_contiguous or view.format[0] == ">":
                raise ValueError("the buffer must be contiguous and little-endian")
        else:
            itemsize, floats = step, isinstance(view[0], float)
        if floats or itemsize not in (1, self.itemsize):
            found = "%d-bit %s" % (8 * itemsize, "floats" if floats else "integers")
            raise TypeError("the buffer holds %s: expected bytes or %d-bit integers" % (found, 8 * self.itemsize))
        if _TYPED:
            self._probe, self._step = view[:0], step
        return len(view) * step
