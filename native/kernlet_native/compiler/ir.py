"""The operations that every kernel becomes: a flat list, on as many 32-bit variables as it likes.

| Name | outs | ins | detail |
| mov, sext8, sext16 | d | a | |
| add, sub, mul, udiv, and, or, xor, shl, shr, sar | d | a, b | |
| load | d | base, offset | "u8", "i8", "u16", "i16" or "i32" |
| store | | value, base, offset | the same |
| take | pointer, d... | pointer | loads words, and moves the pointer past them |
| put | pointer | pointer, values... | stores words likewise |
| label, jump | | | the Label |
| branch | | a, b | the Label, and a comparison from NEGATION |
| branch_again | | a, b | the same, where the flags already hold their comparison |
| reload, spill | d or none | none or value | the number of a word in the stack frame |
| frame | d | | the frame's address |
| machine | any | any | a function that writes instructions, given the assembler, then the registers of outs and ins |
| enter, call, leave | as the calling convention has them |
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False)
class Label:
    address: int = 0


@dataclass(eq=False, slots=True)
class Variable:
    pin: int | None = None  # the register that it must have
    constant: int | None = None  # its only value, which can be made again instead of spilled
    home: int | None = None  # its word in the frame


Operand = Variable | int


@dataclass(eq=False, slots=True)
class Op:
    name: str
    outs: tuple[Variable, ...] = ()
    ins: tuple[Operand, ...] = ()
    detail: Any = None
    weight: float = 1  # a guess at how often it runs
    loops: tuple[Label, ...] = ()  # the heads of the loops around it, outermost first
    reads: list[Variable] = field(init=False)
    destination: Label | None = field(init=False)

    def __post_init__(self) -> None:
        self.reads = [operand for operand in self.ins if isinstance(operand, Variable)]
        self.destination = self.detail if self.name == "jump" else self.detail[0] if self.name == "branch" else None

    def on(self, outs: tuple[Variable, ...], ins: tuple[Operand, ...]) -> "Op":
        """The same operation on other operands."""
        return Op(self.name, outs, ins, self.detail, self.weight, self.loops)

    def like(self, name: str, outs: tuple[Variable, ...], ins: tuple[Operand, ...], detail: Any = None) -> "Op":
        """Another operation at the same place."""
        return Op(name, outs, ins, detail, self.weight, self.loops)


def signed(value: int) -> int:
    return (value + (1 << 31) & 0xFFFFFFFF) - (1 << 31)


def unsigned(value: int) -> int:
    return value & 0xFFFFFFFF


ARITHMETIC: dict[str, Callable[..., int]] = {
    "mov": lambda a: a,
    "sext8": lambda a: (a & 255 ^ 128) - 128,
    "sext16": lambda a: (a & 65535 ^ 32768) - 32768,
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "udiv": lambda a, b: unsigned(a) // unsigned(b) if b else 0,
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "shl": lambda a, b: a << (b & 31),
    "shr": lambda a, b: unsigned(a) >> (b & 31),
    "sar": lambda a, b: a >> (b & 31),
}
COMMUTATIVE = {"add", "mul", "and", "or", "xor"}
WITHOUT_EFFECT = {*ARITHMETIC, "load", "reload", "frame", "fused"}

NEGATION = {"eq": "ne", "lt": "ge", "gt": "le", "ltu": "geu", "gtu": "leu"}
NEGATION |= {no: yes for yes, no in NEGATION.items()}
MIRROR = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "ltu": "gtu", "leu": "geu"}
MIRROR |= {right: left for left, right in MIRROR.items()}


def compare(comparison: str, a: int, b: int) -> bool:
    if comparison.endswith("u"):
        a, b = unsigned(a), unsigned(b)
    return {"eq": a == b, "ne": a != b, "lt": a < b, "le": a <= b, "gt": a > b, "ge": a >= b}[comparison[:2]]


def live_after(ops: list[Op]) -> list[frozenset[Variable]]:
    """For each operation, the variables whose values may still be read once it is done."""
    at_label: dict[Label, frozenset[Variable]] = {}
    after: list[frozenset[Variable]] = [frozenset()] * len(ops)
    settled = False
    while not settled:
        settled = True
        live: frozenset[Variable] = frozenset()
        for index in reversed(range(len(ops))):
            op = ops[index]
            if op.name in ("jump", "leave"):
                live = frozenset()
            if op.destination:
                live |= at_label.get(op.destination, frozenset())
            after[index] = live
            if not live.isdisjoint(op.outs):
                live = live.difference(op.outs)
            if not live.issuperset(op.reads):
                live = live.union(op.reads)
            if op.name == "label" and at_label.get(op.detail) != live:
                at_label[op.detail] = live
                settled = False
    return after
