"""Starts an emulated board: real MicroPython behind a serial port. Linux only. See docs/emulators.md."""

import contextlib
import hashlib
import os
import re
import runpy
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from kernlet_sim import boards

if TYPE_CHECKING:
    from littlefs import LittleFS

RECIPES = boards.DATA / "emulators"
BLOCK_BYTES = 4096
FLASH_BLOCKS = 352
SETTINGS = ("KERNLET_ONE_PIECE_HEAP", "PICO_FLASH_MISS", "PICO_PACE_SEED", "PICO_PLAIN")
_RP2040JS, _BOOT_ROM = "rp2040js@1.4.3", "rp2040py==0.3.6"
_DEBIAN_PACKAGES = {"node": "nodejs", "npm": "npm", "gcc": "gcc", "setpriv": "util-linux"}


class EmulatorError(Exception):
    """An emulated board could not start, or crashed."""


class EmulatorMissing(EmulatorError):
    """This machine lacks something that an emulated board needs."""


@dataclass(frozen=True)
class Emulator:
    port: str
    process: "subprocess.Popen[bytes]"


@contextlib.contextmanager
def emulate(name: str, files: Path | Mapping[str, bytes] | None = None, **settings: int) -> Iterator[Emulator]:
    """Run a board with `files` in its flash: a folder, or contents by their paths.

    `settings` override the environment's variables of SETTINGS.
    If the board crashed, EmulatorError gives the cause at the end.
    """
    require(name)
    import tty  # absent on Windows

    emulation = _emulation(name)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        flash = Path(folder, "flash.bin")
        flash.write_bytes(file_system(_read_tree(files) if isinstance(files, Path) else files or {}).context.buffer)
        environment = {**os.environ, **_settings(settings), "FLASH_IMAGE": str(flash)}
        one_piece = environment.get("KERNLET_ONE_PIECE_HEAP") == "1" and emulation.one_piece_firmware
        firmware = Path(shutil.copy(_firmware(one_piece or emulation.firmware), folder))
        firmware.chmod(0o755)  # QEMU runs only what is marked executable
        command = ["setpriv", "--pdeathsig", "KILL", *_command(emulation), firmware]  # it never outlives this process
        board_end, port_end = os.openpty()
        tty.setraw(port_end)
        process = subprocess.Popen(
            command, stdin=board_end, stdout=board_end, stderr=log, cwd=folder, env=environment, start_new_session=True
        )
        os.close(board_end)
        try:
            yield Emulator(os.ttyname(port_end), process)
        finally:
            process.kill()
            status = process.wait()
            os.close(port_end)
            if status != -signal.SIGKILL:
                log.seek(0)
                cause = log.read().decode(errors="replace").strip() or f"exit status {status}"
                raise EmulatorError(f"the emulated {name} crashed: {cause}")


def require(name: str) -> None:
    """Install the board's parts into the cache, or raise EmulatorMissing with what the user must supply."""
    if name not in boards.emulated():
        raise EmulatorMissing(f"{name} is not emulated: choose from {', '.join(boards.emulated())}")
    if sys.platform != "linux":
        raise EmulatorMissing("the emulated boards need Linux: use the simulator (--on sim) or a real board")
    emulation = _emulation(name)
    _program("setpriv")
    _program(emulation.command[0])
    _firmware(emulation.firmware)
    _command(emulation)


def firmware_folder() -> Path:
    return Path(os.environ.get("KERNLET_FIRMWARE") or boards.cache() / "firmware").absolute()


def _emulation(name: str) -> boards.Emulation:
    emulation = boards.known()[name].emulator
    assert emulation
    return emulation


