"""Reads a file of true labels: one for each sample in order, or rows of a file's name and its label."""

import re
from pathlib import Path, PurePath

from kernlet_tools.errors import KernletError
from kernlet_tools.samples import _arrays, _table

_FILE_COLUMNS = ("file", "filename", "path", "name")


def read_truth(path: Path, names: list[str]) -> list[str | None]:
    try:
        labels = _from_array(path, len(names)) if path.suffix.lower() == ".npy" else _from_text(path, names)
        if len(labels) != len(names):
            raise KernletError(f"it has {len(labels)} labels for {len(names)} samples")
    except KernletError as error:
        raise KernletError(f"{path}: {error}") from error
    except OSError as error:
        raise KernletError(f"{path} cannot be read: {error.strerror}") from error
    return labels


def _from_array(path: Path, count: int) -> list[str | None]:
    arrays = _arrays.load(path)
    labels = _arrays.labels_of(arrays[""], count) if "" in arrays else None
    if labels is None:
        raise KernletError("expected one array of names, class numbers or one-hot rows")
    return labels


def _from_text(path: Path, names: list[str]) -> list[str | None]:
    rows, _, _ = _table.read_rows(path)
    if all(len(cells) == 1 for _, cells in rows):
        headed = rows[0][1][0].lower() in _table.LABEL_COLUMNS
        return [cells[0] for _, cells in rows[headed:]]
    header = [cell.lower() for cell in rows[0][1]]
    files = [index for index, name in enumerate(header) if name in _FILE_COLUMNS]
    labels = [index for index, name in enumerate(header) if name in _table.LABEL_COLUMNS]
    if files and labels:
        columns = files[0], labels[0]
        rows = [(line, [cells[index] for index in columns if index < len(cells)]) for line, cells in rows[1:]]
    by_file: dict[tuple[str, ...], str] = {}
    for line, cells in rows:
        if len(cells) > 2:
            raise KernletError(f"line {line} has {len(cells)} columns: expected a file's name and its label")
        if len(cells) == 2 and by_file.setdefault(PurePath(cells[0].replace("\\", "/")).parts, cells[1]) != cells[1]:
            raise KernletError(f"line {line} gives {cells[0]} a second label")
    return [_look_up(name, by_file) or None for name in names]


def _look_up(name: str, by_file: dict[tuple[str, ...], str]) -> str:
    """The label of the longest path that the sample's name, or else its file's, ends with."""
    for each in (name, re.sub(r"(\[\d+\]|@[\d.]+s|:\d+)$", "", name)):
        parts = PurePath(each).parts
        for start in range(len(parts)):
            if parts[start:] in by_file:
                return by_file[parts[start:]]
    raise KernletError(f"no row names {name}: expected rows of a file's name and its label")
