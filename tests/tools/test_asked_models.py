"""Thirty small models of the kinds that people bring give their stored outputs, on the oracle and on every board."""

import functools
import json

import pytest

from tests.support.boards import BOARDS
from tests.support.stored_cases import Case, check_on_board


def case(folder, facts):
    """Other runtimes round differently from TensorFlow Lite Micro, and so does a float operator among integers."""
    steps = int("DEQUANTIZE" in facts["operators"]) if facts["oracle"] == "tflite_micro" else 3
    options = {"input_shape": facts["options"][1:], "stream": facts.get("stream", False)}
    return Case(folder / facts["file"], steps=steps, exact=facts.get("indices", ()), **options)


@functools.cache
def cases(corpus):
    folder = corpus / "hard/asked"
    return [
        case(folder / name, facts) for name, facts in json.loads((folder / "index.json").read_text())["models"].items()
    ]


def test_on_the_oracle(corpus):
    assert len(cases(corpus)) == 30
    for each in cases(corpus):
        each.check_on_oracle()


@pytest.mark.parametrize("board", [*BOARDS, "esp32_s3"])
def test_on_a_board(corpus, board):
    check_on_board(cases(corpus), board, "default", 2)
