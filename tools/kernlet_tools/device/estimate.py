"""What a model will take of a board's RAM and flash, without running it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernlet._loader.layout import SECOND_WORK, STREAM
from kernlet_sim import boards
from kernlet_sim.boards import Board
from kernlet_sim.klm.program import Program

from kernlet_tools.device import archive, build, frontend_ram, modules, parts
from kernlet_tools.device.compiling import Compiler
from kernlet_tools.device.install import flash_bytes
from kernlet_tools.device.plan import Plan
from kernlet_tools.errors import KernletError

# Measured on the emulated boards, where tests/tools/test_estimate.py holds them.
_HEAP_PER_MPY_BYTE = 2.05  # loaded bytecode needs objects and names beside itself
_PER_KERNEL = 130  # beside its machine code
_PER_VIEW = 24
_PER_TILE = 72
_PER_PART = 40
_MODEL = 2500  # its objects and its file, and the names that the loader leaves behind
_PLANNING = 4600  # the names that planning on the board leaves behind
_ON_ESP32 = 1800  # more names, and the tables of the heap's new area
_LOADING = 14_000  # what the loader holds while it takes the buffers; the first classify() has it afterwards
_STREWN = 24_000  # of the heap's start, in which the modules lie with gaps between them

# The ESP32's heap: see kernlet/_loader/memory.py.
_SMALL_REGIONS = 39_000  # what they and the large block give Wi-Fi. No figure of the heap counts those regions.
_LONGEST_GAP = 10_000  # that the first area is sure to have between the modules
_LARGEST_ARENA = 1 << 24  # no board has more, and a table could not address it


class TooLarge(KernletError):
    """A model does not fit the RAM of the board that is connected."""

    def __init__(self, message: str, model: Path, board: Board) -> None:
        super().__init__(f"{message}: make its input or its widest layer smaller, or use a board with more RAM")
        self.shortage, self.model, self.board = message, model, board


@dataclass(frozen=True)
class Ram:
    """Bytes of heap, with kernlet's code and the stored front end if the board is known."""

    streamed: int
    resident: int
    blocks: tuple[int, ...] = ()  # the buffers that are part of `streamed`
    code: int = 0  # machine code that is imported, which an ESP32 takes from ESP-IDF

    @property
    def largest(self) -> int:
        return max(self.blocks, default=0)


def ram(program: Program, board: Board | None = None, kernels: str = "default") -> Ram:
    weights = sum(len(step.data) for step in program.steps)
    if program.arena > _LARGEST_ARENA:
        return Ram(program.arena, program.arena + weights, (program.arena,))
    compiler = Compiler(board or boards.known()["rpi_pico"], kernels)
    plan = Plan(program.to_bytes(), compiler, program)
    compiled = bool(board and compiler.isa)
    _, imported, layouts = plan.compiled() if compiled else (None, [], [plan.layout(False), plan.layout(True)])
    (roomy, tiles, _, _), (lean, _, views, tables) = layouts
    lean[SECOND_WORK] = 0
    roomy[STREAM : SECOND_WORK + 1] = 0, 0, 0
    objects = _PER_VIEW * len(views) + sum(len(label.encode()) + 32 for label in program.labels or ())
    objects += sum(len(tensor.data) + 80 for tensor in program.tensors if tensor.state)
    objects += frontend_ram.heap_bytes(program, board, kernels)
    code = 0
    if board:
        python, code = _code_bytes(program, imported, compiler)
        objects += _MODEL + _ON_ESP32 * _grows(board) + python + _counted(code, board)
    resident = sum(roomy) + weights + _PER_TILE * len(tiles)
    in_parts = parts.OBJECTS + _PER_PART * len(tables) if compiled and len(tables) > 1 else 0
    window = frontend_ram.heap_bytes(program)  # a long one is one buffer, which must find its place too
    blocks = *filter(None, lean[1:]), *[window] * (window > _LONGEST_GAP)
    return Ram(sum(lean) + objects + in_parts, resident + objects, blocks, code)


