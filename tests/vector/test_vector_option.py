"""`--kernels vector`: where it is refused, and what `deploy` leaves when a vector kernel is wrong or crashes."""

import ast

import pytest
from kernlet_native import esp32s3, target_of, variants
from kernlet_native.compiler.backend import machine_code
from kernlet_native.micropython_abi import mpy_file, viper_function
from kernlet_sim import boards
from kernlet_sim.emulator import EmulatorError
from kernlet_tools.device import build, vector
from kernlet_tools.device.compiling import KERNEL_SETS, Compiler
from kernlet_tools.device.connection import BoardError, Connection, connect

from tests.support.boards import run_on, start
from tests.support.commands import DEMO, kernlet, refusal, report

S3 = boards.known()["esp32_s3"]
CLASSIFY = (DEMO / "classify.py").read_text()
VECTOR = "--kernels", "vector"


def installed(port):
    """Which kernels the board has. They must classify the demo's digit."""
    with connect(port) as board:
        assert board.run(CLASSIFY).startswith("('seven', 0.99")
        number = board.evaluate("__import__('kernlet')._BUILD")
    return {Compiler(S3, kernels).number: kernels for kernels in KERNEL_SETS}[number]


def spoil(monkeypatch, op, fault, when=lambda compiler: True):
    """Make that vector kernel end with fault(f, its `out`)."""
    whole, target = Compiler.variant, target_of(esp32s3.ISA)

    def variant(compiler, wanted):
        if (wanted.op, wanted.isa) != (op, esp32s3.ISA) or wanted.method or not when(compiler):
            return whole(compiler, wanted)

        def run(f, params, out, *rest):
            variants.bodies(wanted)["run"](f, params, f.variable(out), *rest)
            fault(f, out)

        return mpy_file(target, "_code", {"run": machine_code(viper_function(target, 10, None, run))})

    monkeypatch.setattr(Compiler, "variant", variant)


def one_wrong_bit(f, out):
    f.store("u8", f.load("u8", out) ^ 1, out)


def all_wrong(f, out):
    f.store("i32", 0x7F7F7F7F, out)


def illegal_instruction(f, out):
    f.machine(lambda a: a._items.append(bytes(3)))


def test_deploy_installs_vector_kernels_only_when_asked(digits):
    with start("esp32_s3", kernels=None) as running:
        assert "checked vector kernels" in kernlet("deploy", digits, "--port", running.port, "--minimal", *VECTOR)
        assert installed(running.port) == "vector"
        assert report("deploy", digits, "--port", running.port, "--minimal")["known_answers"] == {"digits.klm": True}
        assert installed(running.port) == "default"


def test_a_wrong_kernel_leaves_the_scalar_ones(digits, monkeypatch):
    spoil(monkeypatch, "add_i8", one_wrong_bit)
    with start("esp32_s3", kernels="vector") as running:
        message = refusal("deploy", digits, "--port", running.port, "--minimal", *VECTOR)
        assert "add_i8 differs from the scalar one" in message and "installed with its scalar kernels" in message
        assert installed(running.port) == "default"
        assert "add_i8 differs" in refusal("bench", digits, "--on", running.port, *VECTOR)


def test_a_wrong_known_answer_puts_the_scalar_ones_back(digits, monkeypatch):
    spoil(monkeypatch, "dense_i8", all_wrong, when=lambda compiler: compiler.kernels == "vector")  # so after the check
    with start("esp32_s3", kernels=None) as running:
        message = refusal("deploy", digits, "--port", running.port, "--minimal", *VECTOR)
        assert "failed its known-answer test" in message and "installed with its scalar kernels" in message
        assert installed(running.port) == "default"


def test_a_crash_leaves_the_scalar_ones(digits, monkeypatch):
    """An emulator's flash is lost in a crash, so a second board starts from a copy taken just before it."""
    spoil(monkeypatch, "depthwise_i8", illegal_instruction)
    flash, check = {}, vector.check

    def copy_flash_and_check(connection, board):
        connection.run("import os, binascii")
        folders = ["/"]
        for folder in folders:
            for name, kind, *_ in connection.evaluate(f"list(os.ilistdir({folder!r}))"):
                if kind == 0x4000:
                    folders.append(f"{folder}{name}/")
                else:
                    pieces = connection.run(f"f = open('{folder}{name}', 'rb')\nwhile b := f.read(999): print(b)")
                    flash[folder[1:] + name] = b"".join(map(ast.literal_eval, pieces.splitlines()))
        return check(connection, board)

    monkeypatch.setattr(vector, "check", copy_flash_and_check)
    with pytest.raises(EmulatorError, match="illegal"), start("esp32_s3", kernels=None) as running:
        message = refusal("deploy", digits, "--port", running.port, "--minimal", *VECTOR)
    assert "crashed in the vector kernel depthwise_i8" in message and "installed with its scalar kernels" in message
    with start("esp32_s3", flash, kernels=None) as running:
        assert installed(running.port) == "default"


def test_a_crash_after_the_check_says_how_to_put_the_scalar_ones_back(digits, monkeypatch):
    spoil(monkeypatch, "dense_i8", illegal_instruction, when=lambda compiler: compiler.kernels == "vector")
    with pytest.raises(EmulatorError, match="illegal"), start("esp32_s3", kernels=None) as running:
        message = refusal("deploy", digits, "--port", running.port, "--minimal", *VECTOR)
    assert "deploy without `--kernels vector`" in message and "installed with its scalar kernels" not in message


def test_other_chips_are_refused(digits, tmp_path):
    commands = [("build", "--board", "esp32", "-o", tmp_path), ("info", digits, "--board", "rpi_pico")]
    commands += [("bench", digits, "--on", "esp32_c3"), ("verify", digits), ("run", digits, DEMO / "digits.csv")]
    with start("esp32", kernels=None) as running:
        for command in *commands, ("deploy", digits, "--port", running.port):
            assert "only for the ESP32-S3" in refusal(*command, *VECTOR)
        with connect(running.port) as board:
            assert board.evaluate("__import__('os').listdir()") == []


def test_a_vector_build_copied_to_an_esp32_refuses_to_import():
    with pytest.raises(BoardError, match="ImportError: this kernlet was built for esp32_s3's vector unit"):
        run_on("esp32", "import kernlet", build.tree(S3, kernels="vector"), kernels=None)


def test_firmware_before_1_24_is_refused(digits, monkeypatch):
    evaluate = Connection.evaluate

    def as_1_23(connection, expression, *rest):
        return evaluate(connection, expression.replace("i.version[:3]", "(1, 23, 0)"), *rest)

    monkeypatch.setattr(Connection, "evaluate", as_1_23)
    with start("esp32_s3", kernels=None) as running:
        assert "vector kernels need 1.24 or later" in refusal("deploy", digits, "--port", running.port, *VECTOR)
