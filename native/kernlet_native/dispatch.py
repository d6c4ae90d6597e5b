"""The dispatcher, which walks a model's table of calls. kernlet/_loader/table.py writes the table.

A table has four parts: the steps' parameters, frames, entries, and for each tile its address if it is resident, or 0.

A *frame* is a call's twelve words: the kernel, its ten arguments, and how two cores may share it. Until link() has run,
each of the first six is an offset in words << 8 | the number of a base, which is a block of memory or a kernel.

An *entry* is a call, in 16-bit numbers. Its head is a mask << 7 | flags | its kind, and the number of a frame follows.
For each bit of the mask there is then an amount to add to one of the frame's words, from `out` on. A tile's number
comes last, if the flag says so.
"""

from functools import partial

from kernlet_native.compiler.backend import machine_code
from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.compiler.target import Target
from kernlet_native.micropython_abi import viper_function
from kernlet_native.sharing import CONVERTS, FRAME, KERNEL, OUT, SHARE, WORK, WORK_BYTES, A, B, Call, Job, copy_frame

_FRAMES, _ENTRIES, _TILES, _JOB, _SECOND_WORK = range(FRAME, FRAME + 20, 4)  # in the state, after room for one frame
_TABLE_BASE, _SECOND_WORK_BASE = 4, 16  # in the array of bases
_KIND, _AHEAD, _WARM, _TILED, _MASK_SHIFT = 7, 2, 32, 64, 7  # in a head


def functions(target: Target, shared: bool) -> dict[str, bytes]:
    """The dispatcher's module, for one core or for two."""
    found = {
        "link": viper_function(target, 5, None, _link),
        "walk": viper_function(target, 3, "int", partial(_walk, shared), calls=True),
    }
    if shared:
        found["join"] = viper_function(target, 2, None, lambda f, state, job: f.store("i32", job, state, _JOB) or 0)
        found["work"] = viper_function(target, 1, None, lambda f, call, job: Job(f, call, job).work(), calls=True)
        found["stop"] = viper_function(target, 1, None, lambda f, call, job: Job(f, call, job).stop(), calls=True)
    return {name: machine_code(function) for name, function in found.items()}


def _link(f: Function, state: Value, bases: Value, frames: Value, entries: Value, tiles: Value) -> int:
    table = f.load("i32", bases, _TABLE_BASE)
    for offset, part in (_FRAMES, frames), (_ENTRIES, entries), (_TILES, tiles):
        f.store("i32", table + part, state, offset)
    f.store("i32", f.load("i32", bases, _SECOND_WORK_BASE), state, _SECOND_WORK)
    with f.count(table + frames, table + entries, FRAME) as frame, f.count(frame, frame + WORK_BYTES, 4) as at:
        word = f.load("i32", at)
        f.store("i32", f.load("i32", bases, (word & 255) << 2) + (word >> 8 << 2), at)
    return 0


def _walk(shared: bool, f: Function, call: Call, state: Value, at: Value, flags: Value) -> Value:
    job = Job(f, call, f.load("i32", state, _JOB)) if shared else None
    entry, head, stopped = f.load("i32", state, _ENTRIES) + at, f.variable(0), Label()
    with f.forever() as loop:
        head.set(f.load("u16", entry))
        frame = f.load("i32", state, _FRAMES) + f.load("u16", entry, 2) * FRAME
        entry += 4
        with f.when((head & ~24).differs(0)):  # a plain call runs from its frame as it is
            _change(f, head, entry, copy_frame(f, frame, state))
            frame.set(state)
            with f.when((head & _TILED).differs(0)):
                _use_tile(f, state, head, entry, loop.again)
            f.jump(stopped, (head & _KIND).differs(0))
        if job:
            job.run(frame, (head & _WARM).differs(0), f.load("i32", state, _SECOND_WORK))
        else:
            with f.when((head & _WARM).differs(0)):
                f.store("i32", f.load("i32", state, WORK_BYTES) + 1, state, WORK_BYTES)
            call(f.load("i32", frame, KERNEL), frame + 4)
        f.jump(loop.again, (head & flags).equals(0))
    f.place(stopped)
    if job:
        with f.when((head & _KIND).differs(_AHEAD)):
            job.finish()
    return entry - f.load("i32", state, _ENTRIES) << 3 | head & _KIND


def _change(f: Function, head: Value, entry: Value, frame: Value) -> None:
    mask, word = head.unsigned_shift(_MASK_SHIFT), frame + OUT
    with f.while_(lambda: mask.differs(0)):
        with f.when((mask << 31).differs(0)):
            amount = f.load("i16", entry)
            entry += 2
            with f.when(word <= frame + WORK):
                amount <<= 2
            f.store("i32", f.load("i32", word) + amount, word)
        word += 4
        mask.set(mask.unsigned_shift(1))


def _use_tile(f: Function, frame: Value, head: Value, entry: Value, skip: Label) -> None:
    """A resident tile needs no reading, and takes the place of `b`, and of `a` too for a kernel that converts it."""
    tile = f.load("i32", f.load("i32", frame, _TILES), f.load("u16", entry) << 2)
    entry += 2
    with f.when(tile.differs(0)):
        f.jump(skip, (head & _KIND).differs(0))
        with f.when(f.load("i32", frame, SHARE) >= CONVERTS):
            f.store("i32", tile, frame, A)
        f.store("i32", tile, frame, B)
