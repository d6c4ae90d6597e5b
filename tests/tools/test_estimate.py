"""What `info` says of RAM and flash, beside what the emulated boards measure."""

import bisect

import pytest
from kernlet_sim import boards
from kernlet_sim.klm.program import Program
from kernlet_tools.convert import convert
from kernlet_tools.device import estimate

from tests.support.boards import planned, session
from tests.support.commands import kernlet, report
from tests.upy.test_sharing_the_heap import widened

MEASURE = """
import gc
gc.collect()
before = gc.mem_free()
import kernlet
model = kernlet.load("{}", False)
{}
gc.collect()
print(before - gc.mem_free())
"""
WIFI = "import network\nnetwork.WLAN().active(True)\n"


def sources(corpus, folder):
    return sorted(path for path in (corpus / folder).glob("*/model.*") if path.suffix in (".tflite", ".onnx"))


def measured(board, programs, kernels="default", then=""):
    files = {}
    for number, program in enumerate(programs):
        files |= planned(f"{number}.klm", program.to_bytes(), board, kernels)
    with session(board, files, kernels) as connection:
        for number in range(len(programs)):
            connection.reset()
            yield int(connection.run(MEASURE.format(f"{number}.klm", then)))


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["public", "exports", "hard/large"])
def test_ram_is_within_a_tenth_of_the_picos_heap_and_fits_is_right(corpus, folder):
    board, groups = boards.known()["rpi_pico"], [[]]
    for source in sources(corpus, folder):
        program = convert(source, board=board.name if "large" in folder else None).program
        if estimate.fits(estimate.ram(program, board), board):
            if sum(len(each.to_bytes()) + 20_000 for each in (*groups[-1], program)) > 1_000_000:
                groups.append([])
            groups[-1].append(program)
    assert sum(map(len, groups)) >= len(sources(corpus, folder)) - 1
    for group in groups:
        estimates = [estimate.ram(program, board).streamed for program in group]
        assert estimates == pytest.approx(list(measured(board.name, group)), rel=0.1)


@pytest.mark.parametrize(("board", "kernels"), [("rpi_pico", "viper"), ("esp32", "default"), ("esp32_c3", "default")])
def test_ram_on_other_boards_and_kernels(corpus, board, kernels):
    programs = [convert(corpus / "public" / name / "model.tflite").program for name in ("kws", "mnist_cnn", "anomaly")]
    estimates = [estimate.ram(program, boards.known()[board], kernels).streamed for program in programs]
    assert estimates == pytest.approx(list(measured(board, programs, kernels)), rel=0.1)


def test_ram_counts_the_stored_front_end(corpus):
    program = convert(corpus / "public/micro_speech/model.tflite", frontend="micro_speech").program
    (heap,) = measured("rpi_pico", [program], then="frontend = kernlet.audio.Frontend(model)")
    assert estimate.ram(program, boards.known()["rpi_pico"]).streamed == pytest.approx(heap, rel=0.1)


@pytest.mark.parametrize("shares", [(1,), (2, 1), (1, 1, 1, 1)])
@pytest.mark.parametrize(
    ("name", "wifi"), [("rpi_pico", False), *((n, w) for n in ("esp32", "esp32_c3", "esp32_s3") for w in (False, True))]
)
def test_the_largest_arena_that_is_said_to_fit_does(digits, name, wifi, shares):
    board = boards.known()[name]

    def model(size):
        return widened(digits, *(size * share // sum(shares) & ~3 for share in shares))

    def refused(size):
        return not estimate.fits(estimate.ram(Program.from_bytes(model(size)), board), board, wifi)

    sizes = range(20_000, 240_000, 1000)
    size = sizes[bisect.bisect(sizes, False, key=refused) - 1]
    assert size > board.largest_block - board.wifi_bytes - 55_000
    with session(name, planned("m.klm", model(size), name)) as connection:
        connection.run(WIFI * wifi + "import kernlet\nmodel = kernlet.load('m.klm', False)")
        assert connection.evaluate("model.classify()[0] in model.labels")


def test_info_gives_the_command_that_makes_a_model_fit(corpus, tmp_path):
    model = tmp_path / "large.klm"
    kernlet("convert", corpus / "hard/large/fomo_160_grey/model.tflite", "--ram", 1_000_000, "-o", model)
    ram = report("info", model, "--board", "esp32")["board"]["ram"]
    assert not ram["fits"] and ram["largest_block"] > ram["largest_available"]
    kernlet(*ram["command_to_fit"].split()[1:])
    assert "the model fits" in kernlet("info", ram["command_to_fit"].split()[-1], "--board", "esp32")


def test_wifi_has_a_verdict_only_where_there_is_a_radio(digits):
    verdicts = [report("info", digits, "--board", name)["board"]["ram"] for name in ("rpi_pico", "rpi_pico_w", "esp32")]
    assert [ram["fits_beside_wifi"] for ram in verdicts] == [None, True, True]


@pytest.mark.parametrize("board", boards.known())
def test_every_board_has_a_verdict(digits, board):
    shown = kernlet("info", digits, "--board", board, "--kernels", "viper")
    assert "the model fits" in shown and "on the emulated" in shown


@pytest.mark.parametrize(("padding", "verdict"), [(1_200_000, "fits with --minimal"), (1_400_000, "does not fit")])
def test_flash_counts_the_package_too(digits, tmp_path, padding, verdict):
    program = Program.read(digits)
    program.extras.append((b"padd", {}, bytes(padding)))
    (tmp_path / "large.klm").write_bytes(program.to_bytes())
    assert f"Flash     {verdict}:" in kernlet("info", tmp_path / "large.klm", "--board", "rpi_pico")


def test_weights_larger_than_ram_fit_if_streamed(corpus, tmp_path):
    kernlet("convert", corpus / "public/anomaly/model.tflite", "-o", tmp_path / "anomaly.klm")
    assert "RAM       fits if streamed" in kernlet("info", tmp_path / "anomaly.klm", "--board", "rpi_pico")
