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

_MODULES = ["audio", "detect", "f32", "image", "int8", "learn", "motion", "nn"]  # A tuple's would not be listed.
_BUILD = 0  # `kernlet build` puts its own number here, which is odd if the kernels are machine code


class _Archive:
    """A build packs the other modules into one file, since each file would take a block of flash.

    MicroPython imports only from a file system, so this is one, which is mounted for the length of a `with` block.
    """

    def __init__(self) -> None:
        self.count = 0  # of the blocks that have been entered
        self.code: Any = None  # the content of the module `_code`, which comes from a model's plan

    def __enter__(self) -> None:
        global __path__
        if not self.count and _BUILD:
            import vfs

            self.path, self.file = __path__, open(__path__ + "/modules.bin", "rb")  # type: ignore[operator]
            self.pages, self.page = int(self.file.read(8)), b""
            vfs.mount(self, "/.kernlet")
            self.threshold = gc.threshold()
            gc.threshold(16384)  # so that what stays is not strewn among garbage, all over the heap
            __path__ = "/.kernlet"  # type: ignore[assignment]
        self.count += 1

    def __exit__(self, *_: object) -> None:
        global __path__
        self.count -= 1
        if not self.count and _BUILD:
            import vfs

            __path__ = self.path
            vfs.umount("/.kernlet")
            gc.threshold(self.threshold)
            self.file.close()
            self.file = self.page = self.code = None  # type: ignore[assignment]

    def mount(self, *_: object) -> None:
        pass

    umount = mount

    def stat(self, path: str) -> "tuple[int, ...]":
        """kernlet_tools.device.archive has the index's format."""
        stem, _, suffix = path.partition(".")
        line = ("\n%s " % stem).encode()
        if line not in self.page:
            self.file.seek(8 + sum(line) % self.pages * 512)
            self.page = self.file.read(512)
        at = self.page.find(line) + len(line)
        position = at >= len(line) and suffix != "py" and int(self.page[at : at + 8])
        if not position or (position < 0) == bool(suffix):
            raise OSError(2)
        return 0x8000 if suffix else 0x4000, position, 0, 0, 0, 0, int(self.page[at + 8 : at + 16]), 0, 0, 0

    def open(self, path: str, _: str) -> "Any":
        found = self.stat(path)
        self.file.seek(found[1])
        code = self.file.read(found[6]) or self.code
        if code[0] != 77:  # "M"
            import deflate

            code = deflate.DeflateIO(BytesIO(code)).read()
        return BytesIO(code)


_archive = _Archive()
_used: "dict[str, Any]" = {}
_listed = False


def _use(name: str) -> "Any":
    """One of the package's modules, which is loaded on first use."""
    if name not in _used:  # which is quicker than joining the name for sys.modules
        with _archive:
            __import__("kernlet." + name)
        _used[name] = sys.modules["kernlet." + name]
    return _used[name]


def _unload(name: str) -> None:
    """On a board, free the RAM of a module and of those inside it."""
    name = "kernlet." + name
    if name in sys.modules and hasattr(gc, "mem_free"):
        package, _, module = name.rpartition(".")
        delattr(sys.modules[package], module)
        for module in list(sys.modules):
            if (module + ".").startswith(name + "."):
                _used.pop(module[8:], None)
                # Cleared, or one number that looks like a pointer into the module would keep all that it holds.
                sys.modules.pop(module).__dict__.clear()


with _archive:
    from kernlet._tensor import Tensor, tensor


def load(path: str, resident: "bool | None" = None, reserve: "int | None" = None, cores: int = 1) -> "Model":
    """Open a .klm model, with its weights in RAM (resident=True), in the file (False), or as RAM allows.

    `reserve` bytes stay free for the rest of the program. cores=2 uses the second core too, where it can be had.
    """
    threshold = getattr(gc, "threshold", int)  # CPython has none
    before = threshold()  # which the loader changes
    try:
        with _archive:
            return _use("_loader").load(str(path), resident, reserve, cores)
    finally:
        threshold(before)
        _unload("_loader")
        if before:  # on a board: the program's next objects then go where the loader was, and not among the buffers
            gc.collect()


def __getattr__(name: str) -> object:
    # For dir() and Tab, MicroPython asks for every string that it knows, a newline among the first.
    global _listed
    _listed = _listed or name == "\n"
    if name == "Model":
        return _use("_model").Model
    if name in _MODULES:
        return _use("_later").Later(name) if _listed else _use(name)
    raise AttributeError("module 'kernlet' has no attribute '%s'" % name)
