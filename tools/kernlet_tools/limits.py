"""The largest model that the converter takes. Each limit is far above what a board can run."""

import math
from collections.abc import Sequence

from kernlet_sim.klm.validation import LARGEST_ARENA, LONGEST_RUN

from kernlet_tools.errors import KernletError

LIMITS = {
    "bytes in its file": 256 << 20,
    "operators": 50_000,
    "operators with its loops written out": 200_000,
    "tensors": 200_000,
    "axes in a tensor": 8,
    "elements in a tensor": 1 << 26,
    "values in the windows of one layer": 1 << 26,
    "MACs in a run": 1 << 32,
    "bytes of weights": 256 << 20,
    "bytes of tensors": LARGEST_ARENA,
    "turns of a loop": 10_000,
    "steps in a run": LONGEST_RUN // 2,
}


class Exceeded(KernletError):
    """The model is past a limit, so that nothing is gained by reading on."""


def check(what: str, count: int) -> None:
    if count > LIMITS[what]:
        raise Exceeded(f"the model has more than {LIMITS[what]:,} {what}, which is kernlet's limit: make it smaller")


def check_shape(shape: Sequence[int]) -> None:
    check("axes in a tensor", len(shape))
    check("elements in a tensor", math.prod(max(extent, 1) for extent in shape))
    if any(extent < 0 for extent in shape):
        raise KernletError(f"a tensor has the shape {list(shape)}: export the model with fixed sizes")
