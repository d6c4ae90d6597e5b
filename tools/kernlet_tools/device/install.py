"""Copies a built tree to a board, so that an interruption never leaves a mixture of old and new.

New files are first gathered in a folder of their own, while the old ones still work, and then moved into place.
While they move, a marker makes `import kernlet` say that the install is incomplete.
"""

import ast
import contextlib
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from kernlet_tools.device import archive, on_board
from kernlet_tools.device.build import MODULE_FILES, PACKAGE
from kernlet_tools.device.connection import BoardError, Connection, ConnectionLost, literal
from kernlet_tools.errors import KernletError

Progress = Callable[[int, int], None]  # bytes copied, and bytes in all

_MARKER = b'raise ImportError("kernlet\'s install is incomplete: run `kernlet deploy` again")\n'
_UNCHANGED = "What was installed is unchanged"
_INCOMPLETE = "The install is incomplete"
_REPLACED = "The new files are in place"
_INLINE = 128  # bytes of a file that any firmware keeps in its folder
SPARE_BLOCKS = 12  # for new folders, the marker, and littlefs's copies on write


@dataclass(frozen=True)
class _Found:
    size: int
    digest: bytes


class NoRoom(KernletError):
    """The board's flash is too full, and nothing was changed."""


def flash_bytes(files: Mapping[str, bytes], block: int = 4096) -> int:
    """On littlefs a folder takes two blocks. A small file lies in them, and others in blocks with a few pointers."""
    folders = {folder for path in files for folder in PurePosixPath(path).parents[:-1]}
    return (2 * len(folders) + sum(_blocks(len(content), block) for content in files.values())) * block


