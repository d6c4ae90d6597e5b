"""The operators that only move elements. On constants they fold, which settles an exporter's shape arithmetic."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from kernlet_tools import limits
from kernlet_tools.errors import KernletError
from kernlet_tools.graph import INDEX, Value, constant
from kernlet_tools.importers import compose
from kernlet_tools.importers.tflite.layers import clamp
from kernlet_tools.importers.tflite.scope import Call, Rule
from kernlet_tools.operations import NO_CLAMP

_MOST_BREAKS = 16  # in evenly spaced indices; each costs a step


def shaped(call: Call, x: Value, shape: Sequence[int], output: int = 0) -> Value:
    return call.step("reshape", x, type=call.type_at(output), shape=tuple(shape))


def _reshape(call: Call) -> Value:
    x, shape = call[0], list(call.option("new_shape", call.declared().shape))
    if (given := call.optional(1)) and len(given.shape) == 1:
        shape = call.ints(1)
    elif shape == [0]:  # How old files write a scalar
        shape = []
    if -1 in shape:
        shape[shape.index(-1)] = x.size // -math.prod(shape)
    return shaped(call, x, shape)


def _squeeze(call: Call) -> Value:
    shape = call[0].shape
    axes = [call.axis(axis, len(shape)) for axis in call.option("squeeze_dims", ())]
    return shaped(call, call[0], [n for axis, n in enumerate(shape) if (axis not in axes if axes else n != 1)])


def _with_axis(shape: Sequence[int], axis: int, extents: Sequence[int] = (1,), replacing: int = 0) -> list[int]:
    return [*shape[:axis], *extents, *shape[axis + replacing :]]


def _expand_dims(call: Call) -> Value:
    (axis,), shape = call.ints(1), call[0].shape
    return shaped(call, call[0], _with_axis(shape, call.axis(axis, len(shape) + 1)))


def _transpose(call: Call) -> Value:
    return call.result("transpose", call[0], order=tuple(call.axis(axis, len(call[0].shape)) for axis in call.ints(1)))


def slice_ranges(call: Call) -> tuple[range, ...]:
    bounds = zip(call.ints(1), call.ints(2), call[0].shape, strict=True)
    return tuple(range(start, extent if size == -1 else start + size) for start, size, extent in bounds)


def strided_ranges(call: Call) -> tuple[tuple[range, ...], list[int]]:
    """The indices along each of the input's axes, and the result's shape."""
    masks = [call.option(f"{name}_mask") for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")]
    entries = list(zip(call.ints(1), call.ints(2), call.ints(3), strict=True))
    extents, relative = call[0].shape, call.option("offset")
    ranges: list[range] = []
    shape: list[int] = []
    for position, (begin, end, stride) in enumerate(entries):
        from_start, to_end, ellipsis, new_axis, shrink = (mask >> position & 1 for mask in masks)
        if ellipsis:
            later = sum(not masks[3] >> other & 1 for other in range(position + 1, len(entries)))
            whole = extents[len(ranges) : len(extents) - later]
            ranges += map(range, whole)
            shape += whole
        elif new_axis:
            shape.append(1)
        elif shrink:
            index = range(extents[len(ranges)])[0 if from_start else begin]
            ranges.append(range(index, index + 1))
        else:
            end += begin if relative else 0
            ranges.append(range(extents[len(ranges)])[None if from_start else begin : None if to_end else end : stride])
            shape.append(len(ranges[-1]))
    rest = extents[len(ranges) :]
    return (*ranges, *map(range, rest)), [*shape, *rest]


def _strided_slice(call: Call) -> Value:
    ranges, shape = strided_ranges(call)
    return shaped(call, call.step("slice", call[0], ranges=ranges), shape)


def _reverse(call: Call) -> Value:
    shape = call[0].shape
    axes = {call.axis(axis, len(shape)) for axis in call.ints(1)}
    ranges = tuple(range(extent)[:: -1 if axis in axes else 1] for axis, extent in enumerate(shape))
    return call.result("slice", call[0], ranges=ranges)


def along(call: Call, x: Value, axis: int, indices: range) -> Value:
    return call.step("slice", x, ranges=tuple(indices if i == axis else range(n) for i, n in enumerate(x.shape)))


def picked(call: Call, x: Value, axis: int, indices: Sequence[int]) -> Value:
    """Any constant indices along an axis."""
    irregular = np.count_nonzero(np.diff(indices, 2)) > _MOST_BREAKS
    if irregular and x.data is None and 0 <= min(indices) and max(indices) < x.shape[axis]:
        return call.step("gather", x, constant(indices, INDEX), axis=axis)
    return compose.pick(call.graph, x, axis, indices, call.name)


def _parts(call: Call, x: Value, axis: int, sizes: Sequence[int], squeeze: bool = False) -> list[Value]:
    if sum(sizes) != x.shape[axis] or min(sizes) < 0:
        raise ValueError(f"parts of {list(sizes)} do not make {x.shape[axis]}")
    parts = [along(call, x, axis, range(*bounds)) for bounds in pairwise(accumulate(sizes, initial=0))]
    return [shaped(call, part, _with_axis(part.shape, axis, (), squeeze), i) for i, part in enumerate(parts)]


def _count(call: Call, option: str) -> int:
    if call.option(option) != len(call.operator.outputs):
        raise ValueError(f"{option} is not the number of outputs")
    return len(call.operator.outputs)


def _split(call: Call) -> list[Value]:
    x, count = call[1], _count(call, "num_splits")
    axis = call.axis(call.ints(0)[0], len(x.shape))
    return _parts(call, x, axis, [x.shape[axis] // count] * count)


def _split_v(call: Call) -> list[Value]:
    _count(call, "num_splits")
    x, sizes = call[0], call.ints(1)
    axis = call.axis(call.ints(2)[0], len(x.shape))
    return _parts(call, x, axis, [x.shape[axis] - sum(sizes) - 1 if size == -1 else size for size in sizes])


def _unpack(call: Call) -> list[Value]:
    return _parts(call, call[0], call.axis(call.option("axis"), len(call[0].shape)), [1] * _count(call, "num"), True)


def _pack(call: Call) -> Value:
    call.option("values_count")
    axis = call.axis(call.option("axis"), len(call[0].shape) + 1)
    parts = [call.graph.reshape(call.held(part), _with_axis(part.shape, axis)) for part in call.operands]
    return call.result("concatenate", *parts, axis=axis)


def _concatenate(call: Call) -> Value:
    parts = [call.held(part) for part in call.operands if part.size] or call.operands
    joined = call.result("concatenate", *parts, axis=call.axis(call.option("axis"), len(parts[0].shape)))
    return joined if clamp(call) == NO_CLAMP else call.result("clamp", joined, clamp=clamp(call))


def padding(call: Call, position: int) -> tuple[tuple[int, int], ...]:
    numbers = call.ints(position)
    return tuple(zip(numbers[::2], numbers[1::2], strict=True))


def _pad(call: Call) -> Value:
    value = call[2].type.real(call.array(2)).item() if call.optional(2) else 0.0
    return call.result("pad", call[0], padding=padding(call, 1), value=value)


def _mirror_pad(call: Call) -> Value:
    x, mode = call[0], ("reflect", "symmetric")[call.option("mode")]
    for axis, (sides, extent) in enumerate(zip(padding(call, 1), call[0].shape, strict=True)):
        if max(sides) > extent:
            raise ValueError("the padding is wider than the tensor")
        x = picked(call, x, axis, np.pad(np.arange(extent), sides, mode).tolist())  # type: ignore[call-overload]
    return shaped(call, x, x.shape)


def _repeated(call: Call, counts: Sequence[int], each: bool) -> Value:
    x = compose.repeat(call.graph, call[0], counts, each, call.name)
    return shaped(call, x, x.shape)


def _resize_nearest(call: Call) -> Value:
    x, sizes = call[0], call.ints(1)
    corners, centres = call.option("align_corners"), call.option("half_pixel_centers")
    (rows, odd_rows), (columns, odd_columns) = map(divmod, sizes, x.shape[1:3])
    if not (odd_rows or odd_columns or corners):
        return _repeated(call, (1, rows, columns, 1), each=True)
    limits.check_shape(sizes)
    for axis, size in enumerate(sizes, 1):
        old, new = np.float32(x.shape[axis]), np.float32(size)
        places = (np.arange(size, dtype="f") + centres / 2) * (
            (old - 1) / (new - 1) if corners and size > 1 else old / new
        )
        x = picked(call, x, axis, np.minimum(places.astype(float) + corners / 2, old - 1).astype(int).tolist())
    return shaped(call, x, x.shape)


def _by_blocks(call: Call) -> Value:
    function = compose.depth_to_space if call.kind == "DEPTH_TO_SPACE" else compose.space_to_depth
    x = function(call.graph, call[0], [call.option("block_size")] * 2, call.name)
    return shaped(call, x, x.shape)


def _update_slice(call: Call) -> Value:
    x, update = call[0], call[1]
    axes = [axis for axis, extent in enumerate(x.shape) if update.shape[axis] != extent]
    if len(axes) > 1:
        raise KernletError("an update that is smaller along several axes")
    if not axes:
        return shaped(call, update, x.shape)
    (axis,) = axes
    start = min(max(call.ints(2)[axis], 0), x.shape[axis] - update.shape[axis])
    before, after = range(start), range(start + update.shape[axis], x.shape[axis])
    return call.result("concatenate", along(call, x, axis, before), update, along(call, x, axis, after), axis=axis)


def _broadcast(call: Call, x: Value, shape: Sequence[int]) -> Value:
    limits.check_shape(shape)
    return call.result("broadcast", x, shape=tuple(shape))


RULES: dict[str, Rule] = {
    "RESHAPE": _reshape,
    "SQUEEZE": _squeeze,
    "EXPAND_DIMS": _expand_dims,
    "TRANSPOSE": _transpose,
    "SLICE": lambda call: call.result("slice", call[0], ranges=slice_ranges(call)),
    "STRIDED_SLICE": _strided_slice,
    "REVERSE_V2": _reverse,
    "SPLIT": _split,
    "SPLIT_V": _split_v,
    "UNPACK": _unpack,
    "PACK": _pack,
    "CONCATENATION": _concatenate,
    "PAD": _pad,
    "PADV2": _pad,
    "MIRROR_PAD": _mirror_pad,
    "TILE": lambda call: _repeated(call, call.ints(1), each=False),
    "RESIZE_NEAREST_NEIGHBOR": _resize_nearest,
    "DEPTH_TO_SPACE": _by_blocks,
    "SPACE_TO_DEPTH": _by_blocks,
    "DYNAMIC_UPDATE_SLICE": _update_slice,
    "BROADCAST_TO": lambda call: _broadcast(call, call[0], call.ints(1)),
    "FILL": lambda call: _broadcast(call, call[1], call.ints(0)),
}
