"""The Cortex-M0+. Most instructions take r0 to r7 only; mov, add and cmp also reach r8 to r12 and lr."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from kernlet_native.armv6m.assembler import LR, PC, SP, Thumb, register_list
from kernlet_native.compiler.assembler import DoesNotFit
from kernlet_native.compiler.ir import COMMUTATIVE, Label, Op, Variable
from kernlet_native.compiler.target import Immediate, Target

LOADS = {"u8": "ldrb", "i8": "ldrsb", "u16": "ldrh", "i16": "ldrsh", "i32": "ldr"}
STORES = {"u8": "strb", "i8": "strb", "u16": "strh", "i16": "strh", "i32": "str"}
IN_PLACE = {
    "add": "add", "mul": "muls", "and": "ands", "or": "orrs", "xor": "eors", "shl": "lsls", "shr": "lsrs", "sar": "asrs"
}  # fmt: skip
_UNARY = {("and", 255): "uxtb", ("and", 65535): "uxth", ("xor", -1): "mvns"}
_KEPT_HIGH = (8, 9, 10, 11)  # AAPCS: a function keeps r4 to r11, and the stack aligned to 8 bytes


class CortexM0(Target):
    name, mpy_arch = "armv6m", 4
    assembler: type[Thumb] = Thumb
    general: tuple[int, ...] = (0, 1, 2, 3, 4, 5, 6, 7)
    registers = (0, 1, 2, 3, 4, 5, 6, 7, 12, LR, 8, 9, 10, 11)
    arguments = call_arguments = (0, 1, 2, 3)
    call_clobbers = (0, 1, 2, 3, 12, LR)
    divides, has_flags, indexes = False, True, True

    def registers_for(self, op: Op) -> tuple[int, ...]:
        between_registers = len(op.reads) == len(op.ins)
        return self.registers if op.name in ("mov", "add", "branch") and between_registers else self.general

    def overwrites_operand(self, op: Op) -> bool:
        if op.name == "add":
            return isinstance(op.ins[1], Variable) or abs(op.ins[1]) > 7
        return op.name in ("mul", "and", "or", "xor", "shl", "shr", "sar") and len(op.reads) == 2

    def apart(self, op: Op) -> list[Variable]:
        return op.reads[1:] if self.overwrites_operand(op) and op.name not in COMMUTATIVE else super().apart(op)

    def join(self, maker: Op, reader: Op) -> Op | None:
        if reader.name in ("load", "store") and maker.name == "add" and reader.ins[-2:] == (maker.outs[0], 0):
            return replace(reader, ins=(*reader.ins[:-2], *maker.ins))
        return None

    def expand(self, op: Op) -> Iterator[Op]:
        if op.name == "load" and op.detail in ("i8", "i16") and isinstance(op.ins[1], int):
            # Signed loads take no constant offset.
            yield op.like("load", op.outs, op.ins, "u" + op.detail[1:])
            yield op.like("sext" + op.detail[1:], op.outs, op.outs)
        elif op.name == "sub" and op.ins[0] == 0:
            yield op.like("fused", op.outs, op.ins[1:], lambda a, d, m: a.negs(d, m))
        elif op.name == "and" and isinstance(mask := op.ins[1], int) and mask not in (255, 65535) and mask > 255:
            spare = 32 - mask.bit_length()
            if mask & mask + 1:
                yield op
            else:
                yield op.like("shl", op.outs, (op.ins[0], spare))
                yield op.like("shr", op.outs, (op.outs[0], spare))
        else:
            yield op

    def takes(self, op: Op, value: int) -> bool:
        if op.name in ("load", "store"):
            size = int(op.detail[1:]) // 8
            return value in range(0, 32 * size, size)
        allowed = {"add": range(-255, 256), "branch": range(256), "and": (255, 65535), "xor": (-1,)}
        return value in (range(1, 32) if op.name in ("shl", "shr", "sar") else allowed.get(op.name, ()))

    def enter(self, a: Thumb, used: set[int], frame_words: int) -> None:
        high = [register for register in _KEPT_HIGH if register in used]
        a.push(register_list(4, 5, 6, 7, LR))
        for low, register in enumerate(high, 4):
            a.mov(low, register)
        if high:
            a.push(register_list(*range(4, 4 + len(high))))
        for size in _frame_steps(5 + len(high), frame_words):
            a.sub_sp(size)

    def leave(self, a: Thumb, used: set[int], frame_words: int) -> None:
        high = [register for register in _KEPT_HIGH if register in used]
        for size in _frame_steps(5 + len(high), frame_words):
            a.add_sp(size)
        if high:
            a.pop(register_list(*range(4, 4 + len(high))))
        for low, register in enumerate(high, 4):
            a.mov(register, low)
        a.pop(register_list(4, 5, 6, 7, PC))

    def write_call(self, a: Thumb, _: None, *registers: int) -> None:
        a.blx(registers[-1])

    def write_frame(self, a: Thumb, _: None, d: int) -> None:
        a.mov(d, SP)

    def write_reload(self, a: Thumb, word: int, d: int) -> None:
        a.ldr_sp(d, 4 * word)

    def write_spill(self, a: Thumb, word: int, value: int) -> None:
        a.str_sp(value, 4 * word)

    def write_mov(self, a: Thumb, _: None, d: int, value: int) -> None:
        if isinstance(value, Immediate):
            a.constant(d, value)
        elif d != value:
            a.mov(d, value)

    def write_sext8(self, a: Thumb, _: None, d: int, x: int) -> None:
        a.sxtb(d, x)

    def write_sext16(self, a: Thumb, _: None, d: int, x: int) -> None:
        a.sxth(d, x)

    def write_arithmetic(self, a: Thumb, name: str, d: int, x: int, y: int) -> None:
        if self.in_one_short_instruction(a, name, d, x, y):
            return
        if d == y and not isinstance(y, Immediate):  # apart() allows this only where the order is of no account
            x, y = y, x
        self.write_mov(a, None, d, x)
        if not self.in_one_short_instruction(a, name, d, d, y):
            raise DoesNotFit(f"{name} {d}, {x}, {y}")

    def in_one_short_instruction(self, a: Thumb, name: str, d: int, x: int, y: int) -> bool:
        if not isinstance(y, Immediate):
            if name in ("add", "sub") and a.attempt(name + "s", d, x, y):
                return True
            return d == x and name in IN_PLACE and a.attempt(IN_PLACE[name], d, y)
        if name == "add":
            name = "adds" if y >= 0 else "subs"
            return a.attempt(name + "_3", d, x, abs(y)) or (d == x and a.attempt(name + "_8", d, abs(y)))
        if (name, y) in _UNARY:
            return a.attempt(_UNARY[name, y], d, x)
        return name in ("shl", "shr", "sar") and a.attempt(IN_PLACE[name] + "_imm", d, x, y)

    def write_load(self, a: Thumb, kind: str, d: int, base: int, offset: int) -> None:
        a.write(LOADS[kind] + "_imm" * isinstance(offset, Immediate), d, base, offset)

    def write_store(self, a: Thumb, kind: str, value: int, base: int, offset: int) -> None:
        a.write(STORES[kind] + "_imm" * isinstance(offset, Immediate), value, base, offset)

    def write_take(self, a: Thumb, _: None, pointer: int, *registers: int) -> None:
        for run in _ascending_runs(registers[:-1]):
            a.ldm(pointer, register_list(*run))

    def write_put(self, a: Thumb, _: None, pointer: int, *registers: int) -> None:
        for run in _ascending_runs(registers[1:]):
            a.stm(pointer, register_list(*run))

    def write_jump(self, a: Thumb, label: Label) -> None:
        a.jump(label)

    def write_branch(self, a: Thumb, detail: tuple[Label, str], x: int, y: int) -> None:
        label, comparison = detail
        by_flags = {"eq": "eq", "ne": "ne", "lt": "mi", "ge": "pl"}
        if isinstance(y, Immediate) and y == 0 and comparison in by_flags and a.flags_describe == x:
            comparison = by_flags[comparison]
        else:
            self.compare(a, x, y)
        a.jump(label, comparison)

    def write_branch_again(self, a: Thumb, detail: tuple[Label, str], x: int, y: int) -> None:
        a.jump(*detail)

    def compare(self, a: Thumb, x: int, y: int) -> None:
        a.write("cmp_imm" if isinstance(y, Immediate) else "cmp" if max(x, y) < 8 else "cmp_high", x, y)


def _frame_steps(pushed: int, words: int) -> list[int]:
    size = 4 * (words + (pushed + words) % 2)
    return [min(504, size - done) for done in range(0, size, 504)]


def _ascending_runs(registers: tuple[int, ...]) -> list[tuple[int, ...]]:
    cuts = [index + 1 for index, (low, high) in enumerate(pairwise(registers)) if high <= low]
    return [registers[start:end] for start, end in pairwise([0, *cuts, len(registers)])]
