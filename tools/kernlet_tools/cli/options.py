"""The arguments that several verbs share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from kernlet_sim import boards

from kernlet_tools.device.compiling import KERNEL_SETS
from kernlet_tools.device.targets import NUMPY, SIMULATOR

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FILE_OR_FOLDER = click.Path(exists=True, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
BOARD = click.Choice(list(boards.known()))


def _only_on_a_chip(context: click.Context, _: click.Parameter, kernels: str) -> str:
    if kernels == "vector" and (target := context.params.get("target")) in (NUMPY, SIMULATOR):
        raise click.BadParameter(f"vector kernels are only for the ESP32-S3, not {target}: add `--on esp32_s3`")
    return kernels


model = click.argument("model", type=FILE)
models = click.argument("models", nargs=-1, type=FILE, metavar="[MODEL]...")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
kernels = click.option(
    "--kernels",
    type=click.Choice(KERNEL_SETS),
    default="default",
    callback=_only_on_a_chip,
    help="viper leaves the machine code out. vector uses the ESP32-S3's vector unit.",
)
minimal = click.option(
    "--minimal", is_flag=True, help="Leave out the parts of kernlet that running these models does not need."
)
resident = click.option(
    "--resident/--streamed", default=None, help="Keep the weights in RAM, or in the file. By default, as many as fit."
)


def target(default: str) -> Callable[[Any], Any]:
    about = f"numpy, sim, an emulated board ({', '.join(boards.emulated())}) or a serial port."
    # Eager, so that --kernels can see it.
    return click.option(
        "--on", "target", metavar="TARGET", default=default, show_default=True, is_eager=True, help=about
    )
