"""The pages about converting say what the code does."""

import re
from dataclasses import fields
from pathlib import Path

from kernlet._operators import BROADCAST, MATRICES, WINDOW, float32
from kernlet._tensor import ITEMSIZE
from kernlet_sim.klm.packing import PACKINGS
from kernlet_sim.klm.program import Step, Tensor, operator_fields
from kernlet_tools.importers import tflite
from kernlet_tools.limits import LIMITS


def page(name):
    return (Path(__file__).parents[2] / "docs" / name).read_text(encoding="utf-8")


def test_every_tflite_operator_and_every_dtype_is_listed():
    text = page("operators.md")
    assert set(re.findall(r"`([A-Z]\w+)`", text)) == set(tflite.RULES)
    assert all(f"`{dtype}`" in text for dtype in ITEMSIZE)


def test_every_step_is_described_with_its_parameters():
    text = page("steps.md")
    groups = dict(re.findall(r"^\| ([A-Z]+) \| `([^`]+)`", text, re.MULTILINE))
    assert groups == {"WINDOW": WINDOW.strip(), "BROADCAST": BROADCAST.strip(), "MATRICES": MATRICES.strip()}
    rows = re.findall(r"^\| `(\w+)` \| `([^`]+)` \|", text, re.MULTILINE)
    listed = {op: [name for word in names.split() for name in groups.get(word, word).split()] for op, names in rows}
    assert listed == operator_fields()
    assert " ".join(float32.WORDS) + "\n" in text and f"`{' '.join(float32.BINARY)}`" in text


def test_every_field_and_packing_is_described():
    names = {field.name for field in (*fields(Tensor), *fields(Step))} - {"data"}
    assert [name for name in (*names, *PACKINGS) if f"`{name}`" not in page("format.md") + page("steps.md")] == []


def test_the_limits_are_the_stated_ones():
    rows = re.findall(r"^\| ([\d,]+) \| (.*) \|$", page("converting.md"), re.MULTILINE)
    assert {what: int(count.replace(",", "")) for count, what in rows} == LIMITS
