"""What a connected board runs, and whether kernlet supports it."""

from dataclasses import dataclass, replace

from kernlet_sim import boards

from kernlet_tools.device.compiling import ARCHES, VECTOR_CHIP, VECTOR_FIRMWARE
from kernlet_tools.device.connection import Connection
from kernlet_tools.errors import KernletError

_OLDEST = (1, 23)
_MPY_VERSION = (6, 3)  # what the pinned mpy-cross writes
_UPDATE = "flash a current one from micropython.org/download"


@dataclass(frozen=True)
class Firmware:
    version: str
    board: boards.Board  # with the heap that it has now


def inspect(connection: Connection, kernels: str = "default") -> Firmware:
    connection.run("import gc, sys\ngc.collect()\ni = sys.implementation")
    name, version, machine, mpy, free_heap = connection.evaluate(
        "(i.name, tuple(i.version[:3]), getattr(i, '_machine', ''), getattr(i, '_mpy', 0), gc.mem_free())"
    )
    runs = f"the board on {connection.port} runs {name} {'.'.join(map(str, version))}"
    if name != "micropython" or version < _OLDEST:
        raise KernletError(f"{runs}, and kernlet needs MicroPython {_OLDEST[0]}.{_OLDEST[1]} or later: {_UPDATE}")
    if mpy and (mpy & 255, mpy >> 8 & 3) > _MPY_VERSION:
        raise KernletError(f"{runs}, whose .mpy files are newer than this kernlet writes: update kernlet")
    arch = ARCHES.get(mpy >> 10 & 15)
    if not arch:
        raise KernletError(f"{runs}, which cannot load viper code (the ESP32-C3 can from 1.24): {_UPDATE}")
    board = boards.identify(machine, arch)
    if kernels == "vector" and board.chip == VECTOR_CHIP and version < VECTOR_FIRMWARE:
        needed = "{}.{} or later".format(*VECTOR_FIRMWARE)
        raise KernletError(f"{runs}, and vector kernels need {needed}: {_UPDATE}, or leave --kernels out")
    largest = board.largest_block + free_heap - board.heap_bytes  # PSRAM adds to both, and Wi-Fi takes from both
    return Firmware(".".join(map(str, version)), replace(board, heap_bytes=free_heap, largest_block=largest))
