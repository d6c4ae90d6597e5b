"""Every form of each exact kernel gives the oracle's bytes, allocates nothing and stays inside its buffers.

For one operator on one board, with more cases or other ones:

    KERNLET_CASES=300 KERNLET_SEED=1 pytest tests/upy/test_kernels.py -k "conv_i8 and esp32_c3 and default"
"""

import ast
import os
from pathlib import Path

import pytest

from tests.support import kernel_runner
from tests.support.boards import BOARDS, session
from tests.support.kernel_cases import MAKERS, encoded_case
from tests.support.sources import run_on_unix_port, sources_on_board

SEED = int(os.environ.get("KERNLET_SEED", 0))
RUNNER = Path(kernel_runner.__file__)
each_operator = pytest.mark.parametrize("operator", MAKERS)


def case_count(operator, target):
    usual = 80 if operator in ("conv_i8", "depthwise_i8", "dense_i8") else 40
    fewer = 4 if target == "rpi_pico" else 2 if target in BOARDS else 1  # a board's flash must hold them all
    return int(os.environ.get("KERNLET_CASES", usual // fewer))


def case_file(operator, target):
    return b"".join(encoded_case(operator, SEED, number)[0] for number in range(case_count(operator, target)))


def check(operator, target, report):
    count, faults = report
    lines = [f"case {number}: {fault}\n  {encoded_case(operator, SEED, number)[1]}" for number, fault in faults.items()]
    assert not lines, f"{len(lines)} of {count} cases failed\n" + "\n".join(lines[:5])
    assert count == case_count(operator, target)


@each_operator
def test_simulator(operator, tmp_path):
    (tmp_path / "cases").write_bytes(case_file(operator, "simulator"))
    check(operator, "simulator", kernel_runner.run_file(tmp_path / "cases"))


@each_operator
def test_unix_port(operator, tmp_path):
    (tmp_path / "cases").write_bytes(case_file(operator, "unix"))
    printed = run_on_unix_port(RUNNER.read_text() + "print(run_file('cases'))", tmp_path)
    check(operator, "unix", ast.literal_eval(printed))


@pytest.fixture(
    scope="function" if "KERNLET_CASES" in os.environ else "module",  # the flash holds only so many cases
    params=[
        pytest.param(f"{board}-{form}", marks=[pytest.mark.slow] * (board == "rpi_pico" and form != "default"))
        for board in BOARDS
        for form in ("default", "viper", "source")
    ],
)
def board(request):
    """A running board that holds the chosen operators' cases. `source` is viper that the board compiles itself."""
    name, form = request.param.split("-")
    tests = [item for item in request.session.items if item.originalname == "test_board" and item.path == request.path]
    tests = [request.node] if request.scope == "function" else tests
    files = {operator: case_file(operator, name) for operator in {item.callspec.params["operator"] for item in tests}}
    files["kernel_runner.py"] = RUNNER
    if form == "source":
        files |= sources_on_board([f"_kernels.{operator}" for operator in MAKERS])
    with session(name, files, None if form == "source" else form) as connection:
        yield name, connection


@each_operator
def test_board(board, operator):
    name, connection = board
    connection.reset()  # An ESP32 keeps every kernel that it has loaded.
    connection.run("from kernel_runner import run_file")
    check(operator, name, ast.literal_eval(connection.run(f"print(run_file({operator!r}))", 600)))


def test_the_runner_notices_a_wrong_byte(tmp_path):
    case = encoded_case("lookup_8", 0, 0)[0]
    (tmp_path / "cases").write_bytes(case[:-1] + bytes([case[-1] ^ 1]))
    assert "1 bytes differ" in kernel_runner.run_file(tmp_path / "cases")[1][0]
