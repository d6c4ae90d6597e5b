"""From Python's numbers to a Tensor's bytes. Nested lists go a piece at a time, so that no copy of them is whole."""

from array import array

from micropython import const

from kernlet import _use
from kernlet._tensor import ITEMSIZE, Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from kernlet._types import Shape, Values

_PIECE = const(128)  # Values


def encode(dtype: str, values: "Iterable[float]") -> bytearray:
    """Flat values as bytes. An integer dtype refuses what it cannot hold, where MicroPython's array would wrap."""
    if dtype[0] != "f":
        return bytearray(array(_use("_tensor.values").CODES[dtype], _whole(dtype, values)))
    # array() would take the raw bytes of a bytes object.
    floats = array("f", values if isinstance(values, (list, tuple)) else iter(values))
    if dtype == "float32":
        return bytearray(floats)
    halves = bytearray(2 * len(floats))
    _use("_kernels.float16").narrow(halves, floats, len(floats))
    return halves


def _whole(dtype: str, values: "Iterable[float]") -> "Iterator[int]":
    low = 0 if dtype == "uint8" else -1 << 8 * ITEMSIZE[dtype] - 1
    high = 255 if dtype == "uint8" else ~low
    for value in values:
        if not low <= value <= high or value != int(value):
            raise ValueError("got %r, but %s holds integers from %d to %d" % (value, dtype, low, high))
        yield int(value)


def is_quantised(t: Tensor) -> bool:
    return t.scale != 1 or t.zero_point != 0


def require_same_scale(source: Tensor, target: Tensor) -> None:
    got = source.scale, source.zero_point, target.scale, target.zero_point
    if got[:2] != got[2:]:
        raise ValueError("got scale %r and zero point %d, not %r and %d: use quantize() or dequantize()" % got)


def tensor(values: "Values", dtype: str, layout: str) -> Tensor:
    values, shape = measured(values)
    result = Tensor(shape, dtype, None, layout)
    write(result.data, values, shape, dtype)
    return result


def measured(values: "Values") -> "tuple[Values, Shape]":
    """The values in a form that pieces() takes, and their shape."""
    if hasattr(values, "tolist") and not isinstance(values, Tensor):
        values = values.tolist()
    shape: list[int] = []
    first = values
    while not isinstance(first, Tensor):
        if not hasattr(first, "__len__") and not isinstance(
            first, (list, tuple, range, array, bytes, bytearray, memoryview)
        ):
            return values, tuple(shape)
        if isinstance(first, str) or not len(first):
            raise ValueError("a tensor is made of numbers, and has at least one: got %r" % (first,))
        shape.append(len(first))
        first = first[0]
    return values, tuple(shape) + first.shape


def write(out: memoryview, values: "Values", shape: "Shape", dtype: str, like: "Tensor | None" = None) -> None:
    at = 0
    for piece in pieces(values, shape, dtype, like):
        out[at : at + len(piece)] = piece
        at += len(piece)


def pieces(values: "Values", shape: "Shape", dtype: str, like: "Tensor | None" = None) -> "Iterator[bytearray]":
    """The bytes of all the values. A quantised Tensor among them gives its real ones, or those to store in `like`."""
    waiting: list[float] = []
    for run in _runs(values, shape, like):
        waiting.extend(run)
        if len(waiting) >= _PIECE:
            yield encode(dtype, waiting)
            waiting = []
    if waiting:
        yield encode(dtype, waiting)


def _runs(values: "Values", shape: "Shape", like: "Tensor | None") -> "Iterator[Iterable[float]]":
    if isinstance(values, Tensor):
        yield from _runs_of_tensor(values, shape, like)
    elif not shape:
        yield (values,)
    elif isinstance(values, (int, float)) or len(values) != shape[0]:
        got = "a number" if isinstance(values, (int, float)) else "one of %d" % len(values)
        raise ValueError("the rows differ in length: got %s among rows of %d" % (got, shape[0]))
    elif len(shape) > 1 or isinstance(next(iter(values)), Tensor):
        inner = shape[1:]
        for row in values:
            yield from _runs(row, inner, like)
    elif len(values) <= _PIECE:
        yield values
    else:
        run = []
        for value in values:
            run.append(value)
            if len(run) == _PIECE:
                yield run
                run = []
        yield run


def _runs_of_tensor(t: Tensor, shape: "Shape", like: "Tensor | None") -> "Iterator[Sequence[float]]":
    if t.shape != shape:
        raise ValueError("the rows differ in shape: got %s among rows of %s" % (t.shape, shape))
    scaled = is_quantised(t)
    if scaled and like is not None:
        require_same_scale(t, like)
        scaled = False
    if scaled and isinstance(t.scale, tuple):
        t, scaled = t.dequantize(), False
    for start in range(0, t.size, _PIECE):
        run = _use("_tensor.values").decode(t, start, min(_PIECE, t.size - start))
        if scaled:
            # Each is rounded to float32 first, as in dequantize().
            scale = array("f", (t.scale,))[0]
            run = [steps * scale for steps in array("f", [value - t.zero_point for value in run])]
        yield run
