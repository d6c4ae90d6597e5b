"""Every row of every assembler's table, read back by Capstone."""

import random
import re

import pytest
from kernlet_native import TARGETS
from kernlet_native.armv6m.assembler import CONDITIONS
from kernlet_native.compiler.assembler import DoesNotFit, encodings

from tests.support.disassembly import disassemble

ADDRESS = 0x1000000
_SUFFIXES = {"geu": "hs", "ltu": "lo", "gtu": "hi", "leu": "ls"}
_CONDITION_NAMES = {code: _SUFFIXES.get(name, name) for name, code in CONDITIONS.items()} | {6: "vs", 7: "vc"}
_BRANCH_ORIGIN = {"armv6m": 4, "armv7emsp": 4, "xtensawin": 4, "rv32imc": 0}


def operands_for(isa, encoding, draw):
    """Distinct values, so that swapped fields show; no register with a special meaning, and no 0."""
    while True:
        values = {name: draw.getrandbits(32) & encoding.mask(name) for name in encoding.operands}
        if "i" in values and values["i"] >> encoding.mask("i").bit_length() - 1:
            values["i"] -= 1 << encoding.mask("i").bit_length()
        if isa.startswith("arm"):
            registers = [values[name] for name in re.findall(r"r{(\w)}", encoding.syntax)]
            listed = values.get("l", 0)
            if max(registers, default=0) > 12 or values.get("c", 0) > 13 or listed >> values.get("n", 16) & 1:
                continue
        if encoding.syntax.startswith("extui") and values["u"] + values["w"] > 31:
            continue
        if encoding.syntax.startswith("mula") or (0 not in values.values() and len({*values.values()}) == len(values)):
            return values


def tokens(text):
    """The mnemonic, then each register and number."""
    mnemonic, _, rest = text.partition(" ")
    names = {"lr": "r14", "pc": "r15"}
    parts = [names.get(part, part) for part in re.findall(r"-?\w+|!", rest)]
    return [mnemonic, *(int(part, 0) if re.fullmatch(r"-?(0x\w+|\d+)", part) else part for part in parts)]


def expected_text(isa, encoding, values):
    shown = dict(values)
    if "l" in shown:
        shown["l"] = " ".join(f"r{bit}" for bit in range(16) if values["l"] >> bit & 1)
    if "c" in shown:
        shown["c"] = _CONDITION_NAMES[values["c"]]
    if re.match(r"(c\.)?(b|j )|jal |loop", encoding.syntax) and (offset := encoding.operands[-1]) in "iu":
        shown[offset] += ADDRESS + _BRANCH_ORIGIN[isa]
    return re.sub(r"\d+[-+]\d+", lambda sum_: str(eval(sum_[0])), encoding.syntax.format(**shown))


@pytest.mark.parametrize("isa", TARGETS)
def test_capstone_reads_what_the_table_says(isa):
    draw, assembler, wrong = random.Random(0), TARGETS[isa].assembler, {}
    for name, encoding in encodings(assembler.TABLE).items():
        for _ in range(30):
            values, a = operands_for(isa, encoding, draw), assembler()
            a.write(name, *values.values())
            read = " ; ".join(text for text, _ in disassemble(isa, a.finish(), ADDRESS))
            if tokens(read) != tokens(expected := expected_text(isa, encoding, values)):
                wrong[name] = read, expected
    assert not wrong


@pytest.mark.parametrize(
    ("isa", "instruction"),
    [
        ("armv6m", ("adds", 8, 0, 0)),
        ("armv6m", ("ldr_imm", 0, 0, 2)),
        ("armv6m", ("b", 2048)),
        ("xtensawin", ("addi", 2, 2, -129)),
        ("rv32imc", ("beq", 1, 1, 3)),
        ("rv32imc", ("slli", 1, 1, -1)),
    ],
)
def test_an_operand_that_does_not_fit_is_refused(isa, instruction):
    with pytest.raises(DoesNotFit):
        TARGETS[isa].assembler().write(*instruction)


def test_the_cortex_m0_table_has_only_16_bit_instructions_and_the_barrier():
    table = encodings(TARGETS["armv6m"].assembler.TABLE)
    assert [name for name, encoding in table.items() if encoding.size != 2] == ["dmb"]
