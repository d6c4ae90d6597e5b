"""Runs a file of variants' cases, on a board. It needs nothing of kernlet."""

import gc
import json
from binascii import crc32

GUARD = bytes(range(0xA0, 0xC0))
RUBBISH = b"\x7f\x80\xff\xc5\x01" * 100


class Guarded:
    """An aligned buffer between guard bytes. Without `content`, it holds rubbish."""

    def __init__(self, size, content=None):
        self.whole = memoryview(bytearray(size + 2 * len(GUARD)))
        self.whole[: len(GUARD)] = self.whole[len(GUARD) + size :] = GUARD
        self.view = self.whole[len(GUARD) : -len(GUARD)]
        spoil(self.view)
        if content:
            self.view[:] = content

    def intact(self):
        return GUARD == self.whole[: len(GUARD)] and GUARD == self.whole[-len(GUARD) :]


def guarded(content):
    return Guarded(len(content), content)


def spoil(view):
    for at in range(0, len(view), len(RUBBISH)):
        view[at : at + len(RUBBISH)] = RUBBISH[: len(view) - at]


def run_case(case, params, start, a, b, expected):
    """What went wrong, or None."""
    kernel, size, record = __import__(case["module"]), case["work"], case["record"]
    p, out = guarded(params), guarded(start)
    x = out if case["in_place"] == "a" else guarded(a)
    works = Guarded(size), Guarded(size)
    for first, end, prepared_size, pieces, calls in case["tiles"]:
        y = None  # lets the last tile's memory go
        if not prepared_size:
            y = out if case["in_place"] == "b" else guarded(b[first * record : end * record] if record else b)
        else:
            y = Guarded(prepared_size)
            for low, high, offset in pieces:
                records = guarded(b[low * record : high * record]).view
                work = Guarded(case["prepare_work"])
                kernel.prepare(p.view, y.view[offset:], records, records, work.view, len(work.view), 0, 1, low, high)
                if not work.intact():
                    return "prepare() wrote outside work"
        checksum = crc32(y.view)
        for row, end_row, low, high, buffer, reuse, offset, needed in calls:
            if needed:  # the other rows may hold anything
                spoil(x.view)
                x.view[needed[0] : needed[1]] = a[needed[0] : needed[1]]
            if not reuse:
                spoil(works[buffer].view)
            kernel.run(
                p.view, out.view, x.view, y.view[offset:], works[buffer].view, size | reuse, row, end_row, low, high
            )
        if y is not out and not (y.intact() and crc32(y.view) == checksum):
            return "wrote in or around b"
    if not (p.view == params and x.intact() and out.intact() and works[0].intact() and works[1].intact()):
        return "wrote outside its buffers"
    got = bytes(out.view)
    wrong = [] if got == expected else [i for i in range(len(got)) if got[i] != expected[i]]
    return "%d bytes differ, from %d on" % (len(wrong), wrong[0]) if wrong else None


def run_file(path):
    """How many cases ran, and {case number: fault}."""
    faults, count = {}, 0
    with open(path, "rb") as file:
        while line := file.readline():
            case = json.loads(line)
            if fault := run_case(case, *[file.read(size) for size in case["sizes"]]):
                faults[count] = fault
            count += 1
            gc.collect()
    return count, faults
