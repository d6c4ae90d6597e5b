"""Board code: runs kernel cases in one pool of memory, with all of it fenced off but what each call may touch."""

import json

import micropython
from fence import fence

READ_AND_WRITE, READ, NOTHING = range(110, 113)
POOL = memoryview(bytearray(100_000))
RUBBISH = b"\x7f\x80\xff\xc5\x01" * 100


def call(function, buffers, numbers, allowed):
    p, out, a, b, work = (POOL[at:] for at in buffers)
    work_bytes, first_row, end_row, first_channel, end_channel = numbers
    fence(NOTHING, POOL, 0, len(POOL), 0, 1)
    for access, at, size, step, count in allowed:
        fence(access, POOL, at, size, step, count)
    micropython.heap_lock()
    function(p, out, a, b, work, work_bytes, first_row, end_row, first_channel, end_channel)
    micropython.heap_unlock()
    fence(READ_AND_WRITE, POOL, 0, len(POOL), 0, 1)


def run_file(path):
    """Yields whether each case was right."""
    with open(path, "rb") as file:
        while line := file.readline():
            case = json.loads(line)
            for at in range(0, case["used"], len(RUBBISH)):
                POOL[at : at + len(RUBBISH)] = RUBBISH
            for at, size in case["contents"]:
                file.readinto(POOL[at : at + size])
            for _ in range(case["calls"]):
                name, *arguments = json.loads(file.readline())
                call(getattr(__import__(case["module"]), name), *arguments)
            at, size = case["out"]
            yield file.read(size) == POOL[at : at + size]
