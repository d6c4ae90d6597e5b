"""The container of .klm files and saved learners: a checked header, then chunks. See docs/format.md."""

import json
import struct
from binascii import crc32

from micropython import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, BinaryIO

MAGIC = b"\x89KLM"
VERSION = const(1)
HEADER = "<4sIII"  # magic, version, file size, CRC-32 of all that follows the header
HEADER_SIZE = const(16)
CHUNK = "<4sII"  # tag, bytes of JSON, bytes of data
_CHUNK_SIZE = const(12)


def check(file: "BinaryIO") -> int:
    """The file's checksum. Raises ValueError unless it is whole, and of a version that this kernlet reads."""
    size = file.seek(0, 2)
    file.seek(0)
    header = file.read(HEADER_SIZE)
    if header[:4] != MAGIC:
        raise ValueError("not a kernlet file: make one with `kernlet convert`" if size else "the file is empty")
    if size < HEADER_SIZE:
        raise ValueError("the file is truncated: copy it again")
    _, version, declared, checksum = struct.unpack(HEADER, header)
    if version != VERSION:
        raise ValueError("the file has format version %d, not %d: update kernlet" % (version, VERSION))
    if size != declared:
        cause = "truncated" if size < declared else "damaged"
        raise ValueError("the file is %s (%d bytes, not %d): copy it again" % (cause, size, declared))
    block = memoryview(bytearray(1024))
    crc = 0
    while count := file.readinto(block):  # type: ignore[attr-defined]
        crc = crc32(block if count == len(block) else block[:count], crc)
    if crc != checksum:
        raise ValueError("the file is damaged (wrong checksum): copy it again")
    return crc


def chunks(file: "BinaryIO", position: int = HEADER_SIZE) -> "Iterator[tuple[bytes, Any, int, int]]":
    """Yield each chunk's tag, its fields, and the position and size of its data. The file is left at the data."""
    end = file.seek(0, 2)
    while position < end:
        file.seek(position)
        if position + _CHUNK_SIZE > end:
            raise ValueError("the file ends inside a chunk")
        tag, text_size, data_size = struct.unpack(CHUNK, file.read(_CHUNK_SIZE))
        position += _CHUNK_SIZE + text_size
        if position + data_size > end:
            raise ValueError("a chunk points outside the file")
        yield tag, json.loads(file.read(text_size)), position, data_size
        position += data_size + (-data_size & 3)
