"""How long a model will take on an emulated board, without running it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from kernlet._loader.memory import room as room_for_weights
from kernlet_sim import boards
from kernlet_sim.boards import Board
from kernlet_sim.klm.program import Program, Step
from kernlet_sim.oracle import Oracle

from kernlet_tools.device.estimate import ram

_USUAL_SHARE = 0.6  # of a dense layer's inputs that are not zero, as the fitted costs imply
# What looking at an input costs, beside multiplying it. Vector kernels skip nothing.
_SKIPPING = {"default": 0.04, "viper": 0.18, "vector": 1000}

ANY_OPERATOR = "any"  # for one without costs of its own: a weight for the converter's hint


def timed_board(board: Board) -> Board:
    return boards.known()[board.timed_as] if board.timed_as else board


def counts(program: Program, board: Board, kernels: str = "default", batches: Sequence[np.ndarray] = ()) -> list[float]:
    """Each step's share of one run, in the emulated board's cycles or instructions, if loaded with the defaults."""
    timed = timed_board(board)
    kernel_set = kernels if board.machine_code else "viper"
    costs, skipping = timed.costs[kernel_set], _SKIPPING[kernel_set]
    assert timed.emulator
    room = room_for_weights(timed.emulator.heap_bytes - ram(program, timed, kernels).streamed)
    runs, totals = Counter(program.order()), []
    shares = _non_zero_shares(program, batches) if batches else {}
    for index, step in enumerate(program.steps):
        streamed = len(step.data) - min(max(room, 0), len(step.data))
        room -= len(step.data)
        count = 0.0
        multiplied = (shares.get(index, _USUAL_SHARE) + skipping) / (_USUAL_SHARE + skipping)
        for key, amounts in work(program, step, streamed, multiplied).items():
            if key not in costs:
                key, amounts = ANY_OPERATOR, [step.cost]
            count += sum(weight * amount for weight, amount in zip(costs[key], amounts, strict=True))
        totals.append(count * runs[index])
    return totals


def _non_zero_shares(program: Program, batches: Sequence[np.ndarray]) -> dict[int, float]:
    """For each int8 dense step, how much of its input is not zero for these samples. It skips the rest."""
    latest = {program.tensors[index].offset: batch for index, batch in zip(program.inputs, batches, strict=True)}
    shares = {}

    def note(index: int, out: np.ndarray) -> None:
        step = program.steps[index]
        if step.op == "dense_i8" and step.a is not None and (offset := program.tensors[step.a].offset) in latest:
            shares[index] = float(np.mean(latest[offset] != step.named["zero_point"]))
        latest[program.tensors[step.out].offset] = out.copy()

    Oracle(program).invoke(*batches, after=note)
    return shares


def work(program: Program, step: Step, streamed_bytes: int, multiplied: float = 1) -> dict[str, list[int]]:
    """What a step's time grows with, by the keys of a board's costs. benchmarks/fit_costs.py finds the weights."""
    expanding = {f"expand_{step.packing}": [step.channels * step.record]} if step.packing else {}
    return {step.op: _terms(program, step, multiplied), "streaming": [streamed_bytes]} | expanding


def _terms(program: Program, step: Step, multiplied: float) -> list[int]:
    tiles, bands = -(-step.channels * step.record // 10240) or 1, 1
    out, named = program.tensors[step.out].size, step.named
    read = 0 if step.a is None else program.tensors[step.a].size
    window = named.get("kernel_height", 1) * named.get("kernel_width", 1)
    pixels = named.get("out_height", step.rows) * named.get("out_width", 1)
    gathered = pixels * named.get("channels", 0) * window * (window > 1)
    if step.op == "copy":
        out = read = step.rows * named["outer"] * named["middle"] * named["inner"]
    weights = step.channels * step.record
    return [
        tiles * bands,
        round(step.macs * multiplied),
        out,
        read * tiles,
        round(weights * bands * multiplied),
        gathered * tiles,
        pixels * window * tiles,
        round(step.cost * multiplied),
    ]
