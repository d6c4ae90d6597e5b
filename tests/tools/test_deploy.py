import dataclasses
import itertools

import pytest
from kernlet_sim.klm.program import Program
from kernlet_tools.convert import convert
from kernlet_tools.device import archive, connection, runner
from kernlet_tools.device.compiling import Compiler
from kernlet_tools.device.connection import BoardError, Connection, ConnectionLost, connect

from tests.support.boards import BOARDS, KERNELS, package, start
from tests.support.commands import DEMO, kernlet, mpremote, refusal, report
from tests.support.tflite_writer import Model

BOARD = "esp32_c3"
CLASSIFY = (DEMO / "classify.py").read_text()
MODEL = ["digits.klm", "digits.klm.plan"]
SEVEN = "('seven', 0.99"
USERS_FILES = {"main.py": "pass", "lib/mine.py": "x = 1", "lib/kernlet/notes.txt": "mine", "other.klm": "mine too"}
LIST_FILES = """
import os, binascii
def checksum(path, crc=0):
    with open(path, "rb") as file:
        while block := file.read(4096):
            crc = binascii.crc32(block, crc)
    return crc
def files(folder):
    for name, kind, *_ in os.ilistdir(folder):
        path = folder + name
        yield from files(path + "/") if kind == 0x4000 else [(path[1:], checksum(path))]
"""


def run(port, code):
    with connect(port) as board:
        return board.run(code)


def files_on(port):
    with connect(port) as board:
        board.run(LIST_FILES)
        return board.evaluate("dict(files('/'))")


@pytest.fixture
def renamed(digits, tmp_path):
    """A new version of digits.klm, whose labels are in capitals."""
    program = Program.read(digits)
    program.labels = [label.upper() for label in program.labels]
    (tmp_path / "digits.klm").write_bytes(program.to_bytes())
    return tmp_path / "digits.klm"


@pytest.fixture
def old_install(digits):
    """An earlier kernlet and model, in which one module differs and another has since gone."""
    return {
        "digits.klm": digits,
        "lib/kernlet/gone.mpy": b"old",
        "lib/kernlet/__init__.mpy": package(BOARD)["lib/kernlet/__init__.mpy"] + b"\0",
    }


@pytest.mark.parametrize("board", [pytest.param(b, marks=[pytest.mark.slow] * (b == "rpi_pico")) for b in BOARDS])
def test_an_empty_board_classifies_after_deploy(board, digits):
    with start(board, kernels=None) as running:
        done = report("deploy", digits, "--port", running.port)
        assert (done["board"], done["machine_code"], done["known_answers"]) == (board, True, {"digits.klm": True})
        assert mpremote(running.port, "run", DEMO / "classify.py").startswith(SEVEN)
        assert "up to date" in kernlet("deploy", digits, "--port", running.port)


def test_only_what_changed_is_copied_and_only_kernlets_modules_are_removed(old_install, renamed):
    shadow = {"lib/kernlet/image.py": "raise SystemExit('a stale source hides the .mpy')"}
    shadow["lib/kernlet/motion/__init__.mpy"] = "so would this folder, even when empty"
    with start(BOARD, old_install | shadow | USERS_FILES) as running:
        before = files_on(running.port)
        copied = report("deploy", renamed, "--port", running.port)["copied"]
        after = files_on(running.port)
        assert run(running.port, CLASSIFY).startswith("('SEVEN'")
    assert sorted(copied) == ["/lib/kernlet/__init__.mpy", *MODEL]
    assert set(after) == {*package(BOARD), *USERS_FILES, *MODEL}
    assert all(after[name] == before[name] for name in USERS_FILES)


def cut_deploy(monkeypatch, port, model, cut):
    """Deploy until the cable is pulled before the installer's `cut`th change. Returns the error, if it got that far."""
    changes, plain_run = itertools.count(), Connection.run

    def unreliable_run(self, code, timeout=60):
        if code.startswith(("make_folders(", "file.", "move(", "remove(", "prune(")) and next(changes) >= cut:
            raise ConnectionLost("the board was disconnected")
        return plain_run(self, code, timeout)

    with monkeypatch.context() as patch:
        patch.setattr(Connection, "run", unreliable_run)
        try:
            return refusal("deploy", model, "--port", port)
        except AssertionError:
            return None


