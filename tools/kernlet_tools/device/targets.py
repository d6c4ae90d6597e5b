"""Where a model can run: numpy, the simulator, an emulated board or a serial port."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kernlet_sim import boards, emulator
from kernlet_sim.klm.program import Program

from kernlet_tools.device import archive, build, estimate, firmware, modules, vector
from kernlet_tools.device.connection import connect
from kernlet_tools.device.install import Installer, Progress
from kernlet_tools.device.runner import Runner, Simulator
from kernlet_tools.errors import KernletError

NUMPY, SIMULATOR = "numpy", "sim"


@contextlib.contextmanager
def start(
    target: str,
    path: Path,
    program: Program,
    kernels: str = "default",
    progress: Progress = lambda copied, total: None,
    **loading: Any,
) -> Iterator[Runner]:
    """Load the model at `path` on any target but numpy, whose runner is the Oracle. `loading` is for kernlet.load."""
    if target == SIMULATOR:
        with contextlib.closing(Runner(Simulator(), program, str(path), **loading)) as runner:
            yield runner
    elif target in boards.known():
        board = boards.known()[target]
        files = build.tree(board, (), kernels, modules.to_run([program]))
        files |= build.with_plan("model.klm", path.read_bytes(), board, kernels)
        with emulator.emulate(target, files) as running, connect(running.port) as connection:
            yield Runner(connection, program, "model.klm", **loading)
    elif target.upper().startswith("COM") or "/" in target or Path(target).exists():
        with _on_port(target, path, program, kernels, progress, loading) as runner:
            yield runner
    else:
        raise KernletError(
            f"{target!r} is no target: give numpy, sim, an emulated board ({', '.join(boards.emulated())}) "
            "or a serial port"
        )


@contextlib.contextmanager
def _on_port(
    port: str, path: Path, program: Program, kernels: str, progress: Progress, loading: dict[str, Any]
) -> Iterator[Runner]:
    """Brings the board's modules up to date and adds those that the model needs, but replaces none of its models."""
    with connect(port) as connection:
        found = firmware.inspect(connection, kernels)
        estimate.require_ram(path, estimate.ram(program, found.board, kernels), found.board)
        present = Installer(connection).modules()
        sources = {*modules.to_run([program]), *(s for s in modules.everything() if archive.path_of(s) in present)}
        narrowed = [] if "nn/__init__.mpy" in present else sorted(sources)  # a minimal package never has that

        def copy(kernels: str) -> None:
            Installer(connection, progress).install(build.tree(found.board, (), kernels, narrowed))

        vector.install(connection, found.board, kernels, copy, test=lambda kernels: None)
        installer = Installer(connection, progress)
        with installer.lend(path.name, build.with_plan(path.name, path.read_bytes(), found.board, kernels)) as place:
            connection.reset()
            runner = Runner(connection, program, place, **loading)
            yield runner
            runner.close()
