"""Runs scripts on emulated boards that have kernlet installed."""

import contextlib
import functools
import os
import tempfile
import textwrap
from pathlib import Path

import pytest
from kernlet_sim import boards, emulator
from kernlet_tools.device import build, modules
from kernlet_tools.device.connection import BoardError, connect

BOARDS = ("rpi_pico", "rpi_pico2", "esp32", "esp32_c3")
KERNELS = build.KERNEL_SETS


def unavailable(reason):
    """Skip the test, or fail it under KERNLET_STRICT=1, as in CI."""
    if os.environ.get("KERNLET_STRICT") == "1":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def require_emulator(board):
    try:
        emulator.require(board)
    except emulator.EmulatorMissing as error:
        unavailable(str(error))


@functools.cache
def package(board, kernels="default"):
    """The built package's files. A module that does not compile fails only the tests that import it."""
    files = {}
    for source in modules.everything():
        name = build.board_path(source)
        try:
            files[name] = build.compile_source(source, boards.known()[board], kernels)
        except Exception as error:
            files[name.removesuffix(".mpy") + ".py"] = f"raise SyntaxError({ascii(f'{name}: {error!r}')})".encode()
    return files


@contextlib.contextmanager
def start(board, files=None, kernels="default"):
    """Yield a running Emulator. `files` maps paths on the board to bytes, text or a Path. kernels=None: no kernlet."""
    require_emulator(board)
    with tempfile.TemporaryDirectory() as folder:
        for name, content in {**(package(board, kernels) if kernels else {}), **(files or {})}.items():
            if isinstance(content, Path):
                content = content.read_bytes()
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        with emulator.emulate(board, Path(folder)) as running:
            yield running


@contextlib.contextmanager
def session(board, files=None, kernels="default"):
    """Yield a Connection, for several scripts in one start: .run(code), .evaluate(expression), .reset()."""
    with start(board, files, kernels) as running, connect(running.port) as connection:
        try:
            yield connection
        except BoardError as error:
            error.add_note(error.output[-2000:] + error.traceback)
            raise


def run_on(board, script, files=None, kernels="default", timeout=300):
    """What the script prints. An exception on the board raises BoardError, and a crash EmulatorError."""
    with session(board, files, kernels) as connection:
        return connection.run(textwrap.dedent(script), timeout)
