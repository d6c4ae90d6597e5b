"""The board's half of kernlet_tools.device.install."""

import os
from hashlib import sha256

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


def kind(path: str) -> "str | None":
    try:
        return "folder" if os.stat(path)[0] & 0x4000 else "file"
    except OSError:
        return None


def walk(path: str) -> "Iterator[str]":
    """A file's path, or those of all the files under a folder."""
    if kind(path) == "folder":
        for name in os.listdir(path):
            yield from walk(path + "/" + name)
    elif kind(path):
        yield path


def survey(top: str) -> None:
    """Print each file's path, size and digest."""
    block = memoryview(bytearray(2048))
    for path in walk(top):
        digest = sha256()
        with open(path, "rb") as file:
            while count := file.readinto(block):
                digest.update(block[:count])
        print(repr((path.encode(), os.stat(path)[6], digest.digest())))


def index(archive: str) -> bytes:
    with open(archive, "rb") as file:
        return file.read(512 * int(file.read(8)))


def make_folders(path: str) -> None:
    folder = path.rpartition("/")[0]
    if folder and not kind(folder):
        make_folders(folder)
        os.mkdir(folder)


def move(source: str, path: str) -> None:
    make_folders(path)
    os.rename(source, path)


def remove(path: str) -> None:
    if kind(path) == "folder":
        for name in os.listdir(path):
            remove(path + "/" + name)
        os.rmdir(path)
    elif kind(path):
        os.remove(path)


def prune(folder: str) -> None:
    """Remove empty folders, which would import as empty packages."""
    for entry in list(os.ilistdir(folder)):
        if entry[1] & 0x4000:
            prune(folder + "/" + entry[0])
    if not os.listdir(folder):
        os.rmdir(folder)
