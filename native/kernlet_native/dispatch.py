"""The dispatcher, which walks a model's table of calls. kernlet/_loader/table.py writes the table.

A table has the steps' parameters, frames, entries, and for each tile its address if it is resident, or 0. Where the
heap can be executed, a plan's table starts with its kernels' code.

A *frame* is a call's twelve words: the kernel, its ten arguments, and how two cores may share it. Until link() has run,
each of the first six is an offset in words << 8 | the number of a base, which is a block of memory or a kernel.

An *entry* is a call, in 16-bit numbers. Its head is a mask << 7 | flags | its kind, and the number of a frame follows.
For each bit of the mask there is then an amount to add to one of the frame's words, from `out` on. A tile's number
comes last, if the flag says so.

A *repeat* goes back to an earlier entry, and moves the channels of kernels and the position of reads on each time.
"""

from functools import partial

from kernlet_native.compiler.backend import machine_code
from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.compiler.target import Target
from kernlet_native.micropython_abi import viper_function
from kernlet_native.sharing import CONVERTS, FRAME, KERNEL, OUT, SHARE, WORK, WORK_BYTES, A, B, Call, Job, copy_frame

# In the state, after room for one frame. The last three are a repeat's turns so far, and how far they have moved on.
_FRAMES, _ENTRIES, _TILES, _JOB, _SECOND_WORK, _TURNS, _CHANNELS, _POSITION = range(FRAME, FRAME + 32, 4)
_FIRST, _SECOND, _THIRD, _FOURTH = range(WORK_BYTES + 4, SHARE, 4)  # in a frame: rows and channels, or other numbers
_TABLE_BASE, _SECOND_WORK_BASE = 4, 16  # in the array of bases
_RUN, _RUNS = 88, 0xFFFFF  # the count of runs in the state, and its mask: see kernlet.Model
_KIND, _AHEAD, _PAUSE, _REPEAT, _STOPS, _WARM, _TILED, _MASK_SHIFT = 7, 2, 5, 7, 24, 32, 64, 7  # in a head


def functions(target: Target, shared: bool) -> dict[str, bytes]:
    """The dispatcher's module, for one core or for two."""
    found = {
        "link": viper_function(target, 6, None, _link),
        "walk": viper_function(target, 3, "int", partial(_walk, shared), calls=True),
    }
    if shared:
        found["join"] = viper_function(target, 2, None, lambda f, state, job: f.store("i32", job, state, _JOB) or 0)
        found["work"] = viper_function(target, 1, None, lambda f, call, job: Job(f, call, job).work(), calls=True)
        found["stop"] = viper_function(target, 1, None, lambda f, call, job: Job(f, call, job).stop(), calls=True)
    return {name: machine_code(function) for name, function in found.items()}


def _link(f: Function, state: Value, bases: Value, frames: Value, entries: Value, tiles: Value, tag: Value) -> int:
    """`tag` is 1 if the kernels are code in the table, and 0 if they are objects."""
    table = f.load("i32", bases, _TABLE_BASE)
    for offset, part in (_FRAMES, frames), (_ENTRIES, entries), (_TILES, tiles):
        f.store("i32", table + part, state, offset)
    f.store("i32", f.load("i32", bases, _SECOND_WORK_BASE), state, _SECOND_WORK)
    with f.count(table + frames, table + entries, FRAME) as frame:
        with f.count(frame, frame + WORK_BYTES, 4) as at:
            word = f.load("i32", at)
            f.store("i32", f.load("i32", bases, (word & 255) << 2) + (word >> 8 << 2), at)
        f.store("i32", f.load("i32", frame, KERNEL) + tag, frame, KERNEL)
    return 0


def _walk(shared: bool, f: Function, call: Call, state: Value, at: Value, flags: Value) -> Value:
    job = Job(f, call, f.load("i32", state, _JOB)) if shared else None
    head, stopped, stale = f.variable(_PAUSE), Label(), Label()
    with f.when(at.equals(0)):
        f.store("i32", run := f.load("i32", state, _RUN) + 1 & _RUNS, state, _RUN)
        at.set(run & 127 | 128)
    mark, entry = at & 255, f.load("i32", state, _ENTRIES) + (at >> 8)
    f.jump(stale, mark.differs(f.load("i32", state, _RUN) & 127 | 128))
    with f.when((at >> 8).equals(0)):  # the last run may have ended anywhere
        _end_repeat(f, state)
    with f.forever() as loop:
        head.set(f.load("u16", entry))
        frame = f.load("i32", state, _FRAMES) + f.load("u16", entry, 2) * FRAME
        entry += 4
        with f.when((head & ~_STOPS).differs(0)):  # a plain call runs from its frame as it is
            _change(f, head, entry, copy_frame(f, frame, state))
            frame.set(state)
            with f.when((head & _TILED).differs(0)):
                _use_tile(f, state, head, entry, loop.again)
            with f.when((head & _KIND).equals(_REPEAT)):
                _repeat(f, state, entry)
                f.jump(loop.again)
            with f.when((head & _KIND).differs(0)):
                _add(f, state, _FIRST, _POSITION)
                f.jump(stopped)
            _add(f, state, _THIRD, _CHANNELS)
            _add(f, state, _FOURTH, _CHANNELS)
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
    f.place(stale)
    return (entry - f.load("i32", state, _ENTRIES) << 8 | mark) << 3 | head & _KIND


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


def _repeat(f: Function, state: Value, entry: Value) -> None:
    f.store("i32", turns := f.load("i32", state, _TURNS) + 1, state, _TURNS)

    def again() -> None:
        _add(f, state, _POSITION, _SECOND)
        _add(f, state, _CHANNELS, _THIRD)
        entry.set(f.load("i32", state, _ENTRIES) + f.load("i32", state, _FOURTH))

    f.either(turns < f.load("i32", state, _FIRST), again, lambda: _end_repeat(f, state))


def _end_repeat(f: Function, state: Value) -> None:
    for word in _TURNS, _CHANNELS, _POSITION:
        f.store("i32", 0, state, word)


def _add(f: Function, state: Value, word: int, amount: int) -> None:
    f.store("i32", f.load("i32", state, word) + f.load("i32", state, amount), state, word)
