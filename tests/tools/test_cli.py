import dataclasses
import shutil
import subprocess
import sys

import numpy as np
import pytest
from kernlet_sim.klm.program import Program

from tests.support.boards import require_emulator
from tests.support.commands import DEMO, kernlet, refusal, report
from tests.support.tflite_writer import Model

SAMPLES = DEMO / "digits.csv"


@pytest.fixture
def three_samples(tmp_path):
    (tmp_path / "three.csv").write_text("".join(SAMPLES.read_text().splitlines(keepends=True)[:4]))
    return tmp_path / "three.csv"


def test_demo_shows_its_results_and_keeps_a_script_that_runs(tmp_path):
    shown = kernlet("demo", "-o", tmp_path)
    assert "seven 100%" in shown and "39 of 40 are right" in shown
    printed = subprocess.check_output([sys.executable, "classify.py"], cwd=tmp_path, text=True)
    assert printed.startswith("('seven', 0.99")


def test_demo_overwrites_nothing(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    assert "would be lost" in refusal("demo", "-o", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_convert_passes_its_options_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = DEMO / "digits.tflite"
    plain = report("convert", source, "--labels", DEMO / "labels.txt", "--frontend", "image,mean=0,std=16")
    assert (plain["labels"][7], plain["frontend"]["kind"], plain["macs"]) == ("seven", "image", 18_240)
    assert plain["file_bytes"] == (tmp_path / "digits.klm").stat().st_size
    assert report("convert", source, "--logits")["layers"][-1]["op"] == "dense_i8"
    assert report("convert", source, "--until", "pool", "-o", "new/pool.klm")["outputs"][0]["shape"] == [1, 4, 4, 12]
    small = report("convert", DEMO / "digits_float.tflite", "--calibrate", SAMPLES, "--weights", "int4")
    assert small["quantisation"] and "int4" in [layer["packing"] for layer in small["layers"]]


def test_a_failed_convert_leaves_the_output_as_it_was(tmp_path, monkeypatch):
    output, broken, labels = tmp_path / "out.klm", tmp_path / "broken.tflite", tmp_path / "labels.txt"
    output.write_text("old")
    broken.write_bytes((DEMO / "digits.tflite").read_bytes()[:500])
    labels.write_text("only one")
    assert refusal("convert", broken, "-o", output)
    assert "10" in refusal("convert", DEMO / "digits.tflite", "-o", output, "--labels", labels)
    assert "one of the inputs" in refusal("convert", broken, "-o", broken)

    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(type(output), "write_bytes", fill_the_disk)
    assert "out.klm: No space left" in refusal("convert", DEMO / "digits.tflite", "-o", output)
    assert output.read_text() == "old" and len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("verb", [("info",), ("verify",), ("bench",), ("deploy",), ("run", SAMPLES)], ids=str)
def test_a_file_that_is_no_model_is_refused_with_the_cause(tmp_path, digits, verb):
    whole, path = digits.read_bytes(), tmp_path / "bad.klm"
    flipped = whole[:900] + bytes([whole[900] ^ 1]) + whole[901:]
    for content, cause in (
        (b"", "empty"),
        (whole[:-9], "truncated"),
        (flipped, "checksum"),
        (b"text" * 9, "not a kernlet"),
    ):
        path.write_bytes(content)
        assert cause in refusal(verb[0], path, *verb[1:])
    assert "kernlet convert" in refusal(verb[0], DEMO / "digits.tflite", *verb[1:])
    assert "does not exist" in refusal(verb[0], tmp_path / "absent.klm", *verb[1:])


@pytest.mark.parametrize("verb", ["verify", "deploy"])
def test_a_step_that_would_write_outside_its_tensor_never_reaches_a_board(tmp_path, digits, verb):
    program = Program.read(digits)
    program.steps[0].params[4] *= 50
    (tmp_path / "wide.klm").write_bytes(program.to_bytes())
    assert "conv_i8" in refusal(verb, tmp_path / "wide.klm")


def test_run_reports_accuracy_and_a_confusion_matrix(digits):
    shown = kernlet("run", digits, SAMPLES)
    assert "97.5% (39 of 40)" in shown and "true / predicted" in shown
    first = report("run", digits, SAMPLES)["samples"][0]
    assert (first["label"], first["index"], first["truth"], first["score"]) == ("seven", 7, "seven", 255 / 256)


@pytest.mark.parametrize("target", ["sim", "esp32"])
def test_every_target_gives_numpys_results(digits, three_samples, target):
    if target != "sim":
        require_emulator(target)
    expected = report("run", digits, three_samples)["samples"]
    assert report("run", digits, three_samples, "--on", target, "--streamed")["samples"] == expected


def test_an_unknown_target_lists_the_choices(digits):
    assert "numpy, sim, an emulated board (esp32," in refusal("run", digits, SAMPLES, "--on", "pico")


def test_outputs_that_are_no_classes_are_shown_as_numbers(tmp_path):
    model = Model()
    x = model.input((1, 1))
    (tmp_path / "m.tflite").write_bytes(model.to_bytes(model.op("DIV", [x, [0.5]]), model.op("SQRT", [x])))
    kernlet("convert", tmp_path / "m.tflite", "-o", tmp_path / "m.klm")
    np.save(tmp_path / "x.npy", np.float32([[9], [-1]]))
    assert "18; 3" in kernlet("run", tmp_path / "m.klm", tmp_path / "x.npy")
    results = report("run", tmp_path / "m.klm", tmp_path / "x.npy")["samples"]
    assert [result["outputs"] for result in results] == [[[[18]], [[3]]], [[[-2]], [[None]]]]


def test_labels_and_names_stay_text_in_the_terminal(tmp_path, digits, three_samples):
    program = Program.read(digits)
    labels = [*program.labels[:3], "\x1b[2Jclear", *program.labels[4:6], "[/bold] :smile:", 'l\'été "7"', "8", "9"]
    path = tmp_path / "[red]it's a model.klm"
    path.write_bytes(dataclasses.replace(program, labels=labels).to_bytes())
    samples = shutil.copy(three_samples, tmp_path / "[bold]samples.csv")
    for shown in kernlet("info", path), kernlet("run", path, samples):
        assert "[/bold] :smile:" in shown and 'l\'été "7"' in shown and "\\x1b[2Jclear" in shown
        assert "\x1b" not in shown
    assert "[red]it's a model.klm" in kernlet("verify", path, "--on", "numpy")


def test_bench_accounts_for_the_whole_time(digits):
    require_emulator("esp32_c3")
    fast, viper = (
        report("bench", digits, "--on", "esp32_c3", "--kernels", kernels) for kernels in ("default", "viper")
    )
    assert sum(layer["ms"] for layer in fast["layers"]) == pytest.approx(fast["ms"], rel=0.1)
    assert fast["macs"] < fast["count"] < viper["count"] / 2
    assert fast["heap_bytes"] > fast["arena_bytes"]
    assert "on the emulated esp32_c3" in kernlet("bench", digits, "--on", "esp32_c3")


@pytest.mark.parametrize("target", ["numpy", "sim"])
def test_bench_on_the_host_says_that_it_is_no_board(digits, target):
    assert "says nothing of a board" in kernlet("bench", digits, "--on", target)
