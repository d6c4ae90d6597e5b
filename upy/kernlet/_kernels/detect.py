"""Searches a model's scores, as they are stored. The threshold is at least 0, so floats compare as their bits do."""

import micropython
from micropython import const

from kernlet._kernels import WIDE

# The words of the plan, which kernlet.detect fills
_SIZE = const(0)  # Bytes in a score; 4 is float32
_SIGN = const(1)  # The sign bit of a smaller one, if it has one
_LEAST = const(2)  # The lowest score that counts
_STEP = const(3)  # From one cell or box to the next
_CLASS_STEP = const(4)


@micropython.viper
def _score(scores: object, size: int, sign: int, at: int) -> int:
    if size == 1:
        return (ptr8(scores)[at] ^ sign) - sign
    if size == 2:
        return (ptr16(scores)[at] ^ sign) - sign
    wide = int(WIDE)
    x = ptr32(scores)[at] << wide >> wide
    # A NaN of either sign is the highest score, so that it is noticed.
    return int(0x7FC00000) if x < 0 and x > -0x800000 else x


@micropython.viper
def groups(found: ptr32, scores: object, plan: ptr32, work: ptr16, height: int, width: int, kind: int) -> int:
    """Counts the groups of touching cells of one class, and gives four words for each.

    They are its number of cells, the sums of their centres' x and y in half cells, and its best score.
    `work` has two elements for each cell of the map with a border around it. The first half must be zeros.
    """
    size = plan[_SIZE]
    sign = plan[_SIGN]
    least = plan[_LEAST] << int(WIDE) >> int(WIDE)
    step = plan[_STEP]
    first = kind * plan[_CLASS_STEP]
    pitch = width + 2
    cells = pitch * (height + 2)
    # A cell that waits for its group holds its row, from 1.
    at = first
    for y in range(1, height + 1):
        for cell in range(y * pitch + 1, y * pitch + 1 + width):
            if int(_score(scores, size, sign, at)) >= least:
                work[cell] = y
            at += step
    count = 0
    for start in range(cells):
        if work[start]:
            group = ptr32(int(found) + 16 * count)
            count += 1
            members = 0
            sum_x = 0
            sum_y = 0
            best = least
            # The second half is a stack of cells, whose rows are marked as taken by their top bit.
            top = cells + 1
            work[cells] = start
            work[start] |= 32768
            while top > cells:
                top -= 1
                cell = work[top]
                y = (work[cell] & 32767) - 1
                x = cell - (y + 1) * pitch - 1
                work[cell] = 0
                members += 1
                sum_x += 2 * x + 1
                sum_y += 2 * y + 1
                score = int(_score(scores, size, sign, first + (y * width + x) * step))
                if score > best:
                    best = score
                at = cell - pitch - 1
                for _ in range(3):
                    for near in range(at, at + 3):
                        if uint(work[near] - 1) < uint(32767):
                            work[near] |= 32768
                            work[top] = near
                            top += 1
                    at += pitch
            group[0] = members
            group[int(1) + 0] = sum_x
            group[int(2) + 0] = sum_y
            group[int(3) + 0] = best
    return count


@micropython.viper
def next_box(found: ptr32, scores: object, plan: ptr32, box: int, end: int, first: int, classes: int) -> int:
    """The next box whose best score among `classes` from `first` counts, or `end`. Gives that class and that score."""
    size = plan[_SIZE]
    sign = plan[_SIGN]
    least = plan[_LEAST] << int(WIDE) >> int(WIDE)
    class_step = plan[_CLASS_STEP]
    while box < end:
        at = box * plan[_STEP] + first * class_step
        best = least - 1
        for kind in range(classes):
            score = int(_score(scores, size, sign, at))
            if score > best:
                best = score
                found[0] = kind
            at += class_step
        if best >= least:
            found[int(1) + 0] = best
            return box
        box += 1
    return end
