"""Reports go to standard output, and progress and warnings to standard error. No text is ever read as markup."""

import contextlib
import io
import json
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click
from rich import box, progress
from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from kernlet_tools.device.install import Progress


def console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")  # a label may hold what the terminal cannot show
    width = None if stream.isatty() else 1000  # a pipe gets whole lines
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def printable(text: object) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


def say(text: str = "") -> None:
    console().print(printable(text), soft_wrap=True)


def warn(text: str) -> None:
    console(stderr=True).print(printable(f"Warning: {text}"), style="yellow", soft_wrap=True)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A header that starts with > aligns its column to the right."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        result.add_column(header.lstrip(">"), justify="right" if header.startswith(">") else "left", overflow="fold")
    for row in rows:
        result.add_row(*(Text(f"{cell:,}" if isinstance(cell, int) else printable(cell)) for cell in row))
    console().print(result)


def as_json(report: dict[str, Any]) -> None:
    click.echo(json.dumps(_finite(report), indent=1))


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
