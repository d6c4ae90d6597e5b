"""`run --listen`: long recordings, as a board's Detector hears them. The Detector itself makes each decision."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import kernlet
import numpy as np
from kernlet import audio

from kernlet_tools import frontends, samples
from kernlet_tools.cli import output
from kernlet_tools.errors import KernletError
from kernlet_tools.frontends.target import Target

_SETTINGS = ("threshold", "smoothing", "interval_ms", "hold_off_ms", "ignore", "logits")


class Listener:
    def __init__(self, model: Path, settings: dict[str, Any] | None, given: dict[str, Any]) -> None:
        if not settings or settings["kind"] not in frontends.AUDIO:
            raise KernletError(f"--listen needs an audio front end: give --frontend {', '.join(frontends.AUDIO)}")
        if unknown := [name for name in given if name not in _SETTINGS]:
            raise KernletError(f"--detector has no setting {unknown[0]!r}: it has {', '.join(_SETTINGS)}")
        self._model = kernlet.load(str(model), resident=False)
        self._clips = frontends.build(settings, Target.of(self._model.inputs[0]))
        self._given = given | {"ignore": []} if given.get("ignore") == "" else given
        self._frontend = audio.Frontend(self._model.inputs[0], settings)
        self._detector()

    def close(self) -> None:
        self._model.close()

    def _detector(self) -> Any:
        try:
            return audio.Detector(self._model, self._frontend, **self._given)
        except (ValueError, TypeError) as error:
            raise KernletError(f"the detector (--threshold, --detector) does not fit: {error}") from error

    def hear(self, path: Path, invoke: Callable[..., list[np.ndarray]]) -> dict[str, Any]:
        """One stream, from a fresh start. A detection's time is that of the last sample that the model had."""
        rate, window, hop, frames = (self._clips.settings[name] for name in ("rate", "window", "hop", "frames"))
        try:
            pcm = frontends.read_pcm(path, rate)
        except KernletError as error:
            raise KernletError(f"{path}: {error}") from error
        detector = self._detector()
        heard = (len(pcm) - window) // hop + 1
        ends = [-(-due // hop) for due in range(frames * hop, heard * hop + 1, detector._interval)]
        if len(ends) < detector._smoothing:
            output.warn(
                f"{path} gives {len(ends)} inference(s), and the detector averages {detector._smoothing}: "
                "give a longer recording, or leave out --listen to classify clips"
            )
        detections = []
        outputs = invoke(self._clips.stream(pcm, ends), stream=True)[0] if ends else np.empty(0)
        for before, end, scores in zip([0, *ends], ends, outputs, strict=False):
            detector._quiet = max(0, detector._quiet - (end - before) * hop)  # As the frames between would have
            self._model.outputs[0].data[:] = scores.tobytes()
            try:
                label = detector.decide()
            except ValueError as error:
                raise KernletError(f"{path}: {error}") from error
            if label is not None:
                detections.append({"time": (window + (end - 1) * hop) / rate, "label": label, "score": detector.score})
        return {"name": str(path), "seconds": len(pcm) / rate, "inferences": len(ends), "detections": detections}


def recordings(paths: tuple[Path, ...]) -> list[tuple[Path, str | None]]:
    notes: list[str] = []
    files = samples.find(paths, notes)
    for note in notes:
        output.warn(note)
    for path, _ in files:
        if path.suffix.lower() != ".wav":
            raise KernletError(f"--listen takes WAV files, and {path} is none")
    return files


def show(heard: list[dict[str, Any]]) -> None:
    rows = [
        (recording["name"], f"{found['time']:.2f} s", str(found["label"]), f"{found['score']:.3f}")
        for recording in heard
        for found in recording["detections"]
    ]
    if rows:
        output.table(["Recording", ">Time", "Heard", ">Score"], rows)
        output.say()
    for truth in dict.fromkeys(recording["truth"] for recording in heard):
        group = [recording for recording in heard if recording["truth"] == truth]
        counts = Counter(found["label"] for recording in group for found in recording["detections"])
        words = ", ".join(f"{label} {count} time(s)" for label, count in counts.most_common()) or "nothing"
        seconds = sum(recording["seconds"] for recording in group)
        output.say(f"In {seconds:,.1f} s{f' labelled {truth}' if truth else ''}, it heard {words}.")
