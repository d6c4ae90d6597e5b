"""What the compiler needs to know about an instruction set."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from kernlet_native.compiler.assembler import Assembler
from kernlet_native.compiler.ir import Op, Variable


class Target(ABC):
    """Besides these, a target has a method write_NAME(a, detail, *outs, *ins) for each other operation that it keeps.

    Registers come to it as plain ints, and constants as Immediate.
    """

    name: str  # as mpy-cross has it
    mpy_arch: int
    assembler: type[Assembler]
    registers: tuple[int, ...]  # best first
    general: tuple[int, ...]  # those that every instruction can use
    arguments: tuple[int, ...]  # where a function finds its first four, and leaves its result in the first
    call_arguments: tuple[int, ...]  # the same, as the caller sees them
    call_clobbers: tuple[int, ...]
    divides = True
    has_flags = False  # whether a comparison's result outlasts its branch
    indexes = False  # whether a load or a store can add two registers

    def registers_for(self, op: Op) -> tuple[int, ...]:
        return self.registers

    def overwrites_operand(self, op: Op) -> bool:
        """Whether it costs a move to put the result anywhere but in the first operand's register."""
        return False

    def apart(self, op: Op) -> list[Variable]:
        """The operands that may not share a register with a result."""
        return op.reads if op.name in ("machine", "take") else []

    def join(self, maker: Op, reader: Op) -> Op | None:
        """One operation that does the work of both, if the instruction set has it."""
        return None

    def expand(self, op: Op) -> Iterator[Op]:
        """An operation that the instruction set lacks, in terms of those it has."""
        yield op

    def with_constant_offset(self, op: Op) -> Iterator[Op]:
        """A load or store whose offset, unless the instruction can hold it, is added to the base first."""
        if isinstance(op.ins[-1], int) and self.takes(op, op.ins[-1]):
            yield op
        else:
            address = Variable()
            yield op.like("add", (address,), op.ins[-2:])
            yield op.like(op.name, op.outs, (*op.ins[:-2], address, 0), op.detail)

    @abstractmethod
    def takes(self, op: Op, value: int) -> bool:
        """Whether the operation's last operand can be this constant."""

    @abstractmethod
    def write_arithmetic(self, a: Any, name: str, d: int, x: int, y: int) -> None:
        """Any operation of two operands."""

    @abstractmethod
    def enter(self, a: Any, used: set[int], frame_words: int) -> None:
        """Save the registers that the calling convention says to keep, and make the frame."""

    @abstractmethod
    def leave(self, a: Any, used: set[int], frame_words: int) -> None:
        """Undo enter(), and return."""


class Immediate(int):
    """A constant operand, as against a register's number."""


def word_by_word(op: Op) -> Iterator[Op]:
    """`take` and `put` as loads or stores and an addition."""
    pointer = op.outs[0]
    words = op.outs[1:] if op.name == "take" else op.ins[1:]
    for index, word in enumerate(words):
        if op.name == "take":
            yield op.like("load", op.outs[index + 1 : index + 2], (pointer, 4 * index), "i32")
        else:
            yield op.like("store", (), (word, pointer, 4 * index), "i32")
    yield op.like("add", (pointer,), (pointer, 4 * len(words)))
