"""The second pass over a .klm: takes the memory, and turns the steps into a flat list of kernel calls."""

import gc
import struct
from array import array

from micropython import const

from kernlet import _format
from kernlet._loader.needs import Needs, size_of, split
from kernlet._model import Model, fill, read_tile
from kernlet._tensor import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO

_HEADROOM = const(40960)
_LOADING = const(4096)  # for the garbage that loading makes


def load(path: str, resident: "bool | None") -> Model:
    file = _open(path)
    try:
        loaded = _load(file, resident)
    except BaseException as error:
        file.close()
        if isinstance(error, ValueError):
            raise ValueError("%s: %s" % (path, error)) from None
        if isinstance(error, Exception) and not isinstance(error, (MemoryError, OSError, ImportError)):
            raise ValueError("%s: the file is damaged: a field is wrong (%r)" % (path, error)) from None
        raise
    if loaded.stream is None:
        file.close()
    return Model(loaded)


def _open(path: str) -> "BinaryIO":
    try:
        return open(path, "rb")
    except OSError:
        from kernlet._saving import recover

        recover(path)  # the power may have failed while the board saved it
        return open(path, "rb")


def _load(file: "BinaryIO", resident: "bool | None") -> "Loader":
    needs = Needs(file)
    needed, free = needs.total(bool(resident)), _free_heap()
    if needed <= free:
        for choice in (None, False) if resident is None else (resident,):
            try:
                return Loader(file, needs, choice)
            except MemoryError:  # the heap is in pieces
                pass
    advice = "load it with resident=False" if resident else "close other models, or load this one first after a reset"
    pieces = ", but not in large enough pieces" if needed <= free else ""
    raise MemoryError("the model needs %d bytes of RAM and %d are free%s: %s" % (needed, free, pieces, advice))


def _free_heap() -> int:
    if not hasattr(gc, "mem_free"):  # CPython
        return 1 << 32
    gc.collect()
    return gc.mem_free()


def room_for_weights(free: int) -> int:
    """By default they leave the headroom free, or a third of the heap if that is more."""
    return free - max(_HEADROOM, free // 3)


def _try_to_take(size: int) -> "bytearray | None":
    try:
        return bytearray(size)
    except MemoryError:  # the heap is in pieces
        return None


class Loader:
    """Leaves `arena`, `plan`, `inputs`, `outputs`, `calls`, `states`, and `stream` (None if every weight is in RAM)."""

    def __init__(self, file: "BinaryIO", needs: Needs, resident: "bool | None") -> None:
        self.file = file
        self._kernels = needs.kernels
        self.checksum = needs.checksum
        self._take_memory(needs, resident)
        self._views: list[memoryview] = []
        self.calls: list[tuple[Any, ...]] = []
        self.states: list[tuple[memoryview, bytes]] = []
        starts = array("i")  # each step's first call
        edges = {}
        for tag, fields, position, size in _format.chunks(file):
            if tag == b"PLAN":
                self.plan = fields
                ends = fields["inputs"] + fields["outputs"]
            elif tag == b"TENS":
                view = self._add_tensor(fields, size)
                if len(self._views) - 1 in ends:
                    edges[len(self._views) - 1] = _edge(fields, view)
            elif tag == b"STEP":
                starts.append(len(self.calls))
                self._add_step(fields, position, size)
            elif tag == b"LOOP":
                self.calls += self.calls[starts[-fields["steps"]] :] * (fields["times"] - 1)
        del self._reserved
        self.inputs = tuple(edges[index] for index in self.plan["inputs"])
        self.outputs = tuple(edges[index] for index in self.plan["outputs"])

    def _take_memory(self, needs: Needs, resident: "bool | None") -> None:
        """The large buffers come first, before small objects can split the heap."""
        self.arena = memoryview(bytearray(needs.arena))
        self._work = bytearray(needs.work)
        self._expanded = bytearray(needs.expanded)
        largest = max(needs.tiles, default=0)
        self.stream = None if resident else memoryview(bytearray(largest))
        room = room_for_weights(_free_heap() - needs.bookkeeping - _LOADING)
        if sum(needs.tiles) <= room + largest:
            room += largest
        # Held until loading ends, so that half of the headroom is left in one piece.
        self._reserved = _try_to_take(_HEADROOM // 2) if resident is None and room > 0 else None
        tiles: list[bytearray | None] = []
        for size in needs.tiles:
            tile = bytearray(size) if resident else _try_to_take(size) if resident is None and size <= room else None
            room -= size if tile else 0
            tiles.append(tile)
        if None not in tiles:
            self.stream = None
        self._tiles = iter(tiles)

    def _add_tensor(self, tensor: "dict[str, Any]", size: int) -> memoryview:
        view = self.arena[tensor["offset"] : tensor["offset"] + size_of(tensor)]
        self._views.append(view)
        if size == len(view) and not tensor.get("state"):
            self.file.readinto(view)  # type: ignore[attr-defined]
        elif size:
            pattern = self.file.read(size)
            fill(view, pattern)
            if tensor.get("state"):
                self.states.append((view, pattern))
        return view

    def _add_step(self, step: "dict[str, Any]", position: int, size: int) -> None:
        run, params, rows = self._kernels[step["op"]].run, array("i", step["params"]), step["rows"]
        out, a, b = (self._views[step.get(operand, step["out"])] for operand in ("out", "a", "b"))
        offset, spare = step.get("spare", (0, 0))
        work = self.arena[offset : offset + spare] if spare > len(self._work) else self._work
        channels = step.get("channels", 0)
        tile, band = split(step)
        for first in range(0, channels or 1, tile or 1):
            end = min(first + tile, channels)
            if channels:
                b = self._records(step, params, position, size // channels, first, end)
            for row in range(0, rows, band):
                self.calls.append((run, params, out, a, b, work, len(work), row, min(row + band, rows), first, end))

    def _records(self, step: "dict[str, Any]", params: object, start: int, stored: int, first: int, end: int) -> "Any":
        """The buffer where a call will find these channels' records, after the calls that bring them there."""
        tile: Any = next(self._tiles)
        position = start + first * stored
        if tile is None:
            tile = self.stream[: (end - first) * stored]  # type: ignore[index]
            self.calls.append((read_tile, params, tile, self.file, position, 0, 0, 0, 0, 0, 0))
        else:
            read_tile(params, tile, self.file, position, 0, 0, 0, 0, 0, 0)
        if "packing" not in step:
            return tile
        expand = self._kernels["expand_" + step["packing"]].run
        self.calls.append((expand, params, self._expanded, tile, tile, tile, 0, stored, step["record"], first, end))
        return self._expanded


def _edge(fields: "dict[str, Any]", view: memoryview) -> Tensor:
    scale = struct.unpack("<f", struct.pack("<I", fields["scale"]))[0] if "scale" in fields else 1.0
    layout = fields.get("layout", "ND")
    tensor = Tensor(tuple(fields["shape"]), fields["dtype"], view, layout, scale, fields.get("zero_point", 0))
    tensor.name = fields.get("name")
    return tensor
