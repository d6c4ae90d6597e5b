"""Every documented way to install kernlet, on a computer and on a board."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.boards import BOARDS, require_emulator, start, unavailable
from tests.support.commands import DEMO, kernlet, mpremote

ROOT = Path(__file__).parents[1]
SEVEN = "('seven', 0.99"

each_board = pytest.mark.parametrize(
    "board", [pytest.param(board, marks=[pytest.mark.slow] * (board != "esp32_c3")) for board in BOARDS]
)


def call(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_a_new_environment_outside_the_checkout(tmp_path, route):
    require_emulator("esp32_c3")
    if route == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT, cwd=tmp_path)
        (source,) = tmp_path.glob("kernlet-*.whl")
    else:
        if not (ROOT / ".git").exists():
            unavailable("this copy of kernlet is not a git checkout")
        source = f"git+{ROOT.as_uri()}"
    call(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    programs = tmp_path / "env/bin"
    call(programs / "pip", "install", "--no-compile", source, cwd=tmp_path)

    def installed(*arguments):
        return call(programs / "kernlet", *arguments, cwd=tmp_path)

    assert "39 of 40 are right" in installed("demo", "-o", "demo")
    installed("convert", "demo/digits.tflite", "--labels", "demo/labels.txt")
    installed("build", "--board", "rpi_pico", "-o", "tree", "digits.klm")
    assert (tmp_path / "tree/lib/kernlet/modules.bin").exists() and (tmp_path / "tree/digits.klm.plan").exists()
    assert len([*tmp_path.glob("env/lib/*/site-packages/kernlet*/py.typed")]) == 4
    assert not [*tmp_path.glob("tree/**/py.typed")]
    assert "agrees" in installed("verify", "digits.klm", "--on", "rpi_pico")
    assert call(programs / "python", "demo/classify.py", cwd=tmp_path).startswith(SEVEN)
    with start("esp32_c3", kernels=None) as running:
        assert "gives its known answer" in installed("deploy", "digits.klm", "--port", running.port)
        assert call(programs / "mpremote", "connect", running.port, "run", "demo/classify.py", cwd=tmp_path).startswith(
            SEVEN
        )


@each_board
def test_mip_installs_a_built_package(tmp_path, digits, board):
    kernlet("build", "--board", board, "-o", tmp_path, digits, *["--minimal"] * (board == "rpi_pico"))
    with start(board, {"digits.klm": digits}, kernels=None) as running:
        mpremote(running.port, "mip", "install", tmp_path / "package.json")
        assert mpremote(running.port, "run", DEMO / "classify.py").startswith(SEVEN)


@each_board
def test_plainly_copied_sources_work(tmp_path, digits, board):
    shutil.copytree(ROOT / "upy", tmp_path / "upy", ignore=shutil.ignore_patterns("__pycache__"))
    with start(board, {"digits.klm": digits}, kernels=None) as running:
        mpremote(running.port, "cp", "-r", "upy/.", ":lib", cwd=tmp_path)
        assert mpremote(running.port, "run", DEMO / "classify.py").startswith(SEVEN)
