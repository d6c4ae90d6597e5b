"""docs/gestures.md works as written, on an emulated Pico whose accelerometer plays made-up gestures."""

import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
from kernlet_tools.device.connection import connect

from tests.support.boards import start
from tests.support.commands import kernlet
from tests.support.sensors import EXAMPLES, gesture, wired

PAGE = EXAMPLES.parent / "docs/gestures.md"
SHOWN = ["shake", "rest", "circle", "circle", "shake", "rest"]


def perform(port, names, random):
    with connect(port) as board:
        board.run("file = open('recording', 'wb')")
        board.send("file.write", b"".join(gesture(name, random) for name in names))
        board.run("file.close()")


def run(words, port, random):
    """An emulated board is not on USB, so each command is also told its port."""
    if words[:2] == ["kernlet", "record"]:
        label, seconds = (words[words.index(option) + 1] for option in ("--label", "--seconds"))
        perform(port, [label] * (int(seconds) * 50 // 64 + 1), random)
    if words[0] == "kernlet":
        return kernlet(*words[1:], *["--port", port] * (words[1] in ("record", "deploy")))
    if words[:2] == ["mpremote", "run"]:
        perform(port, SHOWN, random)
    start_of = {"python": [], "mpremote": ["-m", "mpremote", "connect", port]}[words[0]]
    done = subprocess.run([sys.executable, *start_of, *words[1:]], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 or "EOFError" in done.stdout, done.stdout + done.stderr
    return done.stdout


def test_from_recording_to_a_board_that_answers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, random = PAGE.read_text(encoding="utf-8"), np.random.default_rng(0)
    for name in re.findall(r"\]\(\.\./examples/(\w+\.py)\)", page):
        shutil.copy(EXAMPLES / name, name)
    for code, name in re.findall(r"^```py\n(# (\S+)\n.*?)^```", page, re.MULTILINE | re.DOTALL):
        (tmp_path / name).write_text(code, encoding="utf-8")
    lines = "".join(re.findall(r"^```sh\n(.*?)^```", page, re.MULTILINE | re.DOTALL)).splitlines()
    files = wired(b"")
    del files["mpu6050.py"]
    with start("rpi_pico", files, None) as running:
        printed = "".join(run(shlex.split(line), running.port, random) for line in lines if not line.startswith("pip "))
    assert printed.count("at 50.0 Hz") == 6 and "Warning" not in printed
    assert "Accuracy: 100.0% (36 of 36)" in printed
    assert re.findall(r"^saw (\w+)", printed, re.MULTILINE) == SHOWN
