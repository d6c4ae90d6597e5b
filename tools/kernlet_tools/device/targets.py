"""Where a model can run: numpy, the simulator, an emulated board or a serial port."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from kernlet_sim import boards, emulator
from kernlet_sim.klm.program import Program

from kernlet_tools.device import build, estimate, firmware, modules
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
    resident: bool | None = None,
    progress: Progress = lambda copied, total: None,
) -> Iterator[Runner]:
    """Load the model at `path` on any target but numpy, whose runner is the Oracle."""
    if target == SIMULATOR:
        runner = Runner(Simulator(), program, str(path), resident)
        with contextlib.closing(runner):
            yield runner
    elif target in boards.known():
        files = build.tree(boards.known()[target], (), kernels, modules.to_run([program]))
        files["model.klm"] = path.read_bytes()
        with emulate(target, files) as running, connect(running.port) as connection:
            yield Runner(connection, program, "model.klm", resident)
    elif target.upper().startswith("COM") or "/" in target or Path(target).exists():
        with _on_port(target, path, program, kernels, resident, progress) as runner:
            yield runner
    else:
        raise KernletError(
            f"{target!r} is no target: give numpy, sim, an emulated board ({', '.join(boards.emulated())}) "
            "or a serial port"
        )


@contextlib.contextmanager
def emulate(name: str, files: dict[str, bytes]) -> Iterator[emulator.Emulator]:
    with tempfile.TemporaryDirectory() as folder:
        for path, content in files.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(content)
        with emulator.emulate(name, Path(folder)) as running:
            yield running


@contextlib.contextmanager
def _on_port(
    port: str, path: Path, program: Program, kernels: str, resident: bool | None, progress: Progress
) -> Iterator[Runner]:
    """Brings the board's modules up to date and adds those that the model needs, but replaces none of its models."""
    with connect(port) as connection:
        found = firmware.inspect(connection)
        estimate.require_ram(path.name, estimate.ram(program, found.board, kernels), found.free_heap)
        installer = Installer(connection, progress)
        present = installer.modules()
        sources = {*modules.to_run([program]), *(s for s in modules.everything() if build.board_path(s) in present)}
        installer.install(build.tree(found.board, (), kernels, sorted(sources)))
        content = path.read_bytes()
        with installer.lend(path.name, content) as place:
            connection.reset()
            runner = Runner(connection, program, place, resident)
            yield runner
            runner.close()
