"""thumb.c makes the emulated Pico faster, and must change nothing else."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from kernlet_sim import boards, emulator

from tests.support.boards import require_emulator, start

# It runs at boot, so that no input arrives at a moment of the host's choosing, and the clock can be read to the cycle.
_MAIN = """
import _thread, binascii, machine, math, time
time.sleep_ms(100)
SYSTICK = 0xe000e010
machine.mem32[SYSTICK + 4], machine.mem32[SYSTICK] = 0xffffff, 5
log, lock = [], _thread.allocate_lock()

def work(name):
    for turn in range(25):
        value = math.sin(turn) * 7 ** turn % 11, binascii.crc32(bytes(range(turn))) // 3
        with lock:
            log.append((name, value, machine.mem32[SYSTICK + 8]))

with open("file", "w") as file:
    file.write("written to flash" * 300)
timer = machine.Timer(period=1, callback=lambda _: log.append("tick"))
_thread.start_new_thread(work, (1,))
work(0)
timer.deinit()
time.sleep_ms(100)
print(log, len(open("file").read()), time.ticks_us(), "END")
"""


def test_every_opcode_does_what_it_does_on_rp2040js():
    require_emulator("rpi_pico")
    *_, parts, addon = emulator._command(boards.known()["rpi_pico"].emulator)
    script = Path(__file__).with_name("every_opcode.mjs")
    found = json.loads(subprocess.check_output(["node", script, emulator.RECIPES / "thumb.mjs", parts, addon]))
    assert found["wrong"] == []
    assert found["done"] > 40_000


def printed(**settings):
    with start("rpi_pico", {"main.py": _MAIN}, kernels=None, **settings) as running:
        with open(os.open(running.port, os.O_RDONLY | os.O_NOCTTY)) as port:
            return port.readline()


@pytest.mark.parametrize("settings", [{}, {"PICO_FLASH_MISS": 56, "PICO_PACE_SEED": 1}], ids=str)
def test_two_threads_and_a_timer_interleave_the_same_to_the_cycle(settings):
    fast = printed(**settings)
    assert fast.count("(0, (") == fast.count("(1, (") == 25 and "tick" in fast and fast.endswith("END\n")
    assert fast == printed(PICO_PLAIN=1, **settings)