def fits(needed: Ram, board: Board, wifi: bool = False) -> bool:
    """Whether it loads after a reset with its weights streamed, and classifies. It errs on the side of no."""
    if not _grows(board):
        return max(needed.streamed, needed.largest + _STREWN) + _LOADING <= board.heap_bytes
    heap = board.heap_bytes - board.largest_block
    left = board.largest_block - (board.wifi_bytes + needed.code if wifi else _counted(needed.code, board))
    python = needed.streamed - sum(needed.blocks) - _counted(needed.code, board)
    if sum(needed.blocks) <= _rounded(left):
        return python + _LOADING <= heap + _rounded(left) - sum(needed.blocks)
    areas = [heap - python - _LOADING - _STREWN // 2]
    left = left if left == board.largest_block else _rounded(left)  # That figure is a buffer that was really had.
    # Each block goes in the first area that has room. A new area is as large as the heap so far, if there is that much.
    for size in sorted(needed.blocks, reverse=True):
        usable = range(size > _LONGEST_GAP, len(areas))
        index = next((index for index in usable if size <= areas[index]), len(areas))
        if index == len(areas):
            if size > left:
                return False
            areas.append(min(max(heap, size), left))
            heap, left = heap + areas[-1], _rounded(left - areas[-1])
        areas[index] -= size
    return areas[0] >= 0


def require_ram(model: Path, needed: Ram, board: Board) -> None:
    """Refuses only what cannot load, since the board itself is there to try the rest."""
    if needed.streamed > board.heap_bytes:
        short = f"{needed.streamed:,} bytes of RAM even with its weights in flash, and the board has"
        raise TooLarge(f"{model.name} needs about {short} {board.heap_bytes:,} free", model, board)
    if needed.largest > board.largest_block:
        short = f"a block of {needed.largest:,} bytes of RAM, and the board's largest is {board.largest_block:,}"
        raise TooLarge(f"{model.name} needs {short}", model, board)


def flash(content: bytes, board: Board, kernels: str = "default", sources: Iterable[Path] = ()) -> int:
    """Of a model's file, its plan and the package together."""
    return flash_bytes(build.tree(board, (), kernels, sources) | build.with_plan("model", content, board, kernels))


def _grows(board: Board) -> bool:
    return board.chip.startswith("ESP32") and board.largest_block < board.heap_bytes


def _counted(code: int, board: Board) -> int:
    """The part of so much machine code that comes out of the heap's figure."""
    return max(code - max(_SMALL_REGIONS - board.wifi_bytes, 0), 0) if _grows(board) else code


def _rounded(size: int) -> int:
    """What is sure to be had of a free block, since ESP-IDF sorts those into 16 sizes for each power of two."""
    return max(size - (1 << size.bit_length() >> 5), 0)


def _code_bytes(program: Program, imported: list[list[Any]], compiler: Compiler) -> tuple[int, int]:
    """Of the bytecode that stays loaded, and of the kernels that are imported."""
    names = ["", "_model", *["_model.state"] * any(tensor.data for tensor in program.tensors)]
    names += ["_model.source"] * program.streams_input
    if compiler.isa:
        names += [f"_kernels.{key}" for _, key, *_ in imported if isinstance(key, str)]
        kernels = [len(compiler.dispatcher()), *{key: place[1] for _, key, *place in imported if place}.values()]
    else:
        names += ["_model.walker", *modules.kernels_of(program)]
        kernels = []
    python = 0.0 if compiler.isa else _PLANNING
    for path, code in archive.members(compiler, modules.with_imports(names)).items():
        if path.startswith("_kernels/"):
            kernels.append(len(code))
        else:
            python += _HEAP_PER_MPY_BYTE * len(code)
    return round(python + _PER_KERNEL * len(kernels)), sum(kernels)
