"""What the operators that move and choose need."""

from collections.abc import Callable

import numpy as np

from kernlet_sim.klm.bounds.check import Check
from kernlet_sim.oracles.selection import INTEGER_FUNCTIONS


def _copy(check: Check) -> None:
    p = check.p
    check.counts("outer middle inner")
    check.require(p.size in (1, 2, 4), f"an element has {p.size} bytes")
    check.require(check.turns or not (p.from_turn or p.to_turn), "it follows a turn that no loop counts")
    extents = {"row": p.rows, "outer": p.outer, "middle": p.middle, "inner": p.inner, "turn": check.turns or 1}
    for side, operand in ("from", "a"), ("to", "out"):
        reaches = [(extent - 1) * getattr(p, f"{side}_{axis}") for axis, extent in extents.items()]
        first, last = (getattr(p, f"{side}_start") + sum(pick(0, n) for n in reaches) for pick in (min, max))
        room = check.operand(operand).nbytes // p.size
        check.require(0 <= first and last < room, f"it copies {side} elements {first} to {last} of {room}")
    check.require(p.rows * p.outer * p.middle * p.inner <= room, "it copies more than fits")


def _gather(check: Check) -> None:
    p = check.p
    check.counts("count picks size")
    check.strides("a_row b_row b_entry")
    check.tensor("a", "int32", (p.rows - 1) * p.a_row + p.picks, False)
    check.require(check.operand("out").nbytes == p.rows * p.picks * p.size, "`out` does not hold its entries")
    if check.step.channels:
        check.within("b_row", 0, 0)
        check.require(p.b_entry % 4 == 0, "its records are not whole words")
        room = check.records(p.count, p.b_entry).size
    else:
        room = check.operand("b").nbytes
    check.require((p.rows - 1) * p.b_row + (p.count - 1) * p.b_entry + p.size <= room, "its table is too small")


def _top_k(check: Check) -> None:
    p, dtype = check.p, np.dtype(check.operand("a").dtype)
    check.counts("count inner")
    check.within("picks", 1, p.count)
    check.within("largest", 0, 1)
    stated, found = (p.size, p.signed, p.floating), (dtype.itemsize, dtype.kind != "u", dtype == "float32")
    check.require(stated == found and dtype != "float16", f"it cannot rank {dtype}")
    check.tensor("a", dtype.name, p.rows * p.count * p.inner)
    check.tensor("out", "int32", p.rows * p.picks * p.inner)


def _integers(check: Check) -> None:
    check.within("operation", 0, len(INTEGER_FUNCTIONS) - 1)
    check.broadcast("int32")


def _trees(check: Check) -> None:
    """Follows every branch. Each leads forwards, so a walk ends."""
    p = check.p
    check.counts("inputs trees width words")
    check.tensor("a", "float32", p.rows * p.inputs)
    check.tensor("out", "float32", p.rows * p.trees * p.width)
    words = check.records(p.trees, 4 * p.words).view("<u4").ravel().astype(np.int64)
    seen, places = np.zeros(words.size, bool), np.arange(p.trees) * p.words
    while places.size:
        check.require(not seen[places].any(), "two branches of a tree meet")
        seen[places] = True
        nodes, room = words[places], p.words - places % p.words
        fits = np.where(nodes, (2 < nodes >> 15) & (nodes >> 15 < room), p.width < room)
        check.require(fits.all(), "a branch leaves its tree")
        check.require((nodes >> 1 & 0x3FFF).max() < p.inputs, "a tree tests a feature that the input lacks")
        places = np.unique([places[nodes > 0] + 2, (places + (nodes >> 15))[nodes > 0]])


def _suppress(check: Check) -> None:
    p = check.p
    check.within("rows", 1, 1)
    check.within("count most", 1, 1 << 17)
    check.within("columns", 1, 4095)
    check.within("classes", 1, p.columns)
    check.within("most_each", 0, p.most)
    check.within("overlap", 0, 0x3F800000)  # as a float, up to 1
    check.require(p.least & 0x7FFFFFFF <= 0x7F800000, "the least score is no number")
    check.tensor("a", "float32", 4 * p.count)
    check.tensor("b", "float32", p.count * p.columns)
    check.tensor("out", "float32", 6 * p.most + 1)


RULES: dict[str, Callable[[Check], None]] = {
    "copy": _copy,
    "count": lambda check: check.tensor("out", "int32", 1),
    "gather": _gather,
    "top_k": _top_k,
    "binary_i32": _integers,
    "trees_f32": _trees,
    "suppress_f32": _suppress,
}
