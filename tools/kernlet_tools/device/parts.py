"""Cuts a lean plan into parts, so that only the code and the table of the running part are in RAM.

A model with chains needs the most scratch memory in its first layers, and most of its code only later. Each part lies
just above its own scratch memory, so the RAM is that of the largest sum and not of all together. This takes a heap that
can be executed. `kernlet/_model/parts.py` runs the parts.
"""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO

from kernlet._loader import table
from kernlet._loader.contents import Contents
from kernlet._loader.layout import SECOND_WORK, TABLE, Layout
from kernlet._loader.schedule import Schedule

OBJECTS = 2200  # bytes that reading in parts costs: the plan's open file, and the code that reads it
_LEAST_GAIN = 1024
_SLACK = 128


@dataclass(frozen=True)
class _Part:
    first: int
    end: int
    scratch: int  # beyond the arena
    table: int
    code: dict[int, bytes]

    @property
    def size(self) -> int:
        return self.scratch + self.table + sum(len(code) + 3 & ~3 for code in self.code.values())

    def __add__(self, later: "_Part") -> "_Part":
        scratch = max(self.scratch, later.scratch)
        return _Part(self.first, later.end, scratch, self.table + later.table, self.code | later.code)


def write_code(code: Mapping[int, bytes], file: BinaryIO) -> dict[int | None, int]:
    """Returns each kernel's offset, and under None their size."""
    start, offsets = file.tell(), dict[int | None, int]()
    for kernel, content in code.items():
        offsets[kernel] = file.tell() - start
        file.write(content + bytes(-len(content) & 3))
    return offsets | {None: file.tell() - start}


def better(contents: Contents, code: Mapping[int, bytes], whole: list[Any], file: BinaryIO) -> list[Any]:
    """The lean layout in parts, which are added to the file, if that takes less RAM than the `whole` one."""
    if not contents.chains:
        return whole
    parts = _cut(contents, code)
    arena = Layout(contents)
    most = max(part.size for part in parts)
    if most + OBJECTS + _LEAST_GAIN > _size(whole[0]) - sum(arena.blocks):
        return whole
    blocks, views, tables = arena.blocks, list[tuple[int, ...]](), []
    for part in parts:
        position = file.tell()
        offsets = write_code(part.code, file)
        # The room that the largest part needs is free to the others, unless what they make of it spills over.
        free = most - part.size + part.scratch
        trial = table.write(contents, True, io.BytesIO(), offsets, part.first, part.end, [], free)[0]
        span = part.first, part.end, views, free * (_size(trial) <= most + sum(Layout(contents).blocks) + _SLACK)
        own, _, _, ((_, _, frames, entries, size),) = table.write(contents, True, file, offsets, *span)
        views.append((arena.growing, own[arena.growing], size))
        own[arena.growing], own[TABLE] = own[arena.growing] + size, 0
        blocks = list(map(max, blocks, own))
        tables.append([position, len(views) - 1, frames, entries])
    return [blocks, [], views, tables]


def _cut(contents: Contents, code: Mapping[int, bytes]) -> list[_Part]:
    """As few as are no larger than the largest step, loop or chain is alone."""
    groups, first, arena = [], 0, sum(Layout(contents).blocks)
    while first < len(contents.steps):
        end = contents.groups[first][1] if first in contents.groups else first + 1
        blocks = table.write(contents, True, io.BytesIO(), None, first, end, [], 0)[0]
        called: list[int] = []
        Schedule(
            contents, 1, lambda head, kernel, *_, to=called: head & 7 or to.append(kernel), True, first, end, [], 0
        )
        used = {kernel: code[kernel] for kernel in called}
        groups.append(_Part(first, end, _size(blocks) - blocks[TABLE] - arena, blocks[TABLE], used))
        first = end
    most, parts = max(group.size for group in groups), groups[:1]
    for group in groups[1:]:
        parts[-1:] = [parts[-1] + group] if (parts[-1] + group).size <= most else [parts[-1], group]
    return parts


def _size(blocks: list[int]) -> int:
    return sum(blocks) - blocks[SECOND_WORK]
