"""Compiles the board's modules and kernels to .mpy files, which are cached by all that they are made from."""

import functools
import hashlib
import importlib.metadata
import marshal
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import kernlet_native
import mpy_cross
from kernlet_native import dispatch, esp32s3, variants
from kernlet_native.micropython_abi import mpy_file
from kernlet_sim import boards
from kernlet_sim.boards import Board

from kernlet_tools.device import modules
from kernlet_tools.errors import KernletError
from kernlet_tools.files import write_whole

KERNEL_SETS = ("default", "viper", "vector")
VECTOR_CHIP, VECTOR_FIRMWARE = "ESP32S3", (1, 24)  # older firmware may lose vector registers at a task switch
# mpy-cross's names for the numbers in sys.implementation._mpy.
ARCHES = {4: "armv6m", 5: "armv7m", 6: "armv7em", 7: "armv7emsp", 8: "armv7emdp", 10: "xtensawin", 11: "rv32imc"}
_MPY_CROSS_VERSION = importlib.metadata.version("mpy-cross")
_OPTIMISATION = "-O3"  # leaves out line numbers, which would be a twelfth of the code in RAM


@dataclass(frozen=True)
class Compiler:
    board: Board
    kernels: str = "default"

    def __post_init__(self) -> None:
        if self.kernels == "vector" and self.board.chip != VECTOR_CHIP:
            raise KernletError(f"vector kernels are only for the ESP32-S3, not {self.board.title}: leave --kernels out")

    @property
    def isa(self) -> str | None:
        """The instruction set that the kernels are generated for, or None if they stay viper."""
        if self.kernels == "vector":
            return esp32s3.ISA
        return self.board.arch if self.board.machine_code and self.kernels != "viper" else None

    @property
    def number(self) -> int:
        """Tells this build from those of other sources or for other chips. It is odd if there is machine code."""
        return _number(repr((self.board.arch, self.isa, _package_digest(), _generators_digest()))) & ~1 | bool(self.isa)

    def module(self, source: Path) -> bytes:
        isa, name = self.isa, source.relative_to(modules.SOURCES.parent).as_posix()
        if isa and source.parent.name == "_kernels" and not source.name.startswith("_"):
            key = name, isa, _with_inlined(source), _generators_digest()
            return _cached(key, lambda: kernlet_native.compile_module(source, isa))
        text = _without_typing(source)
        if name == "kernlet/__init__.py":
            text = re.sub(r'if sys.implementation.name != "micropython":\n.*', self._chip_check(), text, count=1)
            text = text.replace("\n_BUILD = 0", f"\n_BUILD = {self.number}", 1)
        return self.bytecode(text, name.removesuffix(".py").removesuffix("/__init__").replace("/", "."))

    def bytecode(self, text: str, name: str) -> bytes:
        """Tracebacks give the module's name for its file's, since a board keeps that string anyway."""
        arch = self.board.arch
        return _cached((name, arch, _MPY_CROSS_VERSION, _OPTIMISATION, text), lambda: _mpy_cross(text, name, arch))

    def dispatcher(self, shared: bool = False) -> bytes:
        """For one core, or `shared` between two."""
        target = kernlet_native.TARGETS[self.board.arch]
        key = "dispatch", target.name, shared, _generators_digest()
        return _cached(key, lambda: mpy_file(target, "dispatch", dispatch.functions(target, shared)))

    @property
    def runs_from_the_heap(self) -> bool:
        """Whether machine code may lie in a buffer, or must be imported. The RP2350 allows it, but its emulator not."""
        return self.board.chip == "RP2040"

    def functions(self, variant: variants.Variant) -> dict[str, bytes]:
        return marshal.loads(_cached(_variant_key(variant), lambda: marshal.dumps(variants.functions(variant))))

    def variant(self, variant: variants.Variant) -> bytes:
        return mpy_file(kernlet_native.TARGETS[self.board.arch], "_code", self.functions(variant))

    def _chip_check(self) -> str:
        """Takes the place of the package's line for the simulator. It runs once, and only its message stays in RAM."""
        (number,) = (number for number, arch in ARCHES.items() if arch == self.board.arch)
        wrong = f"sys.implementation._mpy >> 10 & 15 != {number}"
        name = self.board.name
        if self.kernels == "vector":
            wrong += f" or {VECTOR_CHIP!r} not in sys.implementation._machine.upper().replace('-', '')"
            wrong += f" or sys.implementation.version < {VECTOR_FIRMWARE}"
            name += "'s vector unit and MicroPython {}.{} or later".format(*VECTOR_FIRMWARE)
        elif self.isa:
            for other in boards.known().values():
                if other.arch == self.board.arch and not other.machine_code:
                    wrong += f" or {other.chip!r} in sys.implementation._machine.upper().replace('-', '')"
        message = f"this kernlet was built for {name}, not for %s: run `kernlet deploy`"
        return f"if {wrong}: raise ImportError({message!r} % sys.implementation._machine)"


def variant_number(variant: variants.Variant) -> int:
    """By which a board knows that it has loaded this code already."""
    return _number(repr(variant))


def _number(text: str) -> int:
    """A digest that is a small int on a board."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4]) >> 2 | 1 << 29


def _cached(key: tuple[object, ...], make: Callable[[], bytes]) -> bytes:
    path = boards.cache() / "mpy" / hashlib.sha256(repr(key).encode()).hexdigest()
    if not path.exists():
        code = make()
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, code)
    return path.read_bytes()


def _variant_key(variant: variants.Variant) -> tuple[object, ...]:
    return "functions", variant, _with_inlined(modules.source(f"_kernels.{variant.op}")), _generators_digest()


def _without_typing(source: Path) -> str:
    """mpy-cross drops docstrings, annotations and `if False:` blocks."""
    text = re.sub(r"^TYPE_CHECKING = False$", "", source.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return re.sub(r"\bTYPE_CHECKING\b", "False", text)


def _with_inlined(source: Path) -> str:
    """A kernel's text, and that of the kernels whose functions it may inline."""
    paths = modules.with_imports([f"_kernels.{source.stem}"])
    return "".join(path.read_text(encoding="utf-8") for path in paths if path.parent == source.parent)


@functools.cache
def _generators_digest() -> str:
    """Covers the generators, and the parameters' order that they read."""
    return _digest([*Path(kernlet_native.__file__).parent.rglob("*.py"), *modules.SOURCES.glob("_operators/*.py")])


@functools.cache
def _package_digest() -> str:
    return _digest(modules.everything())


def _digest(paths: Iterable[Path]) -> str:
    return hashlib.sha256("".join(path.read_text(encoding="utf-8") for path in sorted(paths)).encode()).hexdigest()


def _mpy_cross(text: str, name: str, arch: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "module.py"), Path(folder, "module.mpy")
        source.write_text(text, encoding="utf-8")
        arguments = (_OPTIMISATION, f"-march={arch}", "-s", name, "-o", output, source)
        compiler = mpy_cross.run(*arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        complaint = compiler.communicate()[0]
        if compiler.returncode or complaint:  # a jump that is too long for Xtensa is printed, yet the status is 0
            raise KernletError(f"mpy-cross cannot compile {name} for {arch}:\n{complaint.strip()}")
        return output.read_bytes()
