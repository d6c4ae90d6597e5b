"""ONNX's Fourier transforms. A complex number is a last axis of two."""

from typing import Any

from kernlet_tools.importers import spectrum
from kernlet_tools.importers.onnx.tensors import Builder, Tensor, number, operator, require


def _transform(b: Builder, x: Tensor, length: int, onesided: int) -> Tensor:
    """Along the last axis."""
    parts = spectrum.rfft(b.graph, b.arrange(x, range(x.rank)), length, b.name)
    real, imaginary = (b.reshape(Tensor.plain(part), (*part.shape, 1)) for part in parts)
    half = b.concatenate([real, imaginary], x.rank)
    if onesided:
        return half
    mirrored = b.slice(half, {x.rank - 1: range((length - 1) // 2, 0, -1)})
    return b.concatenate([half, b.binary("multiply", mirrored, Tensor.of([1.0, -1.0]))], x.rank - 1)


@operator("DFT")
def _dft(b: Builder, x: Tensor, length: Any = None, axis: Any = None, *, inverse: int = 0, onesided: int = 0) -> Tensor:
    require(x.shape[-1] == 1 and not inverse, "a complex input or an inverse", "transform real samples forwards")
    axis = x.axis(int(number(axis, 1 if b.opset < 20 else -2)))
    order = [*range(x.rank - 1)]
    order[axis], order[-1] = order[-1], order[axis]
    samples = b.reshape(x, x.shape[:-1]).transposed(order)
    return _transform(b, samples, int(number(length, x.shape[axis])), onesided).transposed([*order, x.rank - 1])


@operator("STFT")
def _stft(
    b: Builder, x: Tensor, step: Tensor, window: Tensor | None = None, length: Any = None, *, onesided: int = 1
) -> Tensor:
    (batch, samples, *parts), hop = x.shape, int(number(step, 0))
    require(parts in ([], [1]), "a complex input", "transform real samples")
    size = int(number(length, window.value.size if window else 0))
    if not 0 < size <= samples or hop < 1:
        raise ValueError(f"frames of {size} samples, {hop} apart, do not fit in {samples}")
    signals = b.arrange(x, range(x.rank), (batch, samples))
    framed = Tensor.plain(spectrum.framed(b.graph, signals, 0, (samples - size) // hop + 1, size, hop, b.name))
    return _transform(b, b.binary("multiply", framed, window) if window else framed, size, onesided)
