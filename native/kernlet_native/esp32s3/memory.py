"""Fills and copies between the tensors, which may lie anywhere, and `work`, where vectors are aligned."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.esp32s3.assembler import Pie, Registers, assemble

VECTOR = 16  # bytes
LANES = 8  # of 16 bits
ALIGNING = VECTOR - 4  # the most that aligning `work` can cost


def whole_vectors(size: Value) -> Value:
    return size + (VECTOR - 1) >> 4 << 4


def on_stack(f: Function, size: int) -> Value:
    """The address of so many aligned bytes in the function's frame."""
    start = f.compute("frame") + 4 * f.frame_words
    f.frame_words += (size + ALIGNING) // 4
    return whole_vectors(start)


def store_words(f: Function, word: Value | int, base: Value, offset: int) -> None:
    """A vector of four such words."""
    for within in range(0, VECTOR, 4):
        f.store("i32", word, base, offset + within)


def store_lanes(f: Function, value: Value, base: Value, offset: int) -> None:
    """A vector with this value in each 16-bit lane."""
    store_words(f, value & 0xFFFF | value << 16, base, offset)


def in_every_byte(value: Value) -> Value:
    return (value & 255) * 0x01010101


def fill(f: Function, vector: Value, target: Value, step: Value | int, count: Value) -> None:
    """Store the vector at that address `count` times."""

    def write(a: Pie, r: Registers) -> None:
        a.vld(0, r.vector, 0)
        with a.times(r.count):
            a.vst_by(0, r.target, r.step)

    assemble(f, write, {"vector": vector, "step": step, "count": count}, {"target": target})


def copy_runs(
    f: Function,
    target: tuple[Value, Value | int],
    source: tuple[Value, Value | int],
    size: Value,
    count: Value,
    piece: Value,
    pieces: Sequence[int],
) -> None:
    """Copy `count` runs of `size` bytes. Each side is an address and the step between its runs.

    The inner loop takes a piece of every run. `piece` is widest_piece()'s choice among the sizes `pieces`.
    """
    reads = {"target": target[0], "target_step": target[1], "source": source[0], "source_step": source[1]}
    reads |= {"count": count, "piece": piece}
    assemble(f, partial(_copy_runs, pieces), reads, {"left": size}, scratch="to at first second")


def widest_piece(f: Function, pieces: Sequence[int], size: Value, places: Value) -> Value:
    """The bit for the first of `pieces` that divides the size and is aligned. `places` is all addresses or-ed."""
    bit, found = f.variable(), Label()
    for index, piece in enumerate(pieces):
        bit.set(1 << index)
        if piece == 3:  # a pixel of a colour image
            f.jump(found, (size - 3).equals(0))
        elif piece > 1:
            f.jump(found, ((size | places) & piece - 1).equals(0))
    f.place(found)
    return bit


def _copy_runs(pieces: Sequence[int], a: Pie, r: Registers) -> None:
    done = Label()
    for index, piece in enumerate(pieces[:-1]):
        with a.unless("bit_clear", r.piece, index):
            _copy_pieces(a, r, piece)
            a.go("j", done)
    _copy_pieces(a, r, pieces[-1])
    a.place(done)


def _copy_pieces(a: Pie, r: Registers, piece: int) -> None:
    def vectors(count: int) -> None:
        for q in range(count):
            a.write("vld_by" if piece == VECTOR else "vld_low_by", q, r.at, r.source_step)
        for q in range(count):
            a.write("vst_by" if piece == VECTOR else "vst_low_by", q, r.to, r.target_step)

    with _each_piece(a, r, piece):
        if piece >= 8:
            a.in_pairs(r.count, r.first, vectors)
            return
        load, store = (a.l32i_n, a.s32i_n) if piece == 4 else (a.l8ui, a.s8i)
        with a.times(r.count):
            if piece == 3:
                load(r.first, r.at, 1)
                load(r.second, r.at, 2)
                store(r.first, r.to, 1)
                store(r.second, r.to, 2)
            load(r.first, r.at, 0)
            a.add_n(r.at, r.at, r.source_step)
            store(r.first, r.to, 0)
            a.add_n(r.to, r.to, r.target_step)


@contextmanager
def _each_piece(a: Pie, r: Registers, piece: int) -> Iterator[None]:
    a.place(again := Label())
    a.addi(r.left, r.left, -piece)
    a.add_n(r.at, r.source, r.left)
    a.add_n(r.to, r.target, r.left)
    yield
    a.go("bnez", again, r.left)
