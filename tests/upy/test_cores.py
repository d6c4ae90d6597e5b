"""Two cores: that their pieces are apart, that their pace changes nothing, and that the second is given back."""

import ast
import io
import time
from collections import defaultdict

import kernlet
import numpy as np
import pytest
from kernlet._loader import fresh, schedule
from kernlet._loader.contents import Contents
from kernlet._loader.step import CONVERTS
from kernlet_sim.klm.program import Program
from kernlet_sim.viper import machine
from kernlet_tools.convert import convert
from kernlet_tools.device.connection import connect
from uctypes import addressof

from tests.compatibility import test_models, test_streamed
from tests.support.boards import planned, run_on, session, start

PRELUDE = """
import _thread, kernlet, micropython, time
def core_is_free():
    ran = []
    try:
        _thread.start_new_thread(ran.append, (1,))
    except OSError:
        return False
    time.sleep_ms(5)
    return ran == [1]
def answer(model):
    with open("in", "rb") as file:
        file.readinto(model.inputs[0].data)
    model.outputs[0].data[:] = bytes(len(model.outputs[0].data))
    model.invoke()
    return bytes(model.outputs[0].data)
"""


class Watched:
    """Stands in for a buffer's elements on the simulator, and notes the bytes that are read and written."""

    def __init__(self, elements, address, size, touched):
        self.elements, self.address, self.size, self.touched = elements, address, size, touched

    def bytes_of(self, index):
        return range(self.address + index * self.size, self.address + (index + 1) * self.size)

    def __getitem__(self, index):
        self.touched["read"].update(self.bytes_of(index))
        return self.elements[index]

    def __setitem__(self, index, value):
        self.touched["written"].update(self.bytes_of(index))
        self.elements[index] = value


def pieces(out, a, b, span, share):
    """What the dispatcher makes of a call: each piece's out, a, b, rows and channels."""
    row, end_row, first, end = span
    converts, share = share >= CONVERTS, share % CONVERTS
    if share == 1:
        middle = row + (end_row - row + 1) // 2
        return [(out, a, b, *rows, first, end) for rows in ((row, middle), (middle, end_row)) if rows[0] < rows[1]]
    size, found = share >> 16 or end - first or 1, []
    for number, channel in enumerate(range(first, end or 1, size)):
        weights = b + number * (share & 0xFFFF)
        buffers = (out + number * size * end_row, weights, weights) if converts else (out, a, weights)
        found.append((*buffers, row, end_row, channel, min(channel + size, end)))
    return found


@pytest.mark.parametrize("lean", [0, 256])
@pytest.mark.parametrize("path", test_models.MODELS + test_streamed.MODELS, ids=lambda path: path.stem)
def test_no_piece_touches_what_another_writes(path, lean, monkeypatch):
    touched, plain = defaultdict(set), machine._Buffer.elements
    monkeypatch.setattr(schedule, "_WORTH_SHARING", -1)
    monkeypatch.setattr(Contents, "tile", 1024)
    monkeypatch.setattr(
        machine._Buffer,
        "elements",
        lambda self, size: Watched(plain(self, size), self.address + -self.address % size, size, touched),
    )
    content, calls, shared = path.read_bytes(), [], 0
    contents = Contents(io.BytesIO(content), lambda *given: (*fresh.choose(*given)[:3], 4, 0, 0, False))
    found = schedule.Schedule(contents, lean, lambda *call: calls.append(call))
    blocks = [memoryview(bytearray(size)) for size in found.blocks]

    def address(place):
        return addressof(blocks[place[0]][place[1] : place[1] + place[2]]) + place[3]

    running = []  # what the pieces of the last call touched
    for head, kernel, params, *places, work_bytes, row, end_row, first, end, share, _ in calls:
        if head & 7 in (schedule.READ, schedule.AHEAD):
            block, offset, size = found.views[first]
            blocks[block][offset : offset + size] = content[row << 2 : (row << 2) + size]
            tile = set(range(at := address((block, offset, size, 0)), at + size))
            if head & 7 == schedule.AHEAD:
                assert all(tile.isdisjoint(each["read"] | each["written"]) for each in running)
        if head & 7:
            running = running if head & 7 == schedule.AHEAD else []
            continue
        run, running = kernlet._use("_kernels." + contents.kernels[kernel][1]).run, []
        works = []
        for out, a, b, *span in pieces(*map(address, places[:3]), (row, end_row, first, end), share):
            touched = defaultdict(set)
            works.append(bytearray(work_bytes))
            run(params, out, a, b, works[-1], work_bytes, *span)
            for other in running:
                assert touched["written"].isdisjoint(other["read"] | other["written"])
                assert touched["read"].isdisjoint(other["written"])
            running.append(touched)
        shared += len(running) > 1
    assert shared or all(step.serial or step.rows == 1 or step.op == "read_rows" for step in Program.read(path).steps)


