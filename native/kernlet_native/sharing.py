"""How two cores share a call. The first posts it as the *job*, and each takes pieces of it until none is left.

So the cores balance themselves, even while the first is away reading weights. The Cortex-M0+ has no atomic
instructions and the chip's spinlocks are the firmware's, so the job has Peterson's lock, which needs only memory.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kernlet_native.compiler.builder import Condition, Function, Value
from kernlet_native.compiler.ir import Label

Call = Callable[[Value, Value], object]  # of a kernel's object, and the address of its arguments

# Offsets in a frame, and its size. kernlet/_loader/step.py says what SHARE holds.
KERNEL, _, OUT, A, B, WORK, WORK_BYTES, _FIRST_ROW, _END_ROW, _FIRST_CHANNEL, _, SHARE, FRAME = range(0, 52, 4)
CONVERTS = 1 << 29

# The job's words. `_WANTS` and `_LAST_SERIES` have one for each core. A series is the calls that may reuse `work`.
_ALIVE, _PENDING, _BUSY, _TURN, _WANTS, _, _LAST_SERIES, _, _SERIES, _PIECE, _SECOND_WORK, _AXIS = range(0, 48, 4)
_POSTED, _OWN = 48, 96  # frames: what is left of the call, and each core's piece


def copy_frame(f: Function, source: Value, target: Value) -> Value:
    start, to, end = f.variable(source), f.variable(target), source + FRAME
    with f.do_while(lambda: start.differs(end)):
        f.put(to, *f.take(start, 3))
    return target


class Job:
    def __init__(self, f: Function, call: Call, address: Value) -> None:
        self.f, self._call, self._address = f, call, address

    def run(self, frame: Value, warm: Condition, second_work: Value) -> None:
        """On the first core: finish the last call, then post this one, or run it if it cannot be shared."""
        f, done = self.f, Label()
        self.finish()
        with f.when(~warm):
            self[_SERIES] = self[_SERIES] + 1
        share = f.load("i32", frame, SHARE) & CONVERTS - 1
        with f.when(share.equals(0)):
            self._call(f.load("i32", frame, KERNEL), frame + 4)
            f.jump(done)
        copy_frame(f, frame, self._address + _POSTED)
        self[_SECOND_WORK], self[_AXIS], self[_PIECE] = second_work, _FIRST_CHANNEL, share >> 16
        with f.when(share.equals(1)):
            rows = f.load("i32", frame, _END_ROW) - f.load("i32", frame, _FIRST_ROW)
            self[_AXIS], self[_PIECE], self[_POSTED + SHARE] = _FIRST_ROW, rows + 1 >> 1, 0
        self._barrier()
        self[_PENDING] = 1
        self._signal()
        f.place(done)

    def finish(self) -> None:
        """On the first core: take what is left, and wait for the other's last piece."""
        self._take_pieces(0)
        with self.f.do_while(lambda: self[_BUSY].differs(0)):
            pass
        self._barrier()

    def work(self) -> int:
        """The second core's whole life."""
        with self.f.do_while(lambda: self[_ALIVE].equals(1)):
            self._take_pieces(1)
            self._instruction("wfe", ("slt", 0, 0, 0))
        self[_ALIVE] = 0
        return 0

    def stop(self) -> int:
        self.finish()
        with self.f.when(self[_ALIVE].equals(1)):
            self[_ALIVE] = 2
        with self.f.do_while(lambda: self[_ALIVE].differs(0)):
            self._signal()
        return 0

    def _take_pieces(self, core: int) -> None:
        f, own = self.f, self._address + (_OWN + FRAME * core)
        with f.while_(lambda: self[_PENDING].differs(0)):
            taken = f.variable(0)
            with self._locked(core), f.when(self[_PENDING].differs(0)):
                taken.set(1)
                if core:
                    self[_BUSY] = 1
                    self._barrier()
                self._cut_piece(copy_frame(f, self._address + _POSTED, own))
            with f.when(taken.differs(0)):
                self._run_piece(core, own)

    def _cut_piece(self, own: Value) -> None:
        f, axis = self.f, self[_AXIS]
        end = f.load("i32", own + axis, 4)
        cut = f.smaller(f.load("i32", own, axis) + self[_PIECE], end)
        f.store("i32", cut, own + axis, 4)
        f.store("i32", cut, self._address + axis, _POSTED)
        share = self[_POSTED + SHARE]
        self[_POSTED + B] = weights = self[_POSTED + B] + (share & 0xFFFF)
        with f.when(share >= CONVERTS):
            self[_POSTED + A] = weights
            self[_POSTED + OUT] = self[_POSTED + OUT] + self[_POSTED + _END_ROW] * self[_PIECE]
        with f.when(cut.equals(end)):
            self[_PENDING] = 0

    def _run_piece(self, core: int, own: Value) -> None:
        f, last = self.f, _LAST_SERIES + 4 * core
        if core:
            f.store("i32", self[_SECOND_WORK], own, WORK)
        with f.when(self[_AXIS].equals(_FIRST_CHANNEL), self[_POSTED + SHARE] < CONVERTS):  # the same rows as the last
            with f.when(self[last].equals(self[_SERIES])):
                f.store("i32", f.load("i32", own, WORK_BYTES) + 1, own, WORK_BYTES)
            self[last] = self[_SERIES]
        self._call(f.load("i32", own, KERNEL), own + 4)
        if core:
            self._barrier()
            self[_BUSY] = 0

    @contextmanager
    def _locked(self, core: int) -> Iterator[None]:
        f = self.f
        self[_WANTS + 4 * core] = 1
        self[_TURN] = 1 - core
        self._barrier()
        with f.do_while(lambda: self[_TURN].differs(core)) as loop:
            f.jump(loop.end, self[_WANTS + 4 * (1 - core)].equals(0))
        self._barrier()
        yield
        self._barrier()
        self[_WANTS + 4 * core] = 0

    def _barrier(self) -> None:
        self._instruction("dmb", ("fence",))

    def _signal(self) -> None:
        self._barrier()
        self._instruction("sev", ("slt", 0, 0, 1))

    def _instruction(self, thumb: str, riscv: tuple[str | int, ...]) -> None:
        """The RP2350's RISC-V cores take `slt x0, x0, x0` and `slt x0, x0, x1` for h3.block and h3.unblock."""
        instruction = riscv if self.f.target.name == "rv32imc" else (thumb,)
        self.f.machine(lambda a: a.write(*instruction))

    def __getitem__(self, offset: int) -> Value:
        return self.f.load("i32", self._address, offset)

    def __setitem__(self, offset: int, value: Value | int) -> None:
        self.f.store("i32", value, self._address, offset)
