"""The front ends give the host's values on every board, allocate nothing for a frame, and keep to their budgets."""

import binascii
import contextlib
import io
import json

import numpy as np
import pytest
from kernlet import audio, f32, image
from kernlet_sim.oracle import Oracle
from kernlet_tools.convert import convert
from kernlet_tools.frontends.target import Target

from tests.support.boards import BOARDS, KERNELS, run_on
from tests.support.signals import CLIPS, WORDS, clip, frame, picture, public_model, shaking, sound
from tests.support.sources import sources_on_board

SCRIPT = """
import binascii, gc, micropython
from array import array
from kernlet import Tensor, audio, image, motion

def locked(*calls):
    gc.collect()
    micropython.heap_lock()
    try:
        for call in calls:
            call()
    finally:
        micropython.heap_unlock()

def show(tensor):
    print(binascii.crc32(tensor.data))

pcm = array("h", bytearray(open(folder + "sound", "rb").read()))
for preset, target, options in (
    ("micro_speech", Tensor((5, 40), "int8", scale=0.1017, zero_point=-128), {}),
    ("micro_speech", Tensor((40, 2)), dict(bits=32, gain=3.3, remove_dc=True)),
    ("mlperf_kws", Tensor((5, 10), "int8", scale=0.5847029, zero_point=83), {}),
    ("log_mel", Tensor((4, 23)), dict(window=400, bands=23, power=2, floor=3e-9, mean=-6.1234, std=0.23026)),
    ("mfcc", Tensor((5, 13), "int16", scale=0.003), dict(rate=11025, window=256, low=133, floor=1e-12)),
):
    frontend = audio.Frontend(target, preset, **options)
    chunk = bytes(pcm) if "bits" in options else pcm
    frontend.feed(chunk, 0)
    locked(lambda: frontend.feed(chunk), frontend.fill, lambda: frontend.rms + frontend.peak)
    show(target)
    print(frontend.rms, frontend.peak)
show(audio.features(memoryview(pcm)[3:900], "log_mel"))

fft = audio.FFT(256, "hann")
chunk = memoryview(pcm)[700:956]
show(fft.transform(chunk))
locked(lambda: fft.transform(chunk), lambda: fft.magnitudes(chunk))
show(fft.magnitudes(chunk))

pixels = open(folder + "picture", "rb").read()
for format, size, target, options in (
    ("rgb565_be", 2, Tensor((1, 9, 9, 1), "int8", scale=2 / 255, zero_point=-1), {}),
    ("rgb565_le", 2, Tensor((1, 3, 25, 7)), dict(mean=(123.68, 116.28, 103.53), std=57.375, fit="stretch")),
    ("rgb888", 3, Tensor((1, 5, 8, 3), "int16", scale=1e-4), dict(std=255, filter="box", crop=(3, 2, 19, 15))),
    ("grey", 1, Tensor((1, 6, 6, 3), "uint8"), dict(filter="nearest")),
):
    frontend = image.Frontend(target, 23, 18, format, **options)
    rows = memoryview(pixels)[1 : 1 + 23 * 9 * size]
    more = memoryview(pixels)[300 : 300 + 23 * 9 * size]
    locked(lambda: frontend.feed(rows), lambda: frontend.feed(more))
    show(target)

class Camera:
    "Gives the picture's bytes in short reads, and allocates nothing."
    def __init__(self):
        self.at = 0
    def readinto(self, buffer):
        count = min(len(buffer), 31)
        for index in range(count):
            buffer[index] = pixels[self.at + index]
        self.at += count
        return count

frontend = image.Frontend(Tensor((1, 5, 4, 3), "uint8"), 23, 18, "rgb888", source=Camera())
row = bytearray(12)
for _ in range(5):
    locked(lambda: frontend.readinto(row))
    print(binascii.crc32(row))

readings = open(folder + "readings", "rb").read()
features = ("mean", "rms", "peak", "kurtosis", "bands")
for target, options in (
    (None, dict(window=50, features=features, bands=(0.5, 7.3, 26), rate=52, std=8197.6)),
    (Tensor((1, 3, 20), "int8", scale=0.013, zero_point=-3), dict(mean=(0.1, -2, 16384), std=(9000, 30.5, 40))),
    (None, dict(window=9, center=True, byteorder="big")),
):
    frontend = motion.Frontend(target, **options)
    locked(lambda: frontend.feed(readings), frontend.fill)
    show(frontend.tensor)

frontend = motion.Frontend(axes=1, window=1)
for chunk in (array("h", [1, 2]), memoryview(b"1234"), array("H", [1]), array("f", [1]), array("i", [1]), [1], "12"):
    try:
        print(frontend.feed(chunk))
    except TypeError as error:
        print(error)
"""
FILES = {"sound": sound(1800, 32767).tobytes(), "picture": picture(24, 18).tobytes(), "readings": shaking(80).tobytes()}


