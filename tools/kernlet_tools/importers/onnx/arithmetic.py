"""ONNX's element-wise operators, reductions and normalisations."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from kernlet_tools.graph import FLOAT, INDEX, Graph, Value, constant
from kernlet_tools.importers import choices, compose
from kernlet_tools.importers.onnx.selection import floats, indices
from kernlet_tools.importers.onnx.tensors import OPERATORS, Builder, Tensor, integers, number, operator, require
from kernlet_tools.operations import Trait, has


def _is_index(x: Tensor) -> bool:
    return x.value.type == INDEX and not x.is_constant


def _unary(op: str, **fixed: Any) -> Callable[..., Tensor]:
    return lambda b, x: b.unary(op, x, **fixed)


def _binary(op: str) -> Callable[..., Tensor]:
    return lambda b, *operands: reduce(lambda x, y: b.binary(op, x, y), operands)


def _reduction(op: str) -> Callable[..., Tensor]:
    def convert(b: Builder, x: Tensor, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
        chosen = {x.axis(axis) for axis in integers(axes or ())}
        if not chosen and not noop_with_empty_axes:
            chosen = set(range(x.rank))
        return reduce_axes(b, op, x, chosen, bool(keepdims))

    return convert


def reduce_axes(b: Builder, op: str, x: Tensor, axes: set[int], keep: bool = True) -> Tensor:
    if op == "product":
        if x.is_constant:  # Usually a shape
            return Tensor.of(np.prod(x.data, tuple(axes), keepdims=keep))
        for axis in axes:
            x = OPERATORS["Mul"](b, *(b.slice(x, {axis: range(i, i + 1)}) for i in range(x.shape[axis])))
        return x if keep else b.reshape(x, [extent for axis, extent in enumerate(x.shape) if axis not in axes])
    if _is_index(x):  # Exact up to 2^24
        return indices(b, reduce_axes(b, op, floats(b, x), axes, keep))
    if op == "log_sum_exp":
        peak = reduce_axes(b, "reduce_max", x, axes)
        total = reduce_axes(b, "sum", b.unary("exp", b.binary("subtract", x, peak)), axes, keep)
        return b.binary("add", b.unary("log", total), b.reshape(peak, total.shape))
    if op in ("squares", "magnitudes"):
        return reduce_axes(b, "sum", b.binary("multiply", x, x) if op == "squares" else b.unary("abs", x), axes, keep)
    if op == "reduce_min":
        return b.unary("negate", reduce_axes(b, "reduce_max", b.unary("negate", x), axes, keep))
    if op == "norm":
        return b.unary("sqrt", reduce_axes(b, "squares", x, axes, keep))
    value = b.add(op, b.arrange(x), axes=tuple(sorted(map(x.order.index, axes)))) if axes else x.value
    result = Tensor(value, tuple(1 if axis in axes else extent for axis, extent in enumerate(x.shape)), x.order)
    return result if keep else b.reshape(result, [extent for axis, extent in enumerate(x.shape) if axis not in axes])


def _along_axis(op: str) -> Callable[..., Tensor]:
    def convert(b: Builder, x: Tensor, *, axis: int | None = None) -> Tensor:
        shape = x.shape
        axis = x.axis((1 if b.opset < 13 else -1) if axis is None else axis)
        if b.opset < 13:  # It then took all the axes from `axis` on as one.
            x = b.reshape(x, (*shape[:axis], math.prod(shape[axis:])))
        order = x.order_ending_in(axis)
        return b.reshape(Tensor.stored(b.add(op, b.arrange(x, order)), order), shape)

    return convert


OPERATORS.update(
    Add=_binary("add"),
    Sum=_binary("add"),
    Sub=_binary("subtract"),
    Mul=_binary("multiply"),
    Min=_binary("minimum"),
    Max=_binary("maximum"),
    Relu=_unary("clamp", clamp=(0.0, math.inf)),
    Sigmoid=_unary("logistic"),
    Tanh=_unary("tanh"),
    HardSwish=_unary("hard_swish"),
    Abs=lambda b, x: b.binary("multiply", x, OPERATORS["Sign"](b, x)) if _is_index(x) else b.unary("abs", x),
    Neg=lambda b, x: b.binary("subtract", 0, x) if _is_index(x) else b.unary("negate", x),
    Erf=_unary("erf"),
    Exp=_unary("exp"),
    Log=_unary("log"),
    Sqrt=_unary("sqrt"),
    ReduceMean=_reduction("mean"),
    ReduceSum=_reduction("sum"),
    ReduceMax=_reduction("reduce_max"),
    ReduceMin=_reduction("reduce_min"),
    ReduceProd=_reduction("product"),
    ReduceL1=_reduction("magnitudes"),
    ReduceSumSquare=_reduction("squares"),
    ReduceLogSumExp=_reduction("log_sum_exp"),
    ReduceL2=_reduction("norm"),
    Softmax=_along_axis("softmax"),
    LogSoftmax=_along_axis("log_softmax"),
)


@operator("Div")
def _divide(b: Builder, x: Tensor, divisor: Tensor) -> Tensor:
    if _is_index(x) or _is_index(divisor):  # Towards zero
        signs = [Tensor.of(np.sign(y.data)) if y.is_constant else OPERATORS["Sign"](b, y) for y in (x, divisor)]
        sizes = (OPERATORS["Abs"](b, y) for y in (x, divisor))
        return OPERATORS["Mul"](b, b.binary("floor_divide", *sizes), *signs)
    return b.binary("divide", x, divisor)


def multiply_by_reciprocals(graph: Graph) -> None:
    """A product is faster than a division by a constant. But its last bit can differ, which some operations show."""
    decisive: set[Value] = set()
    for node in reversed(graph.nodes):
        if node.op in ("cast", "positive", "trees") or (node.output in decisive and not has(node, Trait.WEIGHTED)):
            decisive.update(node.inputs)
        elif node.op == "divide" and (divisor := node.inputs[1].data) is not None and np.all(np.abs(divisor) > 1e-30):
            node.op, node.inputs[1] = "multiply", constant(1 / divisor, FLOAT)


@operator("Mod")
def _remainder(b: Builder, x: Tensor, divisor: Tensor, *, fmod: int = 0) -> Tensor:
    require(x.value.type != FLOAT, "floats that are computed at run time", "write x - y * floor(x / y)")
    if not fmod:
        return b.binary("floor_mod", x, divisor)
    return b.binary("subtract", x, b.binary("multiply", _divide(b, x, divisor), divisor))


@operator("Reciprocal")
def _reciprocal(b: Builder, x: Tensor) -> Tensor:
    return b.binary("divide", 1.0, x)


@operator("Mean")
def _mean(b: Builder, *operands: Tensor) -> Tensor:
    return b.binary("divide", OPERATORS["Sum"](b, *operands), len(operands))


@operator("Pow")
def _power(b: Builder, x: Tensor, exponent: Tensor) -> Tensor:
    if exponent.is_constant and not exponent.rank and exponent.data == -0.5:
        return b.unary("rsqrt", x)
    result = b.composed(choices.power, x, exponent)
    whole = x.value.type != FLOAT  # Then it is rounded first, since the floats may fall just short.
    return (
        indices(b, b.binary("add", result, b.binary("multiply", OPERATORS["Sign"](b, result), 0.5)))
        if whole
        else result
    )


@operator("Clip")
def _clip(b: Builder, x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    if _is_index(x) or not all(bound.is_constant for bound in (min, max) if isinstance(bound, Tensor)):
        x = x if min is None else b.binary("maximum", x, min)
        return x if max is None else b.binary("minimum", x, max)
    high = number(max, math.inf)
    return b.unary("clamp", x, clamp=(float(np.minimum(number(min, -math.inf), high)), high))


@operator("LeakyRelu")
def _leaky_relu(b: Builder, x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return b.unary("leaky_relu", x, alpha=alpha)


@operator("PRelu")
def _prelu(b: Builder, x: Tensor, slope: Tensor) -> Tensor:
    if slope.value.size == 1:
        return b.unary("leaky_relu", x, alpha=number(slope, 0))
    return b.composed(compose.prelu, x, slope)


@operator("Elu")
def _elu(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return b.unary("elu", x, alpha=alpha)


@operator("Selu")
def _selu(b: Builder, x: Tensor, *, alpha: float = 1.6732632, gamma: float = 1.050701) -> Tensor:
    return b.binary("multiply", b.unary("elu", x, alpha=alpha), gamma)


@operator("Celu")
def _celu(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    require(alpha > 0, f"alpha={alpha:g}", "use a positive one")
    return b.binary("multiply", b.unary("elu", b.binary("multiply", x, 1 / alpha)), alpha)


@operator("HardSigmoid")
def _hard_sigmoid(b: Builder, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return b.unary("hard_sigmoid", x, alpha=alpha, beta=beta)


@operator("Gelu")
def _gelu(b: Builder, x: Tensor, *, approximate: str = "none") -> Tensor:
    require(approximate in ("none", "tanh"), f"approximate={approximate!r}", "use 'none' or 'tanh'")
    return b.unary("gelu", x, approximate=approximate == "tanh")


@operator("Softsign")
def _softsign(b: Builder, x: Tensor) -> Tensor:
    return b.binary("divide", x, b.binary("add", b.unary("abs", x), 1.0))


@operator("Softplus")
def _softplus(b: Builder, x: Tensor) -> Tensor:
    """As max(x, 0) + log(1 + e^-|x|), which cannot overflow."""
    small = b.unary("exp", b.unary("negate", b.unary("abs", x)))
    return b.binary("add", b.unary("clamp", x, clamp=(0.0, math.inf)), b.unary("log", b.binary("add", small, 1.0)))


@operator("Mish")
def _mish(b: Builder, x: Tensor) -> Tensor:
    return b.binary("multiply", x, b.unary("tanh", _softplus(b, x)))


def _by_channel(x: Tensor, values: np.ndarray) -> Tensor:
    return Tensor.of(values.reshape(-1, *[1] * (x.rank - 2)))


@operator("BatchNormalization")
def _batch_norm(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,  # Only training uses it.
    training_mode: int = 0,
    spatial: int = 1,
) -> Tensor:
    require(not training_mode and b.output_count == 1, "training mode", "call model.eval() before exporting")
    require(spatial, "spatial=0", "export with a newer opset")
    factor = scale.data / np.sqrt(variance.data.astype(np.float64) + epsilon)
    scaled = b.binary("multiply", x, _by_channel(x, factor))
    return b.binary("add", scaled, _by_channel(x, bias.data - mean.data * factor))


def _standardise(b: Builder, x: Tensor, first_axis: int, epsilon: float) -> Tensor:
    axes = set(range(first_axis, x.rank))
    centred = b.binary("subtract", x, reduce_axes(b, "mean", x, axes))
    variance = reduce_axes(b, "mean", b.binary("multiply", centred, centred), axes)
    return b.binary("multiply", centred, b.unary("rsqrt", b.binary("add", variance, epsilon)))


@operator("LayerNormalization")
def _layer_norm(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    require(stash_type == 1, f"stash_type={stash_type}", "export the model in float32")
    scaled = b.binary("multiply", _standardise(b, x, x.axis(axis), epsilon), scale)
    return scaled if bias is None else b.binary("add", scaled, bias)


@operator("InstanceNormalization")
def _instance_norm(b: Builder, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    scaled = b.binary("multiply", _standardise(b, x, 2, epsilon), _by_channel(x, scale.data))
    return b.binary("add", scaled, _by_channel(x, bias.data))
