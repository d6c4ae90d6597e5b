"""Conversion between layouts. Each is a strided copy."""

from kernlet import _use
from kernlet._operators import strides
from kernlet._operators.moves import copies
from kernlet._tensor import ITEMSIZE, Tensor
from kernlet._tensor.construct import LAYOUTS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


def to_layout(t: Tensor, layout: str, c0: "int | None") -> Tensor:
    plain = ("ND",) + LAYOUTS
    if t.layout not in plain or layout not in plain:
        return _use("_tensor.blocked").convert(t, layout, c0)
    if c0 is not None:
        raise ValueError("c0 is for blocked layouts, not %s" % layout)
    return permuted(t, layout)


def order(source: str, shape: "Sequence[int]", target: str) -> "list[int]":
    """For each axis of the plain layout `target`, its place in `source`."""
    if source == target == "ND":
        return list(range(len(shape)))
    if sorted(source) != sorted(target) or len(source) != len(shape):
        remedy = ": to name the axes, use reshape(shape, layout=...)" if "ND" in (source, target) else ""
        raise ValueError("%s %s does not have the axes of %s%s" % (source, shape, target, remedy))
    return [source.index(axis) for axis in target]


def permuted(t: Tensor, layout: str) -> Tensor:
    axes = order(t.layout, t.shape, layout)
    result = Tensor([t.shape[axis] for axis in axes], t.dtype, None, layout, t.scale, t.zero_point)
    result._set(name=t.name)
    steps = strides(t.shape)
    for step in copies(ITEMSIZE[t.dtype], result.shape, [steps[axis] for axis in axes], strides(result.shape)):
        step.run(result.data, t.data)
    return result
