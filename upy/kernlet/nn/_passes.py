"""Plans what predict(), evaluate() and fit() run. What it returns needs none of the modules that made it."""

from array import array

from micropython import const

from kernlet._tensor import Tensor, wrap
from kernlet.nn._forward import Forward
from kernlet.nn._schedule import Buffer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from kernlet._types import Call
    from kernlet.nn import Network
    from kernlet.nn._losses import Loss
    from kernlet.nn._nodes import Node

    Pass = tuple[list[Call], list[Tensor], Any]  # the calls, the tensors to fill before them, and where the result is

# Bytes of heap for a step while it is being planned, and for a call.
_STEP_BYTES = const(400)
_CALL_BYTES = const(208)


class Plan:
    """The output for one sample; or the sum of the losses of `size` samples, which adds to any `gradients`."""

    def __init__(
        self,
        net: "Network",
        loss: "Loss | None" = None,
        size: int = 1,
        gradients: "dict[Node, memoryview] | None" = None,
    ) -> None:
        self.forward = forward = Forward(net._source, loss.nodes if loss else net._nodes, size, gradients or {})
        self.inputs = [forward.input]
        if loss:
            self.inputs.append(Buffer((size,) + net.output_shape[1:]))
            self.output = Buffer((1,), array("f", (0,)))
            loss.append(forward, self.inputs[1], self.output, bool(gradients))
        else:
            self.output = forward.arranged(forward.slots[net._nodes[-1].outputs[0]], -1)
        forward.tape.clear()
        forward.plan(self.inputs, self.output)


def bytes_of(plans: "list[Plan]") -> "tuple[int, int]":
    """What the plans take themselves, and what bind() adds."""
    schedules = [plan.forward for plan in plans]
    shared = max(each.arena for each in schedules) + max(each.work for each in schedules)
    steps, calls = sum(len(each.entries) for each in schedules), sum(each.call_count for each in schedules)
    return _STEP_BYTES * steps, shared + _CALL_BYTES * calls


def bind(plans: "list[Plan]") -> "list[Pass]":
    """Make one arena for all the plans."""
    arena = memoryview(bytearray(max(plan.forward.arena for plan in plans)))
    work = bytearray(max(plan.forward.work for plan in plans))
    passes = []
    for plan in plans:
        inputs = [wrap(buffer.shape, "float32", buffer.bytes_in(arena)) for buffer in plan.inputs]
        passes.append((plan.forward.bind(arena, work), inputs, plan.output.bytes_in(arena)))
    return passes
