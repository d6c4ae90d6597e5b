"""Lays out a board's file tree: the package, the models and their plans."""

import importlib.metadata
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from kernlet_sim.boards import Board

from kernlet_tools.device import archive, modules, plan
from kernlet_tools.device.compiling import Compiler
from kernlet_tools.errors import KernletError
from kernlet_tools.files import write_whole

PACKAGE = "lib/kernlet/"
MODULE_FILES = (".py", ".mpy", ".pyc", archive.NAME)  # copying the sources brings CPython's caches along


def tree(
    board: Board, models: Iterable[Path] = (), kernels: str = "default", sources: Iterable[Path] = ()
) -> dict[str, bytes]:
    """The files that belong on the board, by their paths there. `sources` narrows the package to these modules."""
    package = archive.package(Compiler(board, kernels), sources or modules.everything(), small=bool(sources))
    files = {PACKAGE + path: content for path, content in package.items()}
    for model in models:
        if model.suffix != ".klm":
            raise KernletError(f"{model} must end in .klm, so that it replaces no other kind of file on the board")
        if not model.name.isprintable():
            raise KernletError(f"{model.name!r} has characters that cannot be printed: rename it")
        if model.name in files:
            raise KernletError(f"two models are called {model.name}: rename one")
        files |= with_plan(model.name, model.read_bytes(), board, kernels)
    return files


def with_plan(name: str, content: bytes, board: Board, kernels: str = "default") -> dict[str, bytes]:
    """A model's file, and its plan if the kernels are machine code."""
    compiler = Compiler(board, kernels)
    return {name: content} | ({name + plan.SUFFIX: plan.Plan(content, compiler).to_bytes()} if compiler.isa else {})


def write_tree(files: Mapping[str, bytes], folder: Path) -> None:
    """Write the files and mip's package.json, and remove the modules that an earlier build left."""
    package = folder / PACKAGE
    if package.resolve() == modules.SOURCES.resolve():
        raise KernletError(f"{package} holds kernlet's own sources: build into another folder")
    urls = [[name.removeprefix("lib/"), name] for name in files if name.startswith(PACKAGE)]
    index = json.dumps({"urls": urls, "version": importlib.metadata.version("kernlet")}, indent=1)
    if (folder / "package.json").exists() and PACKAGE.encode() not in (folder / "package.json").read_bytes():
        raise KernletError(f"{folder / 'package.json'} is not kernlet's, and would be lost: build into another folder")
    for name, content in {**files, "package.json": index.encode()}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_whole(folder / name, content)
    for path in sorted(package.rglob("*"), reverse=True):
        if path.name.endswith(MODULE_FILES) and path.relative_to(folder).as_posix() not in files:
            path.unlink()
        elif path.is_dir() and not any(path.iterdir()):
            path.rmdir()  # it would import as an empty package
