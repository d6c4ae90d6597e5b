"""A .klm model as plain data, for the host's tools. docs/format.md gives the meaning of each field."""

import io
import json
import math
import operator
import os
import struct
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, NamedTuple

import numpy as np
from kernlet import _format, _operators, _writer

from kernlet_sim.klm import packing, reach, validation

Chunk = tuple[bytes, dict[str, Any], bytes]
_NOT_JSON = (json.JSONDecodeError, UnicodeDecodeError)
_CALL = struct.Struct("<6i")


@cache
def operator_fields() -> dict[str, list[str]]:
    """The names of every operator's parameters, in order."""
    modules = [import_module(f"{_operators.__name__}.{module.name}") for module in iter_modules(_operators.__path__)]
    return {op: names.split() for module in modules for op, names in getattr(module, "FIELDS", {}).items()}


@dataclass
class Tensor:
    dtype: str
    shape: tuple[int, ...]
    offset: int = 0
    name: str = ""
    layout: str = "ND"
    scale: float | None = None
    zero_point: int = 0
    view_of: int | None = None
    state: bool = False
    held: int | None = None  # For a tensor that is never whole, a ROWS chunk: the bytes that it has at `offset`
    start: int = 0  # For a view of such a tensor: the owner's byte at which it starts
    data: bytes = b""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize

    @property
    def room(self) -> int:
        """The bytes that it takes in the arena."""
        return self.nbytes if self.held is None else self.held


@dataclass
class Step:
    op: str
    params: list[int]
    out: int
    a: int | None = None
    b: int | None = None
    rows: int = 1
    cost: int = 0
    spare: tuple[int, int] | None = None
    name: str = ""
    channels: int = 0
    record: int = 0
    packing: str | None = None
    macs: int = 0
    serial: bool = False  # It adds up over its calls, which must never be split
    data: bytes = b""

    @property
    def fields(self) -> list[str]:
        return ["row_bytes"] if self.op == "read_rows" else operator_fields()[self.op]  # which has no kernel

    @property
    def named(self) -> dict[str, int]:
        """The parameters by name."""
        return dict(zip(self.fields, self.params, strict=True))

    def records(self) -> np.ndarray:
        """The weight records as the kernel gets them: [channels, record] bytes."""
        stored = np.frombuffer(self.data, np.uint8).reshape(self.channels, -1)
        return packing.expand(self.packing, stored, self.record) if self.packing else stored


@dataclass
class Loop:
    """Steps first to end - 1 run `times` times."""

    first: int
    end: int
    times: int


class Call(NamedTuple):
    """Rows of a chain's step, counted from its first. Each operand starts at its tensor's offset plus its shift."""

    step: int
    first_row: int
    end_row: int
    out_shift: int = 0
    a_shift: int = 0
    b_shift: int = 0


@dataclass
class Chain:
    """Steps first to end - 1 do not run whole, but as these calls: a BAND chunk."""

    first: int
    end: int
    calls: list[Call]


class Stop(NamedTuple):
    """A step, or a call of a chain, has just written `size` bytes at `offset`: those of its `out` from `start` on."""

    step: int
    offset: int
    size: int
    start: int = 0


