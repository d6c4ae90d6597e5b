"""The ESP32-S3's vector instructions: only those that the kernels use, and on whose meaning the sources agree.

There are eight registers of 16 bytes, one accumulator ACCX for dot products, and QACC with an accumulator for each of
eight 16-bit lanes. An access drops the low bits of its address, and then adds its last operand to the pointer.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle, pairwise
from types import SimpleNamespace
from typing import Any

from kernlet_native.compiler.assembler import Assembler
from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.xtensawin.assembler import Xtensa

Registers = Any  # a namespace of the numbers of address registers

_LANE_BY_LANE = {
    "vadds.s16": ("0", "0110"), "vmax.s8": ("1", "0100"), "vmax.s16": ("1", "0010"), "vmin.s8": ("1", "0111"),
    "vmin.s16": ("1", "0101"), "vcmp.lt.s8": ("1", "0001"), "vcmp.lt.s16": ("0", "1111"),
}  # fmt: skip
_SHUFFLES = {"vzip.8": "101", "vzip.32": "100", "vunzip.8": "010", "vunzip.16": "000", "vunzip.32": "001"}


def _row(mnemonic: str, operands: str, bits: str) -> str:
    return f"{mnemonic.replace('.', '_')} | ee.{mnemonic} {operands} | {bits}\n"


VECTOR_TABLE = (
    "".join(
        _row(name, "q{z}, q{x}, q{y}", f"10 z[2:1] 1110 z[0] y[2] {high} y[1:0] x:3 {low} 0100")
        for name, (high, low) in _LANE_BY_LANE.items()
    )
    + "".join(
        _row(name, "q{x}, q{y}", f"11 y[2:1] 1100 y[0] x:3 00111 {code} 0100") for name, code in _SHUFFLES.items()
    )
    + """
    vld         | ee.vld.128.ip q{u}, a{s}, {i}      | 1 i[11] u[2:1] 0011 u[0] i[10:4] s:4 0100
    vst         | ee.vst.128.ip q{u}, a{s}, {i}      | 1 i[11] u[2:1] 1010 u[0] i[10:4] s:4 0100
    vld_usar    | ee.ld.128.usar.ip q{u}, a{s}, {i}  | 1 i[11] u[2:1] 0001 u[0] i[10:4] s:4 0100
    vld_by      | ee.vld.128.xp q{u}, a{s}, a{d}     | 10 u[2:1] 1101 u[0] 010 d:4 s:4 0100
    vst_by      | ee.vst.128.xp q{u}, a{s}, a{d}     | 10 u[2:1] 1101 u[0] 111 d:4 s:4 0100
    vld_low_by  | ee.vld.l.64.xp q{u}, a{s}, a{d}    | 10 u[2:1] 1101 u[0] 011 d:4 s:4 0100
    vld_high_by | ee.vld.h.64.xp q{u}, a{s}, a{d}    | 10 u[2:1] 1101 u[0] 110 d:4 s:4 0100
    vst_low_by  | ee.vst.l.64.xp q{u}, a{s}, a{d}    | 11 u[2:1] 1101 u[0] 100 d:4 s:4 0100
    vldbc_32    | ee.vldbc.32.ip q{u}, a{s}, {i}     | 1 i[9] u[2:1] 0010 u[0] i[8:2] s:4 0100
    src         | ee.src.q q{z}, q{x}, q{y}          | 11 y[2:1] 1100 y[0] x:3 00110 z:3 0100
    src_qup     | ee.src.q.qup q{z}, q{x}, q{y}      | 11 y[2:1] 1100 y[0] x:3 01110 z:3 0100
    src_ld      | ee.src.q.ld.ip q{u}, a{s}, {i}, q{x}, q{y} \
        | 111000 i[11:10] i[6] y:3 i[9] u:3 x[1:0] i[8:7] 00 i[5:4] s:4 111 x[2]
    zero_q      | ee.zero.q q{z}                     | 11 z[2:1] 1101 z[0] 111111110100100
    xorq        | ee.xorq q{z}, q{x}, q{y}           | 11 z[2:1] 1101 z[0] 011 y[2:1] 01 x[2:1] y[0] x[0] 0100

    zero_accx   | ee.zero.accx                       | 001001010000100000000100
    ld_accx     | ee.ld.accx.ip a{s}, {i}            | 0 i[10] 0011100 i[9:3] s:4 0100
    st_accx     | ee.st.accx.ip a{s}, {i}            | 0 i[10] 0000100 i[9:3] s:4 0100
    rur_accx    | rur.accx_0 a{r}                    | 11100011 r:4 000000000000
    dot         | ee.vmulas.s8.accx q{x}, q{y}       | 000110100 y[2] 0 y[1:0] x:3 11000100
    dot_ld      | ee.vmulas.s8.accx.ld.ip q{u}, a{s}, {i}, q{x}, q{y} \
        | 1111 i[9:8] u[2:1] y[0] 000 u[0] 010 x[1:0] y[2:1] i[7:4] s:4 111 x[2]
    dot_ld_by   | ee.vmulas.s8.accx.ld.xp q{u}, a{s}, a{d}, q{x}, q{y} \
        | 111100 u[2:1] y[0] 001 u[0] 010 x[1:0] y[2:1] d:4 s:4 111 x[2]

    zero_qacc   | ee.zero.qacc                       | 001001010000100001000100
    ldqa        | ee.ldqa.s16.128.ip a{s}, {i}       | 0 i[11] 0000010 i[10:4] s:4 0100
    ld_qacc_0   | ee.ld.qacc_l.l.128.ip a{s}, {i}    | 0 i[11] 0000000 i[10:4] s:4 0100
    ld_qacc_1   | ee.ld.qacc_h.l.128.ip a{s}, {i}    | 0 i[11] 0001100 i[10:4] s:4 0100
    ld_qacc_2   | ee.ld.qacc_l.h.32.ip a{s}, {i}     | 0 i[9] 0101100 i[8:2] s:4 0100
    ld_qacc_3   | ee.ld.qacc_h.h.32.ip a{s}, {i}     | 0 i[9] 0111100 i[8:2] s:4 0100
    st_qacc_0   | ee.st.qacc_l.l.128.ip a{s}, {i}    | 0 i[11] 0011000 i[10:4] s:4 0100
    st_qacc_1   | ee.st.qacc_h.l.128.ip a{s}, {i}    | 0 i[11] 0011010 i[10:4] s:4 0100
    st_qacc_2   | ee.st.qacc_l.h.32.ip a{s}, {i}     | 0 i[9] 0111010 i[8:2] s:4 0100
    st_qacc_3   | ee.st.qacc_h.h.32.ip a{s}, {i}     | 0 i[9] 0100100 i[8:2] s:4 0100
    srcmb       | ee.srcmb.s16.qacc q{z}, a{s}, 0    | 11 z[2:1] 1101 z[0] 1110010 s:4 0100
    mac         | ee.vmulas.s16.qacc q{x}, q{y}      | 000110100 y[2] 1 y[1:0] x:3 10000100
    mac_ld      | ee.vmulas.s16.qacc.ld.ip q{u}, a{s}, {i}, q{x}, q{y} \
        | 1111 i[9:8] u[2:1] y[0] 000 u[0] 001 x[1:0] y[2:1] i[7:4] s:4 111 x[2]
    mac_ld_by   | ee.vmulas.s16.qacc.ld.xp q{u}, a{s}, a{d}, q{x}, q{y} \
        | 111100 u[2:1] y[0] 001 u[0] 001 x[1:0] y[2:1] d:4 s:4 111 x[2]

    mulsh       | mulsh a{r}, a{s}, a{t}             | 10110010 r:4 s:4 t:4 0000
    bit_clear   | bbci a{s}, {b}, {i}                | i:8 011 b[4] s:4 b:4 0111
    """
)


class Pie(Xtensa):
    """Espressif calls the vector unit PIE."""

    TABLE = Xtensa.TABLE + VECTOR_TABLE

    @classmethod
    def continuing(cls, other: Assembler) -> "Pie":
        """An assembler that writes into another's code. So the compiler needs no target of its own for this chip."""
        a = cls()
        a._items = other._items
        return a

    def go(self, name: str, label: Label, *operands: int) -> None:
        """A branch or a jump."""
        self.reach(label, lambda a, far: a.write(name, *operands, far - 4))

    @contextmanager
    def unless(self, name: str, *operands: int) -> Iterator[None]:
        """Code that this branch skips."""
        end = Label()
        self.go(name, end, *operands)
        yield
        self.place(end)

    @contextmanager
    def times(self, count: int) -> Iterator[None]:
        """The hardware's loop. Register `count` is at least 1."""
        end = Label()
        self.begin_loop(count, end)
        yield
        self.place(end)

    def in_pairs(self, count: int, scratch: int, write: Callable[[int], object]) -> None:
        """Do `count` things by write(2) and write(1). Two at once leave no load just before its reader."""
        with self.unless("bit_clear", count, 0):
            write(1)
        self.srli(scratch, count, 1)
        with self.unless("beqz", scratch), self.times(scratch):
            write(2)


