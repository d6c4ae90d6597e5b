"""Conversion between dtypes and quantisations. predict() loads this, so it calls its kernels directly."""

import struct

from kernlet import _use
from kernlet._tensor import ITEMSIZE, Tensor, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernlet._types import Buffer, Scale


def convert(source: Tensor, dtype: str, scale: "Scale", zero_point: int) -> Tensor:
    return assign(Tensor(source.shape, dtype, None, _layout(source), scale, zero_point), source)


def real(source: Tensor) -> Tensor:
    return assign(wrap(source.shape, "float32", None, _layout(source)), source)


def _layout(t: Tensor) -> str:
    if hasattr(t, "_plain"):
        raise ValueError("got the blocked layout %s: unpack it with to_layout() first" % t.layout)
    return t.layout


def assign(target: Tensor, source: Tensor) -> Tensor:
    """Write the real values of `source` into `target`, which has the same shape."""
    if (target.dtype, target.scale, target.zero_point) == (source.dtype, source.scale, source.zero_point):
        target.data[:] = source.data
        return target
    count = source.size
    floats: Buffer = source.data
    if source.dtype != "float32":
        floats = target.data if target.dtype == "float32" else bytearray(4 * count)
        if source.dtype == "float16":
            _use("_kernels.float16").widen(floats, source.data, count)
        else:
            _scale(False, floats, source.data, source)
    if target.dtype == "float16":
        _use("_kernels.float16").narrow(target.data, floats, count)
    elif target.dtype != "float32":
        _scale(True, target.data, floats, target)
    return target


def _scale(quantizing: bool, out: "Buffer", a: "Buffer", t: Tensor) -> None:
    """Run quantize or dequantize over each row of `t` that shares a scale."""
    scales, inner = (t.scale,), t.size
    if isinstance(t.scale, tuple):
        scales, inner = t.scale, _use("_tensor.changes").run_of_one_scale(t)
    kernel = _use("_kernels.quantize") if quantizing else _use("_kernels.dequantize")
    size = ITEMSIZE[t.dtype]
    low = 0 if t.dtype == "uint8" else -1 << 8 * size - 1
    work = bytearray(kernel.work_size(b"") if quantizing else 0)
    for row in range(t.size // inner):
        scale = scales[row % len(scales)]
        if quantizing:
            params = struct.pack("<2if3i", inner, size, scale, t.zero_point, low, ~low if low else 255)
        else:
            params = struct.pack("<3ifi", inner, size, low < 0, scale, t.zero_point)
        kernel.run(params, out, a, b"", work, len(work), row, row + 1, 0, 0)
