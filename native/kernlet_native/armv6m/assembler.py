"""The Thumb instructions of the Cortex-M0+."""

from kernlet_native.compiler.assembler import Assembler
from kernlet_native.compiler.ir import Label

SP, LR, PC = 13, 14, 15
CONDITIONS = {"eq": 0, "ne": 1, "geu": 2, "ltu": 3, "mi": 4, "pl": 5, "gtu": 8, "leu": 9, "ge": 10, "lt": 11, "gt": 12, "le": 13}  # fmt: skip  # noqa: E501
_SET_FLAGS = {"adds", "subs", "lsls", "lsrs", "asrs", "ands", "eors", "orrs"}


class Thumb(Assembler):
    TABLE = """
    lsls_imm | lsls r{d}, r{m}, #{u}        | 00000 u:5 m:3 d:3
    lsrs_imm | lsrs r{d}, r{m}, #{u}        | 00001 u:5 m:3 d:3
    asrs_imm | asrs r{d}, r{m}, #{u}        | 00010 u:5 m:3 d:3
    adds     | adds r{d}, r{n}, r{m}        | 0001100 m:3 n:3 d:3
    subs     | subs r{d}, r{n}, r{m}        | 0001101 m:3 n:3 d:3
    adds_3   | adds r{d}, r{n}, #{u}        | 0001110 u:3 n:3 d:3
    subs_3   | subs r{d}, r{n}, #{u}        | 0001111 u:3 n:3 d:3
    movs     | movs r{d}, #{u}              | 00100 d:3 u:8
    cmp_imm  | cmp r{n}, #{u}               | 00101 n:3 u:8
    adds_8   | adds r{d}, #{u}              | 00110 d:3 u:8
    subs_8   | subs r{d}, #{u}              | 00111 d:3 u:8
    ands     | ands r{d}, r{m}              | 0100000000 m:3 d:3
    eors     | eors r{d}, r{m}              | 0100000001 m:3 d:3
    lsls     | lsls r{d}, r{m}              | 0100000010 m:3 d:3
    lsrs     | lsrs r{d}, r{m}              | 0100000011 m:3 d:3
    asrs     | asrs r{d}, r{m}              | 0100000100 m:3 d:3
    adcs     | adcs r{d}, r{m}              | 0100000101 m:3 d:3
    negs     | rsbs r{d}, r{m}, #0          | 0100001001 m:3 d:3
    cmp      | cmp r{n}, r{m}               | 0100001010 m:3 n:3
    orrs     | orrs r{d}, r{m}              | 0100001100 m:3 d:3
    muls     | muls r{d}, r{m}, r{d}        | 0100001101 m:3 d:3
    mvns     | mvns r{d}, r{m}              | 0100001111 m:3 d:3
    add      | add r{d}, r{m}               | 01000100 d[3] m:4 d[2:0]
    cmp_high | cmp r{n}, r{m}               | 01000101 n[3] m:4 n[2:0]
    mov      | mov r{d}, r{m}               | 01000110 d[3] m:4 d[2:0]
    blx      | blx r{m}                     | 010001111 m:4 000
    str      | str r{t}, [r{n}, r{m}]       | 0101000 m:3 n:3 t:3
    strh     | strh r{t}, [r{n}, r{m}]      | 0101001 m:3 n:3 t:3
    strb     | strb r{t}, [r{n}, r{m}]      | 0101010 m:3 n:3 t:3
    ldrsb    | ldrsb r{t}, [r{n}, r{m}]     | 0101011 m:3 n:3 t:3
    ldr      | ldr r{t}, [r{n}, r{m}]       | 0101100 m:3 n:3 t:3
    ldrh     | ldrh r{t}, [r{n}, r{m}]      | 0101101 m:3 n:3 t:3
    ldrb     | ldrb r{t}, [r{n}, r{m}]      | 0101110 m:3 n:3 t:3
    ldrsh    | ldrsh r{t}, [r{n}, r{m}]     | 0101111 m:3 n:3 t:3
    str_imm  | str r{t}, [r{n}, #{u}]       | 01100 u[6:2] n:3 t:3
    ldr_imm  | ldr r{t}, [r{n}, #{u}]       | 01101 u[6:2] n:3 t:3
    strb_imm | strb r{t}, [r{n}, #{u}]      | 01110 u:5 n:3 t:3
    ldrb_imm | ldrb r{t}, [r{n}, #{u}]      | 01111 u:5 n:3 t:3
    strh_imm | strh r{t}, [r{n}, #{u}]      | 10000 u[5:1] n:3 t:3
    ldrh_imm | ldrh r{t}, [r{n}, #{u}]      | 10001 u[5:1] n:3 t:3
    str_sp   | str r{t}, [sp, #{u}]         | 10010 t:3 u[9:2]
    ldr_sp   | ldr r{t}, [sp, #{u}]         | 10011 t:3 u[9:2]
    add_sp   | add sp, #{u}                 | 101100000 u[8:2]
    sub_sp   | sub sp, #{u}                 | 101100001 u[8:2]
    sxth     | sxth r{d}, r{m}              | 1011001000 m:3 d:3
    sxtb     | sxtb r{d}, r{m}              | 1011001001 m:3 d:3
    uxth     | uxth r{d}, r{m}              | 1011001010 m:3 d:3
    uxtb     | uxtb r{d}, r{m}              | 1011001011 m:3 d:3
    push     | push {l}                     | 1011010 l[14] l:8
    pop      | pop {l}                      | 1011110 l[15] l:8
    nop      | nop                          | 1011111100000000
    wfe      | wfe                          | 1011111100100000
    sev      | sev                          | 1011111101000000
    dmb      | dmb sy                       | 1111001110111111 1000111101011111
    stm      | stm r{n}!, {l}               | 11000 n:3 l:8
    ldm      | ldm r{n}!, {l}               | 11001 n:3 l:8
    b_if     | b{c} #{i}                    | 1101 c:4 i[8:1]
    b        | b #{i}                       | 11100 i[11:1]
    """

    flags_describe: int | None = None  # the register whose value the last instruction left in N and Z

    def write(self, name: str, *operands: int) -> None:
        super().write(name, *operands)
        if not name.startswith("str") or name.endswith("next"):
            self.flags_describe = operands[0] if name.split("_")[0] in _SET_FLAGS else None

    def place(self, label: Label) -> None:
        super().place(label)
        self.flags_describe = None

    def in_memory(self, word: int, size: int) -> bytes:
        halves = [word >> 16, word & 0xFFFF] if size == 4 else [word]
        return b"".join(half.to_bytes(2, "little") for half in halves)

    def constant(self, d: int, value: int) -> None:
        """Built from shifts and additions, so that there is no pool of literals to keep in reach."""
        if self.attempt("movs", d, value):
            return
        if value < 0 and (value > -257 or value & 1):
            self.constant(d, ~value)
            self.mvns(d, d)
        elif value & 1:
            self.constant(d, value - 255 if value < 510 else value & ~255)
            self.adds_8(d, 255 if value < 510 else value & 255)
        elif value > 0 and value & 255 and (value >> (value & -value).bit_length() - 1) > 255:
            self.constant(d, value & ~255)
            self.adds_8(d, value & 255)
        else:
            zeros = (value & -value).bit_length() - 1
            self.constant(d, (value & 0xFFFFFFFF) >> zeros)
            self.lsls_imm(d, d, zeros)

    def jump(self, label: Label, condition: str | None = None) -> None:
        if condition is None:
            self.reach(label, lambda a, far: a.b(far - 4), lambda a, far: a.far_jump(far))
            return
        code = CONDITIONS[condition]
        self.reach(
            label,
            lambda a, far: a.b_if(code, far - 4),
            lambda a, far: (a.b_if(code ^ 1, 0), a.b(far - 6)),
            lambda a, far: a.far_branch(code, far),
        )

    def far_branch(self, code: int, distance: int) -> None:
        self.b_if(code ^ 1, 14)
        self.far_jump(distance - 2)

    def far_jump(self, distance: int) -> None:
        """Through the stack, since `bl` would overwrite lr, which holds a variable."""
        offset = distance - 14 + 1  # from where `add` reads the pc, with the Thumb bit
        self.push(0b11)
        self.movs(0, abs(offset) >> 8)
        self.lsls_imm(0, 0, 8)
        self.adds_8(0, abs(offset) & 255)
        self.negs(0, 0) if offset < 0 else self.nop()
        self.add(0, PC)
        self.str_sp(0, 4)
        self.pop(1 | 1 << PC)


def register_list(*registers: int) -> int:
    return sum(1 << register for register in registers)
