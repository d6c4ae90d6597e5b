"""The Model's interface, on CPython and on a board."""

import io
from array import array

import kernlet
import numpy as np
import pytest
from kernlet import Tensor, tensor

from tests.support.boards import run_on
from tests.support.graphs import converted
from tests.support.tflite_writer import Model

SCALE, ZERO_POINT = 0.1, -3


def saved(folder, model, *outputs, **options):
    (folder / "model.klm").write_bytes(converted(model.to_bytes(*outputs), folder, **options).to_bytes())
    return folder / "model.klm"


def rectifier(folder, shape=(1, 3), **options):
    """An int8 model whose output is its input, or 0 if that is negative."""
    model = Model()
    return saved(folder, model, model.op("RELU", [model.input(shape, "int8", SCALE, ZERO_POINT, name="x")]), **options)


@pytest.fixture
def model(tmp_path):
    with kernlet.load(rectifier(tmp_path, labels=["a", "b", "ç"])) as loaded:
        yield loaded


@pytest.mark.parametrize(
    "x",
    [
        [[0.5, -1, 2]],
        [0.5, -1, 2],
        (0.5, -1, 2),
        array("f", [0.5, -1, 2]),
        array("d", [0.5, -1, 2]),
        np.array([[0.5, -1, 2]]),
        np.array([0.5, 9, -1, 9, 2], np.float32)[::2],
        tensor([0.5, -1, 2]),
        tensor([[0.5, -1, 2]], "float16"),
        Tensor((3,), "int8", [2, -13, 17], scale=SCALE, zero_point=ZERO_POINT),
    ],
)
def test_every_form_of_input(model, x):
    result = model.predict(x)
    assert (result.dtype, result.shape) == ("float32", (1, 3))
    assert result.tolist()[0] == pytest.approx([0.5, 0, 2])
    assert model.classify(x) == ("ç", pytest.approx(2))
    assert model.inputs[0].tolist() == [[2, -13, 17]]


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (b"abc", TypeError, r"\.data"),
        (memoryview(b"abc"), TypeError, r"\.data"),
        (array("b", [1, 2, 3]), TypeError, r"\.data"),
        (np.array([1, 2, 3], np.int8), TypeError, r"int8.*\.data"),
        (None, TypeError, "NoneType"),
        ([1, 2], ValueError, r"\(2,\).*\(1, 3\)"),
        ([[1], [2], [3]], ValueError, r"\(3, 1\).*\(1, 3\)"),
        ([1, float("nan"), 3], ValueError, "NaN"),
        (Tensor((3,), "int8", scale=0.2, zero_point=ZERO_POINT), ValueError, r"0\.2.*0\.1"),
        (Tensor((3,), "int8", scale=SCALE), ValueError, "zero point 0.*zero point -3"),
        (Tensor((3,), "uint8", scale=SCALE), ValueError, "uint8.*int8"),
    ],
)
def test_a_wrong_input_is_named_and_changes_nothing(model, x, error, message):
    model.inputs[0].data[:] = b"\1\2\3"
    with pytest.raises(error, match=message):
        model.predict(x)
    assert model.inputs[0].data == b"\1\2\3"


def test_without_an_argument_it_runs_on_the_input_as_filled(model):
    model.inputs[0].data[:] = bytes([7, 17, 17])
    assert model.classify() == ("b", pytest.approx(2))  # the lower index of a tie
    first = model.predict()
    model.predict([0, 0, 0])
    assert first.tolist()[0] == pytest.approx([1, 2, 2])
    assert (model.inputs[0].name, model.labels) == ("x", ["a", "b", "ç"])
    assert isinstance(model, kernlet.Model)


def test_a_single_sigmoid_is_two_classes(tmp_path):
    source = Model()
    with kernlet.load(saved(tmp_path, source, source.op("LOGISTIC", [source.input((1, 1))]))) as model:
        assert model.classify([np.log(3)]) == (1, pytest.approx(0.75))
        assert model.classify(-np.log(3)) == (0, pytest.approx(0.75))
        assert model.classify([0]) == (0, 0.5)


@pytest.mark.parametrize(("shape", "x", "message"), [((1, 2, 2), [1] * 4, "one row"), ((1, 1), [5], "no probability")])
def test_classify_refuses_what_is_no_classifier(tmp_path, shape, x, message):
    with kernlet.load(rectifier(tmp_path, shape)) as model, pytest.raises(ValueError, match=message):
        model.classify(x)


