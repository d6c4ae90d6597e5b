"""`kernlet record`, against emulated boards and against lines as boards print them."""

import base64
import contextlib
import json
import signal
import subprocess
import sys
import time
from itertools import islice

import numpy as np
import pytest
from click.testing import CliRunner
from kernlet import Tensor, audio
from kernlet_tools import frontends, samples
from kernlet_tools.cli import main, record
from kernlet_tools.device.connection import connect, listen
from kernlet_tools.errors import KernletError
from kernlet_tools.recording import Recorder

from tests.support.boards import start
from tests.support.sensors import EXAMPLES, from_microphone, wired
from tests.support.signals import shaking, sound

BOARDS = ("rpi_pico", "esp32", "esp32_c3")
READINGS = shaking(300)
MOTION, SOUND = EXAMPLES / "record_motion.py", EXAMPLES / "record_sound.py"
FOREVER = """
import time
print("time_ms,x,y,z")
for step in range(10**6):
    print(10 * step, step % 100, -step % 100, 4096, sep=",")
    time.sleep_ms(10)
"""


def recorded(running, folder, *arguments):
    command = ["record", "--port", running.port, "--label", "wave", "-o", folder, *arguments]
    return CliRunner().invoke(main, list(map(str, command)), catch_exceptions=False)


def rows(path):
    return np.loadtxt(path, int, delimiter=",", skiprows=1, ndmin=2)


def script(folder, text):
    (folder / "script.py").write_text(text, encoding="utf-8")
    return folder / "script.py"


@pytest.mark.parametrize("board", BOARDS)
def test_motion_is_saved_as_samples_read_takes_it(board, tmp_path):
    with start(board, wired(READINGS.astype(">i2").tobytes()), None) as running:
        first = recorded(running, tmp_path, MOTION, "--seconds", 2)
        kept = (tmp_path / "wave/wave-001.csv").read_bytes()
        second = recorded(running, tmp_path, MOTION, "--seconds", 1, "--json")
    assert first.exit_code == 0 and "Warning" not in first.stderr and "Recording to" in first.stderr
    assert "wave-001.csv: 100 readings in 2.0 s, at 50.0 Hz by the board's clock" in first.stdout
    assert json.loads(second.stdout) == {
        **dict(file=str(tmp_path / "wave/wave-002.csv"), label="wave", kind="motion", readings=50, seconds=1),
        **dict(rate=50, clock="board", lost=0, warnings=[]),
    }
    assert (tmp_path / "wave/wave-001.csv").read_bytes() == kept
    found = samples.read(tmp_path, [Tensor((1, 50, 3))], frontend="motion,rate=50,hop=50")
    assert (found.labels, found.notes) == (["wave"] * 3, [])
    assert np.array_equal(found.batches[0][:, 0], [READINGS[:50], READINGS[50:100], READINGS[:50]])


def test_a_stall_loses_readings_only_if_the_sensors_fifo_overflows(tmp_path):
    with start("rpi_pico", wired(READINGS.astype(">i2").tobytes(), {20: 2000, 200: 4000}), None) as running:
        result = recorded(running, tmp_path, MOTION, "--seconds", 9, "--json")
    assert 199 <= json.loads(result.stdout)["lost"] <= 201
    assert "readings were lost, at 4.00 s into the file" in result.stderr
    (note,) = samples.read(tmp_path, [Tensor((1, 40, 3))], frontend="motion,rate=50").notes
    assert "a gap before line 202:" in note


@pytest.fixture(scope="module")
def microphone():
    """What a microphone gives, and the quarter of a second that the simulated front end makes of it."""
    raw = from_microphone(np.resize(sound(8000), 4800 + 32000))
    frontend = audio.Frontend(
        Tensor((1, 4)), "log_mel", window=4000, hop=4800, bands=4, bits=32, gain=8, remove_dc=True
    )
    frontend.feed(raw[: 4 * 8800])
    return raw, np.roll(np.frombuffer(frontend._stream.samples, "<i2"), -frontend._stream.mark)


@pytest.mark.parametrize(("board", "hold"), [*((board, 0) for board in BOARDS), ("esp32", 2)])
def test_sound_is_saved_as_the_front_end_would_hear_it(board, hold, microphone, tmp_path):
    raw, heard = microphone
    source = script(tmp_path, SOUND.read_text().replace("HOLD_SECONDS = 0", f"HOLD_SECONDS = {hold}"))
    with start(board, wired(raw), None) as running:
        result = recorded(running, tmp_path, source, "--seconds", 0.25)
    assert result.exit_code == 0 and "Warning" not in result.stderr
    assert "wave-001.wav: 4,000 samples in 0.2 s, at 16,000.0 Hz" in result.stdout
    assert np.abs(frontends.read_pcm(tmp_path / "wave/wave-001.wav") - heard).max() <= 1 < heard.std()


