"""kernlet.learn on real data, on an emulated board: the figures in docs/learn.md."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from kernlet_sim.klm.program import Program
from sklearn.datasets import load_digits

from tests.support.boards import run_on
from tests.support.networks import digits

EXAMPLE = Path(__file__).parents[2] / "examples/new_digits"


def teach(folder, seeds, board="rpi_pico2"):
    """Mean percentages, on pixels and then on features: nearest is right, right and known, strangers unknown."""
    prepare, data = runpy.run_path(EXAMPLE / "prepare.py"), load_digits(return_X_y=True)
    prepare["make_model"](folder, *data)
    model = Program.read(folder / "features.klm")
    assert (model.tensors[model.outputs[0]].dtype, model.tensors[model.outputs[0]].shape) == ("int8", (1, 96))
    results = []
    for seed in seeds:
        prepare["make_samples"](folder, *data, seed)
        printed = run_on(board, (EXAMPLE / "teach.py").read_text(), {path.name: path for path in folder.iterdir()})
        results.append([float(number) for number in re.findall(r"([\d.]+)%", printed)])
    print(results, np.mean(results, 0))
    return np.mean(results, 0)


def test_new_digits_from_ten_examples(tmp_path):
    assert (teach(tmp_path, [0])[3:] > [85, 82, 30]).all()


@pytest.mark.slow
def test_new_digits_over_five_draws(tmp_path):
    assert (teach(tmp_path, range(5))[3:] > [88, 85, 30]).all()


_DETECT = """
from kernlet import Tensor, learn

def samples(path):
    pixels = Tensor((64,), "uint8")
    with open(path, "rb") as file:
        while file.readinto(pixels.data):
            yield pixels

detector = learn.AnomalyDetector()
for x in samples("learnt"):
    detector.add(x)
detector.save("detector")
detector = learn.load("detector")
print(*[sum(detector.is_anomaly(x) for x in samples(path)) for path in ("normal", "strange")])
"""


def test_a_detector_that_learnt_zeros_flags_other_digits():
    x, y = digits()
    files = {"learnt": x[y == 0][:78], "normal": x[y == 0][78:178], "strange": x[y != 0][:200]}
    printed = run_on("esp32", _DETECT, {name: values.tobytes() for name, values in files.items()})
    print(printed)
    false_alarms, found = map(int, printed.split())
    assert false_alarms <= 5 and found >= 180
