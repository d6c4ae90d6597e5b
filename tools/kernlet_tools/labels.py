"""Class names, from a file as people save one: a name on each line, perhaps numbered, under a header or in a table."""

import csv
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from kernlet_sim.klm.program import Program

from kernlet_tools.errors import KernletError

_HEADER = re.compile(r"(class|label|category|display)?[ _]?(name|label)s?|class(es)?|categor(y|ies)", re.IGNORECASE)
_NUMBERS = re.compile(r"(class|label)?[ _]?(id|index|number|)", re.IGNORECASE)


def read(source: str | os.PathLike[str] | Sequence[str]) -> list[str]:
    if not isinstance(source, str | os.PathLike):
        return [str(name) for name in source]
    try:
        text = Path(source).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise KernletError(f"the labels in {source} are not UTF-8 text: save them again as UTF-8")
    try:
        return _from_json(json.loads(text)) if Path(source).suffix.lower() == ".json" else _from_lines(text)
    except (ValueError, csv.Error) as error:
        raise KernletError(f"cannot read the labels in {source} ({error}): give one name on each line") from None


def check(names: list[str], program: Program) -> None:
    shapes = [program.tensors[index].shape or (1,) for index in program.outputs]
    if len(shapes) == 4 and any(len(shape) == 3 and shape[2] == 4 for shape in shapes):
        return  # Boxes, classes, scores and a count, whose shapes do not show how many classes there are
    counts = [shape[-1] for shape in shapes]
    counts = sorted({2 if count == 1 else count for count in counts})  # A single score tells two classes apart.
    if len(names) not in counts and [len(names)] != list(map(_detected_classes, shapes)):
        shown = ", ".join(map(repr, names if len(names) < 7 else [*names[:3], "...", *names[-2:]]))
        raise KernletError(
            f"got {len(names)} labels ({shown}), but the model has {' or '.join(map(str, counts))} classes: "
            "give one name on each line, in the order of the model's outputs, and nothing else"
        )


def _detected_classes(shape: Sequence[int]) -> int | None:
    """Of a map with its classes first, YOLOv5's (1, boxes, 5 + classes), or YOLOv8's (1, 4 + classes, boxes)."""
    if len(shape) not in (3, 4) or 1 in shape[1:]:
        return None
    return shape[1] if len(shape) == 4 else shape[2] - 5 if shape[1] > shape[2] else shape[1] - 4


def _from_json(content: object) -> list[str]:
    if isinstance(content, list) and all(isinstance(name, str | int) for name in content):
        return [str(name) for name in content]
    pairs = [[str(key), str(value)] for key, value in content.items()] if isinstance(content, dict) else []
    if names := _numbered(pairs):
        return names
    raise ValueError("expected a list of names, or an object that pairs them with 0, 1, 2 and so on")


def _from_lines(text: str) -> list[str]:
    lines = [line.strip() for line in text.split("\n") if line.strip(' \t\xa0,;"')]
    delimiter = next((each for each in "\t;," if lines and all(each in line for line in lines)), None)
    if delimiter:
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]
        if len(rows) == 1:
            return [cell for cell in rows[0] if cell]
        if names := _by_header(rows):
            return names
        rows = [[cell for cell in row if cell] for row in rows]
        if all(len(row) == 1 for row in rows):
            return _without_header([row[0] for row in rows])
        if names := _numbered(rows) or _numbered(rows[1:]):
            return names
        if any(_HEADER.fullmatch(cell) for cell in rows[0]) or all(row and row[0].isdecimal() for row in rows[1:]):
            raise ValueError("a table needs two columns: the names, and their numbers from 0 or 1")
    # A spreadsheet quotes every name, or those that hold a quote or a comma.
    every = all(line.startswith('"') for line in lines)
    quoted = re.compile(r'"((?:[^"]|"")*)"' if every else r'"((?=.*(?:[,;]|""))(?:[^"]|"")*)"')
    lines = [match[1].replace('""', '"').strip() if (match := quoted.fullmatch(line)) else line for line in lines]
    lines = _without_header(lines)
    rows = [re.split(r"[.:)]?\s+", line, maxsplit=1) for line in lines]
    return (all(row[0].isdecimal() for row in rows) and _numbered(rows, starts=(0,))) or lines


def _by_header(rows: list[list[str]]) -> list[str]:
    """From a table that may have a title and other columns, if its header marks the names and their numbers."""
    for start, header in enumerate(rows[:5]):
        columns = dict(zip(header, zip(*rows[start + 1 :], strict=False), strict=False))
        numeric = {title: all(cell.isdecimal() for cell in cells) for title, cells in columns.items()}
        names = [cells for title, cells in columns.items() if _HEADER.fullmatch(title) and not numeric[title]]
        numbers = [cells for title, cells in columns.items() if _NUMBERS.fullmatch(title) and numeric[title]]
        if len(names) == len(numbers) == 1:
            return _numbered([list(pair) for pair in zip(numbers[0], names[0], strict=True)])
    return []


def _without_header(names: list[str]) -> list[str]:
    return names[1:] if names and _HEADER.fullmatch(names[0]) else names


def _numbered(rows: list[list[str]], starts: Sequence[int] = (0, 1)) -> list[str]:
    """The names in order, if each row is a name and a number, and no number is missing."""
    for column in 0, 1:
        if all(len(row) == 2 and row[column].isdecimal() for row in rows):
            numbers = sorted(int(row[column]) for row in rows)
            if any(numbers == list(range(start, start + len(rows))) for start in starts):
                return [row[1 - column] for row in sorted(rows, key=lambda row: int(row[column]))]
    return []
