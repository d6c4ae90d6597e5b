"""Conversion between dtypes and quantisations. predict() loads this, so it calls its kernels directly."""

import struct

from kernlet import _kernels
from kernlet._tensor import ITEMSIZE, LAYOUTS, Tensor
from kernlet._tensor.values import LIMITS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def convert(source: Tensor, dtype: str, scale: "Any", zero_point: int) -> Tensor:
    if source.layout != "ND" and source.layout not in LAYOUTS:
        raise ValueError("got the blocked layout %s: unpack it with to_layout() first" % source.layout)
    target = Tensor(source.shape, dtype, None, source.layout, scale, zero_point)
    assign(target, source)
    return target


def assign(target: Tensor, source: Tensor) -> None:
    """Write the real values of `source` into `target`, which has as many elements."""
    count = source.size
    if target.size != count:
        raise ValueError("got shape %s, but %s has %d elements" % (source.shape, target.shape, target.size))
    same_axes = isinstance(source.scale, float) or (target.shape, target.layout) == (source.shape, source.layout)
    if same_axes and _form(target) == _form(source):
        target.data[:] = source.data
        return
    floats: Any = source.data
    if source.dtype != "float32":
        floats = target.data if target.dtype == "float32" else bytearray(4 * count)
        if source.dtype == "float16":
            _kernels.load("float16").widen(floats, source.data, count)
        else:
            _scale("dequantize", floats, source.data, source)
    if target.dtype == "float16":
        _kernels.load("float16").narrow(target.data, floats, count)
    elif target.dtype != "float32":
        _scale("quantize", target.data, floats, target)


def _form(t: Tensor) -> "tuple[Any, ...]":
    return t.dtype, t.scale, t.zero_point


def _scale(operator: str, out: "Any", a: "Any", t: Tensor) -> None:
    """Run quantize or dequantize over each row of `t` that shares a scale."""
    scales, inner = (t.scale,), t.size
    if not isinstance(t.scale, float):
        from kernlet._tensor.construct import channel_axis, count

        scales, inner = t.scale, count(t.shape[channel_axis(t) + 1 :])
    kernel = _kernels.load(operator)
    size = ITEMSIZE[t.dtype]
    low, high = LIMITS[t.dtype]
    work = bytearray(_kernels.work_size(kernel, b""))
    for row in range(t.size // inner):
        scale = scales[row % len(scales)]
        if operator == "quantize":
            params = struct.pack("<2if3i", inner, size, scale, t.zero_point, low, high)
        else:
            params = struct.pack("<3ifi", inner, size, low < 0, scale, t.zero_point)
        kernel.run(params, out, a, b"", work, len(work), row, row + 1, 0, 0)
