"""The arguments that several verbs share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from kernlet_sim import boards

from kernlet_tools.device.compiling import KERNEL_SETS

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FILE_OR_FOLDER = click.Path(exists=True, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
BOARD = click.Choice(list(boards.known()))

model = click.argument("model", type=FILE)
models = click.argument("models", nargs=-1, type=FILE, metavar="[MODEL]...")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
kernels = click.option(
    "--kernels", type=click.Choice(KERNEL_SETS), default="default", help="viper leaves the machine code out."
)
minimal = click.option(
    "--minimal", is_flag=True, help="Leave out the parts of kernlet that running these models does not need."
)
resident = click.option(
    "--resident/--streamed", default=None, help="Keep the weights in RAM, or in the file. By default, as many as fit."
)


def target(default: str) -> Callable[[Any], Any]:
    about = f"numpy, sim, an emulated board ({', '.join(boards.emulated())}) or a serial port."
    return click.option("--on", "target", metavar="TARGET", default=default, show_default=True, help=about)