@pytest.mark.parametrize("name", ["inputs", "outputs"])
def test_the_tensors_cannot_be_replaced(digits, name):
    with kernlet.load(digits) as model, pytest.raises(AttributeError, match=r"data\[:\]"):
        setattr(model, name, ())


def test_several_inputs_and_outputs(tmp_path):
    source = Model()
    a, b = source.input((1, 2)), source.input((1, 2))
    outputs = source.op("SUB", [a, b], name="difference"), source.op("MUL", [a, b], name="product")
    with kernlet.load(saved(tmp_path, source, *outputs)) as model:
        for results in model.predict([5, 7], [1, 2]), model.predict([[5, 7], [1, 2]]):
            assert [(result.name, result.tolist()) for result in results] == [
                ("difference", [[4, 5]]),
                ("product", [[5, 14]]),
            ]
        assert model.predict(*reversed(model.inputs))[0].tolist() == [[-4, -5]]
        with pytest.raises(TypeError, match="2 inputs, not 3"):
            model.predict([1, 2], [1, 2], [1, 2])


def test_steps_give_what_invoke_gives_even_after_one_was_abandoned(digits):
    with kernlet.load(digits, resident=False) as model:
        expected = model.predict([0, 0, 0, 12, 16, 4, 0, 0] * 8).tolist()
        model.outputs[0].data[:] = bytes(10)
        abandoned = model.steps()
        next(abandoned), next(abandoned)
        assert sum(1 for _ in model.steps()) > 2
        assert model.outputs[0].dequantize().tolist() == expected
        with pytest.raises(RuntimeError, match="middle of these steps"):
            next(abandoned)


def test_a_closed_model_says_so(model):
    model.close()
    model.close()
    for use in model.invoke, model.predict, model.classify, model.reset, lambda: next(model.steps()):
        with pytest.raises(ValueError, match="closed"):
            use()


def test_a_board_takes_the_same_inputs(tmp_path):
    script = """
        import kernlet
        from array import array
        model = kernlet.load("model.klm")
        raw = kernlet.Tensor((3,), "int8", [2, -13, 17], scale=0.1, zero_point=-3)
        forms = [0.5, -1, 2], array("f", [0.5, -1, 2]), array("d", [0.5, -1, 2]), kernlet.tensor([[0.5, -1, 2]]), raw
        print({model.classify(x)[0] + str(model.inputs[0].tolist()) for x in forms})
        for x in b"abc", array("b", [1, 2, 3]), [1, 2], [1, float("nan"), 3]:
            try:
                model.predict(x)
            except (TypeError, ValueError) as error:
                print(type(error).__name__)
    """
    printed = run_on("esp32_c3", script, {"model.klm": rectifier(tmp_path, labels=["a", "b", "é🙂"])})
    assert printed.splitlines()[1:] == ["TypeError", "TypeError", "ValueError", "ValueError"]
    assert eval(printed.splitlines()[0]) == {"é🙂[[2, -13, 17]]"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["kws", "resnet8", "person_detect", "vww", "mnist_cnn", "micro_speech"])
def test_slices_take_at_most_20_ms_and_5_percent_more_on_the_pico(corpus, name):
    from kernlet_tools.convert import convert

    script = """
        import kernlet
        from time import ticks_us
        model = kernlet.load("model.klm")
        open("input", "rb").readinto(model.inputs[0].data)
        start = ticks_us()
        model.invoke()
        whole, answer, longest = ticks_us() - start, bytes(model.outputs[0].data), 0
        start = last = ticks_us()
        for _ in model.steps():
            now = ticks_us()
            longest, last = max(longest, now - last), now
        print(longest, (last - start) / whole, bytes(model.outputs[0].data) == answer)
    """
    folder = corpus / "public" / name
    noise = np.load(folder / "cases.npz")["inputs"][9].tobytes()  # it has the fewest zeros to skip
    files = {"model.klm": convert(folder / "model.tflite").program.to_bytes(), "input": noise}
    longest, ratio, same = run_on("rpi_pico", script, files).split()
    assert int(longest) <= 20_000 and float(ratio) <= 1.05 and same == "True"


def test_inputs_and_outputs_cannot_be_rebound_and_only_a_streamed_model_takes_a_source(model):
    for side in "inputs", "outputs":
        with pytest.raises(AttributeError):
            setattr(model, side, (tensor([1, 2, 3]),))
    with pytest.raises(TypeError, match="--stream-input"):
        model.invoke(io.BytesIO(bytes(3)))
    model.close()
    with pytest.raises(ValueError, match="closed"):
        model.inputs[0]
