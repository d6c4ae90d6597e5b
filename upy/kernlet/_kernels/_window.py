"""Finds the part of a window that lies inside the image, in a time that does not grow with the padding."""

import micropython


@micropython.viper
def taps_before(limit: int, taps: int, dilation: int) -> int:
    """How many of the taps at 0, dilation, 2·dilation... lie before `limit`."""
    if limit <= 0:
        return 0
    if (taps - 1) * dilation < limit:
        return taps
    return (limit - 1) // dilation + 1
