import io
import itertools
from array import array
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernlet import Tensor, image
from kernlet._tensor.streamed import Streamed
from kernlet_tools import frontends
from PIL import Image

from tests.support.signals import frame, picture, values

FORMATS = ("grey", "rgb565_le", "rgb565_be", "rgb888")


def levels(*shape):
    return Tensor(shape, "uint8", scale=1 / 255)


def pillow(source, box, size, filter, channels):
    left, top, width, height = box
    cropped = source.convert("L" if channels == 1 else "RGB").crop((left, top, left + width, top + height))
    return np.array(cropped.resize(size, Image.Resampling[filter.upper()]), int).reshape(size[1], size[0], channels)


@pytest.mark.parametrize("filter", ["bilinear", "box", "nearest"])
@pytest.mark.parametrize(("fit", "box"), [("crop", (20, 0, 120, 120)), ("stretch", (0, 0, 160, 120))])
def test_a_camera_frame_is_within_two_levels_of_pillow(filter, fit, box):
    data, source = frame(picture(160, 120), "rgb565_be")
    target = Tensor((1, 96, 96, 1), "int8", scale=2 / 255, zero_point=-1)
    assert image.Frontend(target, 160, 120, "rgb565_be", filter=filter, fit=fit).feed(data)
    assert np.abs(values(target)[0] - (pillow(source, box, (96, 96), filter, 1) - 128)).max() <= 2


@settings(max_examples=120, deadline=None, derandomize=True)
@given(st.data(), st.sampled_from(FORMATS), st.sampled_from([1, 3]), st.sampled_from(["bilinear", "box", "nearest"]))
def test_any_geometry_in_any_number_of_rows(data, format, channels, filter):
    width, height, out_width, out_height = (data.draw(st.integers(1, most)) for most in (40, 40, 16, 16))
    left, top = data.draw(st.integers(0, width - 1)), data.draw(st.integers(0, height - 1))
    box = left, top, data.draw(st.integers(1, width - left)), data.draw(st.integers(1, height - top))
    chunk, source = frame(picture(width, height), format)
    target = levels(1, out_height, out_width, channels)
    frontend = image.Frontend(target, width, height, format, crop=box, filter=filter)
    step = len(chunk) // height * data.draw(st.integers(1, height))
    for content in (bytes(len(chunk)), chunk):
        finished = [frontend.feed(memoryview(content)[at : at + step]) for at in range(0, len(chunk), step)]
        assert finished == [False] * (len(finished) - 1) + [True]
    # Where a pixel's centre is exactly on a boundary, the side that Pillow takes depends on float rounding.
    if filter == "bilinear" or box[2] % 2 == out_width % 2 == box[3] % 2 == out_height % 2 == 1:
        error = values(target)[0] - pillow(source, box, (out_width, out_height), filter, channels)
        assert np.abs(error).max() <= (2 if "565" in format else 1)
    if "565" not in format:
        pixels = np.array(source.crop((left, top, left + box[2], top + box[3]))).reshape(box[3], box[2], -1)
        twin = frontends.build({"kind": "image", "filter": filter, "fit": "stretch"}, frontends.Target.of(target))
        assert np.array_equal(twin.resize(pixels), values(target))


@pytest.mark.parametrize(
    ("dtype", "scale", "zero_point"),
    [("float32", 1.0, 0), ("int8", 0.0186, -14), ("uint8", 0.01, 99), ("int16", 1e-4, 0)],
)
@pytest.mark.parametrize("shape", [(1, 16, 16, 3), (1, 3, 16, 16)])
def test_mean_and_std_give_real_values_in_the_inputs_layout(dtype, scale, zero_point, shape):
    pixels = np.random.default_rng(0).permutation(768).astype(np.uint8).reshape(16, 16, 3)
    scaling = {"mean": [123.68, 116.28, 103.53], "std": (58.395, 57.12, 57.375)}
    target = Tensor(shape, dtype, scale=scale, zero_point=zero_point)
    image.Frontend(target, 16, 16, "rgb888", **scaling).feed(pixels)
    expected = (pixels - np.array(scaling["mean"])) / scaling["std"] / scale + zero_point
    if dtype != "float32":
        expected = expected.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    result = values(target)[0] if shape[3] == 3 else values(target)[0].transpose(1, 2, 0)
    assert np.abs(result - expected).max() < (1e-6 if dtype == "float32" else 0.51)
    twin = frontends.build({"kind": "image", **scaling}, frontends.Target.of(target))
    assert np.array_equal(twin.resize(pixels), values(target))


@pytest.mark.parametrize(
    ("shape", "options"), [((1, 2, 8), {}), ((2, 8), {}), ((1, 16), {"size": (8, 2)}), ((1, 1, 2, 8), {})]
)
def test_inputs_without_a_channel_axis(shape, options):
    target = levels(*shape)
    image.Frontend(target, 8, 2, "grey", **options).feed(bytes(range(16)))
    assert bytes(target.data) == bytes(range(16))


