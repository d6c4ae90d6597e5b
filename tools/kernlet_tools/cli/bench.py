import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from kernlet_sim import boards
from kernlet_sim.klm.program import Program
from kernlet_sim.oracle import Oracle

from kernlet_tools.cli import options, output
from kernlet_tools.cli.run import read_samples
from kernlet_tools.device import targets, verify
from kernlet_tools.model_file import read_model


@click.command("bench")
@options.model
@click.argument("inputs", nargs=-1, type=options.FILE_OR_FOLDER, metavar="[INPUT]...")
@options.target("rpi_pico")
@options.kernels
@options.resident
@click.option("--cores", type=click.IntRange(1, 2), default=1, help="2 uses the second core of an RP2040 or RP2350.")
@options.as_json
def command(model: Path, inputs: tuple[Path, ...], target: str, as_json: bool, **loading: Any) -> None:
    """Time each layer and the whole model, and measure its RAM, on INPUT's first sample or a random one."""
    program = read_model(model)
    batches = read_samples(program, inputs).batches if inputs else verify.random_inputs(program, 1)
    sample = [batch[0] for batch in batches]
    heap, cores = None, 1
    if target == targets.NUMPY:
        layers = _time_oracle(program, sample)
        total = layers.total()
    else:
        with (
            output.working() as progress,
            targets.start(target, model, program, progress=progress, **loading) as runner,
        ):
            layers = runner.time_layers(sample)
            total, heap, cores = runner.time(sample), runner.heap_bytes or None, runner.cores
    if cores < loading["cores"]:
        output.warn(f"kernlet cannot use a second core on {target} with these kernels, so it ran on one")
    emulation = boards.known()[target].emulator if target in boards.known() else None
    runs = Counter(program.order())
    report = {
        "model": str(model),
        "target": target,
        "emulated": bool(emulation),
        "cores": cores,
        "ms": total / 1000,
        "count": emulation and total * emulation.counts_per_us,
        "counts": emulation and emulation.counts,
        "macs": program.macs,
        "heap_bytes": heap,
        "arena_bytes": program.arena,
        "layers": [
            {
                "layer": index,
                "op": step.op,
                "name": step.name,
                "macs": step.macs * runs[index],
                "ms": layers[index] / 1000,
            }
            for index, step in enumerate(program.steps)
        ],
    }
    output.as_json(report) if as_json else _show(report)


def _time_oracle(program: Program, sample: Sequence[np.ndarray]) -> Counter[int]:
    oracle, batches = Oracle(program), [elements[None] for elements in sample]
    oracle.invoke(*batches)  # the first run imports
    ends = [(0, time.perf_counter_ns() // 1000)]
    oracle.invoke(*batches, after=lambda index, _: ends.append((index, time.perf_counter_ns() // 1000)))
    layers: Counter[int] = Counter()
    for (_, start), (index, end) in zip(ends, ends[1:], strict=False):
        layers[index] += end - start
    return layers


def _show(report: dict[str, Any]) -> None:
    whole = sum(layer["ms"] for layer in report["layers"]) or 1
    output.table(
        [">Layer", "Operator", ">MACs", ">ms", ">Share", "Name"],
        (
            [layer["layer"], layer["op"], layer["macs"], f"{layer['ms']:,.2f}", f"{layer['ms'] / whole:.0%}"]
            + [output.short(layer["name"])]
            for layer in report["layers"]
        ),
    )
    output.say()
    if report["emulated"]:
        each = f", {report['count'] / report['macs']:.2f} a MAC" if report["macs"] else ""
        clock = f"on the emulated {report['target']}: {report['count']:,} {report['counts']}{each}"
    else:
        clock = f"on {report['target']}" if report["heap_bytes"] else "on this computer, which says nothing of a board"
    output.say(f"Time  {report['ms']:,.2f} ms {clock}{', on two cores' * (report['cores'] == 2)}")
    heap = f"{report['heap_bytes']:,} bytes of heap with kernlet's code, of which " if report["heap_bytes"] else ""
    output.say(f"RAM   {heap}{report['arena_bytes']:,} bytes hold the tensors")
