"""A model beside the user's program and radio, on the models of the ESP32s' real heaps."""

import ast
import functools
from dataclasses import replace

import numpy as np
import pytest
from kernlet_sim.klm.program import Program, Tensor
from kernlet_tools.convert import convert

from tests.support.boards import planned, run_on, session
from tests.support.signals import WORDS, public_model

ESP32S = ("esp32", "esp32_c3")
SIX = ("kws", "person_detect", "anomaly", "resnet8", "micro_speech", "vww")
PRELUDE = """
import gc, esp32, kernlet
def wifi():
    import network
    network.WLAN().active(True)
def largest():
    gc.collect()
    return max(region[2] for region in esp32.idf_heap_info(esp32.HEAP_DATA))
def answer(model, name):
    with open(name + ".in", "rb") as file:
        file.readinto(model.inputs[0].data)
    model.classify()
    return bytes(model.outputs[0].data)
def failure(*arguments, **options):
    try:
        kernlet.load(*arguments, **options).close()
    except MemoryError as error:
        return str(error)
"""


@functools.cache
def published(corpus, name, board):
    """A model's files with its first input, and the output for that."""
    cases = np.load(corpus / "public" / name / "cases.npz")
    content = convert(corpus / "public" / name / "model.tflite").program.to_bytes()
    files = planned(f"{name}.klm", content, board) | {f"{name}.in": cases["inputs"][0].tobytes()}
    return files, cases["outputs"][0].tobytes()


def widened(digits, *sizes):
    """The demo's model, with more tensors of these sizes in its arena."""
    program = Program.read(digits)
    for size in sizes:
        program.tensors.append(Tensor("int8", (size,), program.arena))
        program.arena += size
    return replace(program, extras=[]).to_bytes()


@pytest.mark.parametrize("board", ESP32S)
@pytest.mark.parametrize("name", ["kws", "micro_speech", "anomaly"])
def test_wifi_starts_before_or_after_the_load(corpus, board, name):
    files, expected = published(corpus, name, board)
    load, own = f"model = kernlet.load('{name}.klm')", "own = [bytearray(1000) for _ in range(8)]"
    use = "model.classify([0.5] * model.inputs[0].size)"
    for first, second in (load, "wifi()"), ("wifi()", load), (f"{load}\n{use}", "wifi()"):
        script = f"{PRELUDE}{own}\n{first}\n{second}\nprint(answer(model, {name!r}))"
        assert ast.literal_eval(run_on(board, script, files)) == expected


@pytest.mark.parametrize("board", ESP32S)
@pytest.mark.parametrize("own", [4000, 8000])
def test_wifi_starts_after_a_model_and_its_front_end(corpus, board, own):
    content = public_model(corpus, "micro_speech", frontend="micro_speech", labels=list(WORDS))
    script = f"""{PRELUDE}
from kernlet import audio
own = bytearray({own})
model = kernlet.load("speech.klm")
detector = audio.Detector(model, audio.Frontend(model, bits=32, gain=8, remove_dc=True))
wifi()
print(model.classify()[0])
"""
    assert run_on(board, script, planned("speech.klm", content, board)).strip() in WORDS


@pytest.mark.parametrize("board", ESP32S)
def test_weights_are_kept_in_what_wifi_and_the_program_leave(corpus, board):
    script = f"""{PRELUDE}
model = kernlet.load("anomaly.klm")
gc.collect()
taken, own = gc.mem_alloc(), [bytearray(1000) for _ in range(30)]
wifi()
print(taken)
"""
    assert int(run_on(board, script, published(corpus, "anomaly", board)[0])) > 60_000


@pytest.mark.parametrize("board", ESP32S)
def test_six_models_take_turns_and_give_all_back(corpus, board):
    script = f"""{PRELUDE}
rounds = []
for _ in range(3):
    answers = []
    for name in {SIX}:
        with kernlet.load(name + ".klm") as model:
            answers.append(answer(model, name))
    rounds.append(largest())
print((answers, rounds))
"""
    files = {path: content for name in SIX for path, content in published(corpus, name, board)[0].items()}
    answers, rounds = ast.literal_eval(run_on(board, script, files))
    assert answers == [published(corpus, name, board)[1] for name in SIX]
    assert rounds[0] == rounds[2] > 90_000


@pytest.mark.parametrize("board", [*ESP32S, "rpi_pico"])
def test_the_reserve_is_left_in_one_piece(corpus, board):
    files, _ = published(corpus, "anomaly", board)
    with session(board, files) as connection:
        for reserve in 0, 30_000, 95_000:
            connection.reset()
            connection.run(f"import kernlet\nmodel = kernlet.load('anomaly.klm', reserve={reserve})\nmodel.invoke()")
            assert connection.evaluate(f"len(bytearray({reserve}))") == reserve
        connection.reset()
        connection.run(PRELUDE.replace("esp32, ", ""))
        assert "reserve of 225000" in connection.evaluate("failure('anomaly.klm', reserve=225_000)")


def test_an_arena_need_not_be_one_block(digits):
    files = planned("m.klm", widened(digits, 56_000, 40_000, 10_000, 10_000), "esp32_c3")
    script = f"{PRELUDE}print(largest() < 116_000, kernlet.load('m.klm').classify([0, 0, 0, 12, 16, 4, 0, 0] * 8)[0])"
    assert run_on("esp32_c3", script, files) == "True one\n"


def test_a_shortage_is_named(digits):
    files = {"heap.klm": widened(digits, 90_000, 90_000), "block.klm": widened(digits, 112_000)}
    with session("esp32", files | planned("code.klm", digits.read_bytes(), "esp32")) as board:
        board.run(PRELUDE)
        heap, block = (board.evaluate(f"failure('{name}.klm')") for name in ("heap", "block"))
        assert "are free: close other models" in heap and "--board" in heap
        assert "not in large enough pieces" in block and "largest block is 11" in block
        board.reset()
        board.run(PRELUDE)
        board.run(
            "def use_up(lines):\n"
            "    try:\n"
            "        while True:\n"
            "            exec('@micropython.viper\\ndef f(x: int):\\n' + '    x += x\\n' * lines)\n"
            "    except MemoryError:\n"
            "        gc.collect()\n"
            "use_up(200), use_up(10)"
        )
        assert "no room for the model's machine code" in board.evaluate("failure('code.klm')")
