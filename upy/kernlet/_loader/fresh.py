"""Plans a model on the spot, with the general kernels, where `build` has left no plan for it."""

from array import array

from kernlet import _BUILD, _use
from kernlet._format import check
from kernlet._loader import _make
from kernlet._loader.contents import Contents, lacking
from kernlet._loader.schedule import Schedule

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO

    from kernlet._loader.contents import Fields
    from kernlet._model import Model


def load(file: "BinaryIO", path: str, wishes: "tuple[Any, ...]") -> "Model":
    try:
        header = [0, 0, 0, check(file)]
        layouts = Layouts(Contents(file, choose))
        return _make(file, [header] + layouts.contents.facts() + [layouts], layouts, *wishes)
    except ValueError as error:
        raise ValueError("%s: %s" % (path, error)) from None
    except (TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise ValueError("%s: the file is damaged: a field is wrong (%r)" % (path, error)) from None


class Layouts:
    """The roomy layout and the lean one, each made when it is asked for. It also stands in for a plan's file."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents

    def __getitem__(self, lean: bool) -> "list[Any]":
        self._parts = ()
        if _BUILD & 1:
            table = _use("_loader.table").Table(self.contents, lean)
            self._parts = table.parts
            return table.layout
        counted = [0]

        def count(*_: object) -> None:
            counted[0] += 1

        found = Schedule(self.contents, lean, count)
        found.blocks[0] = 104 * counted[0]  # what the walker's calls will take
        return [found.blocks, found.tiles, found.views, lambda emit: Schedule(self.contents, lean, emit)]

    def seek(self, _: int) -> None:
        pass

    def readinto(self, table: memoryview) -> None:
        """The last layout's."""
        for part in map(bytes, self._parts):
            table[: len(part)] = part
            table = table[len(part) :]


def choose(_: int, step: "Fields") -> "tuple[str, int, int, int, int, bool]":
    if "packing" in step:
        _kernel("expand_", step["packing"], "packing")
    kernel = _kernel("", step["op"], "operator")
    work = kernel.work_size(array("i", step["params"])) if hasattr(kernel, "work_size") else 0
    return step["op"], work, work and max(work, 32768), 16, 0, False


def _kernel(prefix: str, name: str, kind: str) -> "Any":
    try:
        kernel = _use("_kernels." + prefix + name) if name[:1].isalpha() and "." not in name else None
    except ImportError:
        kernel = None
    except MemoryError as error:
        raise _use("_loader.shortage").of_code(error) from None
    if not hasattr(kernel, "run"):
        raise lacking(kind, name)
    return kernel
