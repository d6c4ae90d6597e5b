"""`kernlet run --listen` reports what a board's Detector does, and when."""

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from kernlet_tools.cli import main
from kernlet_tools.convert import convert

from tests.support.boards import session
from tests.support.commands import kernlet, refusal, report
from tests.support.onnx_graphs import Net
from tests.support.signals import WORDS, clip, public_model, sound

ON_BOARD = """
import kernlet
from kernlet import audio

def hear(name, **settings):
    found = []
    with kernlet.load(name) as model, open("pcm", "rb") as file:
        detector = audio.Detector(model, audio.Frontend(model), **settings)
        while chunk := file.read(160):
            if (word := detector.feed(chunk)) is not None:
                found.append((file.tell() // 2, word, round(detector.score * 1000)))
    return found
"""


def listened(*arguments):
    (recording,) = report("run", *arguments, "--listen")["recordings"]
    return [
        (round(each["time"] * 16000), each["label"], round(each["score"] * 1000)) for each in recording["detections"]
    ]


def test_words_are_found_when_a_board_finds_them(corpus, tmp_path):
    pcm = np.concatenate(
        [clip(corpus, name) for name in ("silence", "yes", "noise", "no", "silence", "yes", "silence")]
    )
    model, talk = tmp_path / "speech.klm", tmp_path / "talk.wav"
    model.write_bytes(public_model(corpus, "micro_speech", frontend="micro_speech", labels=list(WORDS)))
    soundfile.write(talk, pcm, 16000)
    with session("esp32_c3", {"speech.klm": model, "pcm": pcm.tobytes()}) as board:
        board.run(ON_BOARD)
        usual = board.evaluate("hear('speech.klm')")
        eager = board.evaluate("hear('speech.klm', threshold=0.4, smoothing=3, interval_ms=70, hold_off_ms=130)")
    assert [word for _, word, _ in usual] == ["yes", "no", "yes"] and len(eager) > 8
    assert listened(model, talk) == listened(model, talk, "--on", "esp32") == usual
    assert (
        listened(model, talk, "--threshold", 0.4, "--detector", "smoothing=3,interval_ms=70,hold_off_ms=130") == eager
    )
    printed = kernlet("run", model, talk, "--listen")
    assert (
        f"{usual[1][0] / 16000:.2f} s   no" in printed and "In 7.0 s, it heard yes 2 time(s), no 1 time(s)." in printed
    )


@pytest.fixture(scope="module")
def logits(tmp_path_factory):
    """A made-up model of 10 frames of MFCCs, with no softmax."""
    folder, net = tmp_path_factory.mktemp("listen"), Net()
    scores = net.MatMul(net.Flatten(net.input(1, 10, 6)), net.weights(60, 3) / 8)
    program = convert(net.save(scores, folder / "model.onnx"), frontend="mlperf_kws,coefficients=6").program
    (folder / "model.klm").write_bytes(program.to_bytes())
    return folder / "model.klm"


def test_other_front_ends_and_logits_agree_too(logits, tmp_path):
    pcm = np.concatenate([sound(7000, peak, peak) for peak in (300, 20000, 4000)])
    (tmp_path / "noises").mkdir()
    soundfile.write(tmp_path / "noises/a.wav", pcm, 16000)
    with session("esp32_c3", {"model.klm": logits, "pcm": pcm.tobytes()}) as board:
        board.run(ON_BOARD)
        expected = board.evaluate("hear('model.klm', threshold=0.4, hold_off_ms=0)")
    found = listened(logits, tmp_path, "--detector", "threshold=0.4,hold_off_ms=0")
    assert len(found) >= 4 and [each[:2] for each in found] == [each[:2] for each in expected]
    assert np.allclose([each[2] for each in found], [each[2] for each in expected], atol=1)
    assert "In 1.3 s labelled noises" in kernlet("run", logits, tmp_path, "--listen")


def test_users_are_told_of_clips_and_streams(logits, digits, tmp_path):
    def errors(samples, *options):
        soundfile.write(tmp_path / "a.wav", sound(samples), 16000)
        return CliRunner().invoke(main, ["run", str(logits), str(tmp_path / "a.wav"), *options]).stderr

    assert errors(3400) == errors(9000, "--listen") == ""
    assert "try --listen" in errors(9000)
    assert "gives 0 inference(s)" in errors(300, "--listen")
    assert "no setting 'speed'" in errors(9000, "--listen", "--detector", "speed=2")
    assert "smoothing is 0" in errors(9000, "--listen", "--detector", "smoothing=0")
    assert "needs an audio front end" in refusal("run", digits, tmp_path / "a.wav", "--listen")
    assert "takes WAV files" in refusal("run", logits, digits, "--listen")
