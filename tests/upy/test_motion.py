import numpy as np
import pytest
from kernlet import Tensor, motion

from tests.support.signals import motion_features, shaking, values

EVERYTHING = ("mean", "rms", "peak", "kurtosis", "bands")


@pytest.mark.parametrize("size", [1, 6, 100, 10_000])
def test_windows_follow_the_hop_whatever_the_chunks(size):
    readings = shaking(125)
    data = readings.tobytes()
    frontend = motion.Frontend(window=32, hop=10)
    count = 0
    for at in range(0, len(data), size):
        count += frontend.feed(data[at : at + size])
        if count and at % 7 == 0:
            assert np.array_equal(values(frontend.fill()), readings[10 * count - 10 :][:32])
    assert count == 10
    assert np.array_equal(values(frontend.fill()), readings[90:122])


def test_big_endian_readings():
    frontend = motion.Frontend(window=30, byteorder="big")
    frontend.feed(shaking(30).astype(">i2").tobytes())
    assert np.array_equal(values(frontend.fill()), shaking(30))


def test_a_hop_may_be_longer_than_the_window():
    frontend = motion.Frontend(window=4, hop=10)
    assert frontend.feed(shaking(23)) == 2
    assert np.array_equal(values(frontend.fill()), shaking(23)[10:14])


@pytest.mark.parametrize("shape", [(1, 20, 3), (1, 3, 20), (1, 60)])
@pytest.mark.parametrize("center", [False, True])
def test_windows_are_normalised_into_the_input(shape, center):
    readings = shaking(20)
    target = Tensor(shape, "int8", scale=0.02, zero_point=5)
    frontend = motion.Frontend(target, mean=(0, -3.5, 16384), std=[4096, 100, 50], center=center)
    frontend.feed(readings)
    assert frontend.fill() is target
    real = (readings - (readings.mean(0) if center else [0, -3.5, 16384])) / [4096, 100, 50]
    expected = (real / 0.02 + 5).clip(-128, 127)
    assert np.abs(values(target).ravel() - (expected.T if shape[1] == 3 else expected).ravel()).max() < 0.51


@pytest.mark.parametrize(
    ("window", "options", "edges"),
    [
        (128, {}, range(1, 66, 8)),
        (100, {"bands": 3, "mean": 100, "std": 16384}, [1, 22, 43, 65]),
        (250, {"bands": (0, 2.5, 12.5, 50), "rate": 100, "std": [1, 0.5, 300]}, [1, 7, 32, 129]),
        (8, {"bands": 2}, [1, 3, 5]),
        (4096, {"bands": 1}, [1, 2049]),
    ],
)
def test_features_are_within_a_percent(window, options, edges):
    frontend = motion.Frontend(window=window, hop=window, features=EVERYTHING, **options)
    random = np.random.default_rng(2)
    extremes = np.stack(
        [random.choice([-32768, 32767], window), np.arange(window) % 2, random.integers(-2, 3, window)], 1
    )
    extremes[window // 2, 2] = 32767
    for readings in (shaking(window), extremes.astype(np.int16)):
        frontend.feed(readings)
        result = values(frontend.fill()).reshape(3, -1)
        expected = motion_features(readings, edges, options.get("mean", 0), np.array(options.get("std", 1)))
        # A band that holds less than a millionth of the energy is only held to a percent of that.
        allowed = 0.01 * np.abs(expected)
        allowed[:, 4:] = np.maximum(allowed[:, 4:], 1e-8 * expected[:, 1:2] ** 2)
        assert (np.abs(result - expected) <= allowed).all()


def test_a_still_sensor_has_only_a_mean_and_features_keep_their_order():
    frontend = motion.Frontend(axes=2, window=16, features=("kurtosis", "bands", "mean", "rms"), bands=2)
    frontend.feed(np.tile(np.int16([-32768, 7]), 16))
    assert frontend.fill().tolist() == [0, 0, 0, -32768, 0, 0, 0, 0, 7, 0]


def test_no_window_is_given_before_one_is_whole():
    frontend = motion.Frontend(window=8)
    frontend.feed(shaking(9))
    frontend.reset()
    assert frontend.feed(shaking(7)) == 0
    with pytest.raises(ValueError, match="no window is complete"):
        frontend.fill()


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (None, {}, "window is None"),
        (Tensor((1, 20, 6)), {}, r"\(1, 20, 6\): expected 40 rows of 3"),
        (Tensor((1, 7)), {"window": 16, "features": ("rms", "peak")}, "2 features for each of 3 axes"),
        (None, {"window": 16, "features": ["skew"]}, "'skew': expected 'mean'"),
        (None, {"window": 16, "features": "bands", "bands": 9}, "9.* 1 to 8"),
        (None, {"window": 16, "features": "bands", "bands": [1, 5]}, "rate is None"),
        (None, {"window": 16, "features": "bands", "bands": [1, 60], "rate": 100}, "half the rate"),
        (None, {"window": 16, "features": "bands", "bands": [1, 2], "rate": 100}, "rising edges"),
    ],
)
def test_mistakes_are_named(target, options, message):
    with pytest.raises(ValueError, match=message):
        motion.Frontend(target, **options)


def test_the_tensor_can_be_exchanged_only_for_its_like():
    frontend = motion.Frontend(window=1)
    frontend.feed(np.int16([1, 2, 3]))
    for other in Tensor((1, 2)), Tensor((1, 3), "int8"), bytearray(12):
        with pytest.raises(ValueError, match=r"\(1, 3\), 'float32'"):
            frontend.tensor = other
    frontend.tensor = other = Tensor((1, 3))
    assert frontend.fill() is other and other.tolist() == [[1, 2, 3]]
