"""Which of the board's modules a model needs. Modules are named without `kernlet.`, and the package itself is ""."""

import ast
import functools
import importlib.util
from collections.abc import Iterable
from pathlib import Path

from kernlet_sim.klm.program import Program

SOURCES = Path(importlib.util.find_spec("kernlet").origin).parent  # type: ignore[union-attr, arg-type]

# These lead to parts that most programs never use, so their loads are not followed. Running a model uses the next.
_DOORS = ("", "_loader", "_model", "_tensor", "_tensor.methods")
_RUNNING = (
    *("_later", "_loader.fresh", "_loader.shortage", "_predict", "_saving"),
    *("_model.cores", "_model.parts", "_model.state", "_model.walker"),
    *("_tensor.construct", "_tensor.methods", "_tensor.convert", "_tensor.show", "_tensor.values"),
)
_STREAMING = ("_model.source", "_tensor.streamed")


def everything() -> list[Path]:
    return sorted(SOURCES.rglob("*.py"))


def to_run(programs: Iterable[Program]) -> list[Path]:
    """Enough to load these models, to predict and classify with them, and to use their front ends."""
    names = ["", *_RUNNING]
    for program in programs:
        names += [*kernels_of(program), *_STREAMING * program.streams_input]
        if program.frontend:
            kind = program.frontend["kind"]
            names.append(kind if kind in ("image", "motion") else "audio")
    return with_imports(names, lazy=True)


def kernels_of(program: Program) -> list[str]:
    packings = {f"expand_{step.packing}" for step in program.steps if step.packing}
    return [f"_kernels.{name}" for name in sorted({step.op for step in program.steps} - {"read_rows"} | packings)]


def with_imports(names: Iterable[str], lazy: bool = False) -> list[Path]:
    """These modules' files, and those of all that they import: at once, or if `lazy` also on first use."""
    waiting, found = list(names), set()
    while waiting:
        name = waiting.pop()
        path = source(name)
        if path.exists() and path not in found:
            found.add(path)
            opens = lazy and name not in _DOORS
            waiting += [name.rpartition(".")[0], *_imported(path.read_text(encoding="utf-8"), opens)]
    return sorted(found)


def source(name: str) -> Path:
    path = SOURCES.joinpath(*name.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


@functools.cache
def _imported(text: str, lazy: bool) -> list[str]:
    """Gives functions' names too, which match no file."""
    tree, names = ast.parse(text), []
    statements = [part for node in tree.body for part in (node.body if isinstance(node, ast.With) else [node])]
    for node in statements + [node for node in ast.walk(tree) if lazy and isinstance(node, ast.Call)]:
        match node:
            case ast.ImportFrom(str(module), aliases) if module.partition(".")[0] == "kernlet":
                package = module.partition(".")[2]
                names += [
                    package,
                    *(f"{package}.{alias.name}".lstrip(".") for alias in aliases if alias.name.islower()),
                ]
            case ast.Import(aliases):
                names += [alias.name.removeprefix("kernlet.") for alias in aliases if alias.name.startswith("kernlet.")]
            case ast.Call(ast.Name("_use"), [ast.Constant(str(name))]):
                names.append(name)
    return names
