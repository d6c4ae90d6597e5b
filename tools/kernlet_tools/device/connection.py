"""A MicroPython board's raw REPL, through mpremote. Real and emulated boards are the same here."""

import ast
import base64
import contextlib
import errno
import io
import re
import struct
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any

import serial
from mpremote.transport import TransportError
from mpremote.transport_serial import SerialTransport
from serial.tools import list_ports

from kernlet_tools.errors import KernletError

_PATIENCE = 10  # seconds, for an answer that should come at once
_CHUNK_BYTES = 1536  # the board briefly holds four times this
_POLL = 0.1  # seconds that a read of a stream may wait


class BoardError(KernletError):
    """Code raised an exception on the board."""

    def __init__(self, traceback: str, output: str) -> None:
        self.traceback, self.output = traceback, output
        self.exception = traceback.strip().rpartition("\n")[2]
        super().__init__(traceback, output)

    def __str__(self) -> str:
        return f"the board raised {self.exception}"


class ConnectionLost(KernletError):
    """The board stopped answering, or its port went away."""


class Connection:
    def __init__(self, transport: SerialTransport) -> None:
        self._transport = transport
        self.port: str = transport.device_name

    def reset(self) -> None:
        """Stop what runs, and start afresh without main.py."""
        with _hushed():
            for _ in range(3):  # a board that is still booting misses the first Ctrl-C
                with contextlib.suppress(TransportError, OSError):
                    return self._transport.enter_raw_repl(timeout_overall=_PATIENCE)
        raise ConnectionLost(
            f"no MicroPython prompt on {self.port}: check that the board runs MicroPython. If its main.py ignores "
            "Ctrl-C or is inside machine code, reset the board and try again at once, or remove main.py"
        )

    def run(self, code: str, timeout: float = 60) -> str:
        """Run code and return what it printed. `timeout` is the longest silence, in seconds."""
        printed = bytearray()
        with _losing(self.port):
            with _hushed():
                self._transport.exec_raw_no_follow(code)
            _, error = self._transport.follow(timeout, printed.extend)
        output = printed[:-1].decode(errors="replace").replace("\r\n", "\n")
        if error:
            raise BoardError(error.decode(errors="replace").replace("\r\n", "\n"), output)
        return output

    def stream(self, code: bytes) -> Generator[bytes, None, None]:
        """Run code and yield what it prints, with empty pieces while it is quiet. The board is reset at the end."""
        with _losing(self.port), _hushed():
            self._transport.exec_raw_no_follow(code)
        pieces = _pieces(self._transport)
        try:
            for piece in pieces:
                printed, ended, rest = piece.partition(b"\x04")
                yield printed
                if ended:
                    break
            heard = time.monotonic()
            while b"\x04" not in rest and time.monotonic() < heard + _PATIENCE:
                rest += next(pieces)
            error, _, piece = rest.partition(b"\x04")
            if error and not re.match(rb"Traceback|\w+Error", error):
                raise KernletError("the board prints bytes that are not text: have it print numbers, or Base64")
            if error:
                raise BoardError(error.decode(errors="replace").replace("\r\n", "\n"), "")
            # After the prompt, a timer that the code left may go on printing. sys.exit() resets the board instead.
            prompted = (piece := piece or next(pieces)).startswith(b">")
            piece = piece[1:]
            while prompted and time.monotonic() < heard + 1:
                yield piece
                heard = time.monotonic() if (piece := next(pieces)) else heard
        finally:
            with contextlib.suppress(ConnectionLost):
                self.reset()

    def evaluate(self, expression: str, timeout: float = 60) -> Any:
        """The value of an expression made of Python's literals."""
        return ast.literal_eval(self.run(f"print(repr({expression}))", timeout).splitlines()[-1])

    def send(self, sink: str, content: bytes, progress: Callable[[int], None] = lambda count: None) -> None:
        """Call the board's function `sink` with each piece of `content`."""
        self.run("from binascii import a2b_base64")
        for start in range(0, len(content), _CHUNK_BYTES):
            piece = content[start : start + _CHUNK_BYTES]
            self.run(f"{sink}(a2b_base64({base64.b64encode(piece)!r}))")
            progress(len(piece))


