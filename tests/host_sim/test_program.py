"""Reading a .klm on the host: it comes back as it was written, or is refused before a kernel could misuse it."""

import io
from array import array
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from kernlet import _format, _kernels, _writer
from kernlet_sim import oracles
from kernlet_sim.klm import bounds
from kernlet_sim.klm.program import Program, operator_fields
from kernlet_sim.oracle import Oracle

from tests.support.graphs import RandomGraph, converted
from tests.support.recurrent_graphs import add_rnn
from tests.support.tflite_writer import Model


@pytest.fixture(scope="module")
def looping(tmp_path_factory):
    model = Model()
    content = model.to_bytes(*add_rnn(model, model.input((4, 1, 3)), [0, 1, 2, 3]))
    return converted(content, tmp_path_factory.mktemp("looping"), labels=["a", "b", "ç"])


def every_layer(dtype):
    """A tiny model with a step of each kind."""
    graph = RandomGraph(0, dtype)
    model, sliding = graph.model, {"padding": "SAME", "stride_h": 1, "stride_w": 2}
    x = model.input((1, 3, 5, 2), dtype, *graph.quantisation(4))
    x = graph.weighted("CONV_2D", x, (2, 2, 3, 2), 0, (1, 3, 3, 2), **sliding)
    x = graph.weighted("DEPTHWISE_CONV_2D", x, (1, 3, 2, 4), 3, (1, 3, 2, 4), **sliding)
    pools = [
        model.op(f"{kind}_POOL_2D", [x], filter_height=2, filter_width=2, **sliding) for kind in ("MAX", "AVERAGE")
    ]
    x = model.op("MAXIMUM", [model.op("MUL", [model.op("ADD", pools), pools[0]]), graph.values((4,), x)])
    x = model.op("LEAKY_RELU", [model.op("TANH", [model.op("MEAN", [x, [1, 2]])])], alpha=0.1)
    x = graph.weighted("FULLY_CONNECTED", x, (3, 4), 0, (1, 3))
    y = model.op(
        "SOFTMAX", [model.op("PAD", [x, [[0, 1], [1, 0]]])], None, *((1 / 256, -128) if x.scale else ()), beta=1
    )
    if graph.quantised:
        y = model.op(
            "QUANTIZE",
            [model.op("TRANSPOSE", [model.op("DEQUANTIZE", [y], dtype="float32"), [1, 0]])],
            None,
            1,
            0,
            "int8",
        )
    return model.to_bytes(y)


@pytest.fixture(scope="module")
def one_step_of_each(tmp_path_factory):
    """{operator: (a program, the index of such a step in it)}"""
    folder, batch = tmp_path_factory.mktemp("steps"), np.random.default_rng(0).normal(size=(4, 3, 5, 2))
    programs = [converted(every_layer(dtype), folder) for dtype in ("int8", "float32")]
    programs.append(converted(every_layer("float32"), folder, calibrate=batch, activations="int16"))
    stored = Path(__file__).parents[1] / "compatibility/models"
    programs[:0] = map(Program.read, [*sorted(stored.parent.glob("*/chains_*.klm")), stored / "selection.klm"])
    return {step.op: (program, index) for program in programs for index, step in enumerate(program.steps)}


