"""MicroPython scripts that the host sends to a board's REPL. They are never installed there."""

from pathlib import Path


def script(name: str) -> str:
    return Path(__file__).with_stem(name).read_text(encoding="utf-8")
