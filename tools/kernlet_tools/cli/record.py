import contextlib
import dataclasses
import time
from collections.abc import Iterator
from pathlib import Path

import click
from rich.live import Live
from rich.text import Text

from kernlet_tools.cli import options, output
from kernlet_tools.device import connection
from kernlet_tools.errors import KernletError
from kernlet_tools.recording import Recorder

_PATIENCE = 10  # seconds without a reading
_POSITIVE = click.FloatRange(0, 1e6, min_open=True)


@click.command("record")
@click.argument("script", type=options.FILE, required=False)
@click.option("--label", metavar="NAME", required=True, help="What is being recorded. It names a subfolder.")
@click.option("-o", "--output", "folder", type=options.FOLDER, required=True, help="The folder of recordings.")
@click.option("--port", metavar="PORT", help="The board's serial port. By default, the only one on USB.")
@click.option("--seconds", type=_POSITIVE, help="Stop after this much. By default, at Ctrl-C or the script's end.")
@click.option("--rate", type=_POSITIVE, metavar="HZ", help="Warn if motion readings come at another rate.")
@click.option("--baud", type=click.IntRange(1), default=115200, show_default=True, help="The port's speed.")
@options.as_json
def command(
    script: Path | None,
    label: str,
    folder: Path,
    port: str | None,
    seconds: float | None,
    rate: float | None,
    baud: int,
    as_json: bool,
) -> None:
    """Save a sensor's readings as CSV or WAV. Runs SCRIPT on the board, or listens to what the board prints."""
    recorder = Recorder(folder, label, seconds, rate, lambda line: output.tell(f"board: {line}"))
    failure = None
    try:
        with contextlib.closing(recorder), _printed(script, port, baud) as printed:
            _follow(printed, recorder, patient=seconds is None)
    except KeyboardInterrupt:
        pass
    except connection.BoardError as error:
        failure = f"{script} stopped on the board:\n{error.traceback.strip()}"
        if "no module named" in error.exception:
            failure += "\nCopy the modules that it imports to the board first, as in `mpremote cp mpu6050.py :`"
    except KernletError as error:
        failure = str(error)
    if not recorder.take:
        raise KernletError(
            failure
            or "nothing was recorded: the board should print each reading as a line of numbers, such as 120,-35,4096"
        )
    summary = recorder.take.summary()
    if seconds and not recorder.take.is_full and not failure:
        summary.warnings.append(f"it ended after {recorder.take.seconds:.1f} of the {seconds:g} s that were asked for")
    for warning in summary.warnings:
        output.warn(warning)
    if as_json:
        output.as_json({"file": str(recorder.path), "label": label, **dataclasses.asdict(summary)})
    else:
        what = "samples" if summary.kind == "sound" else "readings"
        measured = f", at {summary.rate:,.1f} Hz by the {summary.clock}'s clock" if summary.rate else ""
        output.say(f"Wrote {recorder.path}: {summary.readings:,} {what} in {summary.seconds:.1f} s{measured}")
    if failure:
        raise KernletError(f"{failure}\nAll that came until then is in {recorder.path}")


@contextlib.contextmanager
def _printed(script: Path | None, port: str | None, baud: int) -> Iterator[Iterator[bytes]]:
    if script is None:
        with connection.listen(port, baud) as printed:
            yield printed
    else:
        code = script.read_bytes().removeprefix(b"\xef\xbb\xbf")  # MicroPython takes no byte-order mark
        with connection.connect(port, baud) as board, contextlib.closing(board.stream(code)) as printed:
            yield printed


def _follow(printed: Iterator[bytes], recorder: Recorder, patient: bool) -> None:
    """A terminal shows a line that changes, and anything else gets a new line every few seconds."""
    errors = output.console(stderr=True)
    output.tell("Waiting for readings. Ctrl-C stops.")
    heard, next_line = time.monotonic(), 0.0
    live = Live(console=errors, transient=True, redirect_stdout=False) if errors.is_terminal else None
    with live or contextlib.nullcontext():
        for piece in printed:
            now = time.monotonic()
            heard = now if recorder.feed(piece, now) else heard
            take = recorder.take
            if take and take.is_full:
                return
            if now - heard > _PATIENCE and not patient:
                raise KernletError(f"the board has printed no readings for {_PATIENCE} s")
            if take:
                status = f"Recording to {recorder.path}: {take.status()}" + " (nothing is coming)" * (now - heard > 1)
                if live:
                    live.update(Text(output.printable(status)))
                elif now >= next_line:
                    output.tell(status)
                    next_line = now + 2
