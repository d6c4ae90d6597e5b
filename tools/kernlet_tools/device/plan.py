"""Settles on the host what `load` would work out: a model's calls, its buffers' sizes, and the kernels for its layers.

A plan is a cache. It starts with four words: the position of its JSON, the build's number, that position again, and
the CRC-32 of the rest. The kernels and the two tables follow. The JSON is the list that `kernlet._loader` unpacks.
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

from kernlet_tools.device import parts
from kernlet_tools.device.compiling import Compiler, variant_number

SUFFIX = ".plan"
_VECTOR_GAIN = 8
_LARGE_TILE = 18_000  # holds a 1 x 1 convolution of 128 channels to 128


class Plan:
    """Made by the board's own loader, which is told what the kernels on that chip need."""

    def __init__(self, content: bytes, compiler: Compiler, program: Program | None = None) -> None:
        self._compiler, self._header = compiler, struct.unpack_from("<4I", content)
        self._variants: dict[int | str, variants.Variant] = {}
        self.choices = _choose(program or Program.from_bytes(content), compiler.isa) if compiler.isa else {}
        self.contents = Contents(io.BytesIO(content), self._describe if compiler.isa else fresh.choose)
        if compiler.isa and compiler.board.chip.startswith("RP"):  # an ESP32 has better uses for the scratch memory
            self.contents.tile = _LARGE_TILE

    def layout(self, lean: bool) -> list[Any]:
        """The sizes of its blocks, its tiles and its views, leaving out code. Nothing is compiled for it."""
        if not self._compiler.isa:
            return fresh.walked(self.contents, lean)
        return table.write(self.contents, lean, io.BytesIO())

    def compiled(self) -> tuple[io.BytesIO, list[list[Any]], list[list[Any]]]:
        """The file up to its JSON, the kernels that a board must import, and the layouts as `load` will see them."""
        file = io.BytesIO()
        file.write(bytes(16))
        if self._compiler.runs_from_the_heap:
            code = dict(enumerate(self._function(*kernel) for kernel in self.contents.kernels))
            offsets = parts.write_code(code, file)
            roomy, lean = (table.write(self.contents, lean, file, offsets) for lean in (False, True))
            return file, [], [roomy, parts.better(self.contents, code, lean, file)]
        places = {key: [file.tell(), file.write(self._compiler.variant(each))] for key, each in self._variants.items()}
        kernels = [[name, key, *places.get(key, [])] for name, key in self.contents.kernels]
        return file, kernels, [table.write(self.contents, lean, file) for lean in (False, True)]

    def to_bytes(self) -> bytes:
        """Only a build with machine code takes a plan."""
        file, kernels, layouts = self.compiled()
        plan = [self._header, *self.contents.facts()[:-1], kernels, layouts]
        body = file.getvalue()[16:] + json.dumps(plan, separators=(",", ":"), ensure_ascii=False).encode()
        return struct.pack("<4I", file.tell(), self._compiler.number, file.tell(), zlib.crc32(body)) + body

    def _function(self, name: str, key: int | str) -> bytes:
        variant = self._variants.get(key) or variants.Variant(str(key), str(self._compiler.isa))  # or an expander
        return self._compiler.functions(variant)[name]

    def _describe(self, index: int, step: dict[str, Any]) -> tuple[int, int, int, int, int, int, bool]:
        choice = self.choices[index]
        if choice.variant.isa == "esp32s3":  # so that calls are not cut shorter than they need be
            step["cost"] = step.get("cost", 0) // _VECTOR_GAIN
        key = variant_number(choice.variant)
        self._variants[key] = choice.variant
        preparing = choice.prepared, choice.prepare_work, choice.halves
        return key, choice.least_work, choice.ample_work, choice.group, *preparing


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
