"""Installs the ESP32-S3's vector kernels only where they prove to work, since no chip has run them before."""

from collections.abc import Callable
from typing import TypeVar

from kernlet_native import esp32s3, variants
from kernlet_sim.boards import Board

from kernlet_tools.device import on_board, vector_trials
from kernlet_tools.device.compiling import Compiler
from kernlet_tools.device.connection import BoardError, Connection, ConnectionLost
from kernlet_tools.errors import KernletError

Copied = TypeVar("Copied")
Tested = TypeVar("Tested")

_PATIENCE = 10  # seconds, for a trial that takes milliseconds
_KEPT = "kernlet is installed with its scalar kernels instead"


def install(
    connection: Connection,
    board: Board,
    kernels: str,
    copy: Callable[[str], Copied],
    test: Callable[[str], Tested],
) -> tuple[Copied, Tested]:
    """Copy and test a set of kernels. Vector ones replace a tested scalar install, and only after check()."""
    if kernels != "vector":
        return copy(kernels), test(kernels)
    copy("default")
    test("default")
    if fault := check(connection, board):
        raise KernletError(f"{fault}. {_KEPT}")
    copied = copy(kernels)
    try:
        return copied, test(kernels)
    except KernletError as error:
        try:
            connection.reset()
        except ConnectionLost:
            raise KernletError(
                f"{error}. Then deploy without `--kernels vector`, to put the scalar ones back"
            ) from None
        copy("default")
        raise KernletError(f"{error}. {_KEPT}") from None


def check(connection: Connection, board: Board) -> str | None:
    """Run each vector kernel beside the scalar one, and say what went wrong. It writes nothing to the board's flash."""
    compiler = Compiler(board)
    names: dict[variants.Variant, str] = {}

    def send(name: str, content: bytes) -> None:
        connection.run(f"received[{name!r}] = bytearray()")
        connection.send(f"received[{name!r}].extend", content)

    def call(trial: vector_trials.Trial, choice: variants.Choice) -> str:
        layer = trial.layer
        if choice.variant not in names:
            names[choice.variant] = f"kernel{len(names)}"
            send(names[choice.variant] + ".mpy", compiler.variant(choice.variant))
        sizes = choice.ample_work, -(-layer.channels // choice.group) * choice.prepared
        step = list(layer.params.values()), layer.rows, layer.channels
        return f"result{(names[choice.variant], *sizes, step, trial.out_bytes, trial.offset)}"

    connection.reset()
    connection.run(on_board.script("comparer"))
    send("a", vector_trials.noise(vector_trials.INPUT_BYTES))
    fault = None
    for trial in vector_trials.trials():
        send("b", trial.b)
        op, (vector,) = trial.layer.op, variants.choose([trial.layer], esp32s3.ISA)
        work = variants.general_work(op, trial.layer.params, board.arch) + 3 & ~3
        comparison = f"{call(trial, variants.Choice(variants.Variant(op, board.arch), work, work))} == "
        comparison += call(trial, vector)
        try:
            if not connection.evaluate(comparison, _PATIENCE):
                fault = f"on this board, the vector kernel {op} differs from the scalar one"
        except BoardError as error:
            fault = f"the vector kernel {op} could not be checked: {error}"
        except ConnectionLost:
            return f"the board hung or crashed in the vector kernel {op}, so reset it"
        if fault:
            break
    connection.reset()
    return fault
