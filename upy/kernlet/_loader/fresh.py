"""Plans a model on the spot, with the general kernels, where `build` has left no plan for it."""

import gc
from array import array
from io import BytesIO

from micropython import const

from kernlet import _BUILD, _unload, _use
from kernlet._format import check
from kernlet._loader import _make

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO

    from kernlet._loader.contents import Contents, Fields
    from kernlet._model import Model

_LEAST_GARBAGE = const(6144)  # bytes between collections
_AMPLE_WORK = const(20480)  # a general kernel gets up to this, where it is spare
_WALKED_TILE = const(8192)  # for a lean layout: smaller tiles would save less than their calls' tuples take
_WALKED_CALL = const(88)  # bytes


def load(file: "BinaryIO", path: str, wishes: "tuple[Any, ...]") -> "Model":
    try:
        header, layouts = [0, 0, 0, check(file)], _Layouts(file)
        return _make(file, [header] + layouts.facts + [layouts], layouts.tables, *wishes)
    except ValueError as error:
        raise ValueError("%s: %s" % (path, error)) from None
    except (MemoryError, OSError, ImportError):
        raise
    except Exception as error:
        raise ValueError("%s: the file is damaged: a field is wrong (%r)" % (path, error)) from None


class _Layouts:
    """The roomy layout and the lean one, each made when it is asked for."""

    def __init__(self, file: "BinaryIO") -> None:
        self._file, self.tables = file, BytesIO()
        self._contents = self._read()
        self.facts = self._contents.facts()

    def _read(self) -> "Any":
        _collect_often(1 << 29)
        return _use("_loader.contents").Contents(self._file, choose)

    def __getitem__(self, lean: bool) -> "list[Any]":
        contents, self._contents = self._contents or self._read(), None
        if not _BUILD & 1:
            return walked(contents, lean)
        _collect_often(contents.arena)
        self.tables.seek(0)
        layout = _use("_loader.table").write(contents, lean, self.tables)
        for name in "table", "schedule", "step", "layout", "contents":  # to leave their room to the buffers
            _unload("_loader." + name)
        return layout


def walked(contents: "Contents", lean: bool) -> "list[Any]":
    """A layout for the walker, which has the calls made again once their buffers exist."""
    counted = [0]

    def count(*_: object) -> None:
        counted[0] += 1

    def schedule(emit: "Any") -> "Any":
        _collect_often(contents.arena)
        return _use("_loader.schedule").Schedule(contents, _WALKED_TILE * lean, emit)

    found = schedule(count)
    found.blocks[0] = _WALKED_CALL * counted[0]
    return [found.blocks, found.tiles, found.views, schedule]


def _collect_often(wanted: int) -> None:
    """Often enough that what stays is not strewn over the room for `wanted` bytes of buffers."""
    if hasattr(gc, "threshold"):
        gc.threshold(max((gc.mem_free() - wanted) // 8, _LEAST_GARBAGE))


def choose(_: int, step: "Fields") -> "tuple[str, int, int, int, int, int, bool]":
    if "packing" in step:
        _kernel("expand_", step["packing"], "packing")
    kernel = _kernel("", step["op"], "operator")
    work = kernel.work_size(array("i", step["params"])) if hasattr(kernel, "work_size") else 0
    return step["op"], work, work and max(work, _AMPLE_WORK), 16, 0, 0, False


def _kernel(prefix: str, name: str, kind: str) -> "Any":
    try:
        kernel = _use("_kernels." + prefix + name) if name[:1].isalpha() and "." not in name else None
    except ImportError:
        kernel = None
    except MemoryError as error:
        raise _use("_loader.shortage").of_code(error) from None
    if not hasattr(kernel, "run"):
        raise _use("_loader.contents").lacking(kind, name)
    return kernel
