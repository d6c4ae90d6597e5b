import json

import pytest
from kernlet_sim import boards
from kernlet_tools.device import archive, compiling, modules
from kernlet_tools.device.connection import BoardError
from kernlet_tools.errors import KernletError

from tests.support.boards import package, run_on
from tests.support.commands import kernlet, refusal, report

PRETEND = """
import sys
class implementation:
    name, _mpy, _machine = "micropython", sys.implementation._mpy, {machine!r}
class pretend:
    implementation, modules = implementation, sys.modules
sys.modules["sys"] = pretend
import kernlet
print("imported")
"""


def test_the_tree_holds_the_package_the_models_and_an_index_for_mip(tmp_path, digits):
    built = report("build", "--board", "esp32", "-o", tmp_path, digits)
    assert (tmp_path / "digits.klm").read_bytes() == digits.read_bytes()
    urls = json.loads((tmp_path / "package.json").read_text())["urls"]
    assert ["kernlet/__init__.mpy", "lib/kernlet/__init__.mpy"] in urls
    assert {url for _, url in urls} == set(built["files"]) - {"digits.klm", "digits.klm.plan"}
    packed = archive.paths((tmp_path / "lib/kernlet" / archive.NAME).read_bytes())
    assert {"_model/__init__.mpy", "nn/_rules.mpy", "_kernels/conv_i8.mpy"} <= packed
    assert "_kernels/_float.mpy" not in packed  # it is inlined


def test_building_again_removes_old_modules_and_nothing_else(tmp_path):
    kernlet("build", "--board", "esp32", "-o", tmp_path)
    for name in "lib/kernlet/gone.mpy", "lib/kernlet/_model.py", "lib/mine.py", "main.py":
        (tmp_path / name).touch()
    kernlet("build", "--board", "esp32", "-o", tmp_path, "--minimal")
    assert not (tmp_path / "lib/kernlet/nn").exists()
    assert {path.name for path in tmp_path.rglob("*.py")} == {"mine.py", "main.py"}
    assert not (tmp_path / "lib/kernlet/gone.mpy").exists()


def test_another_projects_index_is_not_overwritten(tmp_path):
    (tmp_path / "package.json").write_text('{"name": "mine"}')
    assert "not kernlet's" in refusal("build", "--board", "esp32", "-o", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["package.json"]


def test_models_must_have_distinct_names_that_end_in_klm(tmp_path, digits):
    for name in "digits.klm", "main.py":
        (tmp_path / name).write_bytes(digits.read_bytes())
    start = "build", "--board", "esp32", "-o", tmp_path / "out"
    assert "two models are called digits.klm" in refusal(*start, digits, tmp_path / "digits.klm")
    assert "must end in .klm" in refusal(*start, tmp_path / "main.py")


def test_the_s2_gets_viper_and_the_esp32_machine_code():
    kernels = "lib/kernlet/" + archive.NAME
    assert package("esp32_s2")[kernels] == package("esp32", "viper")[kernels] != package("esp32")[kernels]


def test_a_package_for_another_architecture_says_so():
    with pytest.raises(BoardError, match="built for rpi_pico, not for qemu-user with ESP32C3: run `kernlet deploy`"):
        run_on("esp32_c3", "import kernlet", package("rpi_pico", "viper"), kernels=None)


def test_the_s2_refuses_the_esp32s_machine_code_but_takes_its_viper():
    on_s2 = PRETEND.format(machine="LOLIN_S2_MINI with ESP32-S2FN4R2")
    with pytest.raises(BoardError, match="built for esp32, not for LOLIN_S2_MINI"):
        run_on("esp32", on_s2)
    assert run_on("esp32", on_s2, kernels="viper") == "imported\n"
    assert run_on("esp32", PRETEND.format(machine="TinyS3 with ESP32-S3-FN8")) == "imported\n"


def test_the_cache_follows_a_change_to_an_inlined_helper(tmp_path, monkeypatch):
    kernels = tmp_path / "kernlet/_kernels"
    kernels.mkdir(parents=True)
    monkeypatch.setattr(modules, "SOURCES", kernels.parent)
    monkeypatch.setenv("KERNLET_CACHE", str(tmp_path / "cache"))
    function = "import micropython\n{}\n@micropython.viper\ndef {}() -> int:\n    return int({})\n"
    (kernels / "outer.py").write_text(function.format("from kernlet._kernels.inner import value", "run", "value()"))
    results = []
    for value in 1, 2, 1:
        (kernels / "inner.py").write_text(function.format("", "value", value))
        results.append(compiling.Compiler(boards.known()["esp32_c3"]).module(kernels / "outer.py"))
    assert results[0] == results[2] != results[1]
    assert len(list((tmp_path / "cache/mpy").iterdir())) == 2


def test_a_complaint_from_mpy_cross_is_an_error_whatever_its_status(monkeypatch):
    class Compiler:
        returncode = 0

        def communicate(self):
            return "ERROR: xtensa bccz out of range\n", None

    monkeypatch.setattr(compiling.mpy_cross, "run", lambda *arguments, **options: Compiler())
    with pytest.raises(KernletError, match="out of range"):
        compiling._mpy_cross("", "module.py", "xtensawin")
