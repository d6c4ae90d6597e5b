"""The board's half of kernlet_tools.device.vector. It imports kernels from RAM, so a crash leaves nothing behind."""

import io
import sys
from array import array

import vfs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FILE, _MISSING = 0x8000, 2
received: "dict[str, bytearray]" = {}


class Received:
    """Just enough of a file system for `import`."""

    def mount(self, read_only: bool, make: bool) -> None:
        pass

    def stat(self, path: str) -> "tuple[int, ...]":
        if path[1:] not in received:
            raise OSError(_MISSING)
        return (_FILE,) + (0,) * 9

    def open(self, path: str, mode: str) -> "Any":
        return io.BytesIO(received.pop(path[1:]))


def result(module: str, work_size: int, prepared_size: int, step: "Any", out_size: int, offset: int) -> bytearray:
    """What that kernel makes of the received `a` and `b`, with `a` and `out` this far from alignment."""
    kernel, (values, rows, channels) = __import__(module), step
    params, work, out = array("i", values), bytearray(work_size), bytearray(offset + out_size)
    a, b = memoryview(received["a"])[offset:], received["b"]
    if prepared_size:
        records, b = b, bytearray(prepared_size)
        kernel.prepare(params, b, records, records, work, work_size, 0, rows, 0, channels)
    kernel.run(params, memoryview(out)[offset:], a, b, work, work_size, 0, rows, 0, channels)
    return out


vfs.mount(Received(), "/received")
sys.path.insert(0, "/received")
