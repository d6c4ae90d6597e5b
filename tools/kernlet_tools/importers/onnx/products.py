"""ONNX's matrix products."""

import math
from typing import Any

import numpy as np

from kernlet_tools.graph import FLOAT, constant
from kernlet_tools.importers.onnx.arithmetic import reduce_axes
from kernlet_tools.importers.onnx.layers import Weights
from kernlet_tools.importers.onnx.tensors import Builder, Tensor, operator, require


def dense(b: Builder, x: Tensor, weights: Weights | np.ndarray, bias: Any = 0) -> Tensor:
    """`weights` are [output, input]."""
    weights = weights if isinstance(weights, Weights) else Weights(weights, None)
    order, biases = x.order_ending_in(x.rank - 1), constant(np.broadcast_to(bias, len(weights.data)), FLOAT)
    return Tensor.stored(b.add("dense", b.arrange(x, order), weights.value(), biases), order)


def _swapped(x: Tensor) -> Tensor:
    return x.transposed([*range(x.rank - 2), x.rank - 1, x.rank - 2])


@operator("MatMul")
def matmul(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    if y.rank == 1:
        product = matmul(b, x, b.reshape(y, (*y.shape, 1)))
        return b.reshape(product, product.shape[:-1])
    if x.shape[-1] != y.shape[-2]:
        raise ValueError(f"tensors of shape {list(x.shape)} and {list(y.shape)} cannot be multiplied")
    if y.is_constant and not x.is_constant and y.rank <= max(x.rank, 2) and math.prod(y.shape[:-2]) == 1:
        return dense(b, x, Weights.of(b, _swapped(b.reshape(y, y.shape[-2:]))))
    if x.rank == 2 and x.is_constant and not y.is_constant:
        return _swapped(matmul(b, _swapped(y), _swapped(x)))
    if x.rank == 1:
        product = matmul(b, b.reshape(x, (1, *x.shape)), y)
        return b.reshape(product, (*product.shape[:-2], y.shape[-1]))
    transposed = y.order != tuple(range(y.rank))
    operands = (
        b.noting_grid(each, b.arrange(each, range(each.rank))) for each in (x, _swapped(y) if transposed else y)
    )
    return Tensor.plain(b.add("matmul", *operands, transposed=transposed))


@operator("Einsum")
def _einsum(b: Builder, *operands: Tensor, equation: str) -> Tensor:
    """As a product of matrices: [shared, x's own, summed] by [shared, summed, y's own]."""
    inputs, arrow, out = equation.replace(" ", "").partition("->")
    terms = inputs.split(",")
    plain = arrow and "." not in equation and all(len(set(term)) == len(term) for term in terms)
    require(plain and len(terms) == 2, f"the equation {equation!r}", "write it with matmul, transpose and sum")
    (x, y), (left, right) = operands, terms
    extents = dict(zip(left + right, x.shape + y.shape, strict=True))
    shared, summed = ([each for each in left if each in right and (each in out) == kept] for kept in (True, False))
    rows, columns = ([each for each in own if each not in other] for own, other in (terms, terms[::-1]))

    def matrices(tensor: Tensor, term: str, *groups: list[str]) -> Tensor:
        moved = tensor.transposed([term.index(each) for group in groups for each in group])
        return b.reshape(moved, [math.prod(extents[each] for each in group) for group in groups])

    product = matmul(b, matrices(x, left, shared, rows, summed), matrices(y, right, shared, summed, columns))
    made = shared + rows + columns
    product = b.reshape(product, [extents[each] for each in made])
    product = reduce_axes(b, "sum", product, {axis for axis, each in enumerate(made) if each not in out}, keep=False)
    return product.transposed([[each for each in made if each in out].index(each) for each in out])


@operator("Gemm")
def _gemm(
    b: Builder,
    x: Tensor,
    y: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    for each in x, y:
        require(each.rank == 2, f"an input of shape {each.shape}", "Gemm takes matrices, so flatten it, or use MatMul")
    x, y = _swapped(x) if transA else x, _swapped(y) if transB else y
    if y.is_constant and not x.is_constant and (c is None or (c.is_constant and math.prod(c.shape[:-1]) == 1)):
        weights = Weights.of(b, _swapped(y))
        scaled = Weights(
            weights.data * alpha, None if weights.scales is None or not alpha else weights.scales * abs(alpha)
        )
        return dense(b, x, scaled, np.zeros(1) if c is None else c.data.reshape(-1) * beta)
    product = matmul(b, x, y)
    product = product if alpha == 1 else b.binary("multiply", product, alpha)
    return product if c is None else b.binary("add", product, c if beta == 1 else b.binary("multiply", c, beta))
