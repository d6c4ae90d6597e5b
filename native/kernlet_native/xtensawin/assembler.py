"""The Xtensa instructions that the ESP32 and the ESP32-S3 share."""

from kernlet_native.compiler.assembler import Assembler
from kernlet_native.compiler.ir import Label

SP = 1

_BETWEEN_REGISTERS = {
    "and": "00010000", "or": "00100000", "xor": "00110000", "add": "10000000", "addx2": "10010000",
    "addx4": "10100000", "addx8": "10110000", "sub": "11000000", "mull": "10000010", "quou": "11000010",
}  # fmt: skip
_BRANCHES = {"beq": "0001", "blt": "0010", "bltu": "0011", "bne": "1001", "bge": "1010", "bgeu": "1011"}
_AGAINST_ZERO = {"beqz": "00", "bnez": "01", "bltz": "10", "bgez": "11"}


def _rows(codes: dict[str, str], syntax: str, bits: str) -> str:
    return "".join(f"{name} | {name} {syntax} | {bits.format(code)}\n" for name, code in codes.items())


class Xtensa(Assembler):
    TABLE = (
        _rows(_BETWEEN_REGISTERS, "a{r}, a{s}, a{t}", "{} r:4 s:4 t:4 0000")
        + _rows(_BRANCHES, "a{s}, a{t}, {i}", "i:8 {} s:4 t:4 0111")
        + _rows(_AGAINST_ZERO, "a{s}, {i}", "i:12 s:4 {} 010110")
        + """
    neg      | neg a{r}, a{t}           | 01100000 r:4 0000 t:4 0000
    slli     | slli a{r}, a{s}, 32-{u}  | 000 u[4] 0001 r:4 s:4 u:4 0000
    srai     | srai a{r}, a{t}, {u}     | 001 u[4] 0001 r:4 u:4 t:4 0000
    extui    | extui a{r}, a{t}, {u}, {w}+1 | w:4 010 u[4] r:4 u:4 t:4 0000
    srli     | srli a{r}, a{t}, {u}     | 01000001 r:4 u:4 t:4 0000
    ssr      | ssr a{s}                 | 010000000000 s:4 00000000
    ssl      | ssl a{s}                 | 010000000001 s:4 00000000
    srl      | srl a{r}, a{t}           | 10010001 r:4 0000 t:4 0000
    sll      | sll a{r}, a{s}           | 10100001 r:4 s:4 00000000
    sra      | sra a{r}, a{t}           | 10110001 r:4 0000 t:4 0000
    sext8    | sext a{r}, a{s}, 7       | 00100011 r:4 s:4 00000000
    sext16   | sext a{r}, a{s}, 15      | 00100011 r:4 s:4 10000000
    l8ui     | l8ui a{t}, a{s}, {u}     | u:8 0000 s:4 t:4 0010
    l16ui    | l16ui a{t}, a{s}, {u}    | u[8:1] 0001 s:4 t:4 0010
    l16si    | l16si a{t}, a{s}, {u}    | u[8:1] 1001 s:4 t:4 0010
    l32i     | l32i a{t}, a{s}, {u}     | u[9:2] 0010 s:4 t:4 0010
    s8i      | s8i a{t}, a{s}, {u}      | u:8 0100 s:4 t:4 0010
    s16i     | s16i a{t}, a{s}, {u}     | u[8:1] 0101 s:4 t:4 0010
    s32i     | s32i a{t}, a{s}, {u}     | u[9:2] 0110 s:4 t:4 0010
    movi     | movi a{t}, {i}           | i:8 1010 i[11:8] t:4 0010
    addi     | addi a{t}, a{s}, {i}     | i:8 1100 s:4 t:4 0010
    addmi    | addmi a{t}, a{s}, {i}    | i[15:8] 1101 s:4 t:4 0010
    j        | j {i}                    | i:18 000110
    loop     | loop a{s}, {u}           | u:8 1000 s:4 01110110
    entry    | entry a1, {u}            | u[14:3] 0001 00110110
    callx8   | callx8 a{s}              | 000000000000 s:4 11100000
    nop      | nop                      | 000000000010000011110000
    l32i_n   | l32i.n a{t}, a{s}, {u}   | u[5:2] s:4 t:4 1000
    s32i_n   | s32i.n a{t}, a{s}, {u}   | u[5:2] s:4 t:4 1001
    add_n    | add.n a{r}, a{s}, a{t}   | r:4 s:4 t:4 1010
    mov_n    | mov.n a{t}, a{s}         | 0000 s:4 t:4 1101
    retw_n   | retw.n                   | 1111000000011101
    rsr_acclo | rsr a{t}, acclo         | 0000001100010000 t:4 0000
    wsr_acclo | wsr a{t}, acclo         | 0001001100010000 t:4 0000
    ldinc    | ldinc m{w}, a{s}         | 1000000000 w:2 s:4 00000100
    mula_ll  | mula.dd.ll.ldinc m{w}, a{s}, m{x}, m2+{y} | 000010000 x:1 w:2 s:4 0 y:1 000100
    mula_hh  | mula.dd.hh.ldinc m{w}, a{s}, m{x}, m2+{y} | 000010110 x:1 w:2 s:4 0 y:1 000100
    lsi      | lsi f{t}, a{s}, {u}      | u[9:2] 0000 s:4 t:4 0011
    ssi      | ssi f{t}, a{s}, {u}      | u[9:2] 0100 s:4 t:4 0011
    rfr      | rfr a{r}, f{s}           | 11111010 r:4 s:4 01000000
    wfr      | wfr f{r}, a{s}           | 11111010 r:4 s:4 01010000
    add_s    | add.s f{r}, f{s}, f{t}   | 00001010 r:4 s:4 t:4 0000
    sub_s    | sub.s f{r}, f{s}, f{t}   | 00011010 r:4 s:4 t:4 0000
    mul_s    | mul.s f{r}, f{s}, f{t}   | 00101010 r:4 s:4 t:4 0000
    madd_s   | madd.s f{r}, f{s}, f{t}  | 01001010 r:4 s:4 t:4 0000
    """
    )

    def constant(self, d: int, value: int) -> None:
        """Built from shifts and additions, so that there is no pool of literals to keep in reach."""
        if self.attempt("movi", d, value):
            return
        zeros = (value & -value).bit_length() - 1
        if zeros >= 8 or -2048 <= value >> zeros < 2048:
            self.constant(d, value >> zeros)
            self.slli(d, d, 32 - zeros)
        else:
            low = (value & 255 ^ 128) - 128
            self.constant(d, (value - low + (1 << 31) & 0xFFFFFFFF) - (1 << 31))
            self.addi(d, d, low)

    def begin_loop(self, count: int, end: Label) -> None:
        """Repeat up to `end`, at no cost, as often as register `count` says: at least once, and never nested."""
        self.align_loop(0)
        self.reach(end, lambda a, far: a.loop(count, far - 4))

    def align_loop(self, ahead: int) -> None:
        """Pad for a loop that begins so many bytes ahead: its body's first instruction may not straddle two words."""
        three, two = ("nop",), ("mov_n", 2, 2)
        fill: list[list[tuple[object, ...]]] = [[three, two], [], [three], [two]]
        self.at_address(lambda a, address: a.write_all(*fill[(address + ahead) % 4]))
