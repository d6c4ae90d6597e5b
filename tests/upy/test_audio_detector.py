import numpy as np
import pytest
from kernlet import Tensor, audio

QUARTER_SECOND = bytes(500)  # At the 1000 samples a second of listener()


class ScriptedModel:
    """Gives the listed scores, one row for each inference."""

    frontend = None

    def __init__(self, rows, labels, dtype="float32", scale=1.0, zero_point=0):
        self.labels, self.runs = labels, 0
        self.inputs = [Tensor((10, 2))]
        self.outputs = [Tensor((1, len(rows[0])), dtype, scale=scale, zero_point=zero_point)]
        rows = np.array(rows) / scale + zero_point
        self._rows = rows.astype(dtype) if dtype == "float32" else np.rint(rows).astype(dtype)

    def invoke(self):
        self.outputs[0].data[:] = self._rows[min(self.runs, len(self._rows) - 1)].tobytes()
        self.runs += 1

    def reset(self):
        self.runs = 0


def listener(model, **options):
    frontend = audio.Frontend(model, "log_mel", rate=1000, window=25, hop=25, bands=2)
    return audio.Detector(model, frontend, **options)


@pytest.mark.parametrize(
    "kind", [("float32",), ("int8", 1 / 256, -128), ("uint8", 1 / 256, 0), ("int16", 1 / 32768, 0)], ids=str
)
def test_scores_are_smoothed_and_words_are_held_off(kind):
    quiet, up, down = [0.99, 0, 0], [0, 0.9, 0.1], [0, 0.05, 0.95]
    model = ScriptedModel(
        [quiet, quiet, up, quiet, up, up, up, down, down, down, down], ["_silence_", "up", "down"], *kind
    )
    detector = listener(model)
    words = [detector.feed(QUARTER_SECOND) for _ in range(11)]
    assert words == [None] * 5 + ["up", None, None, None, "down", None]
    assert detector.score == pytest.approx(0.95, abs=0.004)


def test_logits_a_lone_sigmoid_and_unnamed_classes():
    detector = listener(ScriptedModel([[-3, -20], [-1, -7], [900, 5]], None), threshold=-2, smoothing=1, ignore=[0])
    assert [detector.feed(QUARTER_SECOND) for _ in range(3)] == [None, None, 1]
    assert detector.score == 5
    detector = listener(ScriptedModel([[0.1], [0.5]], ["quiet", "speech"]), threshold=0.5, smoothing=1)
    assert [detector.feed(QUARTER_SECOND) for _ in range(2)] == [None, "speech"]


@pytest.mark.parametrize("kind", [("float32",), ("int8", 0.1, 14), ("int16", 1 / 2048, 0)], ids=str)
def test_logits_become_probabilities(kind):
    rows = [[0, 4.2, 1, 0], [-6, -6, 0.5, -6], [0.1, 0.2, 0.9, 0.3], [-9, -9, 5, 6.5]]
    model = ScriptedModel(rows, ["silence", "unknown", "yes", "no"], *kind)
    detector = listener(model, smoothing=1, hold_off_ms=0)
    for row, word in zip(np.exp(rows), [None, "yes", None, "no"], strict=True):
        assert detector.feed(QUARTER_SECOND) == word
        assert detector.score == pytest.approx(max(row[2:]) / sum(row), abs=0.001)
    detector = listener(ScriptedModel([[-0.5], [1.5]], ["quiet", "speech"], *kind), smoothing=1)
    assert [detector.feed(QUARTER_SECOND) for _ in range(2)] == [None, "speech"]
    assert detector.score == pytest.approx(1 / (1 + np.exp(-1.5)), abs=0.001)


def test_the_caller_may_say_whether_scores_are_logits():
    for row, logits, score in ([0, 0.9], True, 0.711), ([0, 0.9], None, 0.9), ([-1, 0.9], False, 0.9):
        detector = listener(ScriptedModel([row], None), smoothing=1, logits=logits)
        detector.feed(QUARTER_SECOND)
        assert detector.score == pytest.approx(score, abs=0.001)


def test_the_model_runs_once_an_interval_whatever_the_chunks():
    for chunk, count in ((bytes(6), 1000), (bytes(6000), 1)):
        model = ScriptedModel([[0, 0]], None)
        detector = listener(model, interval_ms=110)
        for _ in range(count):
            detector.feed(chunk)
        assert model.runs == 1 + (3000 - 250) // 110


def test_listen_leaves_the_model_to_the_caller():
    model = ScriptedModel([[0, 1]], ["unknown", "go"])
    detector = listener(model, smoothing=1)
    assert [detector.listen(bytes(250)) for _ in range(4)] == [False, True, False, True]
    assert model.runs == 0
    model.invoke()
    assert [detector.decide(), detector.decide()] == ["go", None]
    detector.reset()
    assert detector.feed(QUARTER_SECOND) == "go"


@pytest.mark.parametrize(("pace", "keeps_up"), [([50], True), ([51], True), ([200, 0, 0, 0], True), ([60], False)])
def test_overruns_are_counted_when_the_clock_outruns_the_sound(monkeypatch, pace, keeps_up):
    clock = iter((2**30 - 999 + np.cumsum(np.resize(pace, 400))).tolist())
    monkeypatch.setattr("time.ticks_ms", lambda: next(clock) % 2**30)
    detector = listener(ScriptedModel([[0, 0]], None))
    for _ in range(400):
        detector.listen(bytes(100))
    assert (detector.overruns == 0) == keeps_up


def test_mistakes_are_named():
    model = ScriptedModel([[0, 0]], ["a", "b"])
    with pytest.raises(ValueError, match="ignore has 'c'"):
        listener(model, ignore=["c"])
    with pytest.raises(ValueError, match="does not fill this model's input"):
        audio.Detector(model, audio.Frontend(Tensor((3, 40)), "log_mel"))
