"""Checks that models fit a board, installs them with kernlet, and tests them there."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernlet_sim.klm.program import Program

from kernlet_tools import known_answer
from kernlet_tools.device import build, estimate, firmware, modules, runner
from kernlet_tools.device.compiling import Compiler
from kernlet_tools.device.connection import BoardError, Connection, ConnectionLost, connect
from kernlet_tools.device.install import Installer, Progress
from kernlet_tools.errors import KernletError
from kernlet_tools.model_file import read_model


@dataclass(frozen=True)
class Deployment:
    port: str
    board: str
    title: str
    firmware: str
    machine_code: bool
    copied: list[str]
    known_answers: dict[str, bool | None]  # None for a model that has none


def deploy(
    models: Sequence[Path],
    port: str | None = None,
    kernels: str = "default",
    minimal: bool = False,
    progress: Progress = lambda copied, total: None,
) -> Deployment:
    programs = {model.name: read_model(model) for model in models}
    with connect(port) as connection:
        found = firmware.inspect(connection)
        board, machine_code = found.board, bool(Compiler(found.board, kernels).isa)
        for name, program in programs.items():
            estimate.require_ram(name, estimate.ram(program, board, kernels), found.free_heap)
        files = build.tree(board, models, kernels, modules.to_run(programs.values()) if minimal else ())
        copied = Installer(connection, progress).install(files)
        answers = {name: _test(connection, name, program, machine_code) for name, program in programs.items()}
        connection.reset()
        connection.run("import kernlet")
        connection.reset()
    return Deployment(connection.port, board.name, board.title, found.version, machine_code, copied, answers)


def _test(connection: Connection, name: str, program: Program, machine_code: bool) -> bool | None:
    case = known_answer.read(program)
    connection.reset()
    try:
        if not case:
            runner.Runner(connection, program, name)
            return None
        printed = connection.run(case.script(name), runner.SILENCE)
        wrong = case.differences(ast.literal_eval(printed.splitlines()[-1]))
        if not wrong:
            return True
        failure = wrong[0]
    except ConnectionLost:
        failure = "the board hung or crashed, so reset it"
    except BoardError as error:
        if error.exception.startswith("MemoryError"):
            raise KernletError(f"{name} is on the board, but does not fit its RAM. {error.exception}") from None
        failure = str(error)
    remedy = f"`kernlet verify --on {connection.port}` names the first layer that differs"
    if machine_code:
        remedy = "The machine code may be at fault: install viper kernels with `kernlet deploy --kernels viper`"
    raise KernletError(f"{name} failed its known-answer test: {failure}. {remedy}")
