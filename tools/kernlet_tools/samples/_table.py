"""Reads CSV files as people save them, and those with a sample in each row."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from kernlet_tools.errors import KernletError
from kernlet_tools.samples._batch import Reading, Samples

Row = tuple[int, list[str]]  # The line's number, and its cells

LABEL_COLUMNS = ("label", "labels", "class", "target", "category", "activity", "gesture")
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_NOT_DATA = re.compile(r"|#|id|index|unnamed: 0|file|filename|name|date|t|time|timestamp|(t|time|timestamp)[ _(\[].*")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def read_csv(path: Path, reading: Reading) -> Samples:
    table, target = Table.read(path, reading), reading.targets[0]
    widths = [target.size, next((extent for extent in reversed(target.shape) if extent != 1), 1)]
    columns, label_column = table.value_columns(widths)
    if len(columns) not in widths:
        advice = 'Remove other columns, or name them "label", "time" or "id" in a header'
        raise table.wrong_width(columns, widths, advice)
    table.check_names(columns, label_column, reading)
    values, labels = table.numbers(columns), table.labels(label_column)
    each = target.size // len(columns)
    if len(values) % each:
        raise KernletError(
            f"it has {len(values)} rows of {len(columns)} values, but an input of shape {target.shape} "
            f"takes {each} such rows, or one row of {target.size}"
        )
    for index, label in enumerate(labels):
        if label != labels[index - index % each]:
            raise KernletError(f"line {table.rows[index][0]}: the label changes within a sample of {each} rows")
    return Samples.numbered([reading.elements(values.reshape(-1, *target.shape), target)], labels[::each])


@dataclass
class Table:
    header: list[str] | None  # In lower case
    rows: list[Row]  # All of one width
    delimiter: str
    restarts: list[int]  # The rows before which the header came again

    @classmethod
    def read(cls, path: Path, reading: Reading) -> "Table":
        rows, delimiter, ended = read_rows(path)
        heading, rows = _split_header(rows)
        header = [name.lower().lstrip("# ") or name for name in heading] if heading else None
        kept: list[Row] = []
        restarts = []
        for line, cells in rows:
            if cells == heading:
                restarts.append(len(kept))
            elif not cells[0].startswith("#") or len(cells) == len(heading or rows[0][1]) and _has_number(cells[1:]):
                kept.append((line, cells))
        if not any(_has_number(cells) for _, cells in kept):
            raise KernletError("no row holds numbers with commas, semicolons, tabs or spaces between them")
        is_log = reading.kind == "motion"
        if is_log and len(kept) > 2 and len(kept[0][1]) < len(kept[1][1]) == len(kept[2][1]) and not header:
            reading.note(f"line {kept.pop(0)[0]} lacks its start, and was left out")
        if not ended and len(kept) > 1 and _is_cut([cells for _, cells in kept[-17:]], is_log):
            reading.note(f"line {kept.pop()[0]} is cut short, and was left out")
        elif not ended and len(kept) > 1 and is_log and _length(kept[-1][1]) < _length(kept[-2][1]):
            reading.note(f"line {kept[-1][0]} has no end, so its last value may be cut short: if it is, remove it")
        width = len(header or kept[0][1])
        for line, cells in kept:
            if len(cells) != width:
                raise KernletError(f"line {line} has {len(cells)} columns, but the lines before it have {width}")
        return cls(header, kept, delimiter, [row for row in restarts if 0 < row < len(kept)])

    @property
    def label_column(self) -> int | None:
        return next((column for column, name in enumerate(self.header or ()) if name in LABEL_COLUMNS), None)

    def drop(self, index: int) -> None:
        """Leaves out the first row (0) or the last (-1)."""
        del self.rows[index]
        self.restarts = [row for row in (row - (index == 0) for row in self.restarts) if 0 < row < len(self.rows)]

    def name(self, column: int) -> str:
        return self.header[column] if self.header else ""

    def cells(self, column: int) -> list[str]:
        return [cells[column] for _, cells in self.rows]

    def labels(self, column: int | None) -> list[str | None]:
        return [None if column is None else cells[column] or None for _, cells in self.rows]

    def value_columns(self, widths: list[int], without: Collection[int] = ()) -> tuple[list[int], int | None]:
        """The columns of values, which should be one of `widths` in number, and the column of labels."""
        label = self.label_column
        columns = [column for column in range(len(self.rows[0][1])) if column != label and column not in without]
        if self.header and (len(columns) not in widths or not self.header[0]):
            columns = [column for column in columns if not _NOT_DATA.fullmatch(self.header[column])]
        if len(columns) not in widths:
            columns = [column for column in columns if self.name(column) or any(self.cells(column))]
        if label is not None and len(columns) not in widths:
            columns = [column for column in columns if not _is_text(self.cells(column))]
        if label is None and len(columns) - 1 in widths and len(columns) not in widths:
            words = [column for column in {columns[0], columns[-1]} if not _has_number(self.cells(column))]
            if self.name(columns[-1]) == "y" and "x" not in map(self.name, columns):
                words = [columns[-1]]
            if len(words) == 1:
                label = words[0]
                columns.remove(label)
        return columns, label

    def wrong_width(self, columns: list[int], widths: list[int], advice: str) -> KernletError:
        names = f" ({', '.join(map(self.name, columns))})" if self.header and len(columns) < 20 else ""
        expected = " or ".join(map(str, dict.fromkeys(widths)))
        return KernletError(f"its rows have {len(columns)} values{names}: expected {expected}. {advice}")

    def check_names(self, columns: list[int], label: int | None, reading: Reading) -> None:
        """A model does not name its input's values, so columns are taken as they come."""
        if not self.header:
            return
        if label is not None and self.header[label] not in (*LABEL_COLUMNS, "y"):
            reading.notes.append(f"the column {self.header[label]!r} was taken for true labels, since it holds words")
        names = [self.header[column] for column in columns]
        first = reading.headers.setdefault(frozenset(names), names)
        if first != names:
            raise KernletError(f"its columns are {', '.join(names)}, but an earlier file's are {', '.join(first)}")
        axes = "".join(re.sub(r"\s*[(\[].*", "", name)[-1:] for name in names)
        numbered = [re.fullmatch(r"(\D*)(\d+)", name) for name in names]
        falls = any(a and b and a[1] == b[1] and int(a[2]) > int(b[2]) for a, b in pairwise(numbered))
        if falls or (sorted(axes[:3]) == list("xyz") and axes[:3] != "xyz"):
            shown = ", ".join(names[:12]) + "..." * (len(names) > 12)
            reading.notes.append(f"columns are taken in the file's order, {shown}: is that the model's order?")

    def numbers(self, columns: list[int]) -> np.ndarray:
        cells = [
            (line, column, row[column].replace("\N{MINUS SIGN}", "-")) for line, row in self.rows for column in columns
        ]
        for line, column, cell in cells:
            if not NUMBER.fullmatch(cell):
                raise KernletError(f"line {line}, column {column + 1}: expected a number, got {cell!r}")
        marked = [(line, cell) for line, _, cell in cells if "," in cell or "." in cell]
        marks = {"," if "," in cell else "." for _, cell in marked}
        # 1,234 or 1.234 among whole numbers may be a spreadsheet's way to write 1234.
        doubtful = [(line, cell) for line, cell in marked if _GROUPED.fullmatch(cell)]
        grouped = 0 < len(doubtful) == len(marked) < len(cells) and (self.delimiter != "," or "," in marks)
        if grouped or len(marks) > 1:
            line, cell = next(((line, cell) for line, cell in marked if "," in cell), marked[0])
            raise KernletError(
                f"line {line}: the mark in {cell!r} may be a decimal mark or separate thousands. "
                "Save the file with commas between columns, decimal points, and no thousands separators"
            )
        return np.array([float(cell.replace(",", ".")) for _, _, cell in cells]).reshape(len(self.rows), len(columns))


