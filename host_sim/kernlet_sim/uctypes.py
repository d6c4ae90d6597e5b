"""The one function of MicroPython's `uctypes` that board code needs on CPython."""

from typing import Any

import numpy as np

from kernlet_sim.viper.machine import address_of


def addressof(buffer: Any) -> int:
    """A kernel may be given this, or an offset from it, in place of the buffer. Its accesses must stay inside."""
    view = memoryview(buffer)
    return address_of(view) if view.c_contiguous else int(np.asarray(view).ctypes.data)
