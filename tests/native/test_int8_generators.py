"""The general kernels, on cases that take the generators' special paths."""

import ast
import os
from pathlib import Path

import pytest

from tests.native import layer_cases
from tests.support import kernel_cases, kernel_runner
from tests.support.boards import BOARDS, run_on

CASES = int(os.environ.get("KERNLET_CASES", 16))
SHARES = [
    ("conv_i8", layer_cases.sparse_conv, 1),
    ("conv_i8", layer_cases.wide_sparse_conv, 4),
    ("conv_i8", layer_cases.first_layer, 4),
    ("conv_i8", layer_cases.far_rows, 16),
    ("depthwise_i8", layer_cases.depthwise_3x3, 4),
    ("depthwise_i8", layer_cases.spread_depthwise, 4),
    ("dense_i8", layer_cases.long_dense, 2),
]


@pytest.mark.parametrize("board", BOARDS)
def test_special_paths(board):
    cases = [
        kernel_cases.encoded_case(op, 0, number, maker)
        for op, maker, share in SHARES
        for number in range(CASES // share)
    ]
    files = {"kernel_runner.py": Path(kernel_runner.__file__), "cases": b"".join(case for case, _ in cases)}
    count, faults = ast.literal_eval(run_on(board, "import kernel_runner as r; print(r.run_file('cases'))", files))
    assert not {fault: cases[number][1] for number, fault in faults.items()}
    assert count == len(cases)
