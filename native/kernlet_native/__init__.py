"""Generates the machine-code kernels: each viper kernel is compiled, and generators replace the hottest ones."""

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import ModuleType

from kernlet_native import esp32s3, kernels
from kernlet_native.compiler import viper
from kernlet_native.compiler.backend import machine_code
from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.target import Target
from kernlet_native.micropython_abi import mpy_file, viper_function
from kernlet_native.targets import TARGETS

__all__ = ["TARGETS", "Body", "compile_functions", "compile_module", "general_bodies", "generators", "target_of"]

Body = Callable[..., Value | int]  # body(f, *arguments) writes a function, and returns its result


def target_of(isa: str) -> Target:
    """The vector unit's kernels are compiled as the ESP32's."""
    return TARGETS[esp32s3.SCALAR_ISA if isa == esp32s3.ISA else isa]


def compile_module(source: Path, isa: str) -> bytes:
    """A .mpy with the same public functions as this module of viper kernels."""
    return mpy_file(target_of(isa), source.stem, compile_functions(source, isa))


def compile_functions(source: Path, isa: str) -> dict[str, bytes]:
    nodes = viper.Module(source).public()
    return {
        name: machine_code(
            viper_function(target_of(isa), len(nodes[name].args.args), viper.result_type(nodes[name]), body)
        )
        for name, body in general_bodies(source, isa).items()
    }


def general_bodies(source: Path, isa: str) -> dict[str, Body]:
    """A generator for each public function of a module of viper kernels."""
    if isa == esp32s3.ISA:
        return esp32s3.general_bodies(source.stem, general_bodies(source, esp32s3.SCALAR_ISA))
    module, replacements = viper.Module(source), _replacements(isa)

    def body(name: str, f: Function, *arguments: Value) -> Value | int:
        return viper.Call(f, *module.functions[name], replacements).inline(arguments).value

    return {name: partial(body, name) for name in module.public()}


@cache
def generators() -> dict[str, ModuleType]:
    """The modules of kernels/, by name."""
    names = [info.name for info in pkgutil.iter_modules(kernels.__path__)]
    return {name: importlib.import_module(f"{kernels.__name__}.{name}") for name in names}


@cache
def _replacements(isa: str) -> dict[str, viper.Generator]:
    offered = {
        name: module.replacements(isa) for name, module in generators().items() if hasattr(module, "replacements")
    }
    return {f"{module}.{name}": generator for module, each in offered.items() for name, generator in each.items()}
