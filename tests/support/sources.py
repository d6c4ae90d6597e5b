"""Runs kernlet's sources as they are, with no build: on the unix port, or copied to a board."""

import os
import shutil
import subprocess
import textwrap

from kernlet_tools.device import modules

from tests.support.boards import unavailable


def sources_on_board(names=None):
    """The files of a plain copy: all of them, or those that importing these modules needs."""
    sources = modules.with_imports(["", *names]) if names else modules.everything()
    return {f"lib/{source.relative_to(modules.SOURCES.parent).as_posix()}": source for source in sources}


def run_on_unix_port(script, folder, timeout=120):
    """What the script prints, when run in `folder`."""
    program = os.environ.get("KERNLET_MICROPYTHON") or shutil.which("micropython")
    if not program:
        unavailable("no unix port of MicroPython: put `micropython` on the PATH, or name it in KERNLET_MICROPYTHON")
    result = subprocess.run(
        [program, "-X", "heapsize=8M", "-c", textwrap.dedent(script)],
        cwd=folder,
        env={**os.environ, "MICROPYPATH": f"{folder}:{modules.SOURCES.parent}"},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0, f"status {result.returncode}\n{result.stdout}{result.stderr}"
    return result.stdout
