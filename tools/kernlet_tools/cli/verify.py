from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from kernlet_tools import known_answer
from kernlet_tools.cli import options, output
from kernlet_tools.cli.run import read_samples
from kernlet_tools.device import targets, verify
from kernlet_tools.errors import KernletError
from kernlet_tools.model_file import read_model


@click.command("verify")
@options.model
@click.argument("inputs", nargs=-1, type=options.FILE_OR_FOLDER, metavar="[INPUT]...")
@options.target(targets.SIMULATOR)
@click.option("--cases", type=click.IntRange(1), default=1, show_default=True, help="Random samples, without INPUT.")
@options.kernels
@options.resident
@options.as_json
def command(model: Path, inputs: tuple[Path, ...], target: str, cases: int, as_json: bool, **loading: Any) -> None:
    """Compare a target with the numpy oracle, and name the first layer that differs."""
    program = read_model(model)
    case = known_answer.read(program)
    if case and (wrong := case.differences(case.on_oracle())):
        raise KernletError(f"{model} does not give its own known answer, even on numpy ({wrong[0]}): convert it again")
    difference, compared = None, 0
    if target != targets.NUMPY:
        batches = read_samples(program, inputs).batches if inputs else verify.random_inputs(program, cases)
        with (
            output.working() as progress,
            targets.start(target, model, program, progress=progress, **loading) as runner,
        ):
            for sample in zip(*batches, strict=True):
                compared += 1
                if difference := verify.first_difference(runner, sample):
                    break
    if as_json:
        report = {"model": str(model), "target": target, "ok": not difference, "known_answer": case and True}
        output.as_json(report | {"cases": compared, "difference": difference and asdict(difference)})
    elif not compared:
        output.say(f"{model} is sound, and {'gives its' if case else 'has no'} known answer. numpy is the oracle.")
    elif not difference:
        output.say(f"{target} agrees with the oracle on all {len(program.steps)} layers, for {compared} sample(s).")
    if difference:
        raise KernletError(f"on {target}, for sample {compared - 1}, {difference}")
