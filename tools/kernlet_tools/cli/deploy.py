from dataclasses import asdict
from pathlib import Path

import click
from kernlet_sim import boards

from kernlet_tools.advice import command_to_fit
from kernlet_tools.cli import options, output
from kernlet_tools.device.deploy import deploy
from kernlet_tools.device.estimate import TooLarge
from kernlet_tools.errors import KernletError
from kernlet_tools.model_file import read_model


@click.command("deploy")
@options.models
@click.option("--port", help="The board's serial port. By default, the only USB one.")
@options.kernels
@options.minimal
@options.as_json
def command(models: tuple[Path, ...], port: str | None, kernels: str, minimal: bool, as_json: bool) -> None:
    """Install kernlet and models on a board, copying only what changed, and test the models there."""
    with output.working() as progress:
        try:
            done = deploy(models, port, kernels, minimal, progress)
        except TooLarge as error:
            usual, streamed = boards.known().get(error.board.name, error.board), read_model(error.model).streams_input
            if command := command_to_fit(error.model, usual, error.board.heap_bytes, streamed):
                raise KernletError(f"{error.shortage}. Planned by rows it would fit: {command}") from None
            raise
    if done.minimal and not minimal:
        output.warn("the whole package does not fit the flash beside the models, so this is a --minimal install")
    if as_json:
        return output.as_json(asdict(done))
    code = "checked vector" if kernels == "vector" else "machine code" if done.machine_code else "viper"
    output.say(f"{done.title} on {done.port}, MicroPython {done.firmware}: kernlet with {code} kernels.")
    output.say(f"Copied {len(done.copied)} file(s)." if done.copied else "Everything was up to date.")
    for name, passed in done.known_answers.items():
        verdict = "gives its known answer" if passed else "loads, and has no known answer to test"
        output.say(f"{name} {verdict}. On the board: import kernlet; model = kernlet.load({name!r})")