def published(corpus, name):
    cases = np.load(corpus / "public" / name / "cases.npz")
    content = convert(corpus / "public" / name / "model.tflite", logits="logits" in cases).program.to_bytes()
    files = planned("m.klm", content, "rpi_pico") | {"in": cases["inputs"][0].tobytes(), "copied.klm": content}
    return files, cases["logits" if "logits" in cases else "outputs"][0].tobytes()


@pytest.mark.parametrize("name", ["kws", "person_detect", "resnet8", "mnist_cnn", "anomaly"])
def test_results_are_exact_whatever_the_cores_pace(corpus, name):
    script = f"""{PRELUDE}
answers = set()
for path, resident in ("m.klm", None), ("m.klm", False), ("copied.klm", None):
    with kernlet.load(path, resident, cores=2) as model:
        answers.add((model.cores, answer(model)))
        micropython.heap_lock()
        model.invoke()
        micropython.heap_unlock()
        answers.add((model.cores, bytes(model.outputs[0].data)))
print(answers)
"""
    files, expected = published(corpus, name)
    for seed in 1, 2:
        assert ast.literal_eval(run_on("rpi_pico", script, files, PICO_PACE_SEED=seed)) == {(2, expected)}


def test_the_core_is_shared_by_models_and_given_back(corpus):
    files, expected = published(corpus, "anomaly")
    with session("rpi_pico", files) as board:
        board.run(f"{PRELUDE}a, b = (kernlet.load('m.klm', False, cores=2) for _ in range(2))")
        assert board.evaluate("(a.cores, b.cores, core_is_free())") == (2, 2, False)
        board.run(
            "answer(a)\nwith open('log', 'wb') as log:\n for _ in a.steps(): log.write(bytes(300)), answer(b)[:0]"
        )
        assert board.evaluate("(bytes(a.outputs[0].data), answer(b))") == (expected, expected)
        board.run("a.close(), a.close()")
        assert board.evaluate("(a.cores, b.cores, answer(b), core_is_free())") == (1, 2, expected, False)
        board.run("file, b._files[0] = b._files[0], None\ntry: b.invoke()\nexcept AttributeError: b._files[0] = file")
        assert board.evaluate("(b.cores, core_is_free(), answer(b), b.cores)") == (1, True, expected, 2)
        board.run("b.close()\nopen('log', 'wb').write(bytes(9000))")
        assert board.evaluate("core_is_free()")

        board.run("try: kernlet.load('m.klm', True, cores=2)\nexcept MemoryError: pass")
        assert board.evaluate("core_is_free()")

        board.run("going = [1]\ndef mine():\n while going: time.sleep_ms(1)\n_thread.start_new_thread(mine, ())")
        board.run("model = kernlet.load('m.klm', False, cores=2)")
        assert board.evaluate("(model.cores, answer(model), going.pop())") == (1, expected, 1)

        board.run("time.sleep_ms(5)\nmodel = kernlet.load('m.klm', cores=2)\nassert model.cores == 2")
        board.reset()
        board.run(PRELUDE)
        assert board.evaluate("core_is_free()")


def test_ctrl_c_frees_the_core(corpus):
    files, expected = published(corpus, "kws")
    with start("rpi_pico", files) as running, connect(running.port) as board:
        board.run(f"{PRELUDE}model = kernlet.load('m.klm', cores=2)")
        board.run("import sys\ndef forever():\n print('running')\n while True: model.invoke()")
        serial = board._transport.serial
        board._transport.exec_raw_no_follow("forever()")
        assert b"running" in serial.readline()
        time.sleep(0.05)
        serial.write(b"\x03")
        assert b"KeyboardInterrupt" in board._transport.follow(30)[1]
        assert board.evaluate("(answer(model), model.close(), core_is_free())") == (expected, None, True)


@pytest.mark.parametrize(("board", "kernels"), [("esp32", "default"), ("rpi_pico", "viper")])
def test_one_core_where_two_cannot_be_had(digits, board, kernels):
    script = "import kernlet; print(kernlet.load('m.klm', cores=2).cores)"
    assert run_on(board, script, {"m.klm": digits}, kernels) == "1\n"


@pytest.mark.parametrize("options", [{"cores": 3}, {"cores": "2"}, {"reserve": -1}, {"reserve": 1.5}])
def test_wrong_options_are_refused(digits, options):
    with pytest.raises(ValueError, match=repr(*options.values())):
        kernlet.load(digits, **options)
