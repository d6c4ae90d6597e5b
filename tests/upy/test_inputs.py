"""What predict() and classify() make of their arguments, at sizes that go in pieces."""

import kernlet
import kernlet._inputs as _inputs
import numpy as np
import pytest
from kernlet import Tensor, audio, image, learn, motion, tensor

from tests.support.boards import run_on
from tests.upy.test_model import SCALE, ZERO_POINT, rectifier


@pytest.mark.parametrize("dtype", ["int8", "int16", "float16", "float32"])
def test_large_values_arrive_whole_or_not_at_all(dtype):
    quantisation = (0.25, 3) if dtype[0] == "i" else (1.0, 0)
    reals = np.random.default_rng(0).integers(-99, 99, (1, 7, 43, 3)) / 4
    expected = (reals / quantisation[0] + quantisation[1]).tolist()
    quantised = tensor(reals[0]).quantize(0.125, -5, "int16")
    for value in reals, reals[0].tolist(), reals.ravel().tolist(), tensor(reals), tensor(reals, "float16"), [quantised]:
        target = Tensor(reals.shape, dtype, None, "ND", *quantisation)
        _inputs.write([target], [value])
        assert target.tolist() == expected
    ragged = np.zeros_like(reals).tolist()
    ragged[0][-1][-1].pop()
    for wrong in [ragged] + [[0] * (reals.size - 1) + [np.nan]] * (dtype[0] == "i"):
        with pytest.raises(ValueError, match="differ|NaN"):
            _inputs.write([target], [wrong])
        assert target.tolist() == expected


def test_indices_are_taken_exactly():
    target = Tensor((1, 2), "int32")
    for value in [2**24 + 1, -3], np.array([[2**24 + 1, -3]]), tensor([2**24 + 1, -3], "int32"):
        target[:] = 0
        _inputs.write([target], [value])
        assert target.tolist() == [[2**24 + 1, -3]]
    with pytest.raises(ValueError, match="1.5"):
        _inputs.write([target], [[1.5, 2]])


def test_front_ends_say_that_a_model_is_closed(tmp_path):
    model = kernlet.load(rectifier(tmp_path, (1, 40)))
    frontend = audio.Frontend(model, "log_mel")
    model.close()
    for use in (
        lambda: audio.Frontend(model, "log_mel"),
        lambda: audio.features(bytes(960), "log_mel", model),
        lambda: audio.Detector(model, frontend),
        lambda: image.Frontend(model, 4, 4, "grey"),
        lambda: motion.Frontend(model),
        lambda: learn.Classifier(model),
    ):
        with pytest.raises(ValueError, match="the model is closed"):
            use()


def test_a_models_tensors_keep_their_data(tmp_path):
    with kernlet.load(rectifier(tmp_path)) as model:
        for edge in model.inputs + model.outputs:
            with pytest.raises(AttributeError, match=r"\.data\[:\] = "):
                edge.data = bytearray(3)
        assert model.classify([0, 2, 1]) == (1, pytest.approx(2))


def test_the_advice_for_bytes_says_what_the_input_holds(tmp_path):
    advice = rf"image\.Frontend.*signed, quantised int8 values, round\(real / {SCALE}\) - {-ZERO_POINT}"
    with kernlet.load(rectifier(tmp_path)) as model:
        for pixels in b"abc", np.uint8([1, 2, 3]):
            with pytest.raises(TypeError, match=advice):
                model.classify(pixels)


def test_a_board_takes_an_image_as_a_list_in_less_than_its_floats_would(tmp_path):
    script = """
        import gc, kernlet
        model = kernlet.load("model.klm")
        flat = [1.5] * 9216
        nested, ballast = [[[0.5]] * 96] * 96, []
        write = kernlet._use("_inputs").write
        write([kernlet.Tensor(1, "int8")], [[0.0]])  # which loads the code
        gc.collect()
        room = bytearray(12000)
        for _ in range(gc.mem_free() // 1008):
            try:
                ballast = [ballast, bytearray(1000)]
            except MemoryError:
                break
        del room
        for value in nested, flat:
            write(model.inputs, [value])
            print(set(model.inputs[0].data))
    """
    assert run_on("rpi_pico2", script, {"model.klm": rectifier(tmp_path, (1, 96, 96, 1))}).split() == ["{2}", "{12}"]
