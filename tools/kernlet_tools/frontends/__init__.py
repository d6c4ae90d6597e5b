"""The front ends on the host: their settings, and numpy twins of the kernels that are fast enough for data sets."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from kernlet import _frontend

from kernlet_tools.errors import KernletError
from kernlet_tools.frontends.motion import LOG_SETTINGS
from kernlet_tools.frontends.target import Target

__all__ = ["audio_features", "read_pcm"]

AUDIO = ("micro_speech", "mlperf_kws", "log_mel", "mfcc")
_KINDS = (*AUDIO, "image", "motion")
HELP = (
    "How a sensor's values become the input: micro_speech, mlperf_kws, log_mel, mfcc, image or motion, "
    "then any settings, as in image,mean=127.5,std=127.5. Write a list as 1:2:3."
)


def parse(frontend: str | dict[str, Any] | None) -> dict[str, Any] | None:
    """Settings from the command line's text, or from a dict. Their names are checked here, their values by check()."""
    if frontend is None:
        return None
    if isinstance(frontend, str):
        kind, comma, pairs = frontend.partition(",")
        frontend = {"kind": kind.strip()} | (parse_pairs(pairs, "--frontend") if comma else {})
    logged = LOG_SETTINGS if frontend.get("kind") == "motion" else ()
    try:
        _frontend.complete({name: frontend[name] for name in frontend if name not in logged}, _KINDS)
    except ValueError as error:
        raise KernletError(str(error) + "".join(f", {name}" for name in logged)) from error
    return frontend


def for_one_run(
    frontend: str | None, stored: dict[str, Any] | None, inputs: list[Any], notes: list[str]
) -> dict[str, Any] | None:
    """Settings take the place of a model's own, but those that only describe a log are added to them."""
    settings = parse(frontend or None)
    if not settings or not stored or settings["kind"] != stored.get("kind"):
        return settings or stored
    if len(settings) > 1 and settings.keys() <= {"kind", *LOG_SETTINGS}:
        return stored | settings
    complete = check(settings, inputs) or {}
    lost = [f"{name}={value}" for name, value in stored.items() if name not in settings and value != complete.get(name)]
    if lost:
        notes.append(f"--frontend replaces all of the model's settings, and leaves out its {', '.join(lost)}")
    return settings


def parse_pairs(text: str, option: str) -> dict[str, Any]:
    """From name=value,name=1:2:3."""
    settings = {}
    for pair in text.split(","):
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise KernletError(f"{option}: expected name=value, got {pair.strip()!r}. Write a list as 1:2:3")
        values = [_value(item.strip()) for item in value.split(":")]
        settings[name] = values if len(values) > 1 else values[0]
    return settings


def _value(text: str) -> Any:
    if re.fullmatch(r"[-+]?\d+", text):
        return int(text)
    try:
        return float(text)
    except ValueError:
        return {"true": True, "false": False}.get(text.lower(), text)


def check(frontend: str | dict[str, Any] | None, inputs: list[Any]) -> dict[str, Any] | None:
    """The settings to store in a model with these inputs: all of them, so that no default can change its meaning."""
    settings = parse(frontend)
    if settings is None:
        return None
    if len(inputs) != 1:
        raise KernletError(f"a front end fills a model's only input, and this model has {len(inputs)}")
    return dict(build(settings, Target.of(inputs[0])).settings)


def build(settings: dict[str, Any], target: Target) -> Any:
    """The host's front end for one input."""
    from kernlet_tools.frontends import audio, image, motion

    kind = {"image": image.Pictures, "motion": motion.Recordings}.get(settings["kind"], audio.Clips)
    try:
        return kind(settings, target)
    except (ValueError, TypeError) as error:
        raise KernletError(f"the {settings['kind']} front end (--frontend) does not fit: {error}") from error


def audio_features(pcm: np.ndarray, preset: str | dict[str, Any], **settings: Any) -> np.ndarray:
    """What kernlet.audio.features() gives, bit for bit: [frame, feature] for a clip of int16 samples."""
    from kernlet_tools.frontends import audio

    return audio.features(pcm, preset, settings)


def read_pcm(path: str | Path, rate: int = 16000) -> np.ndarray:
    """A WAV file as int16 samples at `rate`, with its channels averaged."""
    import soundfile

    try:
        with open(path, "rb") as file:
            sound, stored_rate = soundfile.read(file, always_2d=True)
            file.seek(0)
            head, size = file.read(8), file.seek(0, 2)
    except soundfile.LibsndfileError as error:
        raise KernletError(f"it is not a WAV file that can be read ({error.error_string})") from error
    # A recorder that writes to a pipe declares a huge size instead of the true one.
    if head[:4] == b"RIFF" and size < int.from_bytes(head[4:], "little") < 0x7FFF0000:
        raise KernletError(f"it is cut short: it has {size} of {int.from_bytes(head[4:], 'little') + 8} bytes")
    if not len(sound):
        raise KernletError("it holds no sound")
    if not max(sound.max(), -sound.min()) <= 2:
        raise KernletError(f"its samples reach {np.abs(sound).max():g}, and full scale in a float WAV file is 1")
    sound = sound.mean(axis=1) if sound.shape[1] > 1 else sound[:, 0]
    if stored_rate != rate:
        sound = _resample(sound, stored_rate, rate)
    sound *= 32768  # In place, since an hour of sound takes 460 MB
    return np.asarray(np.clip(np.rint(sound, out=sound), -32768, 32767, out=sound), np.int16)


def _resample(sound: np.ndarray, stored_rate: int, rate: int) -> np.ndarray:
    if stored_rate < 1000:
        raise KernletError(f"it is damaged, or is not sound: its rate is {stored_rate} Hz")
    try:
        import soxr
    except ImportError as error:
        raise KernletError(
            f"it is at {stored_rate} Hz, and resampling it to {rate} Hz needs the package soxr, which is missing. "
            f"Save the sound at {rate} Hz, or run `pip install soxr`, which needs a C++ compiler on Windows on Arm"
        ) from error
    return np.asarray(soxr.resample(sound, stored_rate, rate))