@pytest.fixture(scope="module")
def on_the_host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sensors")
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(SCRIPT, {"folder": f"{folder}/"})
    return printed.getvalue().split()


@pytest.mark.parametrize(
    ("board", "kernels"),
    [
        pytest.param(board, kernels, marks=[pytest.mark.slow] * ((board, kernels) == ("rpi_pico", "viper")))
        for board in BOARDS
        for kernels in KERNELS
    ],
)
def test_boards_give_the_hosts_values_without_allocating(board, kernels, on_the_host):
    assert run_on(board, 'folder = ""\n' + SCRIPT, FILES, kernels).split() == on_the_host


def test_a_board_that_compiles_the_sources_gives_the_same_values(on_the_host):
    assert (
        run_on("esp32", 'folder = ""\n' + SCRIPT, FILES | sources_on_board(), None, KERNLET_ONE_PIECE_HEAP=1).split()
        == on_the_host
    )


CALLBACKS = """
import micropython
from kernlet import Tensor, audio, motion

def interrupt(turns, call):
    micropython.schedule(lambda turns: interrupt(turns - 1, call) if turns else call(), turns)

def outcomes(frontend, target, old, new, main, callback):
    "Which window the target holds, with the callback at each of many places: 0 for the old, 1 for the new."
    windows, seen = [], set()
    for chunks in (old,), (old, new):
        frontend.reset()
        for chunk in chunks:
            frontend.feed(chunk)
        frontend.fill()
        windows.append(bytes(target.data))
    for turns in range(40):
        frontend.reset()
        frontend.feed(old)
        done = []
        interrupt(turns, lambda: done.append(callback()))
        main()
        during = bytes(target.data)
        while not done:
            pass
        frontend.fill()
        seen.add((windows.index(during), windows.index(bytes(target.data))))
    return sorted(seen)

pcm = open("sound", "rb").read()
target = Tensor((6, 13))
frontend = audio.Frontend(target, "mfcc", window=64, hop=32, normalize=True)
old, new = pcm[:448], pcm[448:640]
print(outcomes(frontend, target, old, new, frontend.fill, lambda: frontend.feed(new)))
print(outcomes(frontend, target, old, new, frontend.fill, lambda: (frontend.feed(new), frontend.fill())))
print(outcomes(frontend, target, old, new, frontend.fill, lambda: frontend.rms))
print(outcomes(frontend, target, old, new, lambda: (frontend.feed(new), frontend.fill()), lambda: frontend.peak))
frontend = motion.Frontend(window=8, hop=2)
print(outcomes(frontend, frontend.tensor, pcm[:48], pcm[48:84], frontend.fill, lambda: frontend.feed(pcm[48:84])))
"""


def test_a_callback_cannot_spoil_a_window():
    either, old, new = [(0, 1), (1, 1)], [(0, 0)], [(1, 1)]
    printed = run_on("esp32_c3", CALLBACKS, FILES).splitlines()
    assert [eval(line) for line in printed] == [either, either, old, new, either]


def test_listing_a_lazy_module_loads_nothing():
    script = """
        import gc, json, sys
        from kernlet import audio, f32, tensor
        loaded, names = set(sys.modules), []
        gc.collect()
        before = gc.mem_alloc()
        counts = len(dir(f32)), len(dir(audio))
        gc.collect()
        taken = gc.mem_alloc() - before
        report = [taken, sorted(set(sys.modules) - loaded), dir(f32), dir(audio)]
        print(json.dumps(report + [f32.relu(tensor([-1, 2])).tolist(), audio.FFT(16).magnitudes(bytes(32)).size]))
    """
    taken, loaded, in_f32, in_audio, *results = json.loads(run_on("rpi_pico", script))
    assert taken < 1024 and loaded == [] and results == [[0, 2], 9]
    assert set(f32.__all__) <= set(in_f32) and set(audio.__all__) <= set(in_audio)


