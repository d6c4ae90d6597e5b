"""Counts one call of f32.linear, checks and interpreter included, on an emulated board."""

import io

import numpy as np
from kernlet_sim import boards, emulator
from kernlet_tools.device import build
from kernlet_tools.device.connection import connect

from benchmarks import setups

NAME = "f32.linear"
ROWS, DEPTH, COLUMNS = 16, 64, 32
MACS = ROWS * DEPTH * COLUMNS
AIFES_RP2040_CYCLES_A_MAC = 161
BOARDS = ("rpi_pico", "rpi_pico2", "esp32", "esp32_c3")
SETUPS = [f"{board}/{kernels}" for board in BOARDS for kernels in ("default", "viper")]

# The first call, on the smallest matrices, loads the code.
SCRIPT = """
import time
from kernlet import Tensor, f32

one = Tensor((1, 1))
f32.linear(one, one, one)
a, b, c, out = (Tensor.load(name) for name in ("a", "b", "c", "out"))
start = time.ticks_us()
f32.linear(a, b, c, out)
print(time.ticks_diff(time.ticks_us(), start), *out.data)
"""


def operands() -> dict[str, np.ndarray]:
    """None is zero, which the integer kernels would skip."""
    shapes = {"a": (ROWS, DEPTH), "b": (DEPTH, COLUMNS), "c": (1, COLUMNS), "out": (ROWS, COLUMNS)}
    random = np.random.default_rng(0)
    return {name: random.normal(size=shape).astype("<f4") for name, shape in shapes.items()}


def measure(name: str) -> int:
    """In cycles or instructions, for the setup of this name."""
    setup = setups.SETUPS[name]
    board = boards.known()[setup.board]
    assert board.emulator
    arrays = operands()
    files = build.tree(board, (), setup.kernels)
    for file, array in arrays.items():
        np.save(buffer := io.BytesIO(), array)
        files[file] = buffer.getvalue()
    with emulator.emulate(board.name, files, **setup.emulation) as running, connect(running.port) as connection:
        microseconds, *data = map(int, connection.run(SCRIPT).split())
    out = np.frombuffer(bytes(data), "<f4").reshape(ROWS, COLUMNS)
    np.testing.assert_allclose(out, arrays["a"] @ arrays["b"] + arrays["c"], atol=1e-4)
    return microseconds * board.emulator.counts_per_us
