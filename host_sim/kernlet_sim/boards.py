"""The boards that kernlet knows, one for each TOML file of boards/."""

import functools
import os
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

_IN_WHEEL = Path(__file__).with_name("_boards")
DATA = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2] / "boards"


@dataclass(frozen=True)
class Emulation:
    firmware: str
    command: list[str]
    counts: str  # what its clock counts: "cycles" or "instructions"
    counts_per_us: int
    heap_bytes: int
    one_piece_firmware: str = ""  # the same with a heap that does not grow, where `firmware` models ESP-IDF's
    idf_bytes: int = 0  # where it does: all that ESP-IDF has free after boot


@dataclass(frozen=True)
class Board:
    name: str
    title: str
    chip: str  # how the chip's name in sys.implementation._machine starts, in capitals and without hyphens
    arch: str  # mpy-cross's -march
    machine_code: bool = False
    heap_bytes: int = 0  # free after boot
    flash_bytes: int = 0  # the file system's size
    emulator: Emulation | None = field(default=None, compare=False)
    timed_as: str = ""  # for a board without costs of its own: the emulated one that runs the same code
    # For each kernel set and operator, the weights of the amounts in kernlet_tools.device.workload.
    costs: dict[str, dict[str, list[float]]] = field(default_factory=dict, compare=False)
    largest_block: int = 0  # the largest bytearray after boot
    wifi_bytes: int = 0  # what starting Wi-Fi takes off the heap and its largest block, once smaller scraps are full
    product: str = ""  # how the board's own name ends, where that tells it from others with its chip


@functools.cache
def known() -> dict[str, Board]:
    boards = {}
    for path in sorted(DATA.glob("*.toml")):
        fields = tomllib.loads(path.read_text(encoding="utf-8"))
        if "emulator" in fields:
            fields["emulator"] = Emulation(**fields["emulator"])
        boards[path.stem] = Board(path.stem, **fields)
    return boards


def emulated() -> list[str]:
    return [name for name, board in known().items() if board.emulator]


def identify(machine: str, arch: str) -> Board:
    """The board whose firmware gives this sys.implementation._machine. An unknown chip gets no machine code."""
    product, _, chip = machine.rpartition(" with ")
    chip = chip.upper().replace("-", "")
    matches = [
        board
        for board in known().values()
        if board.arch == arch and chip.startswith(board.chip) and product.endswith(board.product)
    ]
    unknown = Board(arch, machine, chip, arch)
    return max(matches, key=lambda board: (len(board.chip), len(board.product)), default=unknown)


def cache() -> Path:
    """Where things that can be made again are kept."""
    return Path(os.environ.get("KERNLET_CACHE") or platformdirs.user_cache_path("kernlet"))
