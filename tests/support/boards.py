"""Runs scripts on emulated boards that have kernlet installed. As a script, it builds the packages that they use."""

import contextlib
import functools
import os
import textwrap
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from kernlet_sim import boards, emulator
from kernlet_tools.device import build
from kernlet_tools.device.connection import BoardError, connect

BOARDS = ("rpi_pico", "rpi_pico2", "esp32", "esp32_c3")  # one for each instruction set
KERNELS = ("default", "viper")  # the sets that every board has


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
    """The built package's files."""
    return build.tree(boards.known()[board], (), kernels)


def planned(name, content, board, kernels="default"):
    """A model's files as `kernlet build` makes them. Without its plan, a model is as if copied by hand."""
    return build.with_plan(name, content, boards.known()[board], kernels)


def start(board, files=None, kernels="default", **settings):
    """A context that gives a running Emulator, with the `settings` of `emulator.emulate`.

    `files` maps paths on the board to bytes, text or a Path. kernels=None: no kernlet.
    """
    require_emulator(board)
    files = {name: _as_bytes(content) for name, content in (files or {}).items()}
    return emulator.emulate(board, (package(board, kernels) if kernels else {}) | files, **settings)


def _as_bytes(content):
    if isinstance(content, Path):
        return content.read_bytes()
    return content.encode() if isinstance(content, str) else content


@contextlib.contextmanager
def session(board, files=None, kernels="default", **settings):
    """Yield a Connection, for several scripts in one start: .run(code), .evaluate(expression), .reset()."""
    with start(board, files, kernels, **settings) as running, connect(running.port) as connection:
        try:
            yield connection
        except BoardError as error:
            error.add_note(error.output[-2000:] + error.traceback)
            raise


def run_on(board, script, files=None, kernels="default", timeout=300, **settings):
    """What the script prints. An exception on the board raises BoardError, and a crash EmulatorError."""
    with session(board, files, kernels, **settings) as connection:
        return connection.run(textwrap.dedent(script), timeout)


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        for job in [pool.submit(package, board, kernels) for kernels in KERNELS for board in BOARDS]:
            job.result()
