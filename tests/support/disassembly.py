"""An independent reading of machine code."""

import re

import capstone as cs

_MODES = {
    "armv6m": (cs.CS_ARCH_ARM, cs.CS_MODE_THUMB | cs.CS_MODE_MCLASS),
    "armv7emsp": (cs.CS_ARCH_ARM, cs.CS_MODE_THUMB | cs.CS_MODE_MCLASS),
    "xtensawin": (cs.CS_ARCH_XTENSA, cs.CS_MODE_XTENSA_ESP32),
    "rv32imc": (cs.CS_ARCH_RISCV, cs.CS_MODE_RISCV32 | cs.CS_MODE_RISCV_C),
}
_RISCV_NAMES = "zero ra sp gp tp t0 t1 t2 s0 s1".split() + [
    f"{kind}{number}"
    for kind, numbers in (("a", range(8)), ("s", range(2, 12)), ("t", range(3, 7)))
    for number in numbers
]


def disassemble(isa, code, address=0):
    """Each instruction's text and size. RISC-V registers go by number, and Xtensa branches by their target."""
    reader = cs.Cs(*_MODES[isa])
    if isa == "rv32imc":
        reader.syntax = cs.CS_OPT_SYNTAX_REAL
    instructions = []
    for at, size, mnemonic, operands in reader.disasm_lite(code, address):
        if isa == "rv32imc" and mnemonic != "fence":
            operands = re.sub(r"\b[a-z]\w+", lambda name: f"x{_RISCV_NAMES.index(name[0])}", operands)
        operands = re.sub(r"\. ([-+]?\w+)", lambda offset, at=at: str(at + int(offset[1], 0)), operands)
        instructions.append((f"{mnemonic} {operands}", size))
    return instructions
