"""What stays of a network's text once it has been read. Shapes here leave the batch out."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from kernlet._types import Shape

    Options = dict[str, Any]  # An operator's arguments, by name


def product(sizes: "Iterable[int]") -> int:
    total = 1
    for size in sizes:
        total *= size
    return total


def show(shape: "Shape") -> str:
    return "[B, %s]" % ", ".join(map(str, shape))


def part(view: memoryview, index: int, parts: int) -> memoryview:
    size = len(view) // parts
    return view[index * size : (index + 1) * size] if parts > 1 else view


class Value:
    """A tensor in the text. The input has no node."""

    def __init__(self, shape: "Shape", node: "Node | None") -> None:
        self.shape = shape
        self.node = node


class Node:
    """One checked call. `options` holds every argument, windows as (y, x) and axes counted from after the batch."""

    name = ""
    frozen = False
    parameter_count = 0
    weights: "Any" = None  # records of a bias and a channel's weights; for batch_norm, every scale and then every shift
    statistics: "Any" = None  # batch_norm's running means, and then its running variances
    folded: "Any" = None  # what batch_norm comes to outside training: factors, and then shifts

    def __init__(self, operation: str, line: int) -> None:
        self.operation = operation
        self.line = line
        self.inputs: list[Value] = []
        self.outputs: list[Value] = []
        self.options: Options = {}