@dataclass
class Program:
    arena: int = 0
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    labels: list[str] | None = None
    frontend: dict[str, Any] | None = None
    tensors: list[Tensor] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)
    chains: list[Chain] = field(default_factory=list)
    extras: list[Chunk] = field(default_factory=list)  # The chunks whose tags start with a small letter

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Program":
        """Raises ValueError, with the cause, for a file that is not a whole model that is safe to run."""
        return cls.from_bytes(Path(path).read_bytes())

    @classmethod
    def from_bytes(cls, content: bytes) -> "Program":
        file = io.BytesIO(content)
        _format.check(file)
        program = cls()
        try:
            for position, (tag, fields, _, size) in enumerate(_format.chunks(file)):
                if (tag == b"PLAN") != (position == 0):
                    raise ValueError("the file holds no model")
                program._add(tag, fields, file.read(size))
        except (LookupError, TypeError, AttributeError, RecursionError, struct.error, *_NOT_JSON) as error:
            raise ValueError(f"the file is damaged: a chunk's fields are wrong ({error!r:.100})") from None
        validation.check(program)
        return program

    def _add(self, tag: bytes, fields: dict[str, Any], data: bytes) -> None:
        if tag == b"PLAN":
            self.arena, self.inputs, self.outputs = fields["arena"], fields["inputs"], fields["outputs"]
            self.labels, self.frontend = fields.get("labels"), fields.get("frontend")
        elif tag in (b"TENS", b"ROWS"):
            tensor = Tensor(**_known(Tensor, fields), data=data)
            tensor.held = operator.index(fields["held"]) if tag == b"ROWS" else None
            tensor.shape = tuple(tensor.shape)
            if tensor.scale is not None:
                (tensor.scale,) = struct.unpack("<f", struct.pack("<I", tensor.scale))
            self.tensors.append(tensor)
        elif tag == b"STEP":
            step = Step(**_known(Step, fields), data=data)
            if step.spare is not None:
                step.spare = (step.spare[0], step.spare[1])
            self.steps.append(step)
        elif tag == b"LOOP":
            self.loops.append(Loop(len(self.steps) - operator.index(fields["steps"]), len(self.steps), fields["times"]))
        elif tag == b"BAND":
            calls = [Call(*numbers) for numbers in _CALL.iter_unpack(data)]
            self.chains.append(Chain(len(self.steps) - operator.index(fields["steps"]), len(self.steps), calls))
        elif tag[:1].islower():
            self.extras.append((tag, fields, data))
        else:
            raise validation.Lacking("chunk", tag.decode("latin-1"))

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        _writer.write(file, [(tag, fields, [data]) for tag, fields, data in self._chunks()])
        return file.getvalue()

    def _chunks(self) -> list[Chunk]:
        plan = {name: getattr(self, name) for name in ("arena", "inputs", "outputs", "labels", "frontend")}
        chunks: list[Chunk] = [(b"PLAN", {name: value for name, value in plan.items() if value is not None}, b"")]
        for tensor in self.tensors:
            fields = _stored(tensor, "offset")
            if tensor.scale is not None:
                (fields["scale"],) = struct.unpack("<I", struct.pack("<f", tensor.scale))
                fields["zero_point"] = tensor.zero_point
            chunks.append((b"TENS" if tensor.held is None else b"ROWS", fields, tensor.data))
        loops = {loop.end: loop for loop in self.loops}
        chains = {chain.end: chain for chain in self.chains}
        for end, step in enumerate(self.steps, 1):
            chunks.append((b"STEP", _stored(step, "rows", "cost"), step.data))
            if loop := loops.get(end):
                chunks.append((b"LOOP", {"steps": end - loop.first, "times": loop.times}, b""))
            if chain := chains.get(end):
                calls = b"".join(_CALL.pack(*call) for call in chain.calls)
                chunks.append((b"BAND", {"steps": end - chain.first}, calls))
        return chunks + self.extras

    def order(self) -> list[int]:
        """The index of each step as it runs, with loops written out. A chain's steps come once each."""
        order: list[int] = []
        done = 0
        for loop in self.loops:
            order += [*range(done, loop.first), *list(range(loop.first, loop.end)) * loop.times]
            done = loop.end
        return order + list(range(done, len(self.steps)))

    def stops(self) -> list[Stop]:
        """Each step as it runs, and in a chain each call."""
        chains = {index: chain for chain in self.chains for index in range(chain.first, chain.end)}
        stops = []
        for index in self.order():
            if index not in chains:
                out = self.tensors[self.steps[index].out]
                stops.append(Stop(index, out.offset, out.nbytes))
            elif index == chains[index].first:
                written = [reach.reaches(self, step)["out"] for step in self.steps[index : chains[index].end]]
                for call in chains[index].calls:
                    first, end = written[call.step].span(call.first_row, call.end_row)
                    out, start = self.tensors[self.steps[index + call.step].out], first - written[call.step].low
                    stops.append(Stop(index + call.step, out.offset + call.out_shift + start, end - first, start))
        return stops

    def owner(self, index: int) -> tuple[int, int]:
        """The tensor whose bytes this one names, and the first of them."""
        tensor = self.tensors[index]
        if tensor.view_of is None:
            return index, 0
        return tensor.view_of, tensor.offset - self.tensors[tensor.view_of].offset + tensor.start

    @property
    def streams_input(self) -> bool:
        """Whether invoke() reads the input's rows from a source."""
        return any(self.tensors[index].held is not None for index in self.inputs)

    @property
    def macs(self) -> int:
        """The multiply-accumulates of one run."""
        return sum(self.steps[index].macs for index in self.order())


def _known(kind: type[Tensor | Step], fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name in kind.__dataclass_fields__ and name != "data"}


def _stored(item: Tensor | Step, *always: str) -> dict[str, Any]:
    """The fields that differ from their defaults."""
    fields = item.__dataclass_fields__
    kept = [
        name for name in fields if name != "data" and (name in always or getattr(item, name) != fields[name].default)
    ]
    return {name: getattr(item, name) for name in kept}
