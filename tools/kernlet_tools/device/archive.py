"""Packs the board's modules into one file, which `kernlet._Archive` imports from.

The file starts with its index's size in eight digits. The index has a line for each module and folder: its path with no
suffix, a space, then its position and its size in eight digits each. A folder's position is -1.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from kernlet_tools.device import modules
from kernlet_tools.device.compiling import Compiler

NAME = "modules.bin"
_PLANS_CODE = "_code.mpy"  # empty, since the loader gives its content

# `import kernlet.audio` looks for a file, so each public module has one, small enough to take no block of flash.
_STUB = """
import sys, kernlet
del sys.modules[__name__]
globals().update(kernlet._use(__name__[8:]).__dict__)
"""


def package(compiler: Compiler, sources: Iterable[Path]) -> dict[str, bytes]:
    """The files of kernlet's folder on a board."""
    packed = members(compiler, sources)
    files = {"__init__.mpy": packed.pop("__init__.mpy")}
    for path in packed:
        if re.fullmatch(r"[a-z]\w*(/__init__)?\.mpy", path):
            files[path] = compiler.bytecode(_STUB, "kernlet")
    return files | {NAME: pack(packed)}


def members(compiler: Compiler, sources: Iterable[Path]) -> dict[str, bytes]:
    """Those of these modules that this build can use, compiled, and its dispatchers."""
    two_cores = compiler.board.chip.startswith("RP") and bool(compiler.isa)
    unused = {"_model/walker.mpy" if compiler.isa else "_loader/table.mpy", "_model/cores.mpy" * (not two_cores)}
    found = {}
    for source in sources:
        inlined = compiler.isa and source.parent.name == "_kernels" and re.match("_[a-z]", source.name)
        if not inlined and path_of(source) not in unused:
            found[path_of(source)] = compiler.module(source)
    if compiler.isa:
        found |= {_PLANS_CODE: b"", "_model/dispatch.mpy": compiler.dispatcher()}
    if two_cores:
        found["_model/dispatch_shared.mpy"] = compiler.dispatcher(shared=True)
    return found


def path_of(source: Path) -> str:
    return source.relative_to(modules.SOURCES).with_suffix(".mpy").as_posix()


def pack(files: Mapping[str, bytes]) -> bytes:
    entries: dict[str, bytes | None] = {path.partition("/")[0]: None for path in files if "/" in path}
    # A board searches the index from its start, and every model needs the runtime.
    for path in sorted(files, key=lambda path: not path.startswith(("_code", "_loader", "_model", "_tensor/__"))):
        entries[path.removesuffix(".mpy")] = files[path]
    size = sum(len(stem) + 19 for stem in entries)
    index, position = f"{size:08}", 8 + size
    for stem, content in entries.items():
        index += f"\n/{stem} {-1 if content is None else position:8}{len(content or b''):8}"
        position += len(content or b"")
    return index.encode() + b"".join(filter(None, entries.values()))


def paths(start: bytes) -> set[str]:
    """Of the modules in an archive that starts with these bytes, which cover its index."""
    return {stem.decode() + ".mpy" for stem in re.findall(rb"\n/([\w/]+) [ \d]{16}", start)}
