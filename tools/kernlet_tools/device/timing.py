"""How long a model will take on an emulated board, without running it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from kernlet._loader import memory
from kernlet_sim import boards
from kernlet_sim.boards import Board
from kernlet_sim.klm.program import Program, Step
from kernlet_sim.oracle import Oracle

from kernlet_tools.device import workload
from kernlet_tools.device.compiling import Compiler
from kernlet_tools.device.estimate import ram

_USUAL_SHARE = 0.6  # of a dense layer's inputs that are not zero

# What a default load does not give to weights: see kernlet/_loader/memory.py.
_STREAMING = 13_000  # the buffer for those that stream, and the loader itself
_LEFT_TO_ESP_IDF = 71_000  # for Wi-Fi, and in rounding
_SMALL_REGIONS_FOR_WIFI = 50_000  # With less, an ESP32 also keeps room for what the program makes later.

ANY_OPERATOR = "any"  # for one without costs of its own: a weight for the converter's hint


def timed_board(board: Board) -> Board:
    return boards.known()[board.timed_as] if board.timed_as else board


def counts(program: Program, board: Board, kernels: str = "default", batches: Sequence[np.ndarray] = ()) -> list[float]:
    """Each step's share of one run, in the emulated board's cycles or instructions, if loaded with the defaults."""
    timed, kernels = timed_board(board), kernels if board.machine_code else "viper"
    steps, runs = zip(program.steps, works(program, timed, kernels, batches), strict=True), Counter(program.order())
    return [_count(work, step, timed.costs[kernels]) * runs[index] for index, (step, work) in enumerate(steps)]


def works(program: Program, board: Board, kernels: str, batches: Sequence[np.ndarray] = ()) -> list[workload.Work]:
    """What one turn of each step does on an emulated board. benchmarks/fit_costs.py finds the weights for these."""
    multiplied = {index: _USUAL_SHARE for index, step in enumerate(program.steps) if step.op == "dense_i8"}
    multiplied |= _non_zero_shares(program, batches) if batches else {}
    return workload.of_steps(program, Compiler(board, kernels), _room(program, board, kernels), multiplied)


def _count(work: workload.Work, step: Step, costs: dict[str, list[float]]) -> float:
    count = 0.0
    for key, amounts in work.items():
        if weights := costs.get(key) or costs.get(key.partition("-")[0]):
            count += sum(weight * amount for weight, amount in zip(weights, amounts, strict=True))
        else:
            count += costs[ANY_OPERATOR][0] * step.cost
    return count


def _room(program: Program, board: Board, kernels: str) -> int:
    """The bytes of weights that a default load keeps in RAM."""
    assert board.emulator
    needed, weights = ram(program, board, kernels), sum(len(step.data) for step in program.steps)
    if board.emulator.idf_bytes:  # Python's objects then lie in the heap's first area, which is not ESP-IDF's
        buffers = needed.resident - weights - (needed.streamed - sum(needed.blocks))
        if board.emulator.idf_bytes - board.largest_block < _SMALL_REGIONS_FOR_WIFI:
            buffers += memory._PROGRAM + memory._FRONTEND * bool(program.frontend)
        return board.emulator.idf_bytes - _LEFT_TO_ESP_IDF - _STREAMING - needed.code - buffers
    return memory.room(board.emulator.heap_bytes - _STREAMING - (needed.resident - weights))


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
