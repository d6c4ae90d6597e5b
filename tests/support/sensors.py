"""Gives an emulated board the examples' sensors, and makes up what they read."""

from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parents[2] / "examples"
_STAND_INS = Path(__file__).with_name("stand_ins")


def wired(recording, stalls=None):
    """The files for a board whose sensors read `recording`. A file takes the place of a built-in module of its name."""
    machine = (_STAND_INS / "machine.py").read_text() + f"\nstalls = {stalls or {}}\n"
    files = {"time.py": (_STAND_INS / "time.py").read_bytes(), "mpu6050.py": (EXAMPLES / "mpu6050.py").read_bytes()}
    return files | {"machine.py": machine.encode(), "recording": recording}


def from_microphone(pcm):
    """Sound as a quiet microphone with an offset gives it: 24 bits at the top of 32."""
    return (pcm.astype(np.int32) * 8192 - 50_000_000 & -256).astype("<i4").tobytes()


def from_accelerometer(axes, random, noise):
    """Accelerations in g, with gravity along z, as the MPU-6050 gives them."""
    real = np.stack(axes, 1) + [0, 0, 1] + random.normal(0, noise, (len(axes[0]), 3))
    return np.rint(real * 4096).astype(">i2").tobytes()


def gesture(name, random):
    """64 readings at 50 Hz."""
    pace, size = random.uniform(0.85, 1.15, 2)
    phase = 2 * np.pi * (pace * np.arange(64) / 50 + random.random())
    still = np.zeros(64)
    axes = {
        "rest": (still, still, still),
        "shake": (2 * np.sin(4 * phase), still, still),
        "circle": (0.7 * np.sin(1.5 * phase), 0.7 * np.cos(1.5 * phase), still),
        "something else": (still, still, 3 * np.sin(3 * phase)),
    }[name]
    return from_accelerometer([size * axis for axis in axes], random, 0.03)
