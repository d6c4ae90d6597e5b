"""Packs the board's modules into one file, which `kernlet._Archive` imports from.

The file starts with its index, which is in pages so that an import needs little RAM: their number, then the pages.
A module or a folder has a line in one of them, with its path less the suffix, its position and its size. The sum of
the line's bytes before the position picks the page. A folder's position is -1, and every number takes eight characters.
A module is a .mpy, or one in zlib's format.
"""

import re
import zlib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from kernlet_tools.device import modules
from kernlet_tools.device.compiling import Compiler

NAME = "modules.bin"
# What a planned load imports. These import no others.
_FOR_LOADING = r"(_code|_loader(/__.*|/memory|/idf)?|_model(/__.*|/dispatch|/parts|/state)?|_tensor(/__.*)?)$"
_PAGE = 512  # bytes, as in kernlet._Archive.stat
_WINDOW_BITS = 10  # a board takes so much RAM to inflate a module
_PLANS_CODE = "_code.mpy"  # empty, since the loader gives its content

# `import kernlet.audio` looks for a file, so each public module has one, small enough to take no block of flash.
_STUB = """
import sys, kernlet
del sys.modules[__name__]
globals().update(kernlet._use(__name__[8:]).__dict__)
"""


def package(compiler: Compiler, sources: Iterable[Path], small: bool = False) -> dict[str, bytes]:
    """The files of kernlet's folder on a board. If `small`, those that a planned load does not use are compressed."""
    packed = members(compiler, sources)
    if compiler.isa:
        packed |= {_PLANS_CODE: b"", "_model/dispatch.mpy": compiler.dispatcher()}
    if _has_two_cores(compiler):
        packed["_model/dispatch_shared.mpy"] = compiler.dispatcher(shared=True)
    files = {"__init__.mpy": packed.pop("__init__.mpy")}
    for path in packed:
        if re.fullmatch(r"[a-z]\w*(/__init__)?\.mpy", path):
            files[path] = compiler.bytecode(_STUB, "kernlet")
    for path in packed:
        if small and not re.match(_FOR_LOADING, path.removesuffix(".mpy")):
            packed[path] = min(packed[path], zlib.compress(packed[path], 9, _WINDOW_BITS), key=len)
    return files | {NAME: pack(packed)}


def members(compiler: Compiler, sources: Iterable[Path]) -> dict[str, bytes]:
    """Those of these modules that this build can use, compiled."""
    two_cores = _has_two_cores(compiler)
    unused = {"_model/walker.mpy" if compiler.isa else "_loader/table.mpy", "_model/cores.mpy" * (not two_cores)}
    unused |= {"_model/parts.mpy" * (not compiler.runs_from_the_heap)}
    unused |= {"_loader/idf.mpy" * compiler.board.chip.startswith("RP")}
    found = {}
    for source in sources:
        inlined = compiler.isa and source.parent.name == "_kernels" and re.match("_[a-z]", source.name)
        if not inlined and path_of(source) not in unused:
            found[path_of(source)] = compiler.module(source)
    return found


def _has_two_cores(compiler: Compiler) -> bool:
    return compiler.board.chip.startswith("RP") and bool(compiler.isa)


def path_of(source: Path) -> str:
    return source.relative_to(modules.SOURCES).with_suffix(".mpy").as_posix()


def pack(files: Mapping[str, bytes]) -> bytes:
    entries = {path.partition("/")[0]: b"" for path in files if "/" in path}
    folders = set(entries)
    entries |= {path.removesuffix(".mpy"): content for path, content in files.items()}
    pages = _pages(entries)
    index, body = f"{len(pages):8}", b""
    for page in pages:
        lines = ""
        for stem in page:
            position = -1 if stem in folders else 8 + len(pages) * _PAGE + len(body)
            lines += f"\n/{stem} {position:8}{len(entries[stem]):8}"
            body += entries[stem]
        index += lines.ljust(_PAGE)
    return index.encode() + body


def _pages(stems: Collection[str], count: int = 1) -> list[list[str]]:
    """The stems on each page, of the fewest pages that hold their lines."""
    pages = [[stem for stem in stems if sum(f"\n/{stem} ".encode()) % count == page] for page in range(count)]
    fit = all(sum(len(stem) + 19 for stem in page) <= _PAGE for page in pages)
    return pages if fit else _pages(stems, count + 1)


def paths(index: bytes) -> set[str]:
    """Of the modules in an archive, given bytes that cover its index."""
    return {stem.decode() + ".mpy" for stem in re.findall(rb"\n/([\w/]+) [ \d]{16}", index)}