@pytest.mark.parametrize("stride", [5, pytest.param(1, marks=pytest.mark.slow)])
def test_a_cut_at_any_point_leaves_a_whole_install_or_says_that_it_is_not(old_install, renamed, monkeypatch, stride):
    outcomes = []
    for cut in itertools.count(0, stride):
        with start(BOARD, old_install) as running:
            message = cut_deploy(monkeypatch, running.port, renamed, cut)
            if message is None:
                break
            try:
                outcomes.append(run(running.port, CLASSIFY)[2:7])
            except BoardError as error:
                assert "install is incomplete: run `kernlet deploy` again" in error.exception
                assert "install is incomplete" in message
                outcomes.append("incomplete")
            assert "run the same command again" in message
            assert outcomes[-1] == "seven" or "unchanged" not in message
            kernlet("deploy", renamed, "--port", running.port)
            assert run(running.port, CLASSIFY).startswith("('SEVEN'")
            assert set(files_on(running.port)) == {*package(BOARD), *MODEL}
    assert [outcome for outcome, _ in itertools.groupby(outcomes)][:2] == ["seven", "incomplete"]


def test_a_cut_copy_is_resumed(old_install, renamed, monkeypatch):
    with start(BOARD, old_install) as running:
        assert cut_deploy(monkeypatch, running.port, renamed, cut=6)
        sent, send = [], Connection.send
        monkeypatch.setattr(Connection, "send", lambda *given: (sent.append(given[2]), send(*given)))
        kernlet("deploy", renamed, "--port", running.port)
    assert renamed.read_bytes() in sent and package(BOARD)["lib/kernlet/__init__.mpy"] not in sent


def test_a_board_that_is_unplugged_is_reported(digits, monkeypatch):
    with start(BOARD) as running:
        send = Connection.send
        monkeypatch.setattr(Connection, "send", lambda *given: (running.process.kill(), send(*given)))
        assert "was disconnected" in refusal("deploy", digits, "--port", running.port)


def fill_flash(port, free_blocks):
    script = "import os\nwith open('log', 'wb') as f:\n for _ in range(os.statvfs('/')[3] - {}): f.write(bytes(4088))"
    run(port, script.format(free_blocks))


def padded(model, size, path):
    program = Program.read(model)
    program.extras.append((b"padd", {}, bytes(size)))
    path.write_bytes(program.to_bytes())
    return path


def test_a_full_disk_is_found_before_anything_changes(old_install, renamed):
    with start(BOARD, old_install) as running:
        fill_flash(running.port, 20)
        before = files_on(running.port)
        message = refusal("deploy", padded(renamed, 400_000, renamed), "--port", running.port)
        assert "more bytes of the board's flash" in message and "unchanged" in message
        assert files_on(running.port) == before


def test_a_disk_that_fills_unexpectedly_keeps_the_old_model(old_install, renamed, monkeypatch):
    monkeypatch.setattr("kernlet_tools.device.install.flash_bytes", lambda *_: 0)
    with start(BOARD, old_install) as running:
        fill_flash(running.port, 20)
        message = refusal("deploy", padded(renamed, 400_000, renamed), "--port", running.port)
        assert "flash is full" in message and "unchanged" in message
        assert run(running.port, CLASSIFY).startswith(SEVEN)
        assert "staging" not in run(running.port, "import os\nprint(os.listdir('lib'))")


def test_a_model_that_fits_only_in_the_old_ones_place_is_installed(digits, renamed, tmp_path):
    with start(BOARD, {"digits.klm": padded(digits, 100_000, tmp_path / "old.klm")}) as running:
        fill_flash(running.port, 16)
        kernlet("deploy", padded(renamed, 100_000, renamed), "--port", running.port)
        assert run(running.port, CLASSIFY).startswith("('SEVEN'")


def test_a_model_too_large_for_ram_is_refused_beforehand(tmp_path):
    model = Model()
    image = model.input((1, 200, 200, 4), "int8", 1 / 256, -128)
    (tmp_path / "wide.tflite").write_bytes(model.to_bytes(model.op("RELU6", [image], scale=0.01)))
    (tmp_path / "wide.klm").write_bytes(convert(tmp_path / "wide.tflite").program.to_bytes())
    assert not report("info", tmp_path / "wide.klm", "--board", BOARD)["board"]["ram"]["fits"]
    with start(BOARD, kernels=None) as running:
        assert "bytes of RAM even with its weights in flash" in refusal(
            "deploy", tmp_path / "wide.klm", "--port", running.port
        )
        assert files_on(running.port) == {}


