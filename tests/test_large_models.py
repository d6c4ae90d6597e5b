"""Models whose tensors are too large for a board layer by layer run there, exactly, with a plan by rows."""

import functools
import zlib

import numpy as np
import pytest
from kernlet_sim.oracle import Oracle
from kernlet_tools import planning
from kernlet_tools.convert import convert
from kernlet_tools.device.verify import random_inputs

from tests.support.boards import planned, session
from tests.support.image_graphs import mobilenet_v2

SCRIPT = """
import gc, micropython
from binascii import crc32

def run(streamed=False, before=int, after=int, **options):
    before()
    gc.collect()
    free = gc.mem_free()
    import kernlet
    with kernlet.load("model.klm", **options) as model, open("input", "rb") as source:
        gc.collect()
        heap = free - gc.mem_free()
        after()
        if not streamed:
            source.readinto(model.inputs[0].data)
        micropython.heap_lock()
        model.invoke(source if streamed else None)
        micropython.heap_unlock()
        return crc32(model.outputs[0].data), heap
"""


@functools.cache
def converted(folder, **options):
    return convert(folder / "model.tflite", **options).program


def run_on(board, program, x, expected, calls):
    """Each call after a reset. Gives the heap that the last one took."""
    with session(board, planned("model.klm", program.to_bytes(), board, "default") | {"input": x.tobytes()}) as running:
        for call in calls:
            running.reset()
            running.run(SCRIPT)
            checksum, heap = running.evaluate(call, 300)
            assert checksum == zlib.crc32(expected.tobytes()), call
    return heap


def first_case(folder):
    cases = np.load(folder / "cases.npz")
    return cases["inputs"][0], cases["outputs"][0]


@pytest.mark.parametrize("board", [pytest.param("rpi_pico", marks=pytest.mark.slow), "esp32"])
@pytest.mark.parametrize("name", ["cnn_96_rgb", "fomo_160_grey", "unet_96_one_skip"])
def test_large_models_run_after_convert_for_the_board(corpus, name, board):
    folder = corpus / "hard/large" / name
    run_on(board, converted(folder, board=board), *first_case(folder), ["run()", "run(resident=False)"])


@pytest.mark.slow
def test_mobilenet_v2_at_224_pixels_runs_on_the_pico(tmp_path):
    (tmp_path / "model.tflite").write_bytes(mobilenet_v2(224))
    program = converted(tmp_path, stream_input=True)
    whole, ((x, other),) = planning.layer_by_layer(program), random_inputs(program, 2)
    ((expected, unlike),) = Oracle(whole).invoke(np.stack([x, other]))
    assert len(np.unique(expected)) > 5 and (expected != unlike).any() and whole.arena > 900_000
    assert run_on("rpi_pico", program, x, expected, ["run(True, resident=False)"]) < x.nbytes


@pytest.mark.parametrize("board", ["esp32", "esp32_c3"])
@pytest.mark.parametrize("name", ["person_detect", "resnet8"])
def test_the_default_plan_leaves_room_for_wifi_before_or_after_the_load(corpus, name, board):
    folder, wifi = corpus / "public" / name, "lambda: __import__('network').WLAN().active(True)"
    run_on(board, converted(folder), *first_case(folder), [f"run(before={wifi})", f"run(after={wifi})"])
