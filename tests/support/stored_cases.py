"""Converts a model of the corpus, and checks it against the outputs that are stored beside it."""

import ast

import numpy as np
from kernlet_sim import boards
from kernlet_sim.klm.program import Program
from kernlet_sim.oracle import Oracle
from kernlet_tools import known_answer
from kernlet_tools.convert import convert
from kernlet_tools.device import build

from tests.support.boards import session

_SCRIPT = """
import kernlet, micropython
with kernlet.load("{name}.klm") as model, open("{name}.in", "rb") as file:
    while all([file.readinto(tensor.data) for tensor in model.inputs]):
        if {fresh}:
            model.reset()
        micropython.heap_lock()
        model.invoke()
        micropython.heap_unlock()
        print([bytes(tensor.data) for tensor in model.outputs])
"""


class Case:
    """Floats may be off by a `share` of the largest, and quantised outputs by `steps`. The `exact` outputs may not.

    In a `stream`, the stored cases are the steps of one run.
    """

    def __init__(self, path, stream=False, share=1e-4, steps=0, exact=(), **options):
        self.name, self.stream, self.share, self.steps, self.exact = path.parent.name, stream, share, steps, exact
        self.content = convert(path, **options).program.to_bytes()
        self.program = Program.from_bytes(self.content)
        stored = np.load(path.with_name("cases.npz"))
        arrays = {name: x.astype(np.int32) if x.dtype == np.int64 else x for name, x in sorted(stored.items())}
        self.inputs, self.outputs = ([x for name, x in arrays.items() if side in name] for side in ("input", "output"))

    def check(self, results):
        for position, (got, expected) in enumerate(zip(results, self.outputs, strict=True)):
            assert (got.dtype, got.shape[1:]) == (expected.dtype, expected.shape[1:]) and len(got), self.name
            tolerance = self.share * max(1, np.abs(expected).max()) if expected.dtype == np.float32 else self.steps
            tolerance *= position not in self.exact
            np.testing.assert_allclose(got, expected[: len(got)], 0, tolerance, err_msg=self.name)

    def check_on_oracle(self):
        self.check(Oracle(self.program).invoke(*self.inputs, stream=self.stream))


def check_on_board(cases, board, kernels, count):
    """Runs `count` cases of each model with its plan, and unless that is only one, its known-answer case too."""
    files = {}
    for each in cases:
        steps = min(10 * count, len(each.inputs[0])) if each.stream else count
        files |= build.with_plan(f"{each.name}.klm", each.content, boards.known()[board], kernels)
        files[f"{each.name}.in"] = b"".join(x[i].tobytes() for i in range(steps) for x in each.inputs)
    with session(board, files, kernels) as connection:
        for position, each in enumerate(cases):
            if board.startswith("esp32") and position % 4 == 3:
                connection.reset()  # An ESP32 keeps every kernel that it has loaded.
            printed = connection.run(_SCRIPT.format(name=each.name, fresh=not each.stream), 900)
            columns = zip(*map(ast.literal_eval, printed.splitlines()), strict=True)
            pairs = zip(columns, each.outputs, strict=True)
            each.check([np.frombuffer(b"".join(raw), y.dtype).reshape(-1, *y.shape[1:]) for raw, y in pairs])
            if count > 1:
                known = known_answer.read(each.program)
                printed = connection.run(known.script(f"{each.name}.klm"), 900)
                assert known.differences(ast.literal_eval(printed.splitlines()[-1])) == [], each.name