def simulate(program, step):
    """Runs one step on buffers of exactly its tensors' sizes. The simulator raises an error on any access beyond."""
    random, kernel, params = np.random.default_rng(0), _kernels.load(step.op), array("i", step.params)
    tensors = [program.tensors[step.out if index is None else index] for index in (step.out, step.a, step.b)]
    out, a, b = (bytearray(t.data * (t.nbytes // len(t.data)) if t.data else random.bytes(t.nbytes)) for t in tensors)
    work = bytearray(_kernels.work_size(kernel, params))
    kernel.run(params, out, a, bytearray(step.data) or b, work, len(work), 0, step.rows, 0, step.channels)


def rewritten(program, change):
    """The file with a valid checksum, after change(list of [tag, fields, data])."""
    file, result = io.BytesIO(program.to_bytes()), io.BytesIO()
    chunks = [[tag, fields, file.read(size)] for tag, fields, _, size in _format.chunks(file)]
    change(chunks)
    _writer.write(result, [(tag, fields, [data]) for tag, fields, data in chunks])
    return result.getvalue()


def test_every_operator_has_an_oracle_and_a_geometry():
    assert set(operator_fields()) == set(oracles.table()) == set(bounds.RULES)


def test_a_program_reads_back_with_unknown_small_chunks_and_without_unknown_fields(looping):
    def extend(chunks):
        chunks.append([b"note", {"by": "me"}, b"abc"])
        chunks[1][1]["colour"] = "red"

    program = Program.from_bytes(rewritten(looping, extend))
    assert Program.from_bytes(program.to_bytes()) == program
    assert program.extras.pop() == (b"note", {"by": "me"}, b"abc") and program == looping


def test_truncated_flipped_and_foreign_files(looping):
    content = looping.to_bytes()
    flipped = content[:100] + bytes([content[100] ^ 1]) + content[101:]
    newer = content[:4] + b"\2" + content[5:]
    causes = {
        b"": "empty",
        content[:-4]: "truncated",
        flipped: "checksum",
        b"TFL3" * 9: "not a kernlet",
        newer: "update",
    }
    for damaged, cause in causes.items():
        with pytest.raises(ValueError, match=cause):
            Program.from_bytes(damaged)


def first(chunks, tag, **having):
    return next(fields for kind, fields, _ in chunks if kind == tag and having.items() <= fields.items())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda chunks: chunks.append([b"NEWS", {}, b""]), "lacks the chunk 'NEWS': update kernlet"),
        (lambda chunks: first(chunks, b"STEP").update(op="teleport"), "lacks the operator 'teleport': update"),
        (lambda chunks: first(chunks, b"STEP").update(packing="int2"), "lacks the packing 'int2': update"),
        (lambda chunks: first(chunks, b"TENS").update(dtype="float8"), "lacks the dtype 'float8': update"),
        (lambda chunks: chunks.pop(0), "holds no model"),
        (lambda chunks: first(chunks, b"PLAN").update(arena=8), "its memory"),
        (lambda chunks: first(chunks, b"TENS").update(offset=2), "unaligned"),
        (lambda chunks: first(chunks, b"STEP").update(out=0), "an input or a constant is overwritten"),
        (lambda chunks: first(chunks, b"STEP").update(spare=[0, 4]), "an input or a constant is overwritten"),
        (lambda chunks: first(chunks, b"STEP", op="dense_f32").update(rows=2), r"\(dense_f32\), `a` has 3 float32"),
        (lambda chunks: first(chunks, b"LOOP").update(times=5), "it copies from elements 0 to 14 of 12"),
        (lambda chunks: first(chunks, b"LOOP").update(steps=99), "its steps are missing"),
        (lambda chunks: first(chunks, b"STEP", op="count").update(params=[2]), "a turn that no loop counts"),
    ],
)
def test_a_valid_checksum_is_not_enough(looping, change, cause):
    with pytest.raises(ValueError, match=cause):
        Program.from_bytes(rewritten(looping, change))


def test_any_field_of_any_kind_gives_value_error_or_a_program_that_runs(looping):
    random, refused = np.random.default_rng(0), 0
    strange = [None, -1, 0, 1, 5, 1 << 40, 0.5, True, "x", [], [-1], [[1]], [1, "x"], {}, {"a": 1}]

    def change(chunks):
        chunk = chunks[random.integers(len(chunks))]
        key = random.choice([*chunk[1], "spare", "state", "scale", "packing", "channels", "b"])
        chunk[1][key] = strange[random.integers(len(strange))]
        if random.random() < 0.1:
            del chunk[1][key]
        if random.random() < 0.03:
            chunk[1] = strange[random.integers(len(strange))]

    for _ in range(400):
        try:
            program = Program.from_bytes(rewritten(looping, change))
        except ValueError:
            refused += 1
        else:
            inputs = [program.tensors[index] for index in program.inputs]
            Oracle(program).invoke(*(np.zeros((1, *tensor.shape), tensor.dtype) for tensor in inputs))
    assert 200 < refused < 400


@pytest.mark.parametrize("op", sorted(set(bounds.RULES) - {"count"}))
def test_no_parameter_that_passes_takes_a_kernel_outside_its_buffers(one_step_of_each, op):
    program, index = one_step_of_each[op]
    original, refused = program.steps[index], 0
    for position, value in enumerate(original.params):
        for wrong in {min(value + 1, 1 << 30), 0, -1, 1 << 30} - {value}:
            step = replace(original, params=[*original.params[:position], wrong, *original.params[position + 1 :]])
            try:
                bounds.check_step(program, step, turns=0)
            except ValueError:
                refused += 1
            else:
                simulate(program, step)
    assert refused >= 4
