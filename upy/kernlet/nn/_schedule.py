"""A list of kernel calls on float32 buffers, and the one arena that those buffers share."""

from kernlet import _use
from kernlet._kernels import work_size
from kernlet._operators import Step, broadcast, float32
from kernlet.nn._nodes import part, product

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from kernlet._types import Call

_IN_PLACE = ("formula_f32", "binary_f32")
_ONE_IMAGE = ("conv_f32", "depthwise_f32", "max_pool_f32", "average_pool_f32")


class Buffer:
    """Lies in the arena, unless it has `data` of its own or is a view of another."""

    offset = -1
    learns = False  # whether a weight that is being trained affects it
    gradient: "Buffer | None" = None

    def __init__(self, shape: "Sequence[int]", data: "Any" = None, view_of: "Buffer | None" = None) -> None:
        self.shape = tuple(shape)
        self.size = product(shape)
        self.data = data
        self.root: Buffer = view_of.root if view_of else self

    def bytes_in(self, arena: memoryview) -> "Any":
        root = self.root
        return arena[root.offset : root.offset + 4 * root.size] if root.data is None else root.data


class Schedule:
    """Each entry is (a Step, its buffers, a layer's name) or (a kernel's function, its buffers, its numbers)."""

    def __init__(self) -> None:
        self.entries: list[tuple[Any, tuple[Buffer, ...], Any]] = []
        self.name = ""
        self.arena = self.work = self.call_count = 0

    def step(self, step: Step, out: Buffer, a: Buffer, b: "Buffer | None" = None) -> Buffer:
        self.entries.append((step, (out, a, b) if b else (out, a), self.name))
        return out

    def call(self, function: "Callable[..., object]", buffers: "tuple[Buffer, ...]", *numbers: "Any") -> None:
        self.entries.append((function, buffers, numbers))

    def formula(
        self, text: str, a: Buffer, b: "Buffer | None" = None, *constants: float, out: "Buffer | None" = None
    ) -> Buffer:
        return self.step(float32.formula(text, a.size, *constants), out or Buffer(a.shape), a, b)

    def binary(self, operation: str, a: Buffer, b: Buffer, out: "Buffer | None" = None) -> Buffer:
        return self.step(float32.binary(operation, broadcast(a.shape, b.shape)[1]), out or Buffer(a.shape), a, b)

    def column_means(self, a: Buffer) -> Buffer:
        columns = a.shape[-1]
        return self.step(float32.total(1, a.size // columns, columns, True), Buffer((columns,)), a)

    def row_sums(self, a: Buffer) -> Buffer:
        columns = a.shape[-1]
        return self.step(float32.total(a.size // columns, columns, 1, False), Buffer(a.shape[:-1] + (1,)), a)

    def plan(self, inputs: "Sequence[Buffer]", output: Buffer) -> None:
        """Give each buffer the lowest offset that is free from its first use to its last, and load the kernels."""
        last = {}
        for index, (_, buffers, _) in enumerate(self.entries):
            for buffer in buffers:
                last[buffer.root] = index
        for buffer in list(inputs) + [output]:
            last[buffer.root] = len(self.entries)
        live: list[Buffer] = []
        for buffer in inputs:
            self._place(buffer, live)
        for index, (step, buffers, _) in enumerate(self.entries):
            out, a = buffers[0].root, buffers[1].root
            operator = step.operator if isinstance(step, Step) else ""
            if out.data is None and out.offset < 0:
                if operator in _IN_PLACE and a in live and last[a] == index and a.size == out.size:
                    out.offset = a.offset
                    live[live.index(a)] = out
                else:
                    self._place(out, live)
            live = [buffer for buffer in live if last[buffer] > index]
            self.call_count += buffers[0].shape[0] if operator in _ONE_IMAGE else 1
            if operator:
                self.work = max(self.work, work_size(_use("_kernels." + operator), step.params))

    def _place(self, buffer: Buffer, live: "list[Buffer]") -> None:
        offset = index = 0
        while index < len(live) and live[index].offset < offset + 4 * buffer.size:
            offset = live[index].offset + 4 * live[index].size
            index += 1
        buffer.offset = offset
        live.insert(index, buffer)
        self.arena = max(self.arena, offset + 4 * buffer.size)

    def bind(self, arena: memoryview, work: bytearray) -> "list[Call]":
        calls: list[Call] = []
        for step, buffers, numbers in self.entries:
            views = [buffer.bytes_in(arena) for buffer in buffers]
            if not isinstance(step, Step):
                calls.append((step, tuple(views) + numbers))
                continue
            kernel = _use("_kernels." + step.operator).run
            images = buffers[0].shape[0] if step.operator in _ONE_IMAGE else 1
            for image in range(images):
                out, a = (part(view, image, images) for view in views[:2])
                b = views[2] if len(views) > 2 else a
                calls.append((kernel, (step.params, out, a, b, work, len(work), 0, step.rows, 0, step.channels)))
        return calls
