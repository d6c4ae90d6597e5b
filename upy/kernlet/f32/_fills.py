"""Constant and random fills. Kernels do all the arithmetic, so a seed gives the same bits on every board."""

from array import array

from kernlet import _use
from kernlet._tensor import Tensor
from kernlet._tensor.checks import axis_of, check
from kernlet.f32._calls import formula, number, scalar

_state = array("I")  # empty until seeded


def seed(value: int) -> None:
    _state[:] = array("I", (value & 0xFFFFFFFF,))


def _constant(t: Tensor, value: float) -> Tensor:
    check(t)
    t.data[:4] = bytes(scalar(value))
    done = 4
    while more := min(done, len(t.data) - done):
        t.data[done : done + more] = t.data[:more]
        done += more
    return t


def zero_tensor(t: Tensor) -> Tensor:
    return _constant(t, 0)


def init_zeros(t: Tensor) -> Tensor:
    return _constant(t, 0)


def init_ones(t: Tensor) -> Tensor:
    return _constant(t, 1)


def tensor_init_uniform(t: Tensor, low: float, high: float) -> Tensor:
    check(t)
    if not 0 <= high - low < 3.4e38:
        raise ValueError("got the range from %r to %r, not a finite one from low to high" % (low, high))
    if not _state:
        from random import getrandbits

        seed(getrandbits(32))
    _use("_kernels.random_f32").fill(t.data, t.size, _state)
    formula("x k1 k0 - * k0 + k1 min", t.data, t.data, t.data, low, high)
    return t


def _by_fan(t: Tensor, fan: int) -> Tensor:
    limit = bytearray(4)
    formula("6 k0 / sqrt", limit, limit, limit, fan)
    return tensor_init_uniform(t, -number(limit), number(limit))


def _fan(t: Tensor, axis: int) -> int:
    axis = axis_of(t, axis)
    return t.size // t.shape[axis]


def init_glorot_uniform(t: Tensor) -> Tensor:
    return init_glorot_uniform_cdim(t, -2, -1)


def init_glorot_uniform_cdim(t: Tensor, cin_axis: int, cout_axis: int) -> Tensor:
    return _by_fan(t, _fan(t, cout_axis) + _fan(t, cin_axis))


def init_he_uniform(t: Tensor) -> Tensor:
    return init_he_uniform_cdim(t, -1)


def init_he_uniform_cdim(t: Tensor, cout_axis: int) -> Tensor:
    return _by_fan(t, _fan(t, cout_axis))
