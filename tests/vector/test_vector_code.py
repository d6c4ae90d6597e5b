"""The vector kernels' code, as Capstone reads it: each encoding, and the order of the instructions."""

import functools
import itertools
import random
import re

import capstone as cs
import pytest
from kernlet_native import esp32s3, variants
from kernlet_native.compiler.assembler import encodings
from kernlet_native.esp32s3.assembler import VECTOR_TABLE, Pie

VARIANTS = [variants.Variant(op, esp32s3.ISA) for op in esp32s3.OPERATORS]
VARIANTS.append(variants.Variant("depthwise_i8", esp32s3.ISA, "esp32s3"))


def read(code):
    """Each instruction's address, mnemonic and operands. A branch's is its distance."""
    instructions = list(cs.Cs(cs.CS_ARCH_XTENSA, cs.CS_MODE_XTENSA_ESP32S3).disasm_lite(code, 0))
    assert sum(size for _, size, _, _ in instructions) == len(code)
    return [(at, mnemonic, operands_of(text)) for at, _, mnemonic, text in instructions]


def operands_of(text):
    return [part if part[0] in "aqfm" else int(part, 0) for part in re.findall(r"-?\w+", text)]


@functools.cache
def instructions(variant):
    return read(variants.functions(variant)["run"])


def test_capstone_reads_what_the_table_says():
    draw = random.Random(0)
    for name, encoding in encodings(VECTOR_TABLE).items():
        for _ in range(100):
            values = {letter: draw.getrandbits(32) & encoding.mask(letter) for letter in encoding.operands}
            if "i" in values:
                values["i"] -= values["i"] >> encoding.mask("i").bit_length() - 1 << encoding.mask("i").bit_length()
            a = Pie()
            a.write(name, *values.values())
            if name.startswith("bit_"):
                values["i"] += 4
            mnemonic, _, text = encoding.syntax.format(**values).partition(" ")
            assert read(a.finish()) == [(0, mnemonic, operands_of(text))]


def test_the_table_has_only_what_the_kernels_use():
    used = {mnemonic for variant in VARIANTS for _, mnemonic, _ in instructions(variant)}
    assert {encoding.syntax.split()[0] for encoding in encodings(VECTOR_TABLE).values()} <= used


def stalls(first, second):
    """Whether the second instruction waits: for a vector that the first loads, or for its product."""
    (_, name, operands), (_, next_name, next_operands) = first, second
    if "vmulas" in name and re.search(r"srcmb|ee\.st\.|rur", next_name):
        return True
    only_writes_first = not re.search(r"vst|zip|accx$|qacc$", next_name) or "srcmb" in next_name
    return bool(re.search(r"vld|usar|\.ld\.[ix]p", name)) and operands[0] in next_operands[only_writes_first:]


def loops(variant):
    """The length of each hardware loop that holds vector instructions, and how many of them wait."""
    code = instructions(variant)
    for start, name, operands in code:
        body = [each for each in code if name == "loop" and start < each[0] < start + operands[1]]
        if any(mnemonic.startswith("ee.") for _, mnemonic, _ in body):
            yield len(body), sum(itertools.starmap(stalls, itertools.pairwise(body + body[:1])))


@pytest.mark.parametrize(
    ("op", "waiting"),
    [
        ("conv_i8", [(length, 1) for length in (3, 4, 5, 6, 7, 8, 8)]),  # the one ACCX is stored after its last product
        ("depthwise_i8", [(2, 1), (6, 1)]),  # windows other than 3 x 3, and widening
        ("dense_i8", []),
        ("add_i8", [(39, 1)]),
        ("max_pool_i8", []),
        ("average_pool_i8", [(6, 1)]),
    ],
)
def test_only_these_loops_stall(op, waiting):
    assert sorted(loop for loop in loops(variants.Variant(op, esp32s3.ISA)) if loop[1]) == waiting