def test_an_abandoned_frame_and_a_refused_chunk_leave_no_trace():
    target = levels(1, 2, 2, 3)
    frontend = image.Frontend(target, 2, 2, "rgb565_le")
    assert not frontend.feed(bytes(4))
    with pytest.raises(ValueError, match="8 bytes: expected whole rows of 4 bytes, of which the frame has 1 left"):
        frontend.feed(bytes(8))
    frontend.reset()
    assert frontend.feed(array("H", [0xF800, 0x07E0, 0x001F, 0xFFFF]))
    assert values(target).reshape(4, 3).tolist() == [[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 255]]


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (levels(1, 4, 4, 1), {"format": "rgb565"}, "'rgb565': expected 'grey' or 'rgb565_le'"),
        (levels(1, 4, 4, 1), {"crop": (4, 0, 5, 5)}, "width is 5.* to 4"),
        (levels(1, 4, 4, 1), {"filter": "lanczos"}, "expected 'bilinear'"),
        (levels(1, 4, 4, 3), {"mean": [1, 2]}, "2 values: expected one, or 3"),
        (levels(1, 4, 4, 1), {"std": 0}, "std is 0"),
        (levels(1, 4, 4, 1), {"size": (5, 5)}, "size"),
        (levels(1, 4, 4, 2), {}, "1 or 3 channels"),
        (levels(1, 20), {}, "set size"),
        (Tensor((1, 4, 4, 1)), {}, "set mean and std"),
        (Tensor((1, 4, 4, 3), "int8", scale=0.0186, zero_point=-14), {}, "set mean and std"),
    ],
)
def test_mistakes_are_named(target, options, message):
    with pytest.raises(ValueError, match=message):
        image.Frontend(target, 8, 8, **{"format": "grey"} | options)


class Camera(io.BytesIO):
    """Gives short reads, and now and then nothing yet."""

    def __init__(self, content, counts=(10**6,)):
        super().__init__(content)
        self._counts = itertools.cycle(counts)

    def readinto(self, buffer):
        count = next(self._counts)
        return count and super().readinto(memoryview(buffer)[:count])


def read_all(frontend, size, piece):
    taken = b""
    while len(taken) < size:
        buffer = bytearray(min(piece, size - len(taken)))
        count = frontend.readinto(buffer)
        if count == 0:
            break
        taken += buffer[: count or 0]
    return taken


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((1, 5, 4, 3), "int8", {}),
        ((1, 23, 6, 1), "float32", {"fit": "stretch"}),
        ((1, 1, 3, 7), "int16", {"filter": "nearest", "crop": (2, 1, 9, 5)}),
    ],
)
def test_as_a_source_it_gives_what_it_would_have_written(shape, dtype, options):
    frames = [np.random.default_rng(seed).bytes(13 * 10 * 2) for seed in (0, 1)]
    target = Tensor(shape, dtype)
    whole = image.Frontend(target, 13, 10, "rgb565_be", std=2, **options)
    streamed = Streamed(shape, dtype, "ND", 1.0, 0, None)
    for counts, piece in ((10**6,), 10**6), ((7, None, 1, 40), 5):
        camera = Camera(b"".join(frames), counts)
        frontend = image.Frontend(streamed, 13, 10, "rgb565_be", source=camera, std=2, **options)
        for index, pixels in enumerate(frames, 1):
            whole.feed(pixels)
            assert read_all(frontend, len(target.data), piece) == target.data
            assert camera.tell() == index * len(pixels)


def test_a_source_that_ends_or_fails_leaves_it_ready_for_a_new_frame():
    pixels = bytes(range(36))
    camera = Camera(pixels)
    frontend = image.Frontend(Tensor((6, 6), "uint8"), 6, 6, "grey", source=camera)
    camera.seek(20)
    assert read_all(frontend, 36, 4) == pixels[20:32]
    camera.seek(0)
    assert read_all(frontend, 9, 4) == pixels[:9]
    with mock.patch.object(camera, "readinto", side_effect=OSError), pytest.raises(OSError):
        read_all(frontend, 27, 4)
    camera.seek(0)
    assert read_all(frontend, 36, 4) == pixels


def test_mistakes_with_sources_are_named():
    streamed = Streamed((1, 3, 4, 4), "uint8", "NCHW", 1.0, 0, None)
    reading = image.Frontend(Tensor((4, 4), "uint8"), 4, 4, "grey", source=Camera(b""))
    for call, error, message in [
        (lambda: image.Frontend(streamed, 4, 4, "grey"), ValueError, "streamed.*source"),
        (streamed.tolist, ValueError, "streamed.*source"),
        (lambda: image.Frontend(streamed, 4, 4, "grey", source=Camera(b"")), ValueError, "channels must come last"),
        (lambda: image.Frontend(Tensor((4, 4), "uint8"), 4, 4, "grey", source=b"1234"), TypeError, "readinto"),
        (lambda: image.Frontend(Tensor((4, 4), "uint8"), 4, 4, "grey").readinto(bytearray(4)), ValueError, "source="),
        (lambda: reading.feed(bytes(16)), ValueError, r"model.invoke\(\)"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert "streamed, shape=(1, 3, 4, 4)" in repr(streamed)


def test_a_target_cannot_be_changed_behind_the_front_ends_back():
    target = Tensor((4, 4), "uint8")
    image.Frontend(target, 4, 4, "grey")
    for name, value in ("data", bytearray(16)), ("dtype", "int8"), ("scale", 2.0), ("zero_point", 1):
        with pytest.raises(AttributeError, match=f"front end uses this Tensor, so its {name} is fixed"):
            setattr(target, name, value)
