import signal
import subprocess
import sys

import pytest
from kernlet_sim import boards, emulator
from kernlet_tools.device.connection import BoardError

from tests.support.boards import require_emulator, run_on, session
from tests.support.commands import mpremote, refusal


@pytest.mark.parametrize(
    ("machine", "arch", "name", "machine_code"),
    [
        ("Raspberry Pi Pico with RP2040", "armv6m", "rpi_pico", True),
        ("Raspberry Pi Pico W with RP2040", "armv6m", "rpi_pico_w", True),
        ("Raspberry Pi Pico 2 W with RP2350", "armv7emsp", "rpi_pico2", True),
        ("Raspberry Pi Pico2 with RP2350", "armv7emsp", "rpi_pico2", True),
        ("Generic ESP32 module with SPIRAM with ESP32", "xtensawin", "esp32", True),
        ("TinyPICO with ESP32-PICO-D4", "xtensawin", "esp32", True),
        ("Generic ESP32S2 module with ESP32S2", "xtensawin", "esp32_s2", False),
        ("LOLIN_S2_MINI with ESP32-S2FN4R2", "xtensawin", "esp32_s2", False),
        ("TinyS3 with ESP32-S3-FN8", "xtensawin", "esp32_s3", True),
        ("LOLIN_C3_MINI with ESP32-C3FH4", "rv32imc", "esp32_c3", True),
        ("ESP32C6 module with ESP32C6", "rv32imc", "esp32_c6", True),
        ("Raspberry Pi Pico2 with RP2350-RISCV", "rv32imc", "rpi_pico2_riscv", True),
        ("ESP32C5 module with ESP32-C5", "rv32imc", "esp32_c5", True),
        ("ESP32H2 module with ESP32-H2", "rv32imc", "esp32_h2", True),
        ("Generic ESP32P4 module with WIFI module of external ESP32C6 with ESP32-P4", "rv32imc", "esp32_p4", True),
        ("ESP32C2 module with ESP32C2", "rv32imc", "rv32imc", False),
        ("PYBv1.1 with STM32F405RG", "armv7emsp", "armv7emsp", False),
    ],
)
def test_a_chip_is_known_by_its_name_and_its_architecture(machine, arch, name, machine_code):
    board = boards.identify(machine, arch)
    assert (board.name, board.arch, board.machine_code) == (name, arch, machine_code)


@pytest.mark.parametrize("board", boards.emulated())
def test_the_clock_counts_work_and_not_the_hosts_time(board):
    script = """
import time, micropython
@micropython.viper
def spin(turns: int):
    while turns:
        turns -= 1
def timed(turns):
    start = time.ticks_us()
    spin(turns)
    return time.ticks_diff(time.ticks_us(), start)
"""
    with session(board, {"a/b.txt": "preloaded"}, kernels=None) as connection:
        connection.run(script)
        short, long = connection.evaluate("(timed(50_000), timed(100_000))")
        assert connection.evaluate("open('a/b.txt').read()") == "preloaded"
    assert long == pytest.approx(2 * short, rel=0.02)
    assert 2 <= short * boards.known()[board].emulator.counts_per_us / 50_000 <= 20


@pytest.mark.parametrize("name", ["esp32", "esp32_c3", "esp32_s3"])
def test_the_esp32_heaps_are_as_the_board_files_say(name):
    board = boards.known()[name]
    with session(name, kernels=None) as connection:
        connection.run("import gc")
        assert connection.evaluate("gc.collect() or gc.mem_free()") == pytest.approx(board.heap_bytes, rel=0.01)
        with pytest.raises(BoardError, match="MemoryError"):
            connection.run(f"bytearray({board.largest_block * 102 // 100})")
        connection.run(f"bytearray({board.largest_block * 99 // 100})")
        connection.reset()
        connection.run("import gc, network\nnetwork.WLAN().active(True)\ngc.collect()")
        assert connection.evaluate("gc.mem_free()") == pytest.approx(board.heap_bytes - board.wifi_bytes, rel=0.01)


def test_the_heap_can_be_had_in_one_piece():
    assert run_on("esp32", "print(len(bytearray(140_000)))", kernels=None, KERNLET_ONE_PIECE_HEAP=1) == "140000\n"


_RACE = """
import _thread, micropython, time
turns = bytearray(12)
@micropython.viper
def work(core: int):
    shared = ptr32(turns)
    shared[2] += 1
    while shared[2] < 2:
        pass
    while shared[0] < 20000 and shared[1] < 20000:
        shared[core] += 1
_thread.start_new_thread(work, (1,))
time.sleep_ms(1)
work(0)
print(int.from_bytes(turns[:4], "little") - int.from_bytes(turns[4:8], "little"))
"""


def test_the_picos_cores_keep_pace_unless_a_seed_varies_it():
    even, *varied = (int(run_on("rpi_pico", _RACE, kernels=None, PICO_PACE_SEED=seed)) for seed in range(3))
    assert abs(even) < 200 and varied[0] != varied[1] and max(map(abs, varied)) > 200


def test_a_miss_in_the_picos_flash_cache_costs_cycles():
    script = """
    import micropython, time
    @micropython.viper
    def read(lines: int):
        flash = ptr32(0x10100000)
        for line in range(lines):
            word = flash[2 * line]
    start = time.ticks_us()
    read(20_000)
    print(time.ticks_diff(time.ticks_us(), start) * 125 // 20_000)
    """
    hit, missed = (int(run_on("rpi_pico", script, kernels=None, PICO_FLASH_MISS=cycles)) for cycles in (0, 56))
    assert missed - hit == pytest.approx(56, abs=2)


def test_a_crash_is_named():
    with pytest.raises(emulator.EmulatorError, match="rpi_pico crashed: HardFault: unaligned"):
        run_on("rpi_pico", "@micropython.viper\ndef f() -> int:\n return ptr32(0x20000001)[0]\nf()", kernels=None)


def test_a_mistaken_setting_is_refused(monkeypatch):
    with pytest.raises(emulator.EmulatorError, match="PICO_SEED is no setting"):
        run_on("rpi_pico", "", kernels=None, PICO_SEED=1)
    monkeypatch.setenv("PICO_FLASH_MISS", "450ns")
    assert "PICO_FLASH_MISS must be a whole number" in refusal("emulate", "rpi_pico")


def test_files_that_do_not_fit_are_refused():
    with pytest.raises(emulator.EmulatorError, match="do not fit"):
        run_on("esp32", "", {"large": bytes(1_500_000)}, kernels=None)


def test_missing_firmware_and_boards_are_explained(monkeypatch, tmp_path):
    require_emulator("esp32")
    monkeypatch.setenv("KERNLET_FIRMWARE", str(tmp_path))
    assert "build-firmware.sh" in refusal("emulate", "esp32")
    assert "choose from esp32, esp32_c3" in refusal("emulate", "esp32_s2")


def test_emulate_prints_a_port_for_mpremote(tmp_path):
    require_emulator("esp32_c3")
    (tmp_path / "hello.txt").write_text("hello")
    command = [sys.executable, "-m", "kernlet_tools.cli", "emulate", "esp32_c3", "--files", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert mpremote(process.stdout.readline().strip(), "cat", "hello.txt") == "hello"
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
