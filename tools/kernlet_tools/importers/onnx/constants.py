"""Constants, and the arithmetic on shapes that exporters leave in a graph. It is all done on the host."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from kernlet_tools import limits
from kernlet_tools.importers.onnx.tensors import OPERATORS, Builder, Tensor, integers, operator


def _divide(a: np.ndarray, b: np.ndarray) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


# Element-wise operators on arrays, for nodes whose inputs are all constants.
FOLDS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": _divide,
    "Mod": lambda a, b, *, fmod=0: np.fmod(a, b) if fmod else np.mod(a, b),
    "Pow": lambda a, b: np.power(a, b).astype(a.dtype),
    "Min": lambda *arrays: reduce(np.minimum, arrays),
    "Max": lambda *arrays: reduce(np.maximum, arrays),
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Xor": np.logical_xor,
    "IsNaN": np.isnan,
    "Sign": np.sign,
    "Not": np.logical_not,
    "Where": np.where,
}

OPERATORS["Size"] = lambda b, x: Tensor.of(np.int64(x.value.size))
OPERATORS["Shape"] = lambda b, x, *, start=0, end=None: Tensor.of(np.array(x.shape[start:end], np.int64))


@operator("Constant")
def _constant(
    b: Builder,
    *,
    value: Any = None,
    value_float: Any = None,
    value_floats: Any = None,
    value_int: Any = None,
    value_ints: Any = None,
) -> Tensor:
    (given,) = [each for each in (value, value_float, value_floats, value_int, value_ints) if each is not None]
    return Tensor.of(np.array(given, np.int64) if given is value_ints else given)


@operator("ConstantOfShape")
def _constant_of_shape(b: Builder, shape: Tensor, *, value: Any = 0.0) -> Tensor:
    limits.check_shape(integers(shape))
    return Tensor.of(np.full(integers(shape), np.reshape(value, ())))


@operator("Range")
def _range(b: Builder, start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    first, end, step = (x.data.item() for x in (start, limit, delta))
    limits.check_shape([max(0, int((end - first) / step))])
    return Tensor.of(np.arange(first, end, step, dtype=start.data.dtype))
