"""Installs a model on an emulated board as `kernlet build` does, then loads and runs it as a user's program would."""

import ast
import functools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from kernlet_sim import boards, emulator
from kernlet_sim.klm.program import Program
from kernlet_sim.oracle import Oracle
from kernlet_tools.convert import convert
from kernlet_tools.device import build
from kernlet_tools.device.connection import connect

from benchmarks.figures import PEERS
from benchmarks.setups import STREAMS, Setup

CASES = 3

_SCRIPT = """
import gc, time

def free():
    gc.collect()
    return gc.mem_free()

def measure(options, cases, stream, by_rows):
    before = free()
    start = time.ticks_us()
    import kernlet
    model = kernlet.load("model.klm", **options)
    print((time.ticks_diff(time.ticks_us(), start), before - free()))
    with open("inputs", "rb") as file:
        source = (file,) if by_rows else ()
        for _ in range(cases):
            if not stream:
                model.reset()
            for tensor in () if by_rows else model.inputs:
                file.readinto(tensor.data)
            gc.collect()
            start = time.ticks_us()
            model.invoke(*source)
            print((time.ticks_diff(time.ticks_us(), start), [bytes(tensor.data) for tensor in model.outputs]))
    model.close()
"""


def measure(setup: Setup, folder: Path) -> dict[str, int]:
    """An inference's `count` and the `load`'s, in cycles or instructions; the `heap`, and its part `beyond_arena`."""
    board, options = boards.known()[setup.board], setup.models[folder.name]
    assert board.emulator
    program = converted(folder, **options)
    cases = np.load(folder / "cases.npz")
    inputs = [cases[key][:CASES] for key in sorted(cases) if key.startswith("inputs")]
    stream = folder.name in STREAMS
    files = tree(board, program, setup.kernels)
    files["inputs"] = b"".join(batch[case].tobytes() for case in range(CASES) for batch in inputs)
    with emulator.emulate(board.name, files, **setup.emulation) as running, connect(running.port) as connection:
        connection.run(_SCRIPT)
        printed = connection.run(f"measure({setup.load}, {CASES}, {stream}, {'stream_input' in options})", 900)
    (load, heap), *runs = map(ast.literal_eval, printed.splitlines())
    expected = [cases["outputs"]] if folder.name in PEERS else Oracle(program).invoke(*inputs, stream=stream)
    for case, (_, outputs) in enumerate(runs):
        for found, batch in zip(outputs, expected, strict=True):
            _check(np.frombuffer(found, batch.dtype), batch[case].ravel(), case)
    count = round(sum(microseconds for microseconds, _ in runs) * board.emulator.counts_per_us / CASES)
    load *= board.emulator.counts_per_us
    return {"count": count, "load": load, "heap": heap, "beyond_arena": heap - program.arena}


@functools.cache
def converted(folder: Path, **options: Any) -> Program:
    (source,) = (path for path in folder.glob("model.*") if path.suffix != ".data")
    return convert(source, **options).program


def tree(board: boards.Board, program: Program, kernels: str = "default", *sources: Path) -> dict[str, bytes]:
    """What `kernlet build` gives for the program as model.klm."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.klm")
        path.write_bytes(program.to_bytes())
        return build.tree(board, [path], kernels, sources)


def _check(found: np.ndarray, expected: np.ndarray, case: int) -> None:
    if not np.allclose(found, expected, rtol=0, atol=1e-4):
        raise ValueError(f"it gives a wrong output for case {case}")
