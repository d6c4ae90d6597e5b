"""Kernels read each parameter from the place that FIELDS gives it."""

import ast
import re

import pytest
from kernlet_sim.klm.program import operator_fields
from kernlet_tools.device import modules

READ = re.compile(r"(\w+) = (?:p|params)\[(\d+)\](?: << wide >> wide)?")


def reads(module):
    """Each (local, place) in a kernel's module and the helper modules that it imports."""
    tree = ast.parse((modules.SOURCES / "_kernels" / f"{module}.py").read_text(encoding="utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and (match := READ.fullmatch(ast.unparse(node))):
            yield match[1], int(match[2])
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("kernlet._kernels._"):
            yield from reads(node.module.rpartition(".")[2])


@pytest.mark.parametrize("operator", operator_fields())
def test_parameters_are_read_by_their_names(operator):
    fields, found = operator_fields()[operator], list(reads(operator))
    assert found, "the kernel reads no parameter as `name = p[3]`"
    assert [(name, place) for name, place in found if fields[place : place + 1] != [name]] == []
