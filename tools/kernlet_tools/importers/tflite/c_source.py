"""Finds a .tflite file among the arrays of a C or C++ source, as `xxd -i` and Arduino sketches hold one."""

import re
from pathlib import Path

from kernlet_tools.errors import KernletError

SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inc", ".ino")

_STRING = rb'"(?:\\.|[^"\\\n])*"'
_COMMENT = re.compile(
    rb"(%s|'(?:\\.|[^'\\\n])')|//[^\n]*|/\*.*?(?:\*/|\Z)|^[ \t]*#[^\n]*" % _STRING, re.DOTALL | re.MULTILINE
)
# What a list holds, even if the file ends inside it, or else strings that follow each other
_INITIALISER = re.compile(rb"\{([^{}\"]*)(\}|\Z)|((?:%s\s*)+)" % _STRING, re.DOTALL)
_BYTE = re.compile(rb"\s*(?:\([\w\s]+\)\s*)?(-?)(0x[0-9a-f]+|0b[01]+|0[0-7]*|[1-9][0-9]*)u?\s*", re.IGNORECASE)
_CHARACTER = re.compile(rb"\\x([0-9a-fA-F]+)|\\([0-7]{1,3})|\\(.)|(.)")
_ESCAPES = bytes.maketrans(b"abfnrtv", b"\a\b\f\n\r\t\v")


def model_in(path: Path, source: bytes) -> bytes:
    # With the NULs go the upper bytes of UTF-16, which is what PowerShell's `>` writes.
    text = _COMMENT.sub(lambda found: found[1] or b" ", source.replace(b"\0", b"").replace(b"\r", b"\n"))
    models = set()
    for items, closed, strings in _INITIALISER.findall(text):
        values = (
            _unescaped(strings) if strings else [_byte(item) for item in items.rstrip().removesuffix(b",").split(b",")]
        )
        if values[4:8] != list(b"TFL3"):
            continue
        if not (closed or strings):
            raise KernletError(f"{path} ends inside the model's array: copy it again")
        if -1 in values:
            place = values.index(-1)
            shown = items.split(b",")[place].strip()[:30].decode("latin-1")
            raise KernletError(f"element {place:,} of the model's array in {path} is {shown!r}, which is no byte")
        models.add(bytes(values))
    if len(models) > 1:
        raise KernletError(f"{path} holds {len(models)} models: keep the array of one, and delete the others")
    if not models:
        raise KernletError(
            f"{path} has no array that holds a TensorFlow Lite model: give the file with the bytes themselves, "
            "which is often a .cc or .cpp file beside the header"
        )
    return models.pop()


def _byte(item: bytes) -> int:
    """Or -1."""
    if not (found := _BYTE.fullmatch(item)) or len(found[2]) > 20:
        return -1
    number = int(found[1] + found[2], 8 if found[2].isdigit() and found[2].startswith(b"0") else 0)
    return number & 255 if -128 <= number < 256 else -1


def _unescaped(strings: bytes) -> list[int]:
    pieces = [each[1:-1] for each in re.findall(_STRING, strings)]
    return [_character(*found) for piece in pieces for found in _CHARACTER.findall(piece)]


def _character(hexadecimal: bytes, octal: bytes, escaped: bytes, plain: bytes) -> int:
    if hexadecimal or octal:
        return (int(hexadecimal, 16) if hexadecimal else int(octal, 8)) & 255
    return (plain or escaped.translate(_ESCAPES))[0]
