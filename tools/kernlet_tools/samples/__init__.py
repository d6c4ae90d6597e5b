"""Turns files and folders of samples into batches for a model's inputs. docs/samples.md gives the rules."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kernlet_tools import frontends
from kernlet_tools.errors import KernletError
from kernlet_tools.frontends.target import Target
from kernlet_tools.samples import _arrays, _folders, _logs, _sensors, _table, _truth
from kernlet_tools.samples._batch import Reading, Samples, TooShort
from kernlet_tools.samples._score import Score, score

__all__ = ["Samples", "Score", "read", "score"]

Location = str | os.PathLike[str]


def _read_text(path: Path, reading: Reading) -> Samples:
    return (_logs.read_log if reading.kind == "motion" else _table.read_csv)(path, reading)


_READERS = {
    ".npy": _arrays.read_arrays,
    ".npz": _arrays.read_arrays,
    ".csv": _read_text,
    ".tsv": _read_text,
    ".wav": _sensors.read_wav,
    ".png": _sensors.read_image,
    ".jpg": _sensors.read_image,
    ".jpeg": _sensors.read_image,
    ".bmp": _sensors.read_image,
}
_ONLY_BY_NAME = {".txt": _read_text, ".log": _read_text}  # In a folder, these are more often notes


def read(
    paths: Location | Sequence[Location],
    inputs: Sequence[Any],
    *,
    frontend: str | dict[str, Any] | None = None,
    truth: Location | None = None,
) -> Samples:
    """Every sample in `paths`, as the elements that `inputs` store. `truth` is a file of true labels."""
    reading = Reading([Target.of(tensor) for tensor in inputs], frontends.parse(frontend))
    parts, too_short = [], []
    for path, label in find(paths, reading.notes, truth):
        try:
            part = _read_file(path, reading)
        except TooShort as error:
            too_short.append(error)
            continue
        part.labels = [own or label for own in part.labels]
        parts.append(part)
    if not parts:
        raise too_short[0] if too_short else KernletError("no samples were given")
    samples = Samples.join(parts)
    samples.notes = reading.finish()
    if truth is not None:
        samples.labels = _truth.read_truth(Path(truth), samples.names)
    return samples


def find(
    paths: Location | Sequence[Location], notes: list[str], truth: Location | None = None
) -> list[tuple[Path, str | None]]:
    """The files of samples in `paths`, each with the label that its folder gives it."""
    files: list[tuple[Path, str | None]] = []
    for root in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not root.exists():
            raise KernletError(f"{root} does not exist")
        if not root.is_dir():
            files.append((root, None))
            continue
        found = [path for path in _folders.files_under(root) if not (truth and _same(path, truth))]
        others = [path for path in found if path.suffix.lower() not in _READERS]
        if len(others) == len(found):
            raise KernletError(f"{root} holds no samples: expected {', '.join(_READERS)} files")
        if others:
            notes.append(f"{root}: left out {len(others)} file(s) of other kinds, such as {others[0].name}")
        files += [
            (path, path.relative_to(root).parts[0] if path.parent != root else None)
            for path in found
            if path.suffix.lower() in _READERS
        ]
    return files


def read_picture(path: Path) -> np.ndarray | None:
    """[height, width, 1 or 3] bytes, or None for another kind of file."""
    return _sensors.read_pixels(path) if _READERS.get(path.suffix.lower()) is _sensors.read_image else None


def _same(path: Location, other: Location) -> bool:
    return os.path.realpath(path) == os.path.realpath(other)


def _read_file(path: Path, reading: Reading) -> Samples:
    reader = (_READERS | _ONLY_BY_NAME).get(path.suffix.lower())
    reading.path = path
    try:
        if reader is None:
            raise KernletError(f"this kind of file is not read: expected one of {', '.join(_READERS)}, or a folder")
        if len(reading.targets) > 1 and path.suffix.lower() != ".npz":
            raise KernletError(f"the model has {len(reading.targets)} inputs: give a .npz file with an array for each")
        samples = reader(path, reading)
    except KernletError as error:
        raise (TooShort if isinstance(error, TooShort) else KernletError)(f"{path}: {error}") from error
    except OSError as error:
        raise KernletError(f"{path} cannot be read: {error.strerror or error}") from error
    samples.names = [f"{path}{suffix}" for suffix in samples.names]
    return samples
