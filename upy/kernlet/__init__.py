"""Neural networks on stock MicroPython."""

import gc
import sys
from io import BytesIO

if sys.implementation.name != "micropython":
    import kernlet_sim.install  # noqa: F401

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from kernlet._model import Model

__all__ = ["Model", "Tensor", "load", "tensor"]
__version__ = "0.1.0"

_BUILD = 0  # `kernlet build` puts its own number here, which is odd if the kernels are machine code


class _Archive:
    """A build packs the other modules into one file, since each file would take a block of flash.

    MicroPython imports only from a file system, so this is one, which is mounted for the length of a `with` block.
    """

    def __init__(self) -> None:
        self._depth = 0
        self.code: Any = None  # the content of the module `_code`, which comes from a model's plan

    def __enter__(self) -> None:
        global __path__
        if not self._depth and hasattr(gc, "threshold"):
            self.threshold = gc.threshold()
            gc.threshold(8192)  # so that what stays is not strewn among garbage, all over the heap
        if _BUILD and not self._depth:
            import vfs

            self.path, self._file = __path__, open(__path__ + "/modules.bin", "rb")  # type: ignore[operator]
            self._index = self._file.read(int(self._file.read(8)))
            vfs.mount(self, "/.kernlet")
            __path__ = "/.kernlet"  # type: ignore[assignment]
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        global __path__
        self._depth -= 1
        if not self._depth and hasattr(gc, "threshold"):
            gc.threshold(self.threshold)
        if _BUILD and not self._depth:
            import vfs

            __path__ = self.path
            vfs.umount("/.kernlet")
            self._file.close()
            self._file = self._index = self.code = None  # type: ignore[assignment]

    def mount(self, *_: object) -> None:
        pass

    umount = mount

    def stat(self, path: str) -> "tuple[int, ...]":
        """kernlet_tools.device.archive has the index's format."""
        stem, _, suffix = path.partition(".")
        at = self._index.find(("\n%s " % stem).encode()) + len(stem) + 2
        position = at > len(stem) + 1 and suffix != "py" and int(self._index[at : at + 8])
        if not position or (position < 0) == bool(suffix):
            raise OSError(2)
        return 0x8000 if suffix else 0x4000, position, 0, 0, 0, 0, int(self._index[at + 8 : at + 16]), 0, 0, 0

    def open(self, path: str, _: str) -> "Any":
        found = self.stat(path)
        self._file.seek(found[1])
        return BytesIO(self._file.read(found[6]) or self.code)


_archive = _Archive()
_listed = False


def _use(name: str) -> "Any":
    """One of the package's modules, which is loaded on first use."""
    name = "kernlet." + name
    if name not in sys.modules:
        with _archive:
            __import__(name)
    return sys.modules[name]


def _unload(name: str) -> None:
    """On a board, free the RAM of a module and of those inside it."""
    name = "kernlet." + name
    if name in sys.modules and hasattr(gc, "mem_free"):
        package, _, module = name.rpartition(".")
        delattr(sys.modules[package], module)
        for module in list(sys.modules):
            if (module + ".").startswith(name + "."):
                # Cleared, or one number that looks like a pointer into the module would keep all that it holds.
                sys.modules.pop(module).__dict__.clear()


with _archive:
    from kernlet._tensor import Tensor, tensor


def load(path: str, resident: "bool | None" = None, reserve: "int | None" = None, cores: int = 1) -> "Model":
    """Open a .klm model, with its weights in RAM (resident=True), in the file (False), or as RAM allows.

    `reserve` bytes stay free for the rest of the program. cores=2 uses the second core too, where it can be had.
    """
    if cores not in (1, 2) or not (reserve is None or isinstance(reserve, int) and reserve >= 0):
        raise ValueError("cores is 1 or 2 and reserve a count of bytes, not %r and %r" % (cores, reserve))
    try:
        with _archive:
            return _use("_loader").load(str(path), resident, reserve, cores)
    finally:
        _unload("_loader")


def __getattr__(name: str) -> object:
    # For dir() and Tab, MicroPython asks for every string that it knows, a newline among the first.
    global _listed
    _listed = _listed or name == "\n"
    if name == "Model":
        return _use("_model").Model
    if name in ("_format", "_frontend", "_kernels", "_saving") and not _listed:
        return _use(name)
    if name in ("audio", "detect", "f32", "image", "int8", "learn", "motion", "nn"):
        return _use("_later").Later(name) if _listed else _use(name)
    raise AttributeError("module 'kernlet' has no attribute '%s'" % name)
