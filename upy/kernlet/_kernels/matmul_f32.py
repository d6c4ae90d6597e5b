"""The product of two batches of float32 matrices."""

import micropython

from kernlet._kernels.matrix_f32 import product


@micropython.viper
def run(
    params: object,
    out: object,
    a: object,
    b: object,
    work: object,
    work_bytes: int,
    first_row: int,
    end_row: int,
    first_channel: int,
    end_channel: int,
):
    p = ptr32(params)
    height = p[0]
    width = p[1]
    depth = p[2]
    a_batch = p[3]
    b_batch = p[4]
    b_column = p[5]
    b_step = p[6]
    for row in range(first_row, end_row):
        batch = row // height
        i = batch * a_batch + (row - batch * height) * depth
        j = batch * b_batch
        product(out, a, b, out, 1, width, depth, row * width, 0, 1, i, 0, 1, j, b_column, b_step, -1, 0, 0)