class Cycle:
    """A pointer that visits the same offsets again and again, since a vector's load takes no offset of its own."""

    def __init__(self, register: int, offsets: Sequence[int]) -> None:
        self._register = register
        self._visits = cycle(pairwise([*offsets, offsets[0]]))

    def load(self, offset: int) -> tuple[int, int]:
        """The operands of the next load, which is of this offset."""
        now, following = next(self._visits)
        assert offset == now
        return self._register, following - now


def assemble(
    f: Function,
    write: Callable[[Pie, Registers], object],
    reads: Mapping[str, Value | int] | None = None,
    changes: Mapping[str, Value | int] | None = None,
    scratch: str = "",
    gives: str = "",
) -> SimpleNamespace:
    """Put write(assembler, registers by name) into a function. Returns what it leaves in `changes` and `gives`.

    It works on copies of `changes`. The compiler never touches a vector register, so those last between blocks.
    """
    copies = {name: f.variable(value) for name, value in (changes or {}).items()}
    outs = {name: f.variable(pin=15 - index) for index, name in enumerate(scratch.split())}  # so never spilled
    outs |= {name: f.variable() for name in gives.split()} | copies
    ins = copies | {name: f.variable(x) if isinstance(x, int) else x for name, x in (reads or {}).items()}

    def named(a: Assembler, *registers: int) -> None:
        write(Pie.continuing(a), SimpleNamespace(**dict(zip([*outs, *ins], registers, strict=True))))

    f.machine(named, list(outs.values()), list(ins.values()))
    return SimpleNamespace(**outs)
