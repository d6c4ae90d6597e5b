"""Evaluates the same expressions on Tensors in the simulator and on boards, and compares the results with numpy's."""

import contextlib
import io
import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

from tests.support.boards import run_on
from tests.support.sources import run_on_unix_port, sources_on_board

SIMULATOR = ("sim", None)


def targets(*names, slow=()):
    """Parametrises a test by (place, kernels). "source" is a plain copy of upy/, which the board compiles itself."""
    params = [
        pytest.param((*name.split("-"), "default")[:2], id=name, marks=[pytest.mark.slow] * (name in slow))
        for name in (*names, *slow)
    ]
    return pytest.mark.parametrize("target", params)


# The Pico's emulator is by far the slowest.
_QUICK = ("sim", "unix", "rpi_pico2", "esp32", "esp32_c3", "esp32_c3-viper")
_OTHER_FORMS = ("rpi_pico-source", "rpi_pico2-viper", "esp32-viper", "esp32-source", "esp32_c3-source")
on_every_target = targets(*_QUICK, slow=("rpi_pico", *_OTHER_FORMS))
on_every_target_at_once = targets(*_QUICK, "rpi_pico", slow=("rpi_pico-viper", *_OTHER_FORMS))
# For code that adds no kernel, only CPython and MicroPython can differ.
on_both_pythons = targets("sim", "unix", "esp32_c3")

# Floats travel as bytes, because a board prints them with digits lost.
_RUNNER = """
import gc, json, kernlet
from binascii import hexlify, unhexlify
from kernlet import Tensor, f32, tensor

cases = open("cases")
for line in cases:
    code, operands = json.loads(line)
    scope = dict(globals(), scope=None)
    if hasattr(gc, "mem_free"):
        gc.collect()  # or what each case loads is scattered all over a board's heap
    for name, (shape, dtype, data, layout) in operands.items():
        scope[name] = Tensor(shape, dtype, unhexlify(data), layout)
    try:
        lines = code.split("\\n")
        exec("\\n".join(lines[:-1]), scope)
        value = eval(lines[-1], scope)
    except (ValueError, TypeError, IndexError, AttributeError) as error:
        value = {"error": type(error).__name__, "message": str(error)}
    if isinstance(value, float):
        value = tensor(value)
    if isinstance(value, Tensor):
        data = hexlify(value.data).decode()
        value = {"shape": value.shape, "dtype": value.dtype, "layout": value.layout, "data": data}
    print(json.dumps(value))
cases.close()
"""


@dataclass
class Case:
    """The value of the last line of `code` must be `expected`: an array, plain data, or raises(...).

    An operand is an array, or (array, layout). A tolerance is relative to max(floor, |expected|); 0 means equal bits.
    """

    code: str
    expected: object
    operands: dict = field(default_factory=dict)
    tolerance: float = 0
    floor: object = 1
    layout: str | None = None


@dataclass
class raises:  # noqa: N801
    kind: type
    parts: tuple

    def __init__(self, kind, *parts):
        self.kind, self.parts = kind, parts


def check(target, cases, prelude=""):
    for case, got in zip(cases, evaluate(target, cases, prelude), strict=True):
        if isinstance(case.expected, raises):
            assert isinstance(got, dict) and got.get("error") == case.expected.kind.__name__, (case.code, got)
            assert all(part in got["message"] for part in case.expected.parts), (case.code, got)
        elif isinstance(case.expected, np.ndarray | np.generic | float):
            assert isinstance(got, dict) and "data" in got, (case.code, got)
            assert case.layout in (None, got["layout"]), case.code
            _compare(case, as_array(got), np.asarray(case.expected))
        else:
            assert got == case.expected, case.code


def as_array(result):
    return np.frombuffer(bytes.fromhex(result["data"]), result["dtype"]).reshape(result["shape"])


def _compare(case, got, expected):
    assert got.shape == expected.shape, case.code
    if case.tolerance:
        with np.errstate(all="ignore"):
            close = np.abs(got - expected.astype("f8")) <= case.tolerance * np.maximum(case.floor, np.abs(expected))
            right = np.where(np.isfinite(expected.astype("f4")), close, got == expected.astype("f4"))
    else:
        assert got.dtype == expected.dtype, case.code
        right = got.view(f"u{got.itemsize}") == expected.view(f"u{got.itemsize}")
    wrong = ~(right | np.isnan(got) & np.isnan(expected))
    assert not wrong.any(), (
        f"{case.code}: {got[wrong][:5]}, not {expected[wrong][:5]}, at {np.argwhere(wrong)[:5].tolist()}"
    )


def evaluate(target, cases, prelude=""):
    board, kernels = target
    text = "".join(json.dumps([case.code, {k: _operand(v) for k, v in case.operands.items()}]) + "\n" for case in cases)
    if board == "sim":
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()) as printed:
            with contextlib.chdir(folder):
                Path("cases").write_text(text)
                exec(prelude + _RUNNER, {})
        output = printed.getvalue()
    elif board == "unix":
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "cases").write_text(text)
            output = run_on_unix_port(prelude + _RUNNER, folder)
    else:
        files = {"cases": text, **(sources_on_board() if kernels == "source" else {})}
        output = run_on(board, prelude + _RUNNER, files, None if kernels == "source" else kernels)
    return [json.loads(line) for line in output.splitlines()]


def _operand(value):
    array, layout = value if isinstance(value, tuple) else (value, "ND")
    return array.shape, array.dtype.name, array.tobytes().hex(), layout
