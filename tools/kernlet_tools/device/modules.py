"""Which of the board's modules a model needs. Modules are named without `kernlet.`, and the package itself is ""."""

import ast
import functools
import importlib.util
from collections.abc import Iterable
from pathlib import Path

from kernlet_sim.klm.program import Program

SOURCES = Path(importlib.util.find_spec("kernlet").origin).parent  # type: ignore[union-attr, arg-type]

# What predict() and classify() load by name, so that no import statement shows it.
_BY_NAME = (
    "_tensor.construct",
    "_tensor.values",
    "_tensor.show",
    "_kernels.quantize",
    "_kernels.dequantize",
    "_kernels.peak_f32",
)


def everything() -> list[Path]:
    return sorted(SOURCES.rglob("*.py"))


def to_run(programs: Iterable[Program]) -> list[Path]:
    """Enough to load these models, to predict and classify with them, and to use their front ends."""
    names = ["", *_BY_NAME]
    for program in programs:
        names += kernels_of(program)
        if program.frontend:
            kind = program.frontend["kind"]
            names.append(kind if kind in ("image", "motion") else "audio")
    return with_imports(names, lazy=True)


def kernels_of(program: Program) -> list[str]:
    packings = {f"expand_{step.packing}" for step in program.steps if step.packing}
    return [f"_kernels.{name}" for name in sorted({step.op for step in program.steps} | packings)]


def with_imports(names: Iterable[str], lazy: bool = False) -> list[Path]:
    """These modules' files, and those of all that they import: at once, or if `lazy` also on first use."""
    waiting, found = list(names), set()
    while waiting:
        name = waiting.pop()
        path = source(name)
        if path.exists() and path not in found:
            found.add(path)
            waiting += [name.rpartition(".")[0], *_imported(path.read_text(encoding="utf-8"), lazy)]
    return sorted(found)


def source(name: str) -> Path:
    path = SOURCES.joinpath(*name.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


@functools.cache
def _imported(text: str, lazy: bool) -> list[str]:
    """Gives functions' names too, which match no file."""
    tree, names = ast.parse(text), []
    for node in ast.walk(tree) if lazy else tree.body:
        if isinstance(node, ast.ImportFrom) and node.module and node.module.partition(".")[0] == "kernlet":
            package = node.module.partition(".")[2]
            names += [package, *(f"{package}.{alias.name}".lstrip(".") for alias in node.names if alias.name.islower())]
    return names
