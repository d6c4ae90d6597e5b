"""A first pass over a .klm: checks what it declares, loads its kernels, and adds up the RAM that it needs."""

from array import array

from micropython import const

from kernlet import _format, _kernels
from kernlet._tensor import ITEMSIZE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO

_TILE = const(10240)  # bytes of weights for one call; larger reads from flash gain little
_SLICE = const(1400000)  # the cost of one call: 11 ms on an RP2040, since a cost is only a hint
_CALL = const(56)  # bytes of heap for a call's tuple and its place in the list


def split(step: "dict[str, Any]") -> "tuple[int, int]":
    """How many channels and how many rows one call of this step covers."""
    rows, channels, calls = step["rows"], step.get("channels", 0), step.get("cost", 0) // _SLICE + 1
    tile = 0
    if channels:
        tile = min(_TILE // step["record"], channels * rows // calls + 3)
        group = 16 if tile >= 16 else 4  # kernels take channels so many at a time
        tile = tile & -group or (4 if step["record"] <= 4096 else 1)
        tiles = -(-channels // tile)
        tile = min(tile, -(-channels // tiles) + group - 1 & -group)
        calls = -(-calls // tiles)
    return tile, -(-rows // calls)


def size_of(tensor: "dict[str, Any]") -> int:
    size = ITEMSIZE[tensor["dtype"]]
    for extent in tensor["shape"]:
        size *= max(extent, 0)
    return size


class Needs:
    """In bytes: `arena`, shared `work`, `expanded` records, `bookkeeping`, and each stored tile of weights."""

    def __init__(self, file: "BinaryIO") -> None:
        self.arena = self.work = self.expanded = self.bookkeeping = 0
        self.tiles = array("i")
        self.kernels: dict[str, Any] = {}
        self._tensors = 0
        self._calls = array("i")  # of each step since the last loop
        self.checksum = _format.check(file)
        plan = None
        for tag, fields, _, size in _format.chunks(file):
            if plan is None:
                if tag != b"PLAN":
                    raise ValueError("the file holds no model")
                plan = fields
                self.arena = plan["arena"]
            elif tag == b"TENS":
                self._add_tensor(fields, size)
            elif tag == b"STEP":
                self._add_step(fields, size)
            elif tag == b"LOOP":
                _require(0 < fields["steps"] <= len(self._calls) and fields["times"] > 0, "a loop's steps")
                self.bookkeeping += 8 * sum(self._calls[-fields["steps"] :]) * fields["times"]
                self._calls = array("i")
            elif tag[0] < ord("a"):
                raise _lacking("chunk", repr(tag)[2:-1])
        if plan is None or not plan["outputs"]:
            raise ValueError("the file holds no model")
        for index in plan["inputs"] + plan["outputs"]:
            _require(0 <= index < self._tensors, "an input or output")

    def total(self, resident: bool) -> int:
        weights = sum(self.tiles) + 32 * len(self.tiles) if resident else max(self.tiles, default=0)
        return self.arena + self.work + self.expanded + self.bookkeeping + weights

    def _add_tensor(self, tensor: "dict[str, Any]", data_size: int) -> None:
        if tensor["dtype"] not in ITEMSIZE:
            raise _lacking("dtype", tensor["dtype"])
        size = size_of(tensor)
        self._in_arena(tensor["offset"], size, "a tensor")
        _require(size > 0 and size % (data_size or 1) == 0, "a tensor's data")
        self._tensors += 1
        self.bookkeeping += 24 + (data_size + 48 if tensor.get("state") else 0)

    def _add_step(self, step: "dict[str, Any]", data_size: int) -> None:
        for operand in "out", "a", "b":
            _require(0 <= step.get(operand, step["out"]) < self._tensors, "a step's tensor")
        offset, spare = step.get("spare", (0, 0))
        self._in_arena(offset, spare, "a step's spare memory")
        channels = step.get("channels", 0)
        _require(step["rows"] > 0 and step.get("cost", 0) >= 0 and 0 <= channels <= data_size, "a step's size")
        params = array("i", step["params"])
        work = _kernels.work_size(self._kernel(step["op"], "operator"), params)
        if work > spare:
            self.work = max(self.work, work)
        if channels:
            stored, record = data_size // channels, step["record"]
            fits = stored <= record if "packing" in step else stored == record
            _require(fits and stored * channels == data_size and (stored | record) % 4 == 0, "a step's weights")
        tile, band = split(step)
        calls = -(-step["rows"] // band)
        if channels:
            if "packing" in step:
                self._kernel("expand_" + step["packing"], "packing")
                self.expanded = max(self.expanded, min(tile, channels) * record)
            for first in range(0, channels, tile):
                self.tiles.append(min(tile, channels - first) * stored)
            calls = (calls + 1 + ("packing" in step)) * -(-channels // tile)
        self._calls.append(calls)
        self.bookkeeping += 56 + 4 * len(params) + _CALL * calls

    def _in_arena(self, offset: int, size: int, what: str) -> None:
        if offset & 3 or not 0 <= offset <= offset + size <= self.arena:
            raise ValueError("the file is damaged: %s lies outside the arena" % what)

    def _kernel(self, name: str, kind: str) -> "Any":
        if name not in self.kernels:
            try:
                kernel = _kernels.load(name) if name[:1].isalpha() and "." not in name else None
            except ImportError:
                kernel = None
            if not hasattr(kernel, "run"):
                raise _lacking(kind, name)
            self.kernels[name] = kernel
        return self.kernels[name]


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError("the file is damaged: %s is out of range" % what)


def _lacking(kind: str, name: str) -> ValueError:
    return ValueError("this kernlet lacks the %s '%s': update kernlet" % (kind, name))
