"""What the steps' oracles, bounds and packings must do beyond the kernels' random cases."""

import tracemalloc
from array import array
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import kernlet
import numpy as np
import pytest
from kernlet import _operators
from kernlet_sim import oracles
from kernlet_sim.klm import bounds, packing
from kernlet_sim.klm.program import Program

SELECTION = Program.read(Path(__file__).parents[1] / "compatibility/models/selection.klm")


@pytest.mark.parametrize("op", ["max_pool_i8", "average_pool_i8", "max_pool_f32", "average_pool_f32", "pool_i16"])
def test_a_pools_oracle_does_not_visit_its_padding(op):
    def pooled(size):
        window = _operators.window((8, 8, 4), 4, (size, size), padding=[(size // 2, size // 2)] * 2)
        p = SimpleNamespace(**window, **limits, function=2)
        return oracles.table()[op](p, None, image, None)

    image = np.random.default_rng(0).integers(-99, 99, (1, 256)).astype("f" if "f32" in op else "i2")
    limits = {"low": -8388608, "high": 0x7F800000}  # As floats, these are the infinities.
    expected = pooled(15)
    tracemalloc.start()
    got, (_, peak) = pooled(2001), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.array_equal(got, expected) and np.ptp(got) and peak < 1_000_000


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(0x1FFFF << 15, "leaves its tree"), (1, "leaves its tree"), (5 << 15 | 3 << 1, "a feature that the input lacks")],
)
def test_a_tree_that_leads_outside_is_refused(flags, cause):
    (step,) = (step for step in SELECTION.steps if step.op == "trees_f32")
    with pytest.raises(ValueError, match=cause):
        bounds.check_step(SELECTION, replace(step, data=flags.to_bytes(4, "little") + step.data[4:]), 0)


def test_int8_weights_expand_to_their_rounded_products():
    """Every weight at each of many scales, among them the extremes and ones that give ties."""
    random = np.random.default_rng(0)
    scales = np.float32([2.0**-126, 2.0**120, 1 + 2**-23, 2 - 2**-23, 1 + 3 * 2**-23, *2 ** random.uniform(-40, 9, 20)])
    real = np.hstack([scales[:, None], np.arange(-128, 128, dtype="f") * scales[:, None]])
    stored = packing.pack_exactly("int8", real.view(np.uint8))
    out, kernel = bytearray(real.nbytes), kernlet._use("_kernels.expand_int8")
    source = bytearray(stored.tobytes())
    kernel.run(array("i"), out, source, source, source, 0, stored.shape[1], real[0].nbytes, 0, len(real))
    assert out == real.tobytes() and stored.shape[1] == 264


def test_weights_that_are_no_multiples_of_a_scale_are_not_packed():
    assert packing.pack_exactly("int8", np.random.default_rng(0).random((3, 40), "f").view(np.uint8)) is None
