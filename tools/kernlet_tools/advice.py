"""Finds whether a model that does not fit a board would with another plan."""

import shlex
from pathlib import Path

from kernlet_sim import boards
from kernlet_sim.boards import Board

from kernlet_tools.convert import convert
from kernlet_tools.errors import KernletError


def command_to_fit(path: Path, board: Board, free: int | None = None, streamed: bool = False) -> str | None:
    """The command that plans a .klm to fit, or None. It is tried first, so it is known to work.

    `free` is the heap that the model may take, if not all of the board's. `streamed` says that its input already is.
    """
    name = board.name if board.name in boards.known() else None
    ram = free if free is not None and (name is None or free < board.heap_bytes) else None
    if name is None and ram is None:
        return None
    for stream_input in (True,) if streamed else (False, True):
        try:
            convert(path, ram=ram, board=name, stream_input=stream_input)
        except KernletError:
            continue
        options = ["--board", name] * bool(name) + ["--ram", ram] * bool(ram) + ["--stream-input"] * stream_input
        return shlex.join(map(str, ["kernlet", "convert", path, *options, "-o", path.with_stem(f"{path.stem}_small")]))
    return None
