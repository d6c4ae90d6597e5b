"""Runs a file of kernel cases. This is board code, which also runs on CPython and the unix port."""

import gc
import json
from binascii import hexlify

from kernlet import _use

import micropython  # isort: skip  # importing kernlet provides it on CPython

GUARD = bytes(range(0xA0, 0xC0))
RUBBISH = b"\x7f\x80\xff\xc5\x01" * 100
WORK = memoryview(bytearray(66000))  # taken before the heap is in pieces


class Guarded:
    """An aligned buffer between guard bytes."""

    def __init__(self, size, memory=None):
        self.whole = memoryview(memory or bytearray(size + 2 * len(GUARD)))[: size + 2 * len(GUARD)]
        self.whole[: len(GUARD)] = self.whole[len(GUARD) + size :] = GUARD
        self.view = self.whole[len(GUARD) : -len(GUARD)]

    def intact(self):
        return GUARD == self.whole[: len(GUARD)] and GUARD == self.whole[-len(GUARD) :]

    def holds(self, content):
        return self.intact() and content == self.view


def guarded(content):
    buffer = Guarded(len(content))
    buffer.view[:] = content
    return buffer


def run_case(case, params, start, a, b, expected):
    """What went wrong, or None."""
    kernel = _use("_kernels." + case["operator"])
    guarded_params, out = guarded(params), guarded(start)
    first = out if case["in_place"] == "a" else guarded(a)
    size = _use("_kernels").work_size(kernel, guarded_params.view) + case["spare_work"]
    apart = size + 2 * len(GUARD) + 3 & -4
    shared = 2 * apart > len(WORK)  # then the two buffers are one, and no call may reuse it
    works = [Guarded(size, WORK[0 if shared else apart * i :]) for i in (0, 1)]
    for work in works:
        for i in range(0, size, len(RUBBISH)):
            work.view[i : i + len(RUBBISH)] = RUBBISH[: size - i]
    run, record = kernel.run, case["record"]
    for first_row, end_row, first_channel, end_channel, buffer, reuse in case["calls"]:
        given = b[first_channel * record : end_channel * record] if record else b
        second = out if case["in_place"] == "b" else guarded(given)
        p, o, x, y, w = guarded_params.view, out.view, first.view, second.view, works[buffer].view
        work_bytes = size if shared else size | reuse
        micropython.heap_lock()
        try:
            run(p, o, x, y, w, work_bytes, first_row, end_row, first_channel, end_channel)
        finally:
            micropython.heap_unlock()
        if second is not out and not second.holds(given):
            return "wrote in or around b"
    if not guarded_params.holds(params) or (first is not out and not first.holds(a)):
        return "wrote in or around params or a"
    if not all(work.intact() for work in works):
        return "wrote outside work"
    got = bytes(out.view)
    if not out.intact():
        return "wrote outside out"
    if got != expected:
        wrong = [i for i in range(len(got)) if got[i] != expected[i]][:1000]
        shown = [hexlify(data[wrong[0] : wrong[0] + 8]).decode() for data in (got, expected)]
        return "%d bytes differ; at %d came %s, expected %s" % (len(wrong), wrong[0], shown[0], shown[1])


def run_file(path):
    """How many cases ran, and {case number: fault}."""
    faults, count = {}, 0
    with open(path, "rb") as file:
        while line := file.readline():
            case = json.loads(line)
            fault = run_case(case, *[file.read(size) for size in case["sizes"]])
            if fault:
                faults[count] = fault
            count += 1
            if hasattr(gc, "mem_free"):
                gc.collect()
    return count, faults
