"""Checks that models fit a board, installs them with kernlet, and tests them there."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernlet_sim.klm.program import Program

from kernlet_tools import known_answer
from kernlet_tools.device import build, estimate, firmware, modules, runner, vector
from kernlet_tools.device.compiling import Compiler
from kernlet_tools.device.connection import BoardError, Connection, ConnectionLost, connect
from kernlet_tools.device.install import Installer, NoRoom, Progress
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
    minimal: bool  # as asked, or because the whole package did not fit the flash


def deploy(
    models: Sequence[Path],
    port: str | None = None,
    kernels: str = "default",
    minimal: bool = False,
    progress: Progress = lambda copied, total: None,
) -> Deployment:
    programs = {model.name: read_model(model) for model in models}
    with connect(port) as connection:
        found = firmware.inspect(connection, kernels)
        board, machine_code = found.board, bool(Compiler(found.board, kernels).isa)
        for model in models:
            estimate.require_ram(model, estimate.ram(programs[model.name], board, kernels), board)

        def copy(kernels: str) -> list[str]:
            nonlocal minimal
            files = build.tree(board, models, kernels, modules.to_run(programs.values()) if minimal else ())
            try:
                return Installer(connection, progress).install(files)
            except NoRoom as error:
                if minimal:
                    raise NoRoom(f"even with --minimal, {error}") from None
                if not models:
                    raise
                minimal = True
                return copy(kernels)

        def test(kernels: str) -> dict[str, bool | None]:
            compiler = Compiler(board, kernels)
            answers = {name: _test(connection, name, program, compiler) for name, program in programs.items()}
            connection.reset()
            connection.run("import kernlet")
            connection.reset()
            return answers

        copied, answers = vector.install(connection, board, kernels, copy, test)
    return Deployment(connection.port, board.name, board.title, found.version, machine_code, copied, answers, minimal)


def _test(connection: Connection, name: str, program: Program, compiler: Compiler) -> bool | None:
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
    if compiler.kernels == "vector":
        remedy = "It passed with scalar kernels, so the vector ones are at fault"
    elif compiler.isa:
        remedy = "The machine code may be at fault: install viper kernels with `kernlet deploy --kernels viper`"
    raise KernletError(f"{name} failed its known-answer test: {failure}. {remedy}")
