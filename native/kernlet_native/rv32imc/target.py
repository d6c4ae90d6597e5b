"""The RISC-V cores of the ESP32-C3 and C6."""

from collections.abc import Iterator

from kernlet_native.compiler.assembler import Form
from kernlet_native.compiler.ir import COMMUTATIVE, MIRROR, NEGATION, Label, Op
from kernlet_native.compiler.target import Immediate, Target, word_by_word
from kernlet_native.rv32imc.assembler import RA, SP, ZERO, RiscV

_KEPT = (8, 9, *range(18, 28))  # ILP32: a function keeps s0 to s11, gp and tp, and the stack aligned to 16 bytes
_LOADS = {"u8": "lbu", "i8": "lb", "u16": "lhu", "i16": "lh", "i32": "lw"}
_STORES = {"8": "sb", "16": "sh", "32": "sw"}
_ARITHMETIC = {"udiv": "divu", "shl": "sll", "shr": "srl", "sar": "sra"}


class Rv32(Target):
    name, mpy_arch = "rv32imc", 11
    assembler = RiscV
    call_clobbers = (*range(10, 18), 5, 6, 7, *range(28, 32), RA)
    registers = general = (*range(10, 16), 8, 9, *call_clobbers[6:], *_KEPT[2:])  # first those with short forms
    arguments = call_arguments = (10, 11, 12, 13)

    def overwrites_operand(self, op: Op) -> bool:
        """It costs only room here, since short forms must."""
        return op.name in ("add", "sub", "and", "or", "xor", "shl", "shr", "sar")

    def expand(self, op: Op) -> Iterator[Op]:
        if op.name in ("take", "put"):
            yield from word_by_word(op)
        elif op.name in ("load", "store"):
            yield from self.with_constant_offset(op)
        elif op.name in ("sext8", "sext16"):
            spare = 32 - int(op.name[4:])
            yield op.like("shl", op.outs, (op.ins[0], spare))
            yield op.like("sar", op.outs, (op.outs[0], spare))
        else:
            yield op

    def takes(self, op: Op, value: int) -> bool:
        if op.name in ("shl", "shr", "sar"):
            return 0 <= value < 32
        if op.name in ("add", "and", "or", "xor", "load", "store"):
            return -2048 <= value < 2048
        return op.name == "branch" and value == 0

    def enter(self, a: RiscV, used: set[int], frame_words: int) -> None:
        saved, size = _frame(used, frame_words)
        a.addi(SP, SP, -size)
        for word, register in enumerate(saved, frame_words):
            self.write_spill(a, word, register)

    def leave(self, a: RiscV, used: set[int], frame_words: int) -> None:
        saved, size = _frame(used, frame_words)
        for word, register in enumerate(saved, frame_words):
            self.write_reload(a, word, register)
        a.addi(SP, SP, size)
        a.jalr(ZERO, 0, RA)

    def write_call(self, a: RiscV, _: None, *registers: int) -> None:
        a.jalr(RA, 0, registers[-1])

    def write_frame(self, a: RiscV, _: None, d: int) -> None:
        a.c_mv(d, SP)

    def write_reload(self, a: RiscV, word: int, d: int) -> None:
        if not a.attempt("c_lwsp", d, 4 * word):
            a.lw(d, 4 * word, SP)

    def write_spill(self, a: RiscV, word: int, value: int) -> None:
        if not a.attempt("c_swsp", value, 4 * word):
            a.sw(value, 4 * word, SP)

    def write_mov(self, a: RiscV, _: None, d: int, value: int) -> None:
        a.constant(d, value) if isinstance(value, Immediate) else a.c_mv(d, value)

    def write_arithmetic(self, a: RiscV, name: str, d: int, x: int, y: int) -> None:
        if name in COMMUTATIVE and d == y and not isinstance(y, Immediate):
            x, y = y, x
        name = _ARITHMETIC.get(name, name) + "i" * isinstance(y, Immediate)
        short = dict.fromkeys(("add", "addi", "slli"), (d, y)) | dict.fromkeys(("srli", "srai", "andi"), (d - 8, y))
        short |= dict.fromkeys(("sub", "xor", "or", "and"), (d - 8, y - 8))
        if not (name in short and d == x and y and a.attempt("c_" + name, *short[name])):
            a.write(name, d, x, y)

    def write_load(self, a: RiscV, kind: str, d: int, base: int, offset: int) -> None:
        if not (kind == "i32" and a.attempt("c_lw", d - 8, offset, base - 8)):
            a.write(_LOADS[kind], d, offset, base)

    def write_store(self, a: RiscV, kind: str, value: int, base: int, offset: int) -> None:
        if not (kind == "i32" and a.attempt("c_sw", value - 8, offset, base - 8)):
            a.write(_STORES[kind[1:]], value, offset, base)

    def write_jump(self, a: RiscV, label: Label) -> None:
        a.reach(label, lambda a, far: a.c_j(far), lambda a, far: a.jal(ZERO, far))

    def write_branch(self, a: RiscV, detail: tuple[Label, str], x: int, y: int) -> None:
        label, comparison = detail  # the only constant is 0, which is also the number of the zero register
        if comparison[:2] in ("gt", "le"):
            comparison, x, y = MIRROR[comparison], y, x
        short: list[Form] = [lambda a, far: a.write(f"c_b{comparison}z", x - 8, far)]
        a.reach(
            label,
            *short * (comparison in ("eq", "ne") and y == ZERO),
            lambda a, far: a.write("b" + comparison, x, y, far),
            lambda a, far: a.write_all(("b" + NEGATION[comparison], x, y, 8), ("jal", ZERO, far - 4)),
        )


def _frame(used: set[int], words: int) -> tuple[list[int], int]:
    saved = [RA, *(register for register in _KEPT if register in used)]
    return saved, 4 * (words + len(saved)) + 15 & ~15
