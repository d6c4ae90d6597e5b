from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from kernlet_sim import boards
from kernlet_sim.klm.program import Program, Tensor

from kernlet_tools.advice import command_to_fit
from kernlet_tools.cli import options, output
from kernlet_tools.cli.run import read_samples
from kernlet_tools.device import estimate, modules, timing
from kernlet_tools.device.install import SPARE_BLOCKS
from kernlet_tools.model_file import read_model

_SPARE_FLASH = (SPARE_BLOCKS + 2) * 4096  # what deploy leaves free, and the top folder


@click.command("info")
@options.model
@click.argument("inputs", nargs=-1, type=options.FILE_OR_FOLDER, metavar="[INPUT]...")
@click.option("--board", type=options.BOARD, help="Say whether the model fits this board, and estimate its time.")
@options.kernels
@options.as_json
def command(model: Path, inputs: tuple[Path, ...], board: str | None, kernels: str, as_json: bool) -> None:
    """Show a model's layers, MACs, RAM and flash. Samples in INPUT sharpen --board's estimate of its time."""
    program = read_model(model)
    report = describe(model, program, model.stat().st_size)
    if board:
        batches = read_samples(program, inputs).batches if inputs else []
        with output.working():
            report["board"] = _on_board(program, model, boards.known()[board], kernels, batches)
    if as_json:
        return output.as_json(report)
    output.table(
        [">Layer", "Operator", "Output", ">MACs", ">Weight bytes", "Name"],
        (
            [each["layer"], _operator(each), output.shape(each["shape"]), each["macs"], each["weight_bytes"]]
            + [output.short(each["name"])]
            for each in report["layers"]
        ),
    )
    output.say()
    show_totals(report)
    if board:
        _show_board(report["board"])


def describe(path: Path, program: Program, file_bytes: int) -> dict[str, Any]:
    runs, ram = Counter(program.order()), estimate.ram(program)
    layers = [
        {"layer": index, "op": step.op, "name": step.name, "shape": program.tensors[step.out].shape}
        | {
            "runs": runs[index],
            "macs": step.macs * runs[index],
            "weight_bytes": len(step.data),
            "packing": step.packing,
        }
        for index, step in enumerate(program.steps)
    ]
    return {
        "model": str(path),
        "inputs": [_edge(program.tensors[index]) for index in program.inputs],
        "outputs": [_edge(program.tensors[index]) for index in program.outputs],
        "labels": program.labels,
        "frontend": program.frontend,
        "macs": program.macs,
        "file_bytes": file_bytes,
        "arena_bytes": program.arena,
        "ram_bytes": {"streamed": ram.streamed, "resident": ram.resident},
        "layers": layers,
    }


def show_totals(report: dict[str, Any]) -> None:
    for title, edges in ("Input", report["inputs"]), ("Output", report["outputs"]):
        for edge in edges:
            facts = [f"{edge['dtype']} {output.shape(edge['shape'])}"]
            facts += [edge["layout"]] * (edge["layout"] != "ND")
            facts += [f"scale {edge['scale']:.6g}", f"zero point {edge['zero_point']}"] if edge["scale"] else []
            facts += [f'"{edge["name"]}"'] * bool(edge["name"])
            _line(title, ", ".join(facts))
    if labels := report["labels"]:
        _line("Labels", ", ".join(labels[:12]) + (f"... ({len(labels):,} in all)" if len(labels) > 12 else ""))
    if report["frontend"]:
        _line("Front end", report["frontend"]["kind"])
    _line("Work", f"{report['macs']:,} MACs in {len(report['layers']):,} layers")
    _line("File", f"{report['file_bytes']:,} bytes")
    ram = report["ram_bytes"]
    _line("RAM", f"{ram['streamed']:,} bytes streamed, {ram['resident']:,} resident, without kernlet's code")


def _edge(tensor: Tensor) -> dict[str, Any]:
    return {field: getattr(tensor, field) for field in ("name", "dtype", "shape", "layout", "scale", "zero_point")}


def _operator(layer: dict[str, Any]) -> str:
    return layer["op"] + f" ({layer['packing']})" * bool(layer["packing"]) + f" x{layer['runs']}" * (layer["runs"] > 1)


def _on_board(program: Program, model: Path, board: boards.Board, kernels: str, batches: list[Any]) -> dict[str, Any]:
    content = model.read_bytes()
    ram, flash = estimate.ram(program, board, kernels), estimate.flash(content, board, kernels)
    minimal = estimate.flash(content, board, kernels, modules.to_run([program]))
    timed = timing.timed_board(board)
    assert timed.emulator
    count = round(sum(timing.counts(program, board, kernels, batches)))
    fits_ram, fits_flash = estimate.fits(ram, board), minimal + _SPARE_FLASH <= board.flash_bytes
    has_wifi = board.wifi_bytes or board.name.endswith("_w")  # whose heap leaves Wi-Fi's memory out already
    return {
        "name": board.name,
        "title": board.title,
        "fits": fits_ram and fits_flash,
        "ram": {"fits": fits_ram, "streamed": ram.streamed, "resident": ram.resident, "available": board.heap_bytes}
        | {
            "fits_resident": fits_ram and estimate.fits(replace(ram, streamed=ram.resident), board),
            "fits_beside_wifi": estimate.fits(ram, board, wifi=True) if has_wifi else None,
            "largest_block": ram.largest,
            "largest_available": board.largest_block,
            "command_to_fit": None if fits_ram else command_to_fit(model, board, streamed=program.streams_input),
        },
        "flash": {"fits": fits_flash, "needed": flash, "minimal": minimal, "available": board.flash_bytes},
        "estimated_ms": count / timed.emulator.counts_per_us / 1000,
        "estimated_count": count,
        "counts": timed.emulator.counts,
        "timed_as": timed.name,
    }


def _show_board(board: dict[str, Any]) -> None:
    ram, flash = board["ram"], board["flash"]
    output.say()
    _line("Board", f"{board['title']}: the model {'fits' if board['fits'] else 'does not fit'}")
    verdict = "fits" if ram["fits_resident"] else "fits if streamed" if ram["fits"] else "does not fit"
    needed = f"about {ram['streamed']:,} bytes streamed or {ram['resident']:,} resident"
    _line("RAM", f"{verdict}: {needed}, with kernlet's code, of about {ram['available']:,} free")
    _line(
        "", f"Its largest block is {ram['largest_block']:,} bytes, and the board's about {ram['largest_available']:,}"
    )
    if ram["command_to_fit"]:
        _line("", f"Planned by rows it would fit: {ram['command_to_fit']}")
    if ram["fits"] and ram["fits_beside_wifi"] is not None:
        _line("Wi-Fi", "the model fits beside it" if ram["fits_beside_wifi"] else "the model does not fit beside it")
    verdict = "fits" if flash["needed"] + _SPARE_FLASH <= flash["available"] else "fits with --minimal"
    needed = f"{flash['needed']:,} bytes with all of kernlet or {flash['minimal']:,} minimal"
    _line("Flash", f"{verdict if flash['fits'] else 'does not fit'}: {needed}, of {flash['available']:,}")
    count = f"{board['estimated_count']:,} {board['counts']}"
    _line("Time", f"about {board['estimated_ms']:,.1f} ms ({count}) on the emulated {board['timed_as']}")


def _line(title: str, text: str) -> None:
    output.say(f"{title:<10}{text}")
