"""What the pools and dense layers that take rows as they come need."""

from collections.abc import Callable

from kernlet._operators.int16 import MAXIMUM, MEAN, SUM

from kernlet_sim.klm.bounds.check import Check

_DTYPES = {1: "int8", 2: "int16"}


def _rows(check: Check, dtype: str, length: int) -> None:
    check.require(check.p.height == check.p.rows, "its rows are not its input's")
    check.tensor("a", dtype, check.p.rows * length)


def _integers(check: Check) -> str:
    """Returns their dtype."""
    check.within("size", 1, 2)
    check.within("out_zero_point low high", -1 << 8 * check.p.size - 1, (1 << 8 * check.p.size - 1) - 1)
    return _DTYPES[check.p.size]


def _pooling(check: Check, dtype: str, sums: str) -> None:
    check.counts("count inner")
    check.require(check.p.function in (MAXIMUM, MEAN, SUM), f"it has no function {check.p.function}")
    _rows(check, dtype, check.p.count * check.p.inner)
    check.tensor("out", sums, check.p.inner)


def _pool(check: Check) -> None:
    _pooling(check, _integers(check), "int32")
    check.within("shift", -31, 31)
    check.within("multiplier", 0, (1 << 31) - 1)


def _dense(check: Check) -> None:
    p = check.p
    check.counts("inputs outputs")
    _rows(check, _integers(check), p.inputs)
    check.within("zero_point", *((-128, 127) if p.size == 1 else (0, 0)))
    check.within("long_sum", 0, p.size - 1)
    check.tensor("out", "int32", 2 * p.outputs)
    heads = check.records(p.rows * p.outputs, 12 + (p.inputs + 3 & ~3), "int4")[:, :12]
    shifts = heads.view("<i4")[:, 2] if p.size == 1 else heads.view("<i2")[:, 4]
    in_range = heads.view("<i4")[:, 1].min() >= 0 and -31 <= shifts.min() <= shifts.max() <= 30
    check.require(in_range, "a record's multiplier or shift is out of range")


def _dense_f32(check: Check) -> None:
    p = check.p
    check.counts("inputs outputs")
    _rows(check, "float32", p.inputs)
    check.tensor("out", "float32", p.outputs)
    check.records(p.rows * p.outputs, 4 + 4 * p.inputs, "float16", "int8")


RULES: dict[str, Callable[[Check], None]] = {
    "running_pool": _pool,
    "running_pool_f32": lambda check: _pooling(check, "float32", "float32"),
    "running_dense": _dense,
    "running_dense_f32": _dense_f32,
}
