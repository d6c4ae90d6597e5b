"""Keeps out of upy/ what supported firmware miscompiles, since a board compiles the sources that are copied to it."""

import ast
import importlib

import pytest
from kernlet_sim.viper import constants_before
from kernlet_sim.viper.translate import Translator
from kernlet_tools.device import modules

from tests.support.boards import BOARDS, session
from tests.support.sources import sources_on_board

KERNELS = sorted((modules.SOURCES / "_kernels").glob("*.py"))
REGISTERS = 3  # of a function's locals, in the order they first appear


class Lint(Translator):
    def __init__(self, constants):
        super().__init__("", constants)
        self.faults = []

    def function(self, node):
        stored = [name for name in ast.walk(node) if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store)]
        stored.sort(key=lambda name: (name.lineno, name.col_offset))
        names = [argument.arg for argument in node.args.args] + [name.id for name in stored]
        self.registers = list(dict.fromkeys(names))[:REGISTERS]
        return super().function(node)

    def report(self, node, fault):
        self.faults.append(f"line {node.lineno}, {ast.unparse(node)}: {fault}")

    def expression(self, node):
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.Invert):
            if ast.unparse(uncast(node.operand)) in self.locals:
                self.report(node, "1.23 to 1.28 overwrite the operand; write 0 - x or x ^ -1")
        return super().expression(node)

    def element(self, node, view):
        code, pointer = super().element(node, view)
        index = uncast(node.slice)
        if pointer != "ptr8" and ast.unparse(index) in self.registers:
            self.report(node, "1.26 and 1.27 scale the index in place; write p[i + 0]")
        if view == "stores" and self.expression(index).constant:
            self.report(node, "1.25 on Xtensa stores the wrong register; write p[int(3) + 0], or move the pointer")
        return code, pointer


def uncast(node):
    while isinstance(node, ast.Call) and ast.unparse(node.func) in ("int", "uint"):
        node = node.args[0]
    return node


def compiled_functions(module):
    functions = [node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)]
    return [node for node in functions if any("micropython." in ast.unparse(each) for each in node.decorator_list)]


def faults(text, scope):
    module, found = ast.parse(text), []
    for function in compiled_functions(module):
        lint = Lint({name: scope[name] for name in constants_before(module, function.lineno)})
        lint.function(function)
        found += lint.faults
    return list(dict.fromkeys(found))


@pytest.mark.parametrize("source", KERNELS, ids=lambda source: source.stem)
def test_kernel_avoids_miscompiled_constructs(source):
    module = importlib.import_module(f"kernlet._kernels.{source.stem}".removesuffix(".__init__"))
    found = faults(source.read_text(encoding="utf-8"), vars(module))
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    ("unsafe", "safe"),
    [
        ("j = -i", "j = 0 - i"),
        ("j = ~int(i)", "j = i ^ -1"),
        ("j = p[i]", "j = p[i + 0]"),
        ("j = 1; ptr16(p)[j] = 0", "j = 1; ptr8(p)[j] = 0"),
        ("p[1] = i", "p[int(1) + 0] = p[1]"),
        ("ptr8(p)[int(2)] += 1", "ptr8(p)[0] += 1"),
    ],
)
def test_the_check_tells_unsafe_from_safe(unsafe, safe):
    function = "@micropython.viper\ndef f(p: ptr32, i: int):\n    %s"
    assert len(faults(function % unsafe, {})) == 1
    assert faults(function % safe, {}) == []


def test_only_kernels_hold_compiled_code():
    others = [source for source in modules.everything() if source not in KERNELS]
    assert [source for source in others if compiled_functions(ast.parse(source.read_text(encoding="utf-8")))] == []


@pytest.mark.parametrize("board", [pytest.param(b, marks=[pytest.mark.slow] * (b == "rpi_pico")) for b in BOARDS])
def test_board_compiles_every_kernel(board):
    """Before 1.26 a jump reaches about 2 KB. Past that, compiling raises, or on Xtensa only prints an error."""
    with session(board, sources_on_board(), None) as connection:
        for number, source in enumerate(KERNELS):
            assert connection.run(f"import kernlet._kernels.{source.stem}") == "", source.stem
            if number % 5 == 4:  # the memory for native code is small, and only a reset frees it
                connection.reset()
