"""The product of two strided float32 matrices, for kernlet.f32, training and matmul_f32."""

import micropython

from kernlet._kernels._dot import dot


@micropython.viper
def product(
    out: object,
    a: object,
    b: object,
    c: object,
    rows: int,
    columns: int,
    depth: int,
    out_start: int,
    out_row: int,
    out_column: int,
    a_start: int,
    a_row: int,
    a_step: int,
    b_start: int,
    b_column: int,
    b_step: int,
    c_start: int,
    c_row: int,
    c_column: int,
):
    """out[r, n] = c[r, n] + Σ a[r, k]·b[n, k]. c may be out itself, and is left out if c_start is -1."""
    results = ptr32(out)
    addends = ptr32(c)
    for row in range(rows):
        at = out_start + row * out_row
        i = a_start + row * a_row
        for column in range(columns):
            results[at] = 0 if c_start < 0 else addends[c_start + row * c_row + column * c_column]
            dot(out, a, b, at, i, a_step, 0, b_start + column * b_column, b_step, 0, depth, 1)
            at += out_column