def read_rows(path: Path) -> tuple[list[Row], str, bool]:
    """The rows that are not blank, less empty columns at either end; the delimiter; and whether the last line ends."""
    try:
        text = path.read_text(encoding="utf-8-sig").rstrip("\0")  # A card that loses power leaves zeros
    except UnicodeDecodeError as error:
        raise KernletError('it is not UTF-8 text: save it as "CSV UTF-8"') from error
    last = [re.sub(r'"[^"]*"', "", line) for line in text.strip().split("\n") if not line.startswith("#")][-2:]
    spaced = any(len(list(filter(NUMBER.fullmatch, line.split(" ")))) > 1 for line in last)
    delimiter = next((mark for mark in "\t;," if mark in "".join(last)), " " if spaced else ",")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise KernletError(f"line {reader.line_num} is not valid CSV ({error})") from error
    rows = [(line, cells) for line, cells in rows if any(cells)]
    if not rows:
        raise KernletError("it is empty")
    used = {index for _, cells in rows for index, cell in enumerate(cells) if cell}
    first, end = min(used), max(used) + 1
    return [(line, cells[first:end]) for line, cells in rows], delimiter, text.endswith("\n")


def _split_header(rows: list[Row]) -> tuple[list[str] | None, list[Row]]:
    """Titles and the header come before the first row of numbers."""
    width = Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0][0]
    first = next((index for index, (_, cells) in enumerate(rows) if not _is_title(cells, width)), len(rows))
    # Longer remarks are told from data only by a header that follows them.
    for index, (line, cells) in enumerate(rows[first:], first):
        if len(cells) == width or NUMBER.fullmatch(cells[0]):
            first = index if _is_header(line, cells) else first
            break
    if first < len(rows) and _is_header(*rows[first]):
        return rows[first][1], rows[first + 1 :]
    return None, rows[first:]


def _is_title(cells: list[str], width: int) -> bool:
    filled = [cell for cell in cells if cell]
    return not NUMBER.fullmatch(filled[0]) and len(filled) <= 2 and len(filled) < width - (not cells[0])


def _is_header(line: int, cells: list[str]) -> bool:
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell) or cell.lower() in ("nan", "inf", "-inf")]
    # pandas heads unnamed columns 0, 1, 2..., which only an index or a label column tells from a sample.
    if len(numbers) > 1 and numbers == [str(index) for index in range(len(numbers))]:
        if not cells[0] or any(cell.lower() in LABEL_COLUMNS for cell in cells):
            return True
        if len(numbers) > 3:
            raise KernletError(f"line {line} counts 0, 1, 2... and may be a header: add one with names, or remove it")
    return not numbers


def _has_number(cells: list[str]) -> bool:
    return any(map(NUMBER.fullmatch, cells))


def _is_text(cells: list[str]) -> bool:
    """Words, rather than numbers or a sensor's way to say that it has none."""
    return not _has_number(cells) and bool({cell.lower() for cell in cells} - {"", "-", "nan", "n/a", "none", "null"})


def _is_cut(rows: list[list[str]], is_log: bool) -> bool:
    """Whether the last row, whose line has no end, stops early. In a log, it may stop within its last value."""
    *before, last = rows
    if len(last) != len(before[-1]):
        return len(last) < len(before[-1])
    if not is_log:
        return False
    if NUMBER.fullmatch(before[-1][-1]) and not NUMBER.fullmatch(last[-1]):
        return True
    return len(before) > 3 and _length(last) < min(map(_length, before))


def _length(cells: list[str]) -> int:
    return len(cells[-1].lstrip("-"))
