"""The estimate of a stored front end's heap, against the Pico's own count."""

import pytest
from kernlet_sim import boards
from kernlet_tools.device import frontend_ram

from tests.support.boards import run_on
from tests.support.graphs import converted
from tests.support.tflite_writer import Model

SCRIPT = """
import gc, kernlet
model = kernlet.load("model.klm")
gc.collect()
before = gc.mem_alloc()
from kernlet import {module}
frontend = {module}.Frontend(model{arguments})
gc.collect()
print(gc.mem_alloc() - before)
"""


@pytest.mark.parametrize("kernels", ["default", "viper"])
@pytest.mark.parametrize(
    ("frontend", "shape"),
    [
        ("micro_speech", (1, 49, 40)),
        ("mlperf_kws", (1, 49, 10)),
        ("image,std=255", (1, 96, 96, 3)),
        ("motion", (1, 64, 3)),
        ("motion,window=4000,features=rms:bands", (1, 27)),
    ],
)
def test_the_estimate_is_within_a_tenth(frontend, shape, kernels, tmp_path):
    source = Model()
    content = source.to_bytes(source.op("RELU", [source.input(shape, "int8", 0.1, -3)]))
    program = converted(content, tmp_path, frontend=frontend)
    module = program.frontend["kind"] if program.frontend["kind"] in ("image", "motion") else "audio"
    script = SCRIPT.format(module=module, arguments=', 320, 240, "rgb565_be"' * (module == "image"))
    measured = int(run_on("rpi_pico", script, {"model.klm": program.to_bytes()}, kernels))
    estimated = frontend_ram.heap_bytes(program, boards.known()["rpi_pico"], kernels)
    assert estimated == pytest.approx(measured, rel=0.1)
