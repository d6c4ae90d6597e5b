"""Non-maximum suppression: takes boxes in the order of their scores, but for those that overlap one already taken.

`work` holds the floats of one comparison, and then the candidates: each is a box << 12 | a column, or -1 once used.
"""

import micropython
from micropython import const

from kernlet._kernels import WIDE
from kernlet._kernels._float import add, divide, extremum, multiply, store

_MAGNITUDE = const(0x7FFFFFFF)
_INFINITY = const(0x7F800000)

# Places in `work`. The corners of the two boxes come first.
_SHARED = const(8)  # the corners of their intersection
_SIDES = const(12)  # three heights, which become areas, and three widths
_LIST = const(18)


@micropython.viper
def work_size(params: object) -> int:
    p = ptr32(params)
    count = p[0]
    classes = p[2]
    most_each = p[4]
    return 4 * (_LIST + count * (classes if most_each else 1))


@micropython.viper
def _list(params: object, scores: ptr32, work: ptr32) -> int:
    """Each class's boxes that score enough, or else each box with its best class. Returns the list's end."""
    p = ptr32(params)
    wide = int(WIDE)
    magnitude = int(_MAGNITUDE)
    count = p[0]
    columns = p[1]
    classes = p[2]
    most_each = p[4]
    least = p[5] << wide >> wide
    together = 1 if most_each else classes
    end = _LIST
    first = columns - classes
    while first < columns:
        for box in range(count):
            floor = 0 - (least & magnitude) if least < 0 else least
            found = -1
            for column in range(first, first + together):
                x = scores[box * columns + column] << wide >> wide
                rank = 0 - (x & magnitude) if x < 0 else x
                if rank >= floor and x & magnitude <= int(_INFINITY):
                    found = column
                    floor = rank + 1
            if found >= 0:
                work[end + 0] = box << 12 | found
                end += 1
        first += together
    return end


@micropython.viper
def _take_best(scores: ptr32, work: ptr32, end: int, columns: int) -> int:
    wide = int(WIDE)
    magnitude = int(_MAGNITUDE)
    best = 0 - magnitude
    place = 0
    for n in range(_LIST, end):
        candidate = work[n + 0] << wide >> wide
        if candidate >= 0:
            x = scores[(candidate >> 12) * columns + (candidate & 4095)] << wide >> wide
            if x < 0:
                x = 0 - (x & magnitude)
            if x > best:
                best = x
                place = n
    if not place:
        return -1
    candidate = work[place + 0]
    work[place + 0] = -1
    return candidate


@micropython.viper
def _overlaps(params: object, work: object) -> int:
    """Whether the two boxes' intersection over their union is above the limit."""
    p = ptr32(params)
    floats = ptr32(work)
    overlap = p[6]
    for far in range(2):
        extremum(work, work, work, _SHARED + 2 * far, 2 * far, 1, 4 + 2 * far, 1, 2, 1 - far)
    for axis in range(2):
        add(work, work, work, _SIDES + 3 * axis, 2 + axis, 4, axis, 4, 3, 1)
        if floats[_SIDES + 2 + 3 * axis] >> 31:
            return 0
    multiply(work, work, work, _SIDES, _SIDES, 1, _SIDES + 3, 1, 3)
    for shared in range(2):
        add(work, work, work, _SIDES, _SIDES, 0, _SIDES + 1 + shared, 0, 1, shared)
    divide(work, work, work, _SIDES, _SIDES + 2, 0, _SIDES, 0, 1)
    ratio = floats[_SIDES]
    return 1 if ratio > overlap and ratio <= int(_INFINITY) else 0


@micropython.viper
def run(
    params: object,
    out: object,
    a: ptr32,
    b: object,
    work: object,
    work_bytes: int,
    first_row: int,
    end_row: int,
    first_channel: int,
    end_channel: int,
):
    p = ptr32(params)
    columns = p[1]
    classes = p[2]
    most = p[3]
    most_each = p[4]
    results = ptr32(out)
    scores = ptr32(b)
    words = ptr32(work)
    for n in range(6 * most):
        results[n + 0] = 0
    end = int(_list(params, b, work))
    taken = 0
    while taken < most:
        candidate = int(_take_best(b, work, end, columns))
        if candidate < 0:
            break
        box = candidate >> 12
        column = candidate & 4095
        label = column + classes - columns
        for n in range(4):
            words[n + 0] = a[4 * box + n]
        rivals = 0
        for other in range(taken):
            if not most_each or results[5 * most + other] == label:
                for n in range(4):
                    words[n + 4] = results[4 * other + n]
                if int(_overlaps(params, work)):
                    rivals = -1
                    break
                rivals += 1
        if rivals >= 0:
            for n in range(4):
                results[4 * taken + n] = words[n + 0]
            results[4 * most + taken] = scores[box * columns + column]
            results[5 * most + taken] = label
            taken += 1
            if rivals + 1 == most_each:
                for n in range(_LIST, end):
                    if words[n + 0] & 4095 == column:
                        words[n + 0] = -1
    results[6 * most] = taken
    for n in range(5 * most, 6 * most + 1):
        store(out, n, 0, results[n + 0], 0)
