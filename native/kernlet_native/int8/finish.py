"""From sums to int8 results, bit for bit as TensorFlow Lite Micro rounds them, nearly always with one multiplication.

With m the channel's scale times 2^24, rounded down, the result is the top byte of sum·m + c. That falls short of the
truth by a known margin at most. So it is right unless the lower 24 bits are within the margin of carrying, and then,
for about one value in a hundred, the exact arithmetic runs instead.
"""

from collections.abc import Callable

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.compiler.walk import Walk
from kernlet_native.fixed_point import clamp, rescale
from kernlet_native.int8.step import MULTIPLIER, SHIFT, Params, thumb_pinned

# A channel's constants, which apply to a *lifted* sum: one with its bias, and with `lift` added.
CONSTANTS = (
    "lift",  # makes every sum that needs no clamping positive
    "multiplier",  # this and the next lie where a record has them
    "shift",
    "floor",  # a lifted sum below this gives `low`: 0 after a ReLU
    "span",  # a lifted sum from 0 up to this needs no clamping
    "m",
    "c",
    "margin",  # moved up by 8 bits, out of the result's way
)
CONSTANTS_BYTES = 4 * len(CONSTANTS)
_NO_FLOOR = -1 << 31

Constants = Callable[[str], Value]  # gives one by its name


def scaling(f: Function, p: Params, record: Value) -> Constants:
    """Works a channel's constants out."""
    shift, multiplier, zero = f.load("i32", record, SHIFT), f.load("i32", record, MULTIPLIER), p.out_zero_point
    known = {name: f.variable(0) for name in CONSTANTS} | {"multiplier": multiplier, "shift": shift}
    right, below, above = -shift, zero - p.low, p.high - zero
    exact_only, has_floor = Label(), Label()
    f.jump(exact_only, (below | above) < 0)
    f.jump(exact_only, ~(right - 1).unsigned_below(15))
    # One step of Newton's method gives 2^43 / multiplier to within 1%, and never too large.
    fraction = (multiplier >> 19) + 1
    guess = 11937 - (fraction << 1)
    inverse = guess * ((2 << 24) - fraction * guess >> 12) >> 12 << 8
    down, up = (inverse * steps >> 20 - right for steps in (below, above))
    tie = (1 << 23) >> right  # what rounding twice adds to a positive sum, and takes from a negative one
    margin = up + down
    with f.when(down.differs(0)):
        margin += tie << 1
    f.jump(exact_only, (margin >> 24).differs(0))
    m = multiplier >> right + 7
    c = (zero << 24) + (1 << 23) + up + tie - down * m
    for name, value in {"lift": down, "span": up + down + 1, "m": m, "c": c, "margin": margin << 8}.items():
        known[name].set(value)
    f.place(exact_only)
    with f.when(below <= 0):
        f.jump(has_floor, shift <= 0 if f.takes("left shifts") else None)
    known["floor"].set(_NO_FLOOR)
    f.place(has_floor)
    return known.__getitem__


def store(f: Function, constants: Constants, at: Value) -> None:
    for word, name in enumerate(CONSTANTS):
        f.store("i32", constants(name), at, 4 * word)


def stored(f: Function, at: Value, offset: int = 0) -> Constants:
    """Loads what store() left."""
    return lambda name: f.load("i32", at, offset + 4 * CONSTANTS.index(name))


def floor(f: Function, p: Params, constants: Constants) -> Value:
    """The same as constants("floor"), in a way that lets a variant know it for a constant."""
    if f.takes("left shifts"):
        return constants("floor")
    result = f.variable(_NO_FLOOR)
    with f.when(p.low >= p.out_zero_point):
        result.set(0)
    return result


def exact(f: Function, p: Params, total: Value, record: Value) -> Value:
    """The result for a sum with its bias. `record` may also be where the channel's constants are stored."""
    value = rescale(f, total, f.load("i32", record, MULTIPLIER), f.load("i32", record, SHIFT))
    return clamp(f, p, value, p.out_zero_point)


def quickly(f: Function, lifted: Value, constants: Constants, near_a_tie: Label, byte: Value) -> None:
    """Sets the low byte of `byte` to the result, for a lifted sum within the span."""
    byte.set(constants("m") * lifted)
    byte += constants("c")
    f.jump(near_a_tie, (byte << 8).unsigned_below(constants("margin")))
    byte >>= 24


def finish_channel(
    f: Function,
    p: Params,
    constants: Constants,
    record: Value,
    sums: tuple[Value, Value, int],
    out: Value,
    stride: Value | int,
    bias: Value | int = 0,
) -> None:
    """Finish one channel's sums into bytes `stride` apart from `out` on. They are lifted once `bias` is added.

    `sums` is the first one's address, their number, and the bytes from one to the next.
    """
    held = {name: f.variable(constants(name)) for name in ("span", "c", "margin")}
    least, (held["m"], low), (first, count, step) = floor(f, p, constants), thumb_pinned(f, 6, 7), sums
    held["m"].set(constants("m"))
    low.set(p.low & 255)
    (apart,) = thumb_pinned(f, 5)
    apart.set(stride)
    source, results = f.variable(first), Walk(f, out, count * stride, apart)
    outside, slow, write = Label(), Label(), Label()
    with f.weighted(4), f.forever() as loop:

        def write_and_go_on(byte: Value) -> None:
            results.store("u8", byte)
            results.advance(loop.again)

        if step == 4:
            lifted = f.take(source)[0] + bias
        else:
            lifted = f.load("i32", source) + bias
            source += step
        f.jump(outside, ~lifted.unsigned_below(held["span"]))
        quickly(f, lifted, held.__getitem__, slow, byte := f.variable())
        f.place(write)
        write_and_go_on(byte)
        f.jump(loop.end)
        f.place(outside)
        with f.weighted(1 / 2):
            if f.target.has_flags:  # which still hold the comparison with the span; a variant may know its floor
                f.jump(slow, lifted >= held["span"])
                f.jump(slow, least.differs(0))
            else:
                f.jump(slow, lifted >= least)
            write_and_go_on(low)
        with f.rarely(slow):
            byte.set(exact(f, p, f.load("i32", source - step) + bias - constants("lift"), record))
            f.jump(write)
