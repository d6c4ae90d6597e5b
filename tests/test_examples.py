"""Runs each example, unchanged, on emulated boards whose `machine` module plays back a file in the sensor's place."""

import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
from kernlet_sim import boards
from kernlet_tools.device import build
from kernlet_tools.device.connection import BoardError
from PIL import Image
from sklearn.datasets import load_digits

from tests.support.boards import session
from tests.support.sensors import EXAMPLES, from_accelerometer, from_microphone, gesture, wired
from tests.support.signals import WORDS, clip, frame, public_model

on_each_board = pytest.mark.parametrize("board", ["rpi_pico", "esp32", "esp32_c3"])


def deployed(board, files, *models):
    return session(board, build.tree(boards.known()[board], models) | files, None)


def output_of(example, board, edit=("", "")):
    """What it prints, until its recording ends."""
    code = (EXAMPLES / example).read_text().replace(*edit)
    try:
        return board.run(code, 300)
    except BoardError as error:
        if not error.exception.startswith("EOFError"):
            raise
        return error.output


def output_on_host(example, folder):
    done = subprocess.run([sys.executable, EXAMPLES / example], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def said(printed, verb):
    return re.findall(rf"^{verb} (.+) \(", printed, re.MULTILINE)


@pytest.fixture(scope="module")
def speech(corpus, tmp_path_factory):
    path = tmp_path_factory.mktemp("speech") / "speech.klm"
    path.write_bytes(public_model(corpus, "micro_speech", frontend="micro_speech", labels=list(WORDS)))
    return path


def hearing(corpus, *names):
    """The board keeps its own clock, so that it can tell when it is too slow."""
    files = wired(from_microphone(np.concatenate([clip(corpus, name) for name in names])))
    del files["time.py"]
    return files


@on_each_board
def test_keyword_spotting(corpus, speech, board):
    files = hearing(corpus, "silence", "yes", "silence", "no", "silence", "noise", "silence")
    with deployed(board, files, speech) as running:
        printed = output_of("keyword_spotting.py", running)
        assert running.evaluate("I2S.milliseconds") == 250
    assert said(printed, "heard") == ["yes", "no"]
    assert "too slow" not in printed


def test_keyword_spotting_beside_other_tasks(corpus, speech):
    watch = """
import kernlet, machine
steps = kernlet.Model.steps
read_meanwhile = []
def watched(model):
    before = machine.reads
    yield from steps(model)
    read_meanwhile.append(machine.reads - before)
kernlet.Model.steps = watched
"""
    with deployed("rpi_pico", hearing(corpus, "yes", "silence"), speech) as running:
        running.run(watch)
        assert said(output_of("keyword_spotting_asyncio.py", running), "heard") == ["yes"]
        assert running.evaluate("Pin.changes") >= 3
        assert min(running.evaluate("read_meanwhile")) >= 1
        assert running.evaluate("I2S.milliseconds") == 80


@pytest.fixture(scope="module")
def people(corpus, tmp_path_factory):
    """The frames are the model's own test photographs, enlarged to fill the middle."""
    folder = tmp_path_factory.mktemp("people")
    cases = np.load(corpus / "public/person_detect/cases.npz")
    chosen = [2 + list(cases["labels"][2:]).index(label) for label in (0, 1)]
    frames = b""
    for photograph in cases["inputs"][chosen, 0, :, :, 0]:
        enlarged = Image.fromarray((photograph.astype(int) + 128).astype(np.uint8)).resize((120, 120))
        frames += frame(np.pad(np.array(enlarged.convert("RGB")), ((0, 0), (20, 20), (0, 0))), "rgb565_be")[0]
    (folder / "frames.rgb565").write_bytes(frames)
    labels = ["nobody", "a person"]
    (folder / "person.klm").write_bytes(public_model(corpus, "person_detect", frontend="image", labels=labels))
    return folder


@on_each_board
def test_person_detection(people, board):
    with deployed(board, {"frames.rgb565": people / "frames.rgb565"}, people / "person.klm") as running:
        assert said(output_of("person_detection.py", running), "saw") == ["nobody", "a person"]
        running.reset()
        whole_frames = output_of("person_detection.py", running, ("160, 120, 10", "160, 120, 120"))
        assert said(whole_frames, "saw") == ["nobody", "a person"]
        assert running.evaluate("len(rows)") == 38400


@on_each_board
def test_gestures(board):
    random = np.random.default_rng(0)
    lessons = b"".join(gesture(name, random) for name in ("rest", "shake", "circle") for _ in range(10))
    shown = ["shake", "rest", "circle", "something else", "circle", "shake"]
    with deployed(board, wired(lessons + b"".join(gesture(name, random) for name in shown))) as running:
        assert said(output_of("gestures.py", running), "saw") == shown
        running.reset()
        running.run(f"import machine; machine.recording.seek({len(lessons)})")
        printed = output_of("gestures.py", running)
    assert said(printed, "saw") == shown
    assert "keep doing" not in printed


@on_each_board
def test_vibration_monitor(board):
    random = np.random.default_rng(0)

    def vibration(unbalance=0.2, knocks=0.0, whine=0.0):
        time = np.arange(256) / 500 + random.random()
        turn = 2 * np.pi * random.normal(25, 0.2) * time
        vertical = (
            0.05 * np.sin(4 * turn) + knocks * (np.arange(256) % 70 == 9) + whine * np.sin(2 * np.pi * 190 * time)
        )
        return from_accelerometer([unbalance * np.sin(turn), unbalance * np.cos(turn), vertical], random, 0.02)

    faults = vibration(unbalance=0.3) + vibration(knocks=0.5) + vibration(whine=0.04)
    with deployed(board, wired(b"".join(vibration() for _ in range(60)) + faults + vibration())) as running:
        verdicts = re.findall(r"^(\w+) \(score", output_of("vibration_monitor.py", running), re.MULTILINE)
    assert verdicts == ["normal"] * 10 + ["UNUSUAL"] * 3 + ["normal"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_new_digits_gives_the_same_on_the_host_and_on_each_board(tmp_path):
    """With fewer samples than tests/upy/test_learn_digits.py, since the simulator is slow."""
    prepare = runpy.run_path(str(EXAMPLES / "new_digits/prepare.py"))
    pixels, digits = (each[:200] for each in load_digits(return_X_y=True))
    prepare["make_model"](tmp_path, pixels, digits)
    prepare["make_samples"](tmp_path, pixels, digits)
    files = {name: tmp_path / name for name in ("examples.bin", "others.bin")}
    for path in files.values():
        np.fromfile(path, np.uint8).reshape(-1, 65)[:: 3 if path.stem == "examples" else 14].tofile(path)

    def shares(printed):
        return re.findall(r"[\d.]+%", printed)

    expected = shares(output_on_host("new_digits/teach.py", tmp_path))
    assert len(expected) == 6
    for board in on_each_board.args[1]:
        with deployed(board, files, tmp_path / "features.klm") as running:
            assert shares(output_of("new_digits/teach.py", running)) == expected
