from pathlib import Path

import click
from kernlet_sim import boards

from kernlet_tools.cli import options, output
from kernlet_tools.device import build, install, modules
from kernlet_tools.model_file import read_model


@click.command("build")
@options.models
@click.option("--board", type=options.BOARD, required=True)
@click.option("-o", "--output", "folder", type=options.FOLDER, required=True, help="The folder for the board's files.")
@options.kernels
@options.minimal
@options.as_json
def command(models: tuple[Path, ...], board: str, folder: Path, kernels: str, minimal: bool, as_json: bool) -> None:
    """Make a board's file tree: lib/kernlet/, the models, and a package.json for mip."""
    programs = [read_model(model) for model in models]
    with output.working():
        files = build.tree(boards.known()[board], models, kernels, modules.to_run(programs) if minimal else ())
    build.write_tree(files, folder)
    flash = install.flash_bytes(files)
    if as_json:
        sizes = {name: len(content) for name, content in files.items()}
        report = {"board": board, "kernels": kernels, "folder": str(folder)}
        return output.as_json(report | {"flash_bytes": flash, "files": sizes})
    output.say(f"Built {len(files)} files for {board} in {folder}. They take {flash:,} bytes of flash.")
    output.say(f"Install the package with: mpremote mip install {(folder / 'package.json').as_posix()}")
