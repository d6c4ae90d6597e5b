"""One module for each operator, named after it and loaded on first use. Kernels check nothing.

    run(params, out, a, b, work, work_bytes, first_row, end_row, first_channel, end_channel)

computes those rows and channels of `out`, which like `a` is the whole tensor. `b` is the second operand, or the weight
records from first_channel on. Only operators with records are split by channel. Every buffer is 4-byte aligned.

A call reads only the rows that its own need, and writes only its own bytes, since the rest of a tensor may not exist or
may be the other core's. Unless the step is `serial`, its calls may come in any order, each core with its own `work`.
Bit 0 of work_bytes is set only where `work` is as an earlier call of this step left it, for the same rows and input.

    work_size(params)

is the least scratch memory, in bytes, that run() needs. A kernel that needs none leaves it out.
"""

import micropython

from kernlet import _use

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


@micropython.viper
def _spare_bits() -> int:
    sign = 1
    sign <<= 31
    if sign < 0:
        return 0
    return 32


# The unix port's viper has 64-bit integers. `x << wide >> wide` wraps x as a board does, and signs a ptr32 load.
WIDE = _spare_bits()


def load(name: str) -> "Any":
    return _use("_kernels." + name)


def work_size(kernel: "Any", params: "Any") -> int:
    return kernel.work_size(params) if hasattr(kernel, "work_size") else 0
