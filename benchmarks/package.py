"""What the package itself costs on the emulated Pico: its flash, and the time of a first use of its audio front end."""

from pathlib import Path

import numpy as np
from kernlet_sim import boards, emulator
from kernlet_tools.device import build, modules
from kernlet_tools.device.connection import connect
from kernlet_tools.frontends import audio_features

from benchmarks import inference
from benchmarks.setups import SETUPS

PICO = boards.known()["rpi_pico"]
PRESETS = ("micro_speech", "mlperf_kws")
_EMPTY_BLOCKS = 2  # of the root folder

_FEATURES = """
import array, time
from kernlet import audio

pcm = array.array("h", open("pcm", "rb").read())
start = time.ticks_us()
features = audio.features(pcm, {preset!r})
print(time.ticks_diff(time.ticks_us(), start), *features.data)
"""


def first_features(preset: str) -> int:
    """The cycles of audio.features on a second of noise, just after the import."""
    assert PICO.emulator
    pcm = np.random.default_rng(0).normal(scale=3000, size=16_000).astype("<i2")
    files, settings = build.tree(PICO) | {"pcm": pcm.tobytes()}, SETUPS["rpi_pico/default"].emulation
    with emulator.emulate(PICO.name, files, **settings) as running, connect(running.port) as connection:
        microseconds, *data = map(int, connection.run(_FEATURES.format(preset=preset)).split())
    expected = audio_features(pcm, preset)
    np.testing.assert_allclose(np.frombuffer(bytes(data), expected.dtype), expected.ravel(), atol=1e-4)
    return microseconds * PICO.emulator.counts_per_us


def flash(model: Path | None = None) -> int:
    """The bytes of littlefs's blocks in use: for the whole package, or for a --minimal build less its model."""
    if model:
        program = inference.converted(model)
        files = inference.tree(PICO, program, "default", *modules.to_run([program]))
        del files["model.klm"]
    else:
        files = build.tree(PICO)
    return emulator.BLOCK_BYTES * (emulator.file_system(files).used_block_count - _EMPTY_BLOCKS)
