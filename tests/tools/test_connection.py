"""Finding a board, and what is said when there is none that kernlet can use."""

import os

import pytest
import serial
from kernlet_tools.device import connection, firmware
from kernlet_tools.errors import KernletError
from serial.tools import list_ports, list_ports_common

from tests.support.boards import start
from tests.support.commands import refusal, report


def plug_in(monkeypatch, *devices):
    ports = [list_ports_common.ListPortInfo(device) for device in ("built-in", *devices)]
    for port in ports[1:]:
        port.vid, port.description = 0x2E8A, "Board in FS mode"
    monkeypatch.setattr(list_ports, "comports", lambda: ports)


def test_no_board_and_several_boards(monkeypatch):
    plug_in(monkeypatch)
    assert "no board found" in refusal("deploy")
    plug_in(monkeypatch, "first", "second")
    message = refusal("deploy")
    assert "choose one with --port" in message and "first" in message and "second" in message


def test_the_only_usb_port_is_chosen(monkeypatch):
    with start("esp32") as running:
        plug_in(monkeypatch, running.port)
        assert report("deploy")["port"] == running.port


def test_ports_that_are_absent_or_are_no_ports(tmp_path):
    (tmp_path / "file").touch()
    assert "there is no port" in refusal("deploy", "--port", tmp_path / "absent")
    assert "is not a serial port" in refusal("deploy", "--port", tmp_path / "file")


def test_a_busy_port():
    with start("esp32", kernels=None) as running, serial.Serial(running.port, exclusive=True):
        assert "is busy: close the program" in refusal("deploy", "--port", running.port)


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_a_port_that_stays_silent(monkeypatch):
    monkeypatch.setattr(connection, "_PATIENCE", 0.1)
    ends = os.openpty()
    assert "no MicroPython prompt" in refusal("deploy", "--port", os.ttyname(ends[1]))
    for end in ends:
        os.close(end)


@pytest.mark.slow
def test_a_running_main_py_is_stopped_and_kept(digits):
    main = "import time\nwhile True:\n    print('busy')\n    time.sleep_ms(5)"
    with start("rpi_pico", {"main.py": main}) as running:
        with serial.Serial(running.port, timeout=60) as port:
            assert port.read_until(b"busy").endswith(b"busy")
        assert report("deploy", digits, "--port", running.port)["known_answers"] == {"digits.klm": True}
        with connection.connect(running.port) as board:
            assert board.evaluate("open('main.py').read()") == main


def test_a_program_that_ignores_ctrl_c_is_explained(monkeypatch):
    with start("esp32", kernels=None) as running:
        with serial.Serial(running.port, timeout=60) as port:
            port.write(b"import micropython; micropython.kbd_intr(-1); print(6 * 7); exec('while True: pass')\r")
            assert port.read_until(b"42").endswith(b"42")
        monkeypatch.setattr(connection, "_PATIENCE", 0.2)
        assert "If its main.py ignores Ctrl-C" in refusal("deploy", "--port", running.port)


@pytest.mark.parametrize(
    ("name", "version", "mpy", "message"),
    [
        ("micropython", (1, 22, 2), 0x1206, "runs micropython 1.22.2, and kernlet needs MicroPython 1.23 or later"),
        ("micropython", (1, 18, 0), 0, "needs MicroPython 1.23"),
        ("circuitpython", (9, 0, 0), 0x206, "runs circuitpython 9.0.0"),
        ("micropython", (1, 23, 0), 0x306, "ESP32-C3 can from 1.24"),
        ("micropython", (2, 0, 0), 0x1007, "update kernlet"),
    ],
)
def test_unsupported_firmware_is_named(name, version, mpy, message):
    pretend = f"""
import sys
class pretend:
    class implementation:
        name, version, _mpy = {name!r}, {version}, {mpy}
sys.modules["sys"] = pretend
"""
    with start("esp32_c3", kernels=None) as running, connection.connect(running.port) as board:
        board.run(pretend)
        with pytest.raises(KernletError, match=message):
            firmware.inspect(board)
