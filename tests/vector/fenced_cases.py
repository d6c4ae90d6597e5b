"""Lays kernel cases out for fenced_runner, at every alignment, and says which bytes each call may touch."""

import json
import random
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from kernlet_native import esp32s3, target_of, variants
from kernlet_native.compiler.backend import machine_code
from kernlet_native.micropython_abi import mpy_file, viper_function
from kernlet_sim.klm.program import operator_fields

from tests.support.kernel_cases import encoded_case

READ_AND_WRITE, READ = 110, 111
_TARGET = target_of(esp32s3.ISA)
_WRITE, _SYSCALL = 13, bytes.fromhex("005000")


def plugin(folder):
    path = folder / "fence.so"
    subprocess.run(["gcc", "-O2", "-shared", "-fPIC", "-o", path, Path(__file__).with_name("fence.c")], check=True)
    return path


def board_files():
    def fence(f, access, pool, at, *runs):
        values = _WRITE, access, pool + at, *runs
        pinned = [f.variable(value, pin=pin) for value, pin in zip(values, (2, 6, 3, 4, 5, 8), strict=True)]
        f.machine(lambda a, *_: a._items.append(_SYSCALL), pinned[:1], pinned)

    code = machine_code(viper_function(_TARGET, 6, None, fence))
    runner = Path(__file__).with_name("fenced_runner.py")
    return {"fence.mpy": mpy_file(_TARGET, "fence", {"fence": code}), runner.name: runner}


def module_name(variant):
    return variant.op + "_prepared" * bool(variant.method)


class FencedCase:
    """`content` is what the runner reads. `band` asks for the code that a step of a chain gets."""

    def __init__(self, op, seed, number, maker=None, band=0, short_by=0):
        encoded, self.description = encoded_case(op, seed, number, maker)
        line, _, rest = encoded.partition(b"\n")
        case, self._random, self._used = json.loads(line), random.Random(f"{op} {seed} {number}"), 64
        params, start, a, b, expected = (
            part.tobytes() for part in np.split(np.frombuffer(rest, "u1"), np.cumsum(case["sizes"][:-1]))
        )
        values = dict(zip(operator_fields()[op], np.frombuffer(params, "<i4").tolist(), strict=True))
        self._op, self._p, record = op, SimpleNamespace(**values), case["record"]
        channels = len(b) // record if record else 0
        rows = max(call[1] for call in case["calls"])
        layer = variants.Layer(op, values, rows, 0, b if record else b"", channels, band)
        general = variants.general_work(op, values, esp32s3.ISA)
        choice = esp32s3.choose(layer, variants.Choice(variants.Variant(op, esp32s3.ISA), general, general))
        self.variant = choice.variant
        work_bytes = self._random.choice([choice.least_work, choice.ample_work, general + case["spare_work"]]) + 3 & ~3
        self._aligned = self._random.random() < 0.5
        at_params, at_out = self._place(len(params)), self._place(len(start))
        at_a, at_b = (at_out if case["in_place"] == name else self._place(len(x)) for name, x in (("a", a), ("b", b)))
        self._aligned = False
        works = [self._place(work_bytes) for _ in range(2)]
        prepared = self._place(-(-channels // choice.group) * choice.prepared)
        calls = []
        for first_row, end_row, first, end, buffer, reuse in case["calls"]:
            numbers = [work_bytes | reuse, first_row, end_row, first, end]
            always = [(READ, at_params, len(params), 0, 1), (READ_AND_WRITE, works[buffer], work_bytes, 0, 1)]
            second, size = (at_b + first * record, (end - first) * record) if record else (at_b, len(b))
            if choice.prepared:
                packed = -(-(end - first) // choice.group) * choice.prepared
                allowed = [always[0], (READ, second, size, 0, 1), (READ_AND_WRITE, prepared, packed, 0, 1)]  # no work
                calls.append(("prepare", [at_params, prepared, second, second, works[buffer]], numbers, allowed))
                second, size = prepared, packed
            allowed = [*always, (READ, second, size - short_by, 0, 1)]
            allowed += [(READ, at_a + at, size, 0, 1) for at, size in self._reads(first_row, end_row, len(a))]
            at, *runs = self._writes(first_row, end_row, first, end)
            allowed.append((READ_AND_WRITE, at_out + at, *runs))
            calls.append(("run", [at_params, at_out, at_a, second, works[buffer]], numbers, allowed))
        header = {"module": module_name(self.variant), "used": self._used, "calls": len(calls)}
        parts = (at_params, params), (at_a, a), (at_b, b), (at_out, start)
        header |= {"contents": [(at, len(part)) for at, part in parts], "out": (at_out, len(start))}
        lines = "".join(json.dumps(call) + "\n" for call in calls).encode()
        self.content = json.dumps(header).encode() + b"\n" + b"".join(part for _, part in parts) + lines + expected

    def _place(self, size):
        at = (self._used + 15 & ~15) + (0 if self._aligned else self._random.choice([0, 4, 8, 12]))
        self._used = at + size + 64
        return at

    def _reads(self, first_row, end_row, size):
        """Only the rows of `a` that the call's rows need."""
        p = self._p
        if self._op == "add_i8":
            length = (p.middle - 1) * p.a_middle + (p.inner - 1) * p.a_inner + 1
            return [(row * p.a_row, length) for row in range(first_row, end_row)]
        if self._op == "dense_i8":
            return [(first_row * p.inputs, (end_row - first_row) * p.inputs)]
        tops = range(first_row * p.stride_y - p.pad_top, end_row * p.stride_y - p.pad_top, p.stride_y)
        rows = {top + tap * p.dilation_y for top in tops for tap in range(p.kernel_height)}
        return [(row * size // p.height, size // p.height) for row in rows if 0 <= row < p.height]

    def _writes(self, first_row, end_row, first, end):
        """The start, size, step and count of the runs of `out` that are the call's own."""
        p = self._p
        if self._op == "add_i8":
            pixels, channels = p.middle, p.inner
        else:
            pixels, channels = (1, p.outputs) if self._op == "dense_i8" else (p.out_width, p.out_channels)
        return first_row * pixels * channels + first, end - first or channels, channels, (end_row - first_row) * pixels
