"""Sound, pictures and motion from files, and the settings that a model stores for them."""

import json
import sys

import numpy as np
import pytest
import soundfile
from kernlet import Tensor, audio, image, motion
from kernlet_tools import frontends, samples
from kernlet_tools.errors import KernletError
from PIL import Image

from tests.support.signals import picture, shaking, sound, values

SPECTROGRAM = Tensor((1, 10, 40))
COLOUR = Tensor((1, 8, 8, 3), "int8", scale=1 / 255, zero_point=-128)


def listen(path, frontend="log_mel"):
    return samples.read(path, [SPECTROGRAM], frontend=frontend)


@pytest.mark.parametrize(
    ("subtype", "channels", "format"),
    [("PCM_16", 1, "WAV"), ("PCM_16", 2, "WAV"), ("PCM_24", 1, "WAV"), ("PCM_32", 2, "WAVEX"), ("FLOAT", 1, "WAV")],
)
def test_every_kind_of_wav_gives_the_boards_input(tmp_path, subtype, channels, format):
    pcm = sound(3360)
    tracks = np.stack([pcm + 500, pcm - 500] if channels == 2 else [pcm], 1)
    soundfile.write(tmp_path / "a.wav", tracks / 32768, 16000, subtype, format=format)
    assert np.array_equal(listen(tmp_path / "a.wav").batches[0][0], values(audio.features(pcm, "log_mel", SPECTROGRAM)))


@pytest.mark.parametrize("rate", [8000, 44100, 48000])
def test_another_rate_is_resampled_without_aliasing(tmp_path, rate):
    time = np.arange(rate // 4) / rate
    inaudible = 0.4 * np.sin(2 * np.pi * 13000 * time) if rate > 26000 else 0
    soundfile.write(tmp_path / "a.wav", 0.25 * np.sin(2 * np.pi * 1000 * time) + inaudible, rate, "PCM_24")
    expected = 8192 * np.sin(2 * np.pi * 1000 * np.arange(4000) / 16000)
    assert np.abs(frontends.read_pcm(tmp_path / "a.wav") - expected)[300:-300].max() < 3


@pytest.mark.parametrize("preset", ["micro_speech", "mlperf_kws,coefficients=40"])
def test_a_long_recording_gives_what_a_listening_board_would(tmp_path, preset):
    pcm = sound(8400)
    soundfile.write(tmp_path / "a.wav", pcm, 16000)
    found = listen(tmp_path / "a.wav", preset)
    assert [name.rpartition("@")[2] for name in found.names] == ["0.00s", "0.20s", "0.40s"]
    frontend = audio.Frontend(SPECTROGRAM, frontends.parse(preset))
    for window, chunk in zip(found.batches[0], np.split(np.pad(pcm, (0, 1360)), [3360, 6560]), strict=True):
        frontend.feed(chunk)
        frontend.fill()
        assert np.array_equal(window, values(SPECTROGRAM))


def test_wav_mistakes_are_named(tmp_path):
    path = tmp_path / "a.wav"
    for write, frontend, message in (
        (lambda: soundfile.write(path, sound(999), 16000), None, "give --frontend micro_speech"),
        (lambda: None, "micro_speech,frames=9", r"\(1, 10, 40\): expected 9 rows of 40"),
        (lambda: path.write_bytes(path.read_bytes()[:1000]), "log_mel", "cut short"),
        (lambda: soundfile.write(path, sound(999) * 1.0, 16000, "FLOAT"), "log_mel", "full scale in a float WAV"),
        (lambda: soundfile.write(path, np.zeros(0), 16000), "log_mel", "no sound"),
        (lambda: path.write_bytes(b"RIFF and no more"), "log_mel", "not a WAV file"),
    ):
        write()
        with pytest.raises(KernletError, match=f"a.wav: .*{message}"):
            listen(path, frontend)


def test_soxr_is_missed_only_for_resampling(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "soxr", None)
    soundfile.write(tmp_path / "a.wav", sound(999), 16000)
    assert np.array_equal(frontends.read_pcm(tmp_path / "a.wav"), sound(999))
    with pytest.raises(KernletError, match="resampling it to 8000 Hz needs the package soxr"):
        frontends.read_pcm(tmp_path / "a.wav", 8000)


def seen_by_a_board(pixels):
    image.Frontend(COLOUR, pixels.shape[1], pixels.shape[0], "rgb888").feed(pixels.tobytes())
    return values(COLOUR)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("RGB", "png"), ("RGBA", "png"), ("P", "png"), ("L", "png"), ("LA", "png"), ("1", "png"), ("CMYK", "jpg")],
)
def test_every_kind_of_picture_gives_the_boards_input(tmp_path, mode, suffix):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(picture(30, 20)).convert(mode).save(path)
    with Image.open(path) as saved:
        expected = seen_by_a_board(np.array(saved.convert("RGB")))
    assert np.array_equal(samples.read(path, [COLOUR]).batches[0][0], expected)


def test_sixteen_bit_and_turned_pictures(tmp_path):
    pixels = picture(30, 20)[..., :1].repeat(3, 2)
    Image.fromarray(pixels[..., 0].astype(np.uint16) * 257).save(tmp_path / "deep.png")
    exif = Image.Exif()
    exif[0x0112] = 6  # Shown after a quarter turn clockwise
    Image.fromarray(np.rot90(pixels)).save(tmp_path / "turned.png", exif=exif)
    np.save(tmp_path / "pixels.npy", pixels)
    batch = samples.read(tmp_path, [COLOUR], frontend="image").batches[0]
    assert np.array_equal(batch, [seen_by_a_board(pixels)] * 3)


def read_pictures(folder, array, shape):
    np.save(folder / "a.npy", array)
    return samples.read(folder / "a.npy", [Tensor(shape)], frontend="image,std=255")


