"""Losses of predictions p against targets t, and their gradients."""

import struct

from kernlet._tensor import Tensor
from kernlet._tensor.checks import alike, check
from kernlet.f32._calls import formula, result
from kernlet.f32._reductions import sum_of

# A logarithm stops at -100, so a target of 0 cancels it.
_CATEGORICAL = "0 y x log -100 max * -"
_BINARY = _CATEGORICAL + " 1 y - 1 x - log -100 max * -"


def _loss(text: str, p: Tensor, t: Tensor) -> float:
    alike(p, t)
    return sum_of(text, p.data, t.data)


def _rows(p: Tensor) -> int:
    return p.shape[0] if len(p.shape) > 1 else 1


def binary_crossentropy_sum(p: Tensor, t: Tensor) -> float:
    return _loss(_BINARY, p, t)


def binary_crossentropy_mean(p: Tensor, t: Tensor) -> float:
    return _loss(_BINARY, p, t) / _rows(p)


def categorical_crossentropy_sum(p: Tensor, t: Tensor) -> float:
    return _loss(_CATEGORICAL, p, t)


def categorical_crossentropy_mean(p: Tensor, t: Tensor) -> float:
    return _loss(_CATEGORICAL, p, t) / _rows(p)


def mse_loss_sum(p: Tensor, t: Tensor) -> float:
    return _loss("x y - dup *", p, t)


def mse_loss_mean(p: Tensor, t: Tensor) -> float:
    return mse_loss_sum(p, t) / p.size


def _mse_gradients(p: Tensor, t: Tensor, out: "Tensor | None", mean: bool) -> Tensor:
    alike(p, t)
    out = result(out, p.shape, p.layout, True, p, t)
    formula("x y - k0 /", out.data, p.data, t.data, p.size / 2 if mean else 0.5)
    return out


def mse_gradients_sum(p: Tensor, t: Tensor, out: "Tensor | None" = None) -> Tensor:
    return _mse_gradients(p, t, out, False)


def mse_gradients_mean(p: Tensor, t: Tensor, out: "Tensor | None" = None) -> Tensor:
    return _mse_gradients(p, t, out, True)


def _labelled(p: Tensor, labels: Tensor) -> "list[int]":
    """Where each row's labelled element lies in p, in bytes."""
    if len(check(p)) != 2 or check(labels, "uint8") not in (p.shape[:1], (p.shape[0], 1)):
        raise ValueError("got shapes %s and %s, not (N, classes) and (N, 1)" % (p.shape, labels.shape))
    classes = p.shape[1]
    if max(labels.data) >= classes:
        raise ValueError("got label %d, but shape %s has %d classes" % (max(labels.data), p.shape, classes))
    return [4 * (row * classes + label) for row, label in enumerate(labels.data)]


def categorical_crossentropy_sum_sparse8(p: Tensor, labels: Tensor) -> float:
    picked = memoryview(b"".join(bytes(p.data[at : at + 4]) for at in _labelled(p, labels)))
    return sum_of("0 x log -100 max -", picked, picked)


def categorical_crossentropy_mean_sparse8(p: Tensor, labels: Tensor) -> float:
    return categorical_crossentropy_sum_sparse8(p, labels) / _rows(p)


def tensor_sub_sparse8(a: Tensor, labels: Tensor, out: "Tensor | None" = None) -> Tensor:
    places = _labelled(a, labels)
    out = result(out, a.shape, a.layout, True, a, labels)
    out.data[:] = a.data
    for at in places:
        struct.pack_into("<f", out.data, at, struct.unpack_from("<f", out.data, at)[0] - 1)
    return out
