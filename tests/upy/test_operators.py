"""Multipliers come from the scales' bits, and are float64's even where floats have 32 bits."""

import ast
import math

import numpy as np
from kernlet._operators.int8 import multiplier

from tests.support.boards import run_on

SCALES = np.float32(10 ** np.random.default_rng(0).uniform(-6, 1, (3000, 3))).tolist()
SCALES += [[0.5, 0.5, 0.25], [1 + 2**-23, 1 - 2**-23, 1], [2**-16, 2**-16, 1], [2**-16, 2**-17, 1], [0, 1, 1]]


def in_float64(first, second, divisor):
    fraction, shift = math.frexp(first * second / divisor)
    fraction = math.floor(fraction * 2**31 + 0.5)
    if fraction == 2**31:
        fraction, shift = 2**30, shift + 1
    return (fraction, shift) if shift >= -31 else (0, 0)


def test_on_the_host():
    assert [multiplier(*scales) for scales in SCALES] == [in_float64(*scales) for scales in SCALES]


def test_on_a_board():
    script = """
        from array import array
        import kernlet
        multiplier = kernlet._use("_operators.int8").multiplier
        scales = array("f", open("scales", "rb").read())
        print([multiplier(*scales[i : i + 3]) for i in range(0, len(scales), 3)])
    """
    printed = run_on("esp32_c3", script, {"scales": np.float32(SCALES[-200:]).tobytes()})
    assert ast.literal_eval(printed) == [in_float64(*scales) for scales in SCALES[-200:]]
