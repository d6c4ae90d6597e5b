"""RV32I with multiplication, and some compressed forms. Most of those reach only x8 to x15, and count from x8."""

from kernlet_native.compiler.assembler import Assembler

ZERO, RA, SP = 0, 1, 2

_BETWEEN_REGISTERS = {
    "add": "0000000 000", "sub": "0100000 000", "sll": "0000000 001", "xor": "0000000 100", "srl": "0000000 101",
    "sra": "0100000 101", "or": "0000000 110", "and": "0000000 111", "mul": "0000001 000",
    "divu": "0000001 101", "slt": "0000000 010",
}  # fmt: skip
_SHORT = {"sub": "00", "xor": "01", "or": "10", "and": "11"}
_WITH_CONSTANT = {"addi": "000", "xori": "100", "ori": "110", "andi": "111"}
_LOADS = {"lb": "000", "lh": "001", "lw": "010", "lbu": "100", "lhu": "101"}
_STORES = {"sb": "000", "sh": "001", "sw": "010"}
_BRANCHES = {"beq": "000", "bne": "001", "blt": "100", "bge": "101", "bltu": "110", "bgeu": "111"}


def _rows(codes: dict[str, str], syntax: str, bits: str) -> str:
    return "".join(f"{name} | {name} {syntax} | {bits.format(*code.split())}\n" for name, code in codes.items())


class RiscV(Assembler):
    TABLE = (
        _rows(_BETWEEN_REGISTERS, "x{d}, x{n}, x{m}", "{} m:5 n:5 {} d:5 0110011")
        + _rows(_WITH_CONSTANT, "x{d}, x{n}, {i}", "i:12 n:5 {} d:5 0010011")
        + _rows(_LOADS, "x{d}, {i}(x{n})", "i:12 n:5 {} d:5 0000011")
        + _rows(_STORES, "x{m}, {i}(x{n})", "i[11:5] m:5 n:5 {} i[4:0] 0100011")
        + _rows(_BRANCHES, "x{n}, x{m}, {i}", "i[12] i[10:5] m:5 n:5 {} i[4:1] i[11] 1100011")
        + "".join(
            f"c_{name} | c.{name} x8+{{d}}, x8+{{m}} | 100011 d:3 {code} m:3 01\n" for name, code in _SHORT.items()
        )
        + """
    slli   | slli x{d}, x{n}, {u}   | 0000000 u:5 n:5 001 d:5 0010011
    srli   | srli x{d}, x{n}, {u}   | 0000000 u:5 n:5 101 d:5 0010011
    srai   | srai x{d}, x{n}, {u}   | 0100000 u:5 n:5 101 d:5 0010011
    lui    | lui x{d}, {u}          | u:20 d:5 0110111
    jal    | jal x{d}, {i}          | i[20] i[10:1] i[11] i[19:12] d:5 1101111
    jalr   | jalr x{d}, {i}(x{n})   | i:12 n:5 000 d:5 1100111
    fence  | fence rw, rw           | 0000 0011 0011 00000 000 00000 0001111
    c_addi | c.addi x{d}, {i}       | 000 i[5] d:5 i[4:0] 01
    c_li   | c.li x{d}, {i}         | 010 i[5] d:5 i[4:0] 01
    c_mv   | c.mv x{d}, x{m}        | 1000 d:5 m:5 10
    c_add  | c.add x{d}, x{m}       | 1001 d:5 m:5 10
    c_slli | c.slli x{d}, {u}       | 0000 d:5 u:5 10
    c_srli | c.srli x8+{d}, {u}     | 100000 d:3 u:5 01
    c_srai | c.srai x8+{d}, {u}     | 100001 d:3 u:5 01
    c_andi | c.andi x8+{d}, {i}     | 100 i[5] 10 d:3 i[4:0] 01
    c_lw   | c.lw x8+{d}, {u}(x8+{n}) | 010 u[5:3] n:3 u[2] u[6] d:3 00
    c_sw   | c.sw x8+{m}, {u}(x8+{n}) | 110 u[5:3] n:3 u[2] u[6] m:3 00
    c_j    | c.j {i}                | 101 i[11] i[4] i[9:8] i[10] i[6] i[7] i[3:1] i[5] 01
    c_beqz | c.beqz x8+{n}, {i}     | 110 i[8] i[4:3] n:3 i[7:6] i[2:1] i[5] 01
    c_bnez | c.bnez x8+{n}, {i}     | 111 i[8] i[4:3] n:3 i[7:6] i[2:1] i[5] 01
    c_lwsp | c.lwsp x{d}, {u}(x2)   | 010 u[5] d:5 u[4:2] u[7:6] 10
    c_swsp | c.swsp x{m}, {u}(x2)   | 110 u[5:2] u[7:6] m:5 10
    """
    )

    def constant(self, d: int, value: int) -> None:
        if not (self.attempt("c_li", d, value) or self.attempt("addi", d, ZERO, value)):
            low = (value & 0xFFF ^ 0x800) - 0x800
            self.lui(d, value - low >> 12 & 0xFFFFF)
            if low:
                self.addi(d, d, low)
