"""Finds the files under a folder."""

import os
from pathlib import Path

from kernlet_tools.errors import KernletError


def files_under(root: Path) -> list[Path]:
    """Each file that is not hidden, once, in order of name. Links are followed last, so a file keeps its own path."""
    found: dict[Path, Path] = {}
    visited = set()
    waiting = [root]
    while waiting:
        path = waiting.pop()
        real = Path(os.path.realpath(path))
        if not path.is_dir():
            found.setdefault(real, path)
        elif real not in visited and not (path != root and path.parent.resolve().is_relative_to(real)):
            visited.add(real)
            try:
                entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
            except OSError as error:
                raise KernletError(f"{path} cannot be read: {error.strerror}") from error
            links = [entry for entry in reversed(entries) if entry.is_symlink()]
            waiting = links + waiting + [entry for entry in entries if not entry.is_symlink()]
    return sorted(found.values())