def _blocks(size: int, block: int) -> int:
    return -(-size // (block - 8)) if size > _INLINE else 0


class Installer:
    def __init__(self, connection: Connection, progress: Progress = lambda copied, total: None) -> None:
        self._board, self._progress = connection, progress
        connection.run(on_board.script("installer"))
        folders = [path for path in connection.evaluate("__import__('sys').path") if path.endswith("/lib")]
        self._lib = next((path for path in folders if not path.startswith("/rom")), None)
        if not self._lib:
            raise KernletError("the board's sys.path has no lib folder: see whether its boot.py changes sys.path")
        self._package = f"{self._lib}/kernlet"
        self._marker = f"{self._package}/__init__.py"  # a .py is imported in place of the .mpy beside it
        self._staging = f"{self._lib}/.kernlet-staging"
        self._state = _UNCHANGED

    def install(self, tree: Mapping[str, bytes]) -> list[str]:
        """Make the board hold these files, and no other module in kernlet's folder. Returns the paths it copied."""
        files = {self._place(name): content for name, content in tree.items()}
        self._check_names(name for name in tree if not name.startswith(PACKAGE))
        found = self._survey(self._package, self._staging, *(name for name in tree if not name.startswith(PACKAGE)))
        changed = {path: content for path, content in files.items() if found.get(path) != _describe(content)}
        modules = (path for path in found if path.startswith(self._package + "/") and path.endswith(MODULE_FILES))
        stale = [path for path in modules if path not in files]
        if found.get(self._marker) == _describe(_MARKER):
            self._state = _INCOMPLETE
        try:
            if changed or stale:
                self._replace(changed, stale, found)
            self._call("remove", self._staging)
        except ConnectionLost as error:
            raise ConnectionLost(f"{error}. {self._state}: run the same command again to finish") from None
        except BoardError as error:
            self._abandon_copy()
            full = "ENOSPC" in error.exception or error.exception.endswith(" 28")
            cause = "the board's flash is full: delete some of its files" if full else str(error)
            raise KernletError(f"{cause}. {self._state}") from None
        except KeyboardInterrupt:
            raise KernletError(f"interrupted. {self._state}: run the same command again to finish") from None
        return list(changed)

    def modules(self) -> set[str]:
        """Those that the board has, as source, compiled or in the archive, by their paths in an archive."""
        paths = self._board.evaluate(f"list(walk({literal(self._package)}))")
        found = {re.sub(r"\.py$", ".mpy", path.removeprefix(self._package + "/")) for path in paths}
        if archive.NAME in found:
            found |= archive.paths(self._board.evaluate(f"index({literal(f'{self._package}/{archive.NAME}')})"))
        return found

    @contextlib.contextmanager
    def lend(self, name: str, files: Mapping[str, bytes]) -> Iterator[str]:
        """Yield the path of a model with its plan: `name` if the board has both, or else a copy that does not stay."""
        if all(self._holds(path, content) for path, content in files.items()):
            yield name
            return
        place = f"{self._staging}/lent.klm"  # if the board is cut off, the next install clears it
        self._require_room(flash_bytes(files, self._disk()[0]), 0)
        self._copy({place + path.removeprefix(name): content for path, content in files.items()})
        yield place
        self._board.run(on_board.script("installer"))
        self._call("remove", self._staging)

    def _holds(self, path: str, content: bytes) -> bool:
        return self._survey(path).get(path) == _describe(content)

    def _replace(self, changed: dict[str, bytes], stale: list[str], found: dict[str, _Found]) -> None:
        staged = {path: f"{self._staging}/{hashlib.sha256(path.encode()).hexdigest()[:16]}" for path in changed}
        wanted = {staged[path]: content for path, content in changed.items()}
        for path in [path for path in found if path.startswith(self._staging + "/")]:
            if path in wanted and found[path] == _describe(wanted[path]):
                del wanted[path]  # an interrupted install got this far
            else:
                self._call("remove", path)
        block = self._disk()[0]
        old = [path for path in (*changed, *stale) if path in found and path != self._marker]
        reclaimable = sum(_blocks(found[path].size, block) for path in old) * block
        if not self._require_room(flash_bytes(wanted, block), reclaimable):
            self._mark()
            for path in old:
                self._call("remove", path)
        self._copy(wanted)
        self._mark()
        for path in changed:
            self._call("move", staged[path], path)
        for path in stale:
            if path != self._marker:
                self._call("remove", path)
        self._call("prune", self._package)
        self._call("remove", self._marker)
        self._state = _REPLACED

    def _require_room(self, needed: int, reclaimable: int) -> bool:
        """Whether the new files fit beside the old. Raises if they do not even fit in their place."""
        block, free = self._disk()
        needed += SPARE_BLOCKS * block if needed else 0
        if needed > free + reclaimable:
            raise NoRoom(
                f"this needs {needed - reclaimable:,} more bytes of the board's flash, with room for the copying, "
                f"and {free:,} are free: "
                f"delete some of its files. {self._state}"
            )
        return needed <= free

    def _copy(self, files: Mapping[str, bytes]) -> None:
        copied, total = 0, sum(map(len, files.values()))

        def advance(count: int) -> None:
            nonlocal copied
            copied += count
            self._progress(copied, total)

        for path, content in files.items():
            self._write(path, content, advance)

    def _write(self, path: str, content: bytes, advance: Callable[[int], None] = lambda count: None) -> None:
        self._board.run(f"make_folders({literal(path)})\nfile = open({literal(path)}, 'wb')")
        self._board.send("file.write", content, advance)
        self._board.run("file.close()")
        if not self._holds(path, content):
            raise KernletError(f"a file was damaged on its way to the board: check the cable. {self._state}")

    def _mark(self) -> None:
        if self._state != _INCOMPLETE:
            self._write(f"{self._staging}/marker", _MARKER)
            self._state = _INCOMPLETE
            self._call("move", f"{self._staging}/marker", self._marker)

    def _abandon_copy(self) -> None:
        for code in "file.close()", f"remove({literal(self._staging)})":
            with contextlib.suppress(KernletError):
                self._board.run(code)

    def _check_names(self, models: Iterable[str]) -> None:
        for name in "kernlet", "kernlet.py", "kernlet.mpy":
            if self._board.evaluate(f"kind({name!r})"):
                raise KernletError(f"the board's `{name}` would hide {self._package}: rename or remove it")
        for name in models:
            if self._board.evaluate(f"kind({literal(name)})") == "folder":
                raise KernletError(f"the board has a folder called {name}: rename the model")

    def _place(self, name: str) -> str:
        return self._package + "/" + name.removeprefix(PACKAGE) if name.startswith(PACKAGE) else name

    def _survey(self, *paths: str) -> dict[str, _Found]:
        lines = self._board.run("".join(f"survey({literal(path)})\n" for path in paths)).splitlines()
        return {path.decode(): _Found(size, digest) for path, size, digest in map(ast.literal_eval, lines)}

    def _disk(self) -> tuple[int, int]:
        """The size of a block, and the free bytes."""
        _, block, _, free, *_ = self._board.evaluate("os.statvfs(os.getcwd())")
        return block, block * max(free, 0)  # littlefs counts some blocks twice, which errs on the safe side

    def _call(self, function: str, *paths: str) -> None:
        self._board.run(f"{function}({', '.join(map(literal, paths))})")


def _describe(content: bytes) -> _Found:
    return _Found(len(content), hashlib.sha256(content).digest())