def test_lost_sound_is_reported_and_a_scripts_error_keeps_the_rest(tmp_path):
    with start("rpi_pico", wired(from_microphone(sound(4800 + 16000)), {40: 300}), None) as running:
        result = recorded(running, tmp_path, SOUND)
    assert "about 4,800 samples were lost, at 0.50 s into the file" in result.stderr
    assert result.exit_code == 1 and "EOFError" in result.stderr and "All that came until then is in" in result.stderr
    assert len(frontends.read_pcm(tmp_path / "wave/wave-001.wav")) == 16000


@contextlib.contextmanager
def recording(running, folder, *arguments):
    """The command in a process of its own, once it has saved something."""
    options = ["--port", running.port, "--label", "wave", "-o", folder, *arguments]
    command = [sys.executable, "-m", "kernlet_tools.cli", "record", *map(str, options)]
    interruptible = dict(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler))
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **interruptible
    ) as process:
        try:
            deadline = time.monotonic() + 60
            while not any(path.stat().st_size > 1000 for path in folder.glob("wave/*")):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.02)
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("kind", ["csv", "wav"])
def test_a_pulled_cable_keeps_what_came(kind, tmp_path):
    chunk = base64.b64encode(sound(320).tobytes()).decode()
    text = FOREVER if kind == "csv" else f"for step in range(10**6): print('pcm 16000', 20 * step, '{chunk}')"
    with start("rpi_pico", {}, None) as running, recording(running, tmp_path, script(tmp_path, text)) as process:
        running.process.kill()
        printed, errors = process.communicate(timeout=60)
    assert process.returncode == 1 and "was disconnected" in errors and "Traceback" not in errors
    path = tmp_path / f"wave/wave-001.{kind}"
    if kind == "csv":
        saved = rows(path)
        assert saved.tolist() == [[10 * step, step % 100, -step % 100, 4096] for step in range(len(saved))]
    else:
        saved = frontends.read_pcm(path)
        assert np.array_equal(saved, np.tile(sound(320), len(saved) // 320))
    assert len(saved) > 50 and f"{path}: {len(saved):,} " in printed


def test_ctrl_c_ends_the_recording_and_the_script(tmp_path):
    with start("esp32_c3", {}, None) as running:
        with recording(running, tmp_path, script(tmp_path, "\ufeff" + FOREVER)) as process:
            process.send_signal(signal.SIGINT)
            printed, errors = process.communicate(timeout=60)
        assert process.returncode == 0 and "at 100.0 Hz" in printed and "Warning" not in errors
        with listen(running.port) as printed:
            assert b"4096" not in b"".join(islice(printed, 4))


def test_listening_leaves_the_boards_program_running(tmp_path):
    with start("rpi_pico", {"main.py": FOREVER}, None) as running:
        for _ in range(2):
            assert recorded(running, tmp_path, "--seconds", 1, "--rate", 100).exit_code == 0
    first, second = (rows(path)[:, 0] for path in sorted(tmp_path.glob("wave/*")))
    assert set(np.diff(first)) == set(np.diff(second)) == {10} and second[0] > first[-1]
    assert samples.read(tmp_path, [Tensor((1, 50, 3))], frontend="motion,rate=100").notes == []


def test_a_script_may_leave_the_printing_to_a_timer(tmp_path):
    text = "import machine, time\nmachine.Timer(freq=100, callback=lambda _: print(time.ticks_ms(), 1, 2, 3))"
    with start("rpi_pico", {}, None) as running:
        result = recorded(running, tmp_path, script(tmp_path, text), "--seconds", 0.5, "--rate", 100, "--json")
    assert json.loads(result.stdout)["readings"] == 50 and json.loads(result.stdout)["lost"] == 0


def test_mistakes_are_named_and_leave_no_file(tmp_path, monkeypatch):
    with start("esp32", {}, None) as running:
        for text, message in (
            ("import mpu6050", "mpremote cp"),
            ("import sys; print('hello'); sys.exit()", "nothing was recorded"),
            ("import sys; sys.stdout.buffer.write(bytes(range(32)) * 2)", "bytes that are not text"),
            ("while True: print('hello')", "no readings for 0.3 s"),
        ):
            monkeypatch.setattr(record, "_PATIENCE", 0.3 if "while" in text else 10)
            result = recorded(running, tmp_path / "out", script(tmp_path, text), "--seconds", 1)
            assert result.exit_code == 1 and message in result.stderr
        with connect(running.port):
            assert "is busy" in recorded(running, tmp_path / "out").stderr
    assert not (tmp_path / "out").exists()


def taken(folder, lines, **limits):
    """The file's text, the summary and the messages, when the lines come in pieces, 100 a second."""
    messages = []
    recorder = Recorder(folder, "wave", limits.get("seconds"), limits.get("rate"), messages.append)
    for number, line in enumerate(lines):
        for piece in (line[:3], line[3:] + "\r\n"):
            recorder.feed(piece.encode("latin-1"), number / 100)
    recorder.feed(b"9,9,9", len(lines) / 100)
    recorder.close()
    return recorder.path.read_text("latin-1"), recorder.take.summary(), messages


@pytest.mark.parametrize(
    ("form", "header"),
    [
        *((form, "") for form in ("{},{},{}", "{} {} {}", "({}, {}, {})", "[{}, {}, {}]", "{} ({}, {})")),
        ("{} array('h', [{}, {}])", ""),
        *((form, "x,y,z\n") for form in ("x:{} y={}  z: {}", "{{'x': {}, 'y': {}, 'z': {}}}")),
    ],
)
def test_readings_as_people_print_them(tmp_path, form, header):
    chatter = ["I2C devices: [104]", "3", "2", "1", "go go go"]
    lines = [form.format(*reading) for reading in READINGS[:40]]
    text, summary, messages = taken(tmp_path, [*chatter, *lines[:9], "battery: 3.7", *lines[9:]])
    assert text == header + "".join("{},{},{}\n".format(*reading) for reading in READINGS[:40])
    assert messages == [*chatter, "battery: 3.7"]
    assert (summary.clock, round(summary.rate, -1), summary.lost) == ("host", 100, None)
    assert len(summary.warnings) == 1 and "lost readings cannot be seen" in summary.warnings[0]


def test_what_goes_wrong_on_the_way_is_reported(tmp_path):
    lines = ["t x y z", *(f"{10 * step},{step},0,1" for step in range(60))]
    lines[10], lines[30] = "90,9,100,10,0,1", "290,2\xff,0,1"
    text, summary, _ = taken(tmp_path, [*lines, *lines[:5]], rate=100)
    assert (summary.readings, summary.lost, text.count("t,x,y,z")) == (62, 2, 2)
    for warning, expected in zip(
        summary.warnings, ("2 readings were lost", "did it restart", "2 line(s)"), strict=True
    ):
        assert expected in warning
    _, summary, _ = taken(tmp_path, [f"{20 * step},0,0,0" for step in range(60)], rate=100)
    assert "came at 50.0 Hz, and not at the 100" in summary.warnings[0] and "all readings are" in summary.warnings[1]


@pytest.mark.parametrize(
    ("step", "level", "damage", "message"),
    [
        (74, 900, "", "only 27% of the sound"),
        (20, 0, "", "silent"),
        (20, 32767, "", "clipped"),
        (20, 900, "!", "damaged"),
    ],
)
def test_what_goes_wrong_with_sound_is_reported(tmp_path, step, level, damage, message):
    chunk = base64.b64encode(np.full(320, level, "<i2").tobytes()).decode()
    _, summary, _ = taken(tmp_path, [f"pcm 16000 {step * index} {chunk}{damage * (index == 9)}" for index in range(30)])
    assert message in summary.warnings[-1]


def test_no_recording_is_overwritten_and_no_label_leaves_the_folder(tmp_path):
    (tmp_path / "wave").mkdir()
    (tmp_path / "wave/wave-007.csv").write_text("mine")
    taken(tmp_path, ["1,2,3"] * 3)
    assert {path.name: path.read_text() for path in tmp_path.glob("wave/*")} == {
        "wave-007.csv": "mine",
        "wave-008.csv": "1,2,3\n" * 3,
    }
    for label in ("", "..", "../up", ".hidden", "a\\b", "what?", "end "):
        with pytest.raises(KernletError, match="cannot name a folder"):
            Recorder(tmp_path, label, None, None, print)
