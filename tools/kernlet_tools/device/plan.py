"""Settles on the host what `load` would work out: a model's calls, its buffers' sizes, and the kernels for its layers.

A plan is a cache. It starts with four words: a tag, the build's number, the position of its JSON, and the CRC-32 of the
rest. The kernels and the two tables follow, and then the JSON, which is the list that `kernlet._loader` unpacks.
"""

import io
import json
import struct
import zlib
from collections import Counter
from typing import Any

from kernlet._loader import fresh, table
from kernlet._loader.contents import Contents
from kernlet_native import variants
from kernlet_sim.klm.program import Program

from kernlet_tools.device.compiling import Compiler, variant_number

SUFFIX = ".plan"


class Plan:
    """Made by the board's own loader, which is told what the kernels on that chip need."""

    def __init__(self, content: bytes, compiler: Compiler, program: Program | None = None) -> None:
        self._compiler, self._header = compiler, struct.unpack_from("<4I", content)
        if compiler.isa:
            self._choices = _choose(program or Program.from_bytes(content), compiler.isa)
        self.contents = Contents(io.BytesIO(content), self._describe if compiler.isa else fresh.choose)

    def layout(self, lean: bool) -> list[Any]:
        """The sizes of its blocks, its tiles and its views, as `load` will see them."""
        return (
            table.write(self.contents, lean, io.BytesIO()) if self._compiler.isa else fresh.walked(self.contents, lean)
        )

    def code(self) -> dict[int, bytes]:
        """Each kernel that the plan carries, by its number."""
        used = dict.fromkeys(choice.variant for choice in self._choices.values())
        return {variant_number(variant): self._compiler.variant(variant) for variant in used}

    def to_bytes(self) -> bytes:
        """Only a build with machine code takes a plan."""
        *facts, kernels = self.contents.facts()
        rest, places = io.BytesIO(), {}
        rest.write(bytes(16))
        for key, code in self.code().items():
            places[key] = [rest.tell(), rest.write(code)]
        layouts = [table.write(self.contents, lean, rest) for lean in (False, True)]
        placed = [[name, key, *places.get(key, [])] for name, key in kernels]
        text = json.dumps([self._header, *facts, placed, layouts], separators=(",", ":"), ensure_ascii=False).encode()
        body = rest.getvalue()[16:] + text
        return struct.pack("<4s3I", b"KPLN", self._compiler.number, rest.tell(), zlib.crc32(body)) + body

    def _describe(self, index: int, _: object) -> tuple[int, int, int, int, int, bool]:
        choice = self._choices[index]
        work = choice.least_work, choice.ample_work
        return variant_number(choice.variant), *work, choice.group, choice.prepared, getattr(choice, "halves", False)


def _choose(program: Program, isa: str) -> dict[int, variants.Choice]:
    runs, bands = Counter(program.order()), Counter[int]()
    for chain in program.chains:
        for call in chain.calls:
            bands[chain.first + call.step] = max(bands[chain.first + call.step], call.end_row - call.first_row)
    layers = {
        index: variants.Layer(
            step.op,
            step.named,
            step.rows,
            step.cost * runs[index],
            step.records().tobytes() if step.channels else b"",
            step.channels,
            bands[index],
        )
        for index, step in enumerate(program.steps)
        if step.op != "read_rows"
    }
    return dict(zip(layers, variants.choose(list(layers.values()), isa), strict=True))
