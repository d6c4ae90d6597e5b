"""A streamed input, from sources that give it in any pieces."""

import ast

import pytest
from kernlet_sim.oracle import Oracle
from kernlet_tools.convert import convert
from kernlet_tools.device.verify import random_inputs

from tests.support.boards import BOARDS, planned, run_on
from tests.support.commands import DEMO

SCRIPT = """
import kernlet, micropython

class Source:
    '''Gives `sizes` bytes in turn. A size of None is a socket that has nothing yet.'''
    def __init__(self, content, sizes):
        self.content, self.sizes, self.at, self.calls = content, sizes, 0, 0
    def readinto(self, buffer):
        self.calls += 1
        size = self.sizes[self.calls % len(self.sizes)]
        if size is None:
            return None
        size = min(size, len(buffer), len(self.content) - self.at)
        for index in range(size):
            buffer[index] = self.content[self.at + index]
        self.at += size
        return size

def failure(run):
    try:
        run()
    except (EOFError, TypeError, ValueError) as error:
        return type(error).__name__

def report(path, picture):
    with kernlet.load(path) as model:
        def answer(source):
            model.outputs[0].data[:] = bytes(10)
            micropython.heap_lock()
            model.invoke(source)
            micropython.heap_unlock()
            return bytes(model.outputs[0].data), source.at
        answers = {answer(Source(picture + b"next", sizes)) for sizes in ((99,), (1,), (3, None, 5, None, None))}
        early = failure(lambda: model.invoke(Source(picture[:-1], (7,))))
        answers.add(answer(Source(picture, (99,))))
        slow = Source(picture, (None, 99))
        slices = sum(1 for _ in model.steps(slow))
        answers.add((bytes(model.outputs[0].data), slow.at))
        return answers, early, failure(model.invoke), failure(lambda: model.inputs[0].data), slices > slow.calls // 2
"""


@pytest.mark.parametrize("board", ["simulator", *BOARDS])
def test_short_reads_waits_and_an_early_end(board, tmp_path):
    program = convert(DEMO / "digits.tflite", stream_input=True).program
    (picture,) = random_inputs(program, 1)
    if board == "simulator":
        (tmp_path / "m.klm").write_bytes(program.to_bytes())
        exec(SCRIPT, names := {})
        found = names["report"](tmp_path / "m.klm", picture.tobytes())
    else:
        script = f"{SCRIPT}print(report('m.klm', {picture.tobytes()}))"
        found = ast.literal_eval(run_on(board, script, planned("m.klm", program.to_bytes(), board)))
    expected = Oracle(program).invoke(picture)[0].tobytes()
    assert found == ({(expected, picture.size)}, "EOFError", "TypeError", "ValueError", True)