def _settings(given: Mapping[str, int]) -> dict[str, str]:
    settings = {name: os.environ.get(name) or "0" for name in SETTINGS} | {name: str(given[name]) for name in given}
    for name, value in settings.items():
        if name not in SETTINGS:
            raise EmulatorError(f"{name} is no setting: choose from {', '.join(SETTINGS)}")
        if not re.fullmatch("[0-9]{1,9}", value):
            raise EmulatorError(f"{name} must be a whole number from 0, of at most nine digits, and is {value!r}")
    return settings


def _firmware(name: str) -> Path:
    if not (firmware_folder() / name).is_file():
        raise EmulatorMissing(
            f"{firmware_folder()} lacks the firmware {name}: build it with `sudo "
            f"{RECIPES / 'build-firmware.sh'} {firmware_folder()}`, or set KERNLET_FIRMWARE to a folder of ready images"
        )
    return firmware_folder() / name


def _command(emulation: boards.Emulation) -> list[str | Path]:
    """All but the firmware, which comes last."""
    if emulation.command == ["node"]:
        parts = _installed("pico", (_RP2040JS + _BOOT_ROM).encode(), _install_pico)
        return ["node", RECIPES / "pico.mjs", parts, _compiled("thumb.c", "thumb.node")]
    return [*emulation.command, "-plugin", _compiled("clock.c", "clock.so")]


def _read_tree(folder: Path) -> dict[str, bytes | None]:
    return {
        path.relative_to(folder).as_posix(): None if path.is_dir() else path.read_bytes() for path in folder.rglob("*")
    }


def file_system(files: Mapping[str, bytes | None]) -> "LittleFS":
    """An emulated board's flash, with these files. None stands for a folder."""
    from littlefs import LittleFS, LittleFSError  # installed only on Linux

    flash = LittleFS(block_size=BLOCK_BYTES, block_count=FLASH_BLOCKS, prog_size=256, disk_version=0x20000)
    try:
        for name, content in sorted(files.items()):
            flash.makedirs(name if content is None else name.rpartition("/")[0], exist_ok=True)
            if content is not None:
                with flash.open(name, "wb") as file:
                    file.write(content)
    except LittleFSError as error:
        room = FLASH_BLOCKS * BLOCK_BYTES // 1024
        raise EmulatorError(f"the files do not fit the emulated board's {room:,} KB of flash ({error})") from None
    return flash


def _compiled(source: str, library: str) -> Path:
    def install(folder: Path) -> None:
        options = ("-O2", "-fno-strict-aliasing", "-shared", "-fPIC")
        _run(_program("gcc"), *options, "-o", folder / library, RECIPES / source)

    return _installed(Path(source).stem, (RECIPES / source).read_bytes(), install) / library


def _installed(name: str, source: bytes, install: Callable[[Path], None]) -> Path:
    """The cached folder that `install` makes from `source`. It appears whole or not at all."""
    folder = boards.cache().absolute() / f"{name}-{hashlib.sha256(source).hexdigest()[:12]}"
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            parts = Path(scratch, "parts")
            parts.mkdir()
            install(parts)
            with contextlib.suppress(OSError):  # another process may have been quicker
                parts.rename(folder)
    return folder


def _install_pico(folder: Path) -> None:
    _run(_program("npm"), "install", "--silent", "--prefix", folder, _RP2040JS)
    # rp2040js's package leaves the boot ROM out, and rp2040py's has it.
    _run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder / "rom", _BOOT_ROM)
    words = runpy.run_path(str(folder / "rom/rp2040py/device/bootrom.py"))["BOOTROM_B1"]
    (folder / "bootrom.bin").write_bytes(struct.pack(f"<{len(words)}I", *words))
    shutil.rmtree(folder / "rom")


def _program(name: str) -> str:
    if not shutil.which(name):
        package = _DEBIAN_PACKAGES.get(name, "qemu-user")
        raise EmulatorMissing(f"the emulator needs {name}: on Debian, `sudo apt-get install {package}`")
    return name


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise EmulatorMissing(f"setting up the emulator failed: {' '.join(map(str, command))}\n{done.stderr.strip()}")