@pytest.mark.parametrize("shape", [(1, 3, 8, 8), (1, 8, 8, 3), (1, 1, 8, 8)])
def test_pictures_may_have_their_channels_first(tmp_path, shape):
    pixels = picture(12, 10)
    expected = read_pictures(tmp_path, pixels, shape).batches[0]
    planes = pixels.transpose(2, 0, 1)
    batch = read_pictures(tmp_path, np.stack([planes, planes]), shape)
    assert np.array_equal(batch.batches[0], [expected[0]] * 2) and not batch.notes
    lone = read_pictures(tmp_path, planes, shape)
    if shape == (1, 1, 8, 8):
        assert len(lone) == 3 and "was read as three grey pictures" in lone.notes[0]
    else:
        assert np.array_equal(lone.batches[0], expected)
        assert bool(lone.notes) == (shape == (1, 8, 8, 3))


def test_other_doubtful_arrays_of_pixels_do_not_pass_in_silence(tmp_path):
    with pytest.raises(KernletError, match=r"\(8, 8, 4\): expected .* no alpha channel"):
        read_pictures(tmp_path, np.zeros((8, 8, 4), np.uint8), (1, 8, 8, 3))
    assert "flat pictures" in read_pictures(tmp_path, np.zeros((5, 64), np.uint8), (1, 8, 8, 1)).notes[0]
    grey = read_pictures(tmp_path, np.zeros((5, 8, 8), np.uint8), (1, 8, 8, 1))
    assert (len(grey), grey.notes) == (5, [])


def test_picture_mistakes_are_named(tmp_path):
    path = tmp_path / "a.png"
    for write, tensor, message in (
        (lambda: Image.new("RGBA", (9, 9), (1, 2, 3, 200)).save(path), COLOUR, "transparent pixels"),
        (lambda: Image.new("P", (9, 9)).save(path, transparency=0), COLOUR, "transparent pixels"),
        (lambda: Image.fromarray(picture(30, 20)).save(path), Tensor((1, 8, 8, 3)), "set mean and std"),
        (lambda: path.write_bytes(path.read_bytes()[:200]), COLOUR, "truncated"),
        (lambda: path.write_bytes(b"text"), COLOUR, "not a picture"),
    ):
        write()
        with pytest.raises(KernletError, match=f"a.png.*{message}"):
            samples.read(path, [tensor])


def test_a_recording_is_cut_into_windows_within_each_label(tmp_path):
    readings = shaking(45)
    lines = [f"{index / 100},{x},{y},{z},{'walk' if index < 25 else 'run'}" for index, (x, y, z) in enumerate(readings)]
    lines[5] = lines[5].upper()
    (tmp_path / "a.csv").write_text("\n".join(["time,x,y,z,label", *lines]))
    np.save(tmp_path / "b.npy", readings[:20])
    target = Tensor((1, 6))
    found = samples.read(tmp_path, [target], frontend="motion,window=16,hop=8,features=rms:peak,std=4096")
    assert [name.rpartition("a.csv")[2] for name in found.names[:3]] == [":2", ":10", ":27"]
    assert found.labels == ["walk", "walk", "run", None]
    for start, result in zip((0, 8, 25, 0), found.batches[0], strict=True):
        frontend = motion.Frontend(target, window=16, features=("rms", "peak"), std=4096)
        frontend.feed(readings[start : start + 16])
        assert np.array_equal(result, values(frontend.fill()))


def test_a_recording_must_hold_the_sensors_counts(tmp_path):
    (tmp_path / "a.csv").write_text("0.01,0,0.98\n" * 4)
    with pytest.raises(KernletError, match="holds 0.01, but the motion front end takes the sensor's own int16"):
        samples.read(tmp_path / "a.csv", [Tensor((1, 4, 3))], frontend="motion")


@pytest.mark.parametrize("dtype", ["int64", "int32"])
def test_whole_numbers_never_slip_past_a_front_end(tmp_path, dtype):
    np.save(tmp_path / "a.npy", shaking(4).astype(dtype))
    with pytest.raises(KernletError, match=f"is {dtype}: save the sensor's values as int16"):
        samples.read(tmp_path / "a.npy", [Tensor((1, 4, 3))], frontend="motion,std=4096")


def test_stored_settings_are_complete_and_survive_json():
    stored = frontends.check("mlperf_kws, std = 1.23456789", [Tensor((1, 49, 10, 1))])
    assert stored == {
        **dict(kind="mlperf_kws", rate=16000, window=480, hop=320, fft=512, bands=40, low=20, high=4000, power=1),
        **dict(floor=1e-6, normalize=True, coefficients=10, mean=0, std=1.2346, frames=49, transposed=False),
    }
    for text, tensor in (
        ("micro_speech", Tensor((1, 1960))),
        ("image,mean=1:2:3.5,std=255,fit=stretch", COLOUR),
        ("motion,window=32,features=bands,bands=0:10:50,rate=100,center=true", Tensor((1, 6))),
    ):
        stored = frontends.check(text, [tensor])
        assert frontends.check(json.loads(json.dumps(stored)), [tensor]) == stored


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("speech", "'speech': expected micro_speech, mlperf_kws"),
        ("image,mean=1,2,3", "expected name=value, got '2'. Write a list as 1:2:3"),
        ("image,gain=2", "no setting 'gain'"),
        ("image,std=high", "std is 'high'"),
        ("image,std=nan", "std is nan"),
        ("log_mel", r"shape is \(1, 8, 8, 3\)"),
    ],
)
def test_wrong_settings_are_named(text, message):
    with pytest.raises(KernletError, match=message):
        frontends.check(text, [COLOUR])
