"""What kernels are written with. Python runs once, as the macro language, and Values record what the chip will do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from kernlet_native.compiler.ir import NEGATION, Label, Op, Operand, Variable, signed

if TYPE_CHECKING:
    from kernlet_native.compiler.target import Target

_TURNS = 8  # what a loop is assumed to make


@dataclass
class Condition:
    comparison: str
    a: Value
    b: Value | int

    def __invert__(self) -> Condition:
        return Condition(NEGATION[self.comparison], self.a, self.b)

    def __bool__(self) -> bool:
        raise TypeError("a kernel's comparison is decided on the chip: use `with f.when(...)`")


def _arithmetic(name: str, swapped: bool = False) -> Callable[[Value, Value | int], Value]:
    return lambda a, b: a.function.compute(name, *((b, a) if swapped else (a, b)))


def _in_place(name: str) -> Callable[[Value, Value | int], Value]:
    def update(a: Value, b: Value | int) -> Value:
        a.function.emit(name, [a], [a, b])
        return a

    return update


def _comparison(name: str) -> Callable[[Value, Value | int], Condition]:
    return lambda a, b: Condition(name, a, b)


class Value:
    """A signed 32-bit variable. `+=` and set() change it on the chip; `=` only gives it another name in Python."""

    def __init__(self, function: Function, pin: int | None = None) -> None:
        self.function = function
        self.variable = Variable(pin)

    def set(self, value: Value | int) -> None:
        self.function.emit("mov", [self], [value])

    def __neg__(self) -> Value:
        return 0 - self

    __add__, __radd__, __iadd__ = _arithmetic("add"), _arithmetic("add"), _in_place("add")
    __sub__, __rsub__, __isub__ = _arithmetic("sub"), _arithmetic("sub", swapped=True), _in_place("sub")
    __mul__, __rmul__, __imul__ = _arithmetic("mul"), _arithmetic("mul"), _in_place("mul")
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("shl"), _arithmetic("shl", swapped=True), _in_place("shl")
    __rshift__, __rrshift__, __irshift__ = _arithmetic("sar"), _arithmetic("sar", swapped=True), _in_place("sar")
    __and__, __or__, __xor__ = _arithmetic("and"), _arithmetic("or"), _arithmetic("xor")
    __lt__, __le__, __gt__, __ge__ = _comparison("lt"), _comparison("le"), _comparison("gt"), _comparison("ge")
    equals, differs = _comparison("eq"), _comparison("ne")
    unsigned_below, unsigned_shift = _comparison("ltu"), _arithmetic("shr")


@dataclass
class Loop:
    again: Label  # where `continue` goes
    end: Label


class Function:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.ops: list[Op] = []
        self.rare_ops: list[Op] = []  # placed after the innermost loop, within reach of a short branch
        self.frame_words = 0
        self.without: Sequence[str] = ()  # the paths that a variant leaves out
        self._weight = 1.0
        self._loops: tuple[Label, ...] = ()

    def takes(self, path: str) -> bool:
        return path not in self.without

    def emit(self, name: str, outs: Sequence[Value] = (), ins: Sequence[Value | int] = (), detail: Any = None) -> None:
        operands: tuple[Operand, ...] = tuple(x.variable if isinstance(x, Value) else signed(x) for x in ins)
        self.ops.append(Op(name, tuple(out.variable for out in outs), operands, detail, self._weight, self._loops))

    def compute(self, name: str, *ins: Value | int, detail: Any = None) -> Value:
        result = Value(self)
        self.emit(name, [result], ins, detail)
        return result

    def variable(self, value: Value | int | None = None, pin: int | None = None) -> Value:
        """A new variable. A pinned one lives in that register, and is never spilled."""
        variable = Value(self, pin)
        if value is not None:
            variable.set(value)
        return variable

    def machine(self, write: Callable[..., object], outs: Sequence[Value] = (), ins: Sequence[Value] = ()) -> None:
        """Instructions of the target's own: write(assembler, *the registers of outs, *the registers of ins).

        No out shares a register with an in, unless they are one variable. The order of machine() calls is kept.
        """
        self.emit("machine", outs, ins, write)

    # Memory

    def load(self, kind: str, base: Value, offset: Value | int = 0) -> Value:
        return self.compute("load", base, offset, detail=kind)

    def store(self, kind: str, value: Value | int, base: Value, offset: Value | int = 0) -> None:
        self.emit("store", [], [value, base, offset], kind)

    def take(self, pointer: Value, count: int = 1, into: Sequence[Value] = ()) -> list[Value]:
        """The next words at a pointer, which moves past them."""
        words = list(into) or [Value(self) for _ in range(count)]
        self.emit("take", [pointer, *words], [pointer])
        return words

    def put(self, pointer: Value, *words: Value | int) -> None:
        self.emit("put", [pointer], [pointer, *words])

    def fix(self, pointer: Value, words: dict[int, int]) -> None:
        """Make constants of the words that were loaded at these offsets from a pointer, or from a copy of it."""
        writes = Counter(variable for op in self.ops + self.rare_ops for variable in op.outs)
        copies: set[Operand] = {pointer.variable}
        for index, op in enumerate(self.ops):
            if op.name == "mov" and op.ins[0] in copies and writes[op.outs[0]] == 1:
                copies.add(op.outs[0])
            elif op.name == "load" and op.detail == "i32" and op.ins[0] in copies and op.ins[1] in words:
                self.ops[index] = op.like("mov", op.outs, (words[op.ins[1]],))

    # Control

    def place(self, label: Label) -> None:
        self.emit("label", detail=label)

    def jump(self, label: Label, when: Condition | None = None) -> None:
        if when is None:
            self.emit("jump", detail=label)
        else:
            self.emit("branch", [], [when.a, when.b], (label, when.comparison))

    @contextmanager
    def weighted(self, factor: float) -> Iterator[None]:
        """Tell the register allocator that this code runs `factor` times as often as its place suggests."""
        self._weight *= factor
        yield
        self._weight /= factor

    @contextmanager
    def when(self, *conditions: Condition) -> Iterator[None]:
        end = Label()
        for condition in conditions:
            self.jump(end, ~condition)
        with self.weighted(0.5):
            yield
        self.place(end)

    def either(self, condition: Condition, then: Callable[[], object], otherwise: Callable[[], object]) -> None:
        end = Label()
        with self.when(condition):
            then()
            self.jump(end)
        with self.weighted(0.5):
            otherwise()
        self.place(end)

    @contextmanager
    def rarely(self, label: Label) -> Iterator[None]:
        """Code that is reached by a jump to `label`, lies out of the way, and ends with a jump of its own."""
        main, self.ops = self.ops, []
        with self.weighted(1 / 128):
            self.place(label)
            yield
        self.rare_ops += self.ops
        self.ops = main

    @contextmanager
    def forever(self) -> Iterator[Loop]:
        """A loop whose body ends by jumping back to `again`, or falls out."""
        loop = Loop(Label(), Label())
        self._loops += (loop.again,)
        outer_rare_ops, self.rare_ops = self.rare_ops, []
        with self.weighted(_TURNS):
            self.place(loop.again)
            yield loop
        self._loops = self._loops[:-1]
        self.jump(loop.end)
        self.ops += self.rare_ops
        self.rare_ops = outer_rare_ops
        self.place(loop.end)

    @contextmanager
    def do_while(self, condition: Callable[[], Condition]) -> Iterator[Loop]:
        """A loop that runs at least once."""
        with self.forever() as loop:
            test = Label()
            yield Loop(test, loop.end)
            self.place(test)
            self.jump(loop.again, condition())

    @contextmanager
    def while_(self, condition: Callable[[], Condition]) -> Iterator[Loop]:
        end = Label()
        self.jump(end, ~condition())
        with self.do_while(condition) as loop:
            yield loop
        self.place(end)

    @contextmanager
    def repeat(self, times: Value | int) -> Iterator[None]:
        """`times` is at least 1."""
        left = self.variable(times)
        with self.do_while(lambda: left.differs(0)):
            yield
            left -= 1

    @contextmanager
    def count(self, start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        """Like range(), which must not be empty."""
        index = self.variable(start)
        with self.do_while(lambda: index < stop):
            yield index
            index += step

    # Arithmetic that takes several instructions

    def smaller(self, a: Value | int, b: Value | int) -> Value:
        result = self.variable(a)
        with self.when(result > b):
            result.set(b)
        return result

    def larger(self, a: Value | int, b: Value | int) -> Value:
        result = self.variable(a)
        with self.when(result < b):
            result.set(b)
        return result

    def divide(self, dividend: Value | int, divisor: Value | int) -> Value:
        """The unsigned quotient, for a divisor that is not 0."""
        if self.target.divides:
            return self.compute("udiv", dividend, divisor)
        left, step, bit, quotient = (self.variable(start) for start in (dividend, divisor, 1, 0))
        half = left.unsigned_shift(1)
        with self.weighted(1 / _TURNS):
            with self.while_(lambda: ~half.unsigned_below(step)) as loop:
                step <<= 1
                bit <<= 1
                self.jump(loop.end, bit.equals(0))
            with self.do_while(lambda: bit.differs(0)):
                with self.when(~left.unsigned_below(step)):
                    left -= step
                    quotient += bit
                step.set(step.unsigned_shift(1))
                bit.set(bit.unsigned_shift(1))
        return quotient
