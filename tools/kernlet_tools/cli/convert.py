from pathlib import Path
from typing import Any

import click

from kernlet_tools import frontends, quantize
from kernlet_tools.cli import info, options, output
from kernlet_tools.convert import convert
from kernlet_tools.errors import KernletError
from kernlet_tools.files import write_whole


@click.command("convert")
@click.argument("source", type=options.FILE)
@click.option(
    "-o", "--output", "path", type=click.Path(dir_okay=False, path_type=Path), help="[default: SOURCE's name]"
)
@click.option("--labels", type=options.FILE, help="A text file with a class's name on each line.")
@click.option("--logits", is_flag=True, help="Drop a final softmax.")
@click.option("--softmax", is_flag=True, help="Add a final softmax, so that the scores are probabilities.")
@click.option(
    "--input-shape",
    metavar="[NAME=]1x49x10",
    multiple=True,
    help="Fix an input's dynamic axes. Give it once for each input, or with the input's name.",
)
@click.option(
    "--calibrate", type=options.FILE_OR_FOLDER, help="Quantise a float model, with ranges from these samples."
)
@click.option("--weights", type=click.Choice(quantize.WEIGHTS), help="How weights are stored.")
@click.option("--activations", type=click.Choice(quantize.ACTIVATIONS), help="What --calibrate quantises tensors to.")
@click.option("--until", metavar="LAYER", help="End the model at this layer, to use its features.")
@click.option("--frontend", metavar="KIND[,NAME=VALUE...]", help=frontends.HELP)
@click.option(
    "--ram", type=click.IntRange(1), metavar="BYTES", help="Take the fastest plan whose whole heap is within this."
)
@click.option("--board", type=options.BOARD, help="Take the fastest plan that fits this board.")
@click.option("--stream-input", is_flag=True, help="Read the input's rows from a source, as the model needs them.")
@options.as_json
def command(source: Path, path: Path | None, as_json: bool, **settings: Any) -> None:
    """Turn a .tflite or .onnx model, or a C array that holds a .tflite, into a .klm, or plan a .klm again."""
    path = path or Path(source.name).with_suffix(".klm")
    if path.exists() and any(
        path.samefile(kept) for kept in (source, settings["labels"], settings["calibrate"]) if kept
    ):
        raise KernletError(f"{path} is one of the inputs: name another output with -o")
    converted = convert(source, **settings)
    content = converted.program.to_bytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, content)
    report = info.describe(path, converted.program, len(content))
    for warning in converted.warnings:
        output.warn(warning)
    if as_json:
        return output.as_json(report | {"quantisation": converted.report and converted.report.to_json()})
    if converted.report:
        output.console().print(converted.report)
        output.say()
    output.say(f"Wrote {path}")
    info.show_totals(report)
