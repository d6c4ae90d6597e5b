"""Opens a .klm for the command line, with every check that the host can make."""

from pathlib import Path

import kernlet
from kernlet_sim.klm.program import Program

from kernlet_tools import known_answer
from kernlet_tools.errors import KernletError


def read_model(path: Path) -> Program:
    if path.suffix.lower() in (".tflite", ".onnx"):
        raise KernletError(f"{path} is not a .klm model: make one from it with `kernlet convert`")
    try:
        kernlet.load(str(path), resident=False).close()  # the board's own checks
    except (ValueError, MemoryError) as error:
        raise KernletError(str(error)) from None
    try:
        program = Program.read(path)
        known_answer.read(program)
    except ValueError as error:
        raise KernletError(f"{path}: {error}") from None
    return program