def literal(text: str) -> str:
    """An expression for `text` that holds only ASCII, whatever quotes or control characters the text has."""
    return f"str({text.encode()!r}, 'utf-8')"


@contextlib.contextmanager
def connect(port: str | None = None, baud: int = 115200) -> Iterator[Connection]:
    """Open a port, or the only USB serial port, and soft-reset its board."""
    with _opened(port, baud) as transport:
        try:
            connection = Connection(transport)
            connection.reset()
            yield connection
        finally:
            with contextlib.suppress(OSError):
                transport.exit_raw_repl()


@contextlib.contextmanager
def listen(port: str | None = None, baud: int = 115200) -> Iterator[Iterator[bytes]]:
    """What a board prints, from the start of a line on, as Connection.stream gives it. The board is sent nothing."""

    def from_a_lines_start(pieces: Iterator[bytes]) -> Iterator[bytes]:
        piece = next(pieces)
        while piece and b"\n" not in piece:
            piece = next(pieces)
            yield b""
        yield piece.partition(b"\n")[2]
        yield from pieces

    with _opened(port, baud) as transport:
        yield from_a_lines_start(_pieces(transport))


@contextlib.contextmanager
def _opened(port: str | None, baud: int) -> Iterator[SerialTransport]:
    port = port or _only_port()
    try:
        transport = SerialTransport(port, baud, timeout=_PATIENCE)
    except (TransportError, ValueError):
        raise KernletError(_why_closed(port)) from None
    try:
        yield transport
    finally:
        with contextlib.suppress(OSError):
            transport.close()
        transport.serial.close()


def _pieces(transport: SerialTransport) -> Iterator[bytes]:
    """mpremote reads a byte at a time, which is too slow for sound."""
    with _losing(transport.device_name):
        transport.serial.timeout = _POLL
        while True:
            yield transport.serial.read(transport.serial.in_waiting or 1)


@contextlib.contextmanager
def _losing(port: str) -> Iterator[None]:
    try:
        yield
    except (TransportError, struct.error):  # mpremote unpacks a short read
        raise ConnectionLost(f"the board on {port} stopped answering") from None
    except OSError:
        raise ConnectionLost(f"the board on {port} was disconnected") from None


def _hushed() -> contextlib.AbstractContextManager[object]:
    """mpremote prints whatever it did not expect to receive."""
    return contextlib.redirect_stdout(io.StringIO())


def _only_port() -> str:
    ports = sorted(port for port in list_ports.comports() if port.vid is not None)
    if not ports:
        raise KernletError("no board found: plug one in with a cable that carries data, or name its port with --port")
    if len(ports) > 1:
        listing = "".join(f"\n  {port.device}  {port.description}" for port in ports)
        raise KernletError(f"several boards found: choose one with --port{listing}")
    return str(ports[0].device)


def _why_closed(port: str) -> str:
    """mpremote hides why a port did not open, so ask pyserial."""
    try:
        serial.serial_for_url(port, exclusive=True).close()
    except (OSError, ValueError) as error:
        number = getattr(error, "errno", None)
        if number == errno.ENOENT or "FileNotFoundError" in str(error):  # Windows gives only the text
            return f"there is no port {port}: `mpremote devs` lists the ports"
        if number == errno.EACCES:
            return f"no permission to open {port}: join its group (dialout on Debian), and log in again"
        if number not in (errno.EAGAIN, errno.EBUSY) and "PermissionError" not in str(error):
            return f"{port} is not a serial port ({error}): `mpremote devs` lists the ports"
    return f"{port} is busy: close the program that has it open, such as Thonny or mpremote"
