"""A float32 dense layer whose input comes a few rows at a time, each with its own records."""

import micropython

from kernlet._kernels._dot import dot
from kernlet._kernels._float import clamp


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
    inputs = p[1]
    outputs = p[2]
    results = ptr32(out)
    records = ptr32(b)
    record = 0
    for row in range(first_row, end_row):
        for channel in range(outputs):
            if row == 0:
                results[channel] = records[record]
            dot(out, a, b, channel, row * inputs, 1, 0, record + 1, 1, 0, inputs, 1)
            record += inputs + 1
    if end_row == height:
        clamp(out, params, 3, 0, outputs)