@pytest.mark.parametrize(
    ("body", "failure"),
    [
        ("pass", "at index"),
        ("while True: pass", "hung or crashed"),
        ("1 / 0", "ZeroDivision"),
    ],
)
def test_faulty_machine_code_is_reported_with_the_way_round_it(digits, monkeypatch, body, failure):
    plain = Compiler.variant

    def faulty(compiler, variant):
        kernel = f"def run(*words):\n    {body}"
        return compiler.bytecode(kernel, "faulty") if variant.op == "softmax_i8" else plain(compiler, variant)

    monkeypatch.setattr(Compiler, "variant", faulty)
    with start(BOARD) as running:
        with monkeypatch.context() as patch:
            if "hung" in failure:
                patch.setattr(runner, "SILENCE", 1)
                patch.setattr(connection, "_PATIENCE", 3)
            message = refusal("deploy", digits, "--port", running.port)
        assert failure in message and "kernlet deploy --kernels viper" in message
        assert "with viper kernels" in kernlet("deploy", digits, "--port", running.port, "--kernels", "viper")


def test_a_model_without_a_known_answer_is_only_loaded(digits, tmp_path):
    (tmp_path / "saved.klm").write_bytes(dataclasses.replace(Program.read(digits), extras=[]).to_bytes())
    with start(BOARD) as running:
        assert "has no known answer" in kernlet("deploy", tmp_path / "saved.klm", "--port", running.port)


def test_names_and_labels_stay_text_on_the_board(digits, tmp_path):
    name, label = 'l\'été" + str(1) + "[bold] %s {0}.klm', "'); print(1) # \\ é 😀"
    program = Program.read(digits)
    program.labels[7] = label
    (tmp_path / name).write_bytes(program.to_bytes())
    with start(BOARD) as running:
        assert f"{name} gives its known answer" in kernlet("deploy", tmp_path / name, "--port", running.port)
        assert report("deploy", tmp_path / name, "--port", running.port)["copied"] == []
        assert run(running.port, f"import kernlet\nprint(kernlet.load({name!r}).labels[7])") == label + "\n"


def test_a_file_that_would_hide_the_package_is_named(digits):
    with start(BOARD, {"kernlet.py": "mine = 1"}) as running:
        assert "`kernlet.py` would hide /lib/kernlet" in refusal("deploy", digits, "--port", running.port)


def test_running_on_a_port_replaces_no_model(digits, renamed):
    with start(BOARD, {"digits.klm": digits}) as running:
        before = files_on(running.port)
        assert "SEVEN" in kernlet("run", renamed, DEMO / "digits.csv", "--on", running.port)
        assert report("verify", digits, "--on", running.port)["ok"]
        assert files_on(running.port) == before


@pytest.mark.parametrize("kernels", KERNELS)
def test_a_minimal_install_classifies_and_has_its_front_end(tmp_path, kernels):
    model = tmp_path / "digits.klm"
    kernlet(
        "convert",
        DEMO / "digits.tflite",
        "-o",
        model,
        "--labels",
        DEMO / "labels.txt",
        "--frontend",
        "image,mean=0,std=16",
    )
    with start(BOARD, kernels=None) as running:
        kernlet("deploy", model, "--port", running.port, "--minimal", "--kernels", kernels)
        uses = "from kernlet import image\nmodel = kernlet.load('digits.klm')\n"
        uses += "print(model.predict(), model.predict().tolist(), *model.steps())\n"
        assert run(running.port, CLASSIFY + uses).startswith(SEVEN)
        size = int(run(running.port, f"import os\nprint(os.stat('lib/kernlet/{archive.NAME}')[6])"))
        assert run(running.port, f"open('digits.klm.plan', 'w').close()\n{CLASSIFY}").startswith(SEVEN)
    assert size < len(package(BOARD, kernels)["lib/kernlet/" + archive.NAME]) / 3


def test_the_minimal_package_is_installed_where_only_that_fits(digits):
    with start(BOARD, kernels=None) as running:
        fill_flash(running.port, 45)
        done = report("deploy", digits, "--port", running.port)
        assert done["minimal"] and done["known_answers"] == {"digits.klm": True}
        assert run(running.port, CLASSIFY).startswith(SEVEN)


def test_deploy_gives_the_command_that_makes_a_model_fit(corpus, tmp_path):
    model = tmp_path / "large.klm"
    kernlet("convert", corpus / "hard/large/fomo_160_grey/model.tflite", "--ram", 1_000_000, "-o", model)
    with start(BOARD) as running:
        command = refusal("deploy", model, "--port", running.port).partition("it would fit: kernlet")[2].split()
        kernlet(*command)
        assert "gives its known answer" in kernlet("deploy", command[-1], "--port", running.port)
