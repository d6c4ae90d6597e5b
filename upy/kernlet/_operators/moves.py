"""The steps that move elements of any dtype, and those that work out which to move."""

from kernlet._operators import BROADCAST, Step, even_rows, walk

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

FIELDS = {
    # Copies [rows, outer, middle, inner] elements of `size` bytes (1, 2 or 4). Starts and strides are in elements, and
    # a stride may be zero or negative. The rest of `out` stays as it was. If from_turn or to_turn is not 0, b holds an
    # int32 turn of a loop, and each start moves by that many times its own.
    "copy": "size outer middle inner from_start from_row from_outer from_middle from_inner from_turn "
    "to_start to_row to_outer to_middle to_inner to_turn",
    # Adds `amount` to the int32 in `out`.
    "count": "amount",
    # [rows, picks, size] bytes: the entries of b that the int32s in a name, out of `count`. b_row and b_entry are in
    # bytes. The entries may be the step's records, and a call then copies those that lie among its channels.
    "gather": "count picks size a_row b_row b_entry",
    # [rows, count, inner] elements of `size` bytes to [rows, picks, inner] int32s: where the largest or smallest lie.
    "top_k": "count inner picks size signed floating largest",
    # One of add sub mul floor_divide min max floor_mod, numbered from 0.
    "binary_i32": BROADCAST + "operation",
}


def copies(
    size: int,
    shape: "Sequence[int]",
    source: "Sequence[int]",
    target: "Sequence[int]",
    starts: "tuple[int, int]" = (0, 0),
    turns: "tuple[int, int]" = (0, 0),
) -> "list[Step]":
    """The steps that copy a block of `shape` between these strides: one, unless more than four axes stay apart."""
    axes = walk(shape, source, target)
    while size < 4 and axes[-1][1:] == (1, 1):  # wider elements, where every run is aligned to them
        numbers = [axes[-1][0]] + list(starts + turns) + [stride for axis in axes[:-1] for stride in axis[1:]]
        if any(number & 1 for number in numbers):
            break
        axes = [(extent, a >> 1, b >> 1) for extent, a, b in axes[:-1]] + [(axes[-1][0] >> 1, 1, 1)]
        size, starts, turns = size * 2, (starts[0] >> 1, starts[1] >> 1), (turns[0] >> 1, turns[1] >> 1)
    if len(axes) == 1:
        count, a, b = axes[0]
        inner = count // even_rows(count)
        axes = [(count // inner, inner * a, inner * b), (inner, a, b)]
    while len(axes) < 4:
        axes.insert(1, (1, 0, 0))
    places = [starts]
    for extent, a, b in axes[:-4]:
        places = [(start + i * a, to + i * b) for start, to in places for i in range(extent)]
    extents, froms, tos = ([axis[column] for axis in axes[-4:]] for column in range(3))
    names = FIELDS["copy"].split()
    steps = []
    for start, to in places:
        values = [size] + extents[1:] + [start] + froms + [turns[0], to] + tos + [turns[1]]
        steps.append(Step("copy", FIELDS["copy"], dict(zip(names, values)), extents[0]))  # noqa: B905
    return steps


def count(amount: int) -> Step:
    return Step("count", FIELDS["count"], {"amount": amount}, 1)