SPEECH = """
import binascii, json, micropython, time, kernlet
from kernlet import audio

model = kernlet.load("speech.klm")
frontend = audio.Frontend(model)
detector = audio.Detector(model, frontend)
chunk = bytearray(640)

def second(name, feed):
    spent = 0
    with open(name, "rb") as file:
        while file.readinto(chunk):
            start = time.ticks_us()
            feed(chunk)
            spent += time.ticks_diff(time.ticks_us(), start)
    return spent

def timed(call):
    start = time.ticks_us()
    call()
    return time.ticks_diff(time.ticks_us(), start)

report = {}
for name in ("yes", "no", "silence", "noise"):
    frontend.reset()
    feed = second(name, frontend.feed)
    fill = timed(frontend.fill)
    report[name] = dict(features=binascii.crc32(model.inputs[0].data), word=model.classify()[0], feed=feed, fill=fill)
report["invoke"] = timed(model.invoke)
second("noise", detector.feed)
report["detector"] = second("yes", detector.feed)

# A locked heap is no place for a timing: MicroPython then keeps its call frames on the stack, which is faster.
def without_allocating():
    micropython.heap_lock()
    for _ in range(13):
        detector.feed(chunk)
    micropython.heap_unlock()

without_allocating()
print(json.dumps(report))
"""


def test_the_pico_hears_the_right_words_in_time(corpus):
    files = {name: clip(corpus, name).tobytes() for name in CLIPS}
    files["speech.klm"] = public_model(corpus, "micro_speech", frontend="micro_speech", labels=list(WORDS))
    report = json.loads(run_on("rpi_pico", SPEECH, files))
    published = np.load(corpus / "public/micro_speech/features.npz")
    for name, word in CLIPS.items():
        assert report[name]["features"] == binascii.crc32(published[name].tobytes())
        assert report[name]["word"] == word
        assert report[name]["feed"] + 4 * report[name]["fill"] < 150_000
    assert report["invoke"] < 14_000
    assert report["detector"] < 230_000


def test_the_pico_makes_mfccs_in_time():
    script = """
        import time
        from kernlet import Tensor, audio
        frontend = audio.Frontend(Tensor((49, 10), "int8", scale=0.58, zero_point=83), "mlperf_kws")
        pcm = open("sound", "rb").read()
        start = time.ticks_us()
        for at in range(0, len(pcm), 640):
            frontend.feed(memoryview(pcm)[at : at + 640])
        fed = time.ticks_us()
        frontend.fill()
        print(time.ticks_diff(fed, start), time.ticks_diff(time.ticks_us(), fed))
    """
    feed, fill = map(int, run_on("rpi_pico", script, {"sound": sound(16160).tobytes()}).split())
    assert feed + 4 * fill < 190_000


def test_the_pico_resizes_a_frame_in_time():
    script = """
        import time
        from kernlet import Tensor, image
        target = Tensor((1, 96, 96, 1), "int8", scale=2 / 255, zero_point=-1)
        pixels = open("frame", "rb").read()
        rows = [memoryview(pixels)[at : at + 8 * 320] for at in range(0, len(pixels), 8 * 320)]
        for fit, chunks in (("crop", [pixels]), ("stretch", [pixels]), ("crop", rows)):
            frontend = image.Frontend(target, 160, 120, "rgb565_be", fit=fit)
            start = time.ticks_us()
            for chunk in chunks:
                frontend.feed(chunk)
            print(time.ticks_diff(time.ticks_us(), start))
    """
    times = list(map(int, run_on("rpi_pico", script, {"frame": frame(picture(160, 120), "rgb565_be")[0]}).split()))
    assert len(times) == 3 and max(times) < 23_000


_STREAMING = """
import io, micropython, kernlet
from kernlet import image

camera = io.BytesIO(open("frames", "rb").read())
model = kernlet.load("streamed.klm")
frontend = image.Frontend(model, 40, 30, "rgb565_be", source=camera, std=1)

def run():
    micropython.heap_lock()
    model.invoke(frontend)
    micropython.heap_unlock()
    print(model.outputs[0].tolist())

run()
run()
try:
    model.invoke(frontend)
except EOFError:
    camera.seek(0)
    next(model.steps(frontend))  # and abandon it
    camera.seek(0)
    run()
model.classify(frontend)
print(model.outputs[0].tolist())
"""


def test_a_model_reads_a_camera_through_the_front_end(corpus):
    path = corpus / "public/resnet8/model.tflite"
    pixels = frame(picture(40, 75), "rgb565_be")[0]  # Two frames and a half
    whole, expected = convert(path).program, []
    target = Target.of(whole.tensors[whole.inputs[0]]).tensor()
    for start in 0, 2400:
        image.Frontend(target, 40, 30, "rgb565_be", std=1).feed(pixels[start : start + 2400])
        expected.append(Oracle(whole).invoke(np.asarray(target)[None])[0][0].tolist())
    files = {"frames": pixels, "streamed.klm": convert(path, stream_input=True).program.to_bytes()}
    printed = run_on("rpi_pico", _STREAMING, files).splitlines()
    assert expected[0] != expected[1] and list(map(json.loads, printed)) == expected * 2
