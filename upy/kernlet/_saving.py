"""Saves that survive a power cut: the old file stays until the new one is whole."""

import os

from kernlet import _use

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any, BinaryIO

    from kernlet._writer import Chunk

_DRAFT = "%s.saving"
_rename = getattr(os, "replace", os.rename)  # MicroPython has only rename, which on Windows would not overwrite


def save(path: str, chunks: "Iterable[Chunk]") -> None:
    recover(str(path))  # the draft may be the only copy
    replace(path, lambda file: _use("_writer").write(file, chunks))


def replace(path: str, write: "Callable[[BinaryIO], object]") -> None:
    """Give `path` what write(file) writes. If anything fails, the files are left as they were."""
    path = str(path)
    draft, existed = _DRAFT % path, _exists(path)
    file = open(draft, "wb")
    try:
        with file:
            write(file)
            file.flush()
            if hasattr(os, "fsync"):
                os.fsync(file.fileno())
        _rename(draft, path)
    except BaseException:
        # FAT removes the old file before it renames, and then the draft is the only copy.
        if _exists(draft) and _exists(path) == existed:
            os.remove(draft)
        raise


def _exists(path: str) -> bool:
    try:
        os.stat(path)
    except OSError:
        return False
    return True


def recover(path: str) -> None:
    """Finish a save that was cut off. littlefs renames in one step, but FAT first removes the old file."""
    if not _exists(path):
        try:
            with open(_DRAFT % path, "rb") as file:
                _use("_format").check(file)
        except (OSError, ValueError):
            return
        _rename(_DRAFT % path, path)


def load(path: str, read: "Callable[[BinaryIO, Any], Any]", argument: "Any") -> "Any":
    """What read(file, argument) makes of a file that is whole. Whatever is wrong with it is a ValueError."""
    path = str(path)
    recover(path)
    with open(path, "rb") as file:
        try:
            _use("_format").check(file)
            return read(file, argument)
        except ValueError as error:
            raise ValueError("%s: %s" % (path, error)) from None
        except (TypeError, LookupError, AttributeError, ArithmeticError) as error:
            raise ValueError("%s: the file is damaged: a field is wrong (%r)" % (path, error)) from None
