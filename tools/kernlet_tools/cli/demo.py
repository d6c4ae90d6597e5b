import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
from rich.columns import Columns
from rich.text import Text

from kernlet_tools.cli import options, output, run
from kernlet_tools.convert import convert
from kernlet_tools.device import targets
from kernlet_tools.errors import KernletError

DATA = Path(__file__).parents[1] / "demo"
_SHOWN = 10
_SHADES = " .:+#"


@click.command("demo")
@options.target(targets.SIMULATOR)
@click.option("-o", "--output", "folder", type=options.FOLDER, help="Keep the model and its samples in this folder.")
@options.as_json
def command(target: str, folder: Path | None, as_json: bool) -> None:
    """Convert a bundled model, and read handwritten digits with it."""
    program = convert(DATA / "digits.tflite", labels=DATA / "labels.txt").program
    files = {path.name: path.read_bytes() for path in sorted(DATA.iterdir()) if path.is_file()}
    files["digits.klm"] = program.to_bytes()
    if folder:
        _keep(files, folder)
    given = run.read_samples(program, (DATA / "digits.csv",))
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "digits.klm")
        model.write_bytes(files["digits.klm"])
        predictions, score = run.predict(model, program, given, target)
    results = list(predictions)
    assert score
    if as_json:
        return output.as_json({"target": target, "samples": results, "score": score.to_json()})
    output.say(f"Converted digits.tflite: {len(program.steps)} layers, {program.macs:,} MACs.")
    output.say(f"Ran it on {target}, on handwritten digits that it was not trained on:")
    output.say()
    pictures = [_picture(pixels, result) for pixels, result in zip(given.batches[0][:_SHOWN], results, strict=False)]
    output.console().print(Columns(pictures, padding=(1, 3)), width=96 if output.console().width > 96 else None)
    output.say()
    output.say(f"{score.correct} of {score.total} are right. Data: E. Alpaydin and C. Kaynak, CC BY 4.0.")
    output.say()
    if not folder:
        return output.say("`kernlet demo -o demo` keeps the model, to try on a board.")
    output.say("To try it on a board:")
    output.say(f"  kernlet deploy {folder / 'digits.klm'}")
    output.say(f"  mpremote run {folder / 'classify.py'}")


def _keep(files: dict[str, bytes], folder: Path) -> None:
    for name, content in files.items():
        if (folder / name).exists() and (folder / name).read_bytes() != content:
            raise KernletError(f"{folder / name} exists, and would be lost: choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


def _picture(pixels: np.ndarray, result: dict[str, Any]) -> Text:
    shades = (pixels.reshape(8, 8).astype(int) + 128) * len(_SHADES) // 256
    picture = Text("".join("".join(_SHADES[shade] * 2 for shade in row) + "\n" for row in shades))
    style = "bold green" if result["label"] == result["truth"] else "bold red"
    return picture.append(f"{result['label']} {result['score']:.0%}".center(16), style)
