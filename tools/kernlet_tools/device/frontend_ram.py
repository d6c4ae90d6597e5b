"""The heap that a model's stored front end takes on a board."""

import io
from array import array

from kernlet import audio, image, motion
from kernlet_sim.boards import Board
from kernlet_sim.klm.program import Program

from kernlet_tools.device import modules
from kernlet_tools.device.compiling import Compiler
from kernlet_tools.frontends.target import Target

# Fitted to the emulated Pico. Loaded bytecode needs objects and names beside itself, and machine code does not.
_PER_BYTECODE_BYTE = 1.25
_PER_MODULE = 220
_PER_ATTRIBUTE = 12
_PER_BUFFER = 24
_FRAME = 320, 240, "rgb565_be"  # A model does not store the camera's. Another changes the result by a few KB.


def heap_bytes(program: Program, board: Board | None = None, kernels: str = "default") -> int:
    """Its tables and buffers, and its code if the board is known. An audio.Detector is not counted."""
    if not program.frontend:
        return 0
    frontend, names = _made(program)
    return _held(frontend, set()) + (_code(names, board, kernels) if board else 0)


def _made(program: Program) -> tuple[object, list[str]]:
    """The front end as the board would make it, and the modules that it would load."""
    settings, streamed = dict(program.frontend or {}), program.streams_input
    tensor = Target.of(program.tensors[program.inputs[0]]).tensor()
    if settings["kind"] == "image":
        names = ["image"] + ["_kernels.store"] * (settings.get("std") is not None) + ["_frontend.rows"] * streamed
        return image.Frontend(tensor, *_FRAME, source=io.BytesIO() if streamed else None, **settings), names
    if settings["kind"] == "motion":
        frontend = motion.Frontend(tensor, **settings)
        return frontend, ["motion"] + ["_kernels.fft"] * ("bands" in (frontend.settings["features"] or ()))
    recipe = "audio._micro_speech" if settings["kind"] == "micro_speech" else "audio._mel"
    return audio.Frontend(tensor, settings), ["audio", recipe]


def _held(thing: object, seen: set[int]) -> int:
    """The target's own data is a memoryview, and so is left out."""
    if id(thing) in seen:
        return 0
    seen.add(id(thing))
    if isinstance(thing, array | bytearray):
        return memoryview(thing).nbytes + _PER_BUFFER
    if isinstance(thing, dict):
        return sum(_PER_ATTRIBUTE + _held(value, seen) for value in thing.values())
    return _held(vars(thing), seen) if type(thing).__module__.startswith("kernlet.") else 0


def _code(names: list[str], board: Board, kernels: str) -> int:
    sources = set(modules.with_imports(names)) - set(modules.with_imports([""]))
    compiler = Compiler(board, kernels)
    total = 0.0
    for source in sources:
        is_kernel = source.parent.name == "_kernels"
        if not (is_kernel and compiler.isa and source.name.startswith("_")):
            total += _PER_MODULE + len(compiler.module(source)) * (1 if is_kernel else _PER_BYTECODE_BYTE)
    return round(total)
