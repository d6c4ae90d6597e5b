"""Checks each step's parameters against its tensors and records, so that no kernel can go outside a buffer.

RULES has a function for each operator. It takes a Check, and states all that the operator needs.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from kernlet_sim.klm.bounds import arithmetic, running, selection
from kernlet_sim.klm.bounds.check import Check

if TYPE_CHECKING:
    from kernlet_sim.klm.program import Program, Step

RULES: dict[str, Callable[[Check], None]] = arithmetic.RULES | running.RULES | selection.RULES


def check_step(program: "Program", step: "Step", turns: int) -> None:
    """`turns` is how many values the turn in `b` takes, or 0 if `b` holds no turn of a loop around the step."""
    check = Check(program, step, turns)
    RULES[step.op](check)
    check.require(check.weighted or not (step.channels or step.data or step.packing), "it takes no records")
