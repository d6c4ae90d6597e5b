"""Reports go to standard output, and progress and warnings to standard error. No text is ever read as markup."""

import contextlib
import io
import itertools
import json
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.live import Live
from rich.rule import Rule
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from kernlet_tools.device.install import Progress

_MOST_ROWS = 2000


def console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")  # a label may hold what the terminal cannot show
    width = None if stream.isatty() else 1000  # a pipe gets whole lines
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def printable(text: object) -> str:
    if str(text).isprintable():
        return str(text)
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


def say(text: str = "") -> None:
    console().print(printable(text), soft_wrap=True)


def tell(text: str) -> None:
    console(stderr=True).print(printable(text), soft_wrap=True)


def warn(text: str) -> None:
    console(stderr=True).print(printable(f"Warning: {text}"), style="yellow", soft_wrap=True)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A header that starts with > aligns its column to the right."""
    rows = iter(rows)
    first = list(itertools.islice(rows, _MOST_ROWS))
    if len(first) == _MOST_ROWS:
        return _long_table(headers, first, rows)
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        result.add_column(header.lstrip(">"), justify="right" if header.startswith(">") else "left", overflow="fold")
    for row in first:
        result.add_row(*(Text(_cell(cell)) for cell in row))
    console().print(result)


def _long_table(headers: Sequence[str], first: list[Sequence[object]], rest: Iterator[Sequence[object]]) -> None:
    """Written as the rows come, with the widths of the first: rich would hold kilobytes for each row."""
    names = [header.lstrip(">") for header in headers]
    widths = [max(len(_cell(cell)) for cell in column) for column in zip(names, *first, strict=True)]
    widths[0] += 3  # Names end in a number, which grows
    line = "   ".join(
        f"{{:{'>' if header.startswith('>') else '<'}{width}}}" for header, width in zip(headers, widths, strict=True)
    )
    say(line.format(*names))
    console().print(Rule(style="none"), width=sum(widths) + 3 * len(widths) - 3)
    sys.stdout.writelines(line.format(*map(_cell, row)) + "\n" for row in itertools.chain(first, rest))


def _cell(value: object) -> str:
    return f"{value:,}" if isinstance(value, int) else printable(value)


def as_json(report: dict[str, Any]) -> None:
    """A value that is an iterator becomes a list, which is never held whole."""

    def text(value: Any, depth: int) -> str:
        return json.dumps(_finite(value), indent=1).replace("\n", "\n" + " " * depth)

    write = sys.stdout.write
    write("{")
    for index, (key, value) in enumerate(report.items()):
        write(f"{',' * (index > 0)}\n {json.dumps(key)}: ")
        if isinstance(value, Iterator):
            write("[")
            sys.stdout.writelines(f"{',' * (at > 0)}\n  {text(item, 2)}" for at, item in enumerate(value))
            write("\n ]")
        else:
            write(text(value, 1))
    write("\n}\n")


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity, so they become null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def shape(extents: Sequence[int]) -> str:
    return "x".join(map(str, extents)) or "scalar"


def short(name: str, most: int = 32) -> str:
    """Exporters join the names of all that they fused, and the end of the first says most."""
    name = name.partition(";")[0]
    return name if len(name) <= most else "..." + name[3 - most :]


@contextlib.contextmanager
def working() -> Iterator[Progress]:
    """A spinner on a terminal, which gives way to a bar while something is copied."""
    errors = console(stderr=True)
    columns = progress.TextColumn("Copying"), progress.BarColumn(), progress.DownloadColumn()
    bar = progress.Progress(*columns, progress.TimeRemainingColumn(), console=errors, redirect_stdout=False)
    task = bar.add_task("")
    spinner = Live(Spinner("line", "Working"), console=errors, transient=True, redirect_stdout=False)

    def update(copied: int, total: int) -> None:
        spinner.stop()
        bar.start()
        bar.update(task, completed=copied, total=total)
        if copied == total:
            bar.stop()
            spinner.start()

    try:
        spinner.start()
        yield update
    finally:
        spinner.stop()
        if bar.live.is_started:
            bar.stop()
