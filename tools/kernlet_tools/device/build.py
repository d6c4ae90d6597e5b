"""Compiles the board's package, and lays out a board's file tree."""

import functools
import hashlib
import importlib.metadata
import json
import re
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import kernlet_native
import mpy_cross
from kernlet_sim import boards
from kernlet_sim.boards import Board

from kernlet_tools.device import modules
from kernlet_tools.errors import KernletError
from kernlet_tools.files import write_whole

PACKAGE = "lib/kernlet/"
KERNEL_SETS = ("default", "viper")
_MPY_CROSS_VERSION = importlib.metadata.version("mpy-cross")
# mpy-cross's names for the numbers in sys.implementation._mpy.
ARCHES = {4: "armv6m", 5: "armv7m", 6: "armv7em", 7: "armv7emsp", 8: "armv7emdp", 10: "xtensawin", 11: "rv32imc"}


def tree(
    board: Board, models: Iterable[Path] = (), kernels: str = "default", sources: Iterable[Path] = ()
) -> dict[str, bytes]:
    """The files that belong on the board, by their paths there. `sources` narrows the package to these modules."""
    files = {board_path(source): compile_source(source, board, kernels) for source in sources or modules.everything()}
    for model in models:
        if model.suffix != ".klm":
            raise KernletError(f"{model} must end in .klm, so that it replaces no other kind of file on the board")
        if not model.name.isprintable():
            raise KernletError(f"{model.name!r} has characters that cannot be printed: rename it")
        if model.name in files:
            raise KernletError(f"two models are called {model.name}: rename one")
        files[model.name] = model.read_bytes()
    return files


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
        if path.suffix in (".py", ".mpy") and path.relative_to(folder).as_posix() not in files:
            path.unlink()
        elif path.is_dir() and not any(path.iterdir()):
            path.rmdir()  # it would import as an empty package


def board_path(source: Path) -> str:
    return PACKAGE + source.relative_to(modules.SOURCES).with_suffix(".mpy").as_posix()


def uses_machine_code(board: Board, kernels: str) -> bool:
    return board.machine_code and kernels == "default"


def compile_source(source: Path, board: Board, kernels: str = "default") -> bytes:
    """One module's .mpy. Results are cached by the content of all that they are made from."""
    name = source.relative_to(modules.SOURCES.parent).as_posix()
    machine_code = uses_machine_code(board, kernels)
    generated = machine_code and source.parent.name == "_kernels" and not source.name.startswith("_")
    text = _with_inlined(source) + _compiler_digest() if generated else _without_typing(source)
    if name == "kernlet/__init__.py":
        text = text.replace("import sys\n\n", f"import sys\n{_chip_check(board, machine_code)}\n", 1)
    key = repr((name, board.arch, generated, _MPY_CROSS_VERSION, text))
    cached = boards.cache() / "mpy" / hashlib.sha256(key.encode()).hexdigest()
    if not cached.exists():
        code = kernlet_native.compile_module(source, board.arch) if generated else _mpy_cross(text, name, board.arch)
        cached.parent.mkdir(parents=True, exist_ok=True)
        write_whole(cached, code)
    return cached.read_bytes()


def _chip_check(board: Board, machine_code: bool) -> str:
    """A line for the top of the package. It runs once, and only its message stays in RAM."""
    (number,) = (number for number, arch in ARCHES.items() if arch == board.arch)
    wrong = f"sys.implementation._mpy >> 10 & 15 != {number}"
    if machine_code:
        for other in boards.known().values():
            if other.arch == board.arch and not other.machine_code:
                wrong += f" or {other.chip!r} in sys.implementation._machine.upper().replace('-', '')"
    message = f"this kernlet was built for {board.name}, not for %s: run `kernlet deploy`"
    return f"if {wrong}: raise ImportError({message!r} % sys.implementation._machine)"


def _without_typing(source: Path) -> str:
    """mpy-cross drops docstrings, annotations and `if False:` blocks. Line numbers stay, for tracebacks."""
    text = re.sub(r"^TYPE_CHECKING = False$", "", source.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return re.sub(r"\bTYPE_CHECKING\b", "False", text)


def _with_inlined(source: Path) -> str:
    """A kernel's text, and that of the kernels whose functions it may inline."""
    paths = modules.with_imports([f"_kernels.{source.stem}"])
    return "".join(path.read_text(encoding="utf-8") for path in paths if path.parent == source.parent)


@functools.cache
def _compiler_digest() -> str:
    """Covers the generators, and the parameters' order that they read."""
    paths = [*Path(kernlet_native.__file__).parent.rglob("*.py"), *modules.SOURCES.glob("_operators/*.py")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()


def _mpy_cross(text: str, name: str, arch: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "module.py"), Path(folder, "module.mpy")
        source.write_text(text, encoding="utf-8")
        arguments = (f"-march={arch}", "-s", name, "-o", output, source)
        compiler = mpy_cross.run(*arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        complaint = compiler.communicate()[0]
        if compiler.returncode or complaint:  # a jump that is too long for Xtensa is printed, yet the status is 0
            raise KernletError(f"mpy-cross cannot compile {name} for {arch}:\n{complaint.strip()}")
        return output.read_bytes()
