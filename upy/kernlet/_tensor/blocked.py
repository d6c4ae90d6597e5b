"""The blocked layouts that NPUs use.

Each cuts the channels into C1 blocks of C0, which become the last stored axis, and may pad one other axis to a multiple
of 16. So a blocked tensor is a strided copy of the whole blocks, and one more of the channels left over.
"""

from kernlet._operators import strides
from kernlet._operators.moves import copies
from kernlet._tensor import ITEMSIZE, Tensor, wrap
from kernlet._tensor.changes import count
from kernlet._tensor.construct import LAYOUTS
from kernlet._tensor.layouts import order

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The stored order of the axes, where C stands for C1. The fractals pad their last one.
_ORDERS = {
    "NC1HWC0": "NCHW",
    "NC1HWC0_C04": "NCHW",
    "NDC1HWC0": "NDCHW",
    "FRACTAL_Z": "CHWN",
    "FRACTAL_Z_3D": "DCHWN",
    "FRACTAL_NZ": "ND",
}


def convert(t: Tensor, layout: str, c0: "int | None") -> Tensor:
    if layout != "ND" and layout not in LAYOUTS and layout not in _ORDERS:
        raise ValueError("got layout %r, not ND, %s" % (layout, ", ".join(LAYOUTS + tuple(sorted(_ORDERS)))))
    if t.layout in _ORDERS:
        if layout not in _ORDERS and c0 is not None:
            raise ValueError("c0 is for blocked layouts, not %s" % layout)
        t = _unpack(t, None if layout in _ORDERS else layout)
    return _pack(t, layout, c0) if layout in _ORDERS else t


def _pack(t: Tensor, layout: str, c0: "int | None") -> Tensor:
    if c0 is None:
        c0 = 4 if layout == "NC1HWC0_C04" else 32 if ITEMSIZE[t.dtype] == 1 else 16
    if not isinstance(c0, int) or c0 < 1 or (layout == "NC1HWC0_C04" and c0 != 4):
        raise ValueError("%s cannot have c0=%r" % (layout, c0))
    shape, blocks = _plan(t, layout, c0)
    result = wrap(tuple(shape), t.dtype, None, layout, t.scale, t.zero_point, t.name)._set(_plain=(t.shape, t.layout))
    for extents, plain, stored, starts in blocks:
        for step in copies(ITEMSIZE[t.dtype], extents, plain, stored, starts):
            step.run(result.data, t.data)
    return result


def _unpack(t: Tensor, layout: "str | None") -> Tensor:
    sizes, original = t._plain
    layout = layout or original
    shape = [sizes[axis] for axis in order(original, sizes, layout)]
    result = Tensor(shape, t.dtype, None, layout, t.scale, t.zero_point)._set(name=t.name)
    blocks = _plan(result, t.layout, t.shape[-1])[1]
    for extents, plain, stored, starts in blocks:
        for step in copies(ITEMSIZE[t.dtype], extents, stored, plain, (starts[1], starts[0])):
            step.run(result.data, t.data)
    return result


def _plan(t: Tensor, layout: str, c0: int) -> "tuple[list[int], list[Any]]":
    """The stored shape of the plain tensor `t`, and each copy's extents, plain strides, stored strides and starts."""
    rank = len(t.shape)
    if layout != "FRACTAL_NZ":
        try:
            axes = order(t.layout, t.shape, _ORDERS[layout])
        except ValueError:
            raise ValueError("%s needs the axes %s, not %s %s" % (layout, _ORDERS[layout], t.layout, t.shape)) from None
        cut = _ORDERS[layout].index("C")
    elif t.layout == "ND" and rank > 1:
        axes, cut = list(range(rank - 2)) + [rank - 1, rank - 2], rank - 2
    else:
        raise ValueError("FRACTAL_NZ needs ND with two axes or more, not %s %s" % (t.layout, t.shape))

    extents = [t.shape[axis] for axis in axes]
    plain = [strides(t.shape)[axis] for axis in axes]
    channels, channel_step = extents[cut], plain[cut]
    plain[cut] *= c0
    shape = extents + [c0]
    shape[cut] = (channels + c0 - 1) // c0
    if layout.startswith("FRACTAL"):
        shape[-2] = shape[-2] + 15 & ~15
    stored = strides(shape)

    full = channels // c0
    blocks = []
    for first, many, width in ((0, full, c0), (full, 1, channels % c0)):
        if many and width:
            extents[cut] = many
            starts = first * plain[cut], first * stored[cut]
            blocks.append((extents + [width], plain + [channel_step], stored, starts))
    if layout.startswith("FRACTAL"):
        shape = (shape[:-2] if layout == "FRACTAL_NZ" else [count(shape[:-2])]) + [shape[-2] // 16, 16, c0]
    return shape, blocks
