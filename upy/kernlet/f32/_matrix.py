"""Matrix products and transposes."""

from kernlet import _use
from kernlet._tensor import Tensor
from kernlet._tensor.checks import check
from kernlet.f32._calls import result


def _product(a: Tensor, b: Tensor, c: "Tensor | None", out: "Tensor | None", form: str) -> Tensor:
    a_t, b_t, out_t = "at" in form, "bt" in form, "rt" in form  # which are transposed
    if len(check(a)) != 2 or len(check(b)) != 2:
        raise ValueError("a matrix product needs two matrices, not shapes %s and %s" % (a.shape, b.shape))
    rows, depth = a.shape[a_t], a.shape[not a_t]
    columns = b.shape[not b_t]
    if b.shape[b_t] != depth:
        marks = " transposed" * a_t, " transposed" * b_t
        raise ValueError("cannot multiply %s%s by %s%s" % (a.shape, marks[0], b.shape, marks[1]))
    addend = b if c is None else c
    if c is not None and check(c) != (columns,) and c.shape != (1, columns):
        raise ValueError(
            "c has shape %s, but a product of shape %s needs %s" % (c.shape, (rows, columns), (1, columns))
        )
    out = result(out, (columns, rows) if out_t else (rows, columns), "ND" if a_t else a.layout, False, a, b, addend)
    out_row, out_column = (1, rows) if out_t else (columns, 1)
    a_row, a_step = (1, rows) if a_t else (depth, 1)
    b_column, b_step = (depth, 1) if b_t else (1, columns)
    c_start = -1 if c is None else 0
    _use("_kernels.matrix_f32").product(
        out.data, a.data, b.data, addend.data, rows, columns, depth,
        0, out_row, out_column, 0, a_row, a_step, 0, b_column, b_step, c_start, 0, 1,
    )  # fmt: skip
    return out


def mat_mul(a: Tensor, b: Tensor, out: "Tensor | None" = None) -> Tensor:
    return _product(a, b, None, out, "")


def mat_mul_at(a: Tensor, b: Tensor, out: "Tensor | None" = None) -> Tensor:
    return _product(a, b, None, out, "at")


def mat_mul_bt(a: Tensor, b: Tensor, out: "Tensor | None" = None) -> Tensor:
    return _product(a, b, None, out, "bt")


def mat_mul_atrt(a: Tensor, b: Tensor, out: "Tensor | None" = None) -> Tensor:
    return _product(a, b, None, out, "atrt")


def linear(a: Tensor, b: Tensor, c: "Tensor | None" = None, out: "Tensor | None" = None) -> Tensor:
    return _product(a, b, c, out, "")


def linear_at(a: Tensor, b: Tensor, c: "Tensor | None" = None, out: "Tensor | None" = None) -> Tensor:
    return _product(a, b, c, out, "at")


def linear_bt(a: Tensor, b: Tensor, c: "Tensor | None" = None, out: "Tensor | None" = None) -> Tensor:
    return _product(a, b, c, out, "bt")


def linear_atrt(a: Tensor, b: Tensor, c: "Tensor | None" = None, out: "Tensor | None" = None) -> Tensor:
    return _product(a, b, c, out, "atrt")


def transpose_vector(v: Tensor) -> Tensor:
    if 1 not in check(v) or len(v.shape) != 2:
        raise ValueError("got shape %s, not a vector of shape (1, N) or (N, 1)" % (v.shape,))
    return transpose_matrix(v)


def transpose_matrix(x: Tensor) -> Tensor:
    if len(check(x)) != 2:
        raise ValueError("got shape %s, not a matrix of shape (N, M)" % (x.shape,))
    rows, columns = x.shape
    if rows > 1 and columns > 1:
        source = bytearray(x.data)
        for step in _use("_operators.moves").copies(4, x.shape, (columns, 1), (1, rows)):
            step.run(x.data, source)
    return x._set(shape=(columns, rows), layout="ND")
