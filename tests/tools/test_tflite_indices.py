"""Indices, comparisons and powers of the model's data, against numpy."""

import numpy as np
import pytest

from tests.support.graphs import converted, run_converted
from tests.support.tflite_writer import Model
from tests.tools.test_tflite_operators import assert_same

RANDOM = np.random.default_rng(0)
TYPES = {"float32": (), "int8": (0.1, 3), "uint8": (0.1, 100), "int16": (0.01,), "int32": ()}
each_dtype = pytest.mark.parametrize("dtype", TYPES)


def run(model, folder, outputs, *inputs):
    return [batch[0] for batch in run_converted(model.to_bytes(*outputs), folder, [x[None] for x in inputs])]


def tied(dtype, *shape):
    return (RANDOM.integers(0, 6, shape) * 40 - (0 if dtype == "uint8" else 128)).astype(dtype)


@each_dtype
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_arg_max_and_min_take_the_first_of_equals(tmp_path, dtype, axis):
    model, values = Model(), tied(dtype, 5, 7, 9)
    x = model.input(values.shape, dtype, *TYPES[dtype])
    outputs = (
        model.op("ARG_MAX", [x, axis], dtype="int64", output_type=4),
        model.op("ARG_MIN", [x, [axis]], dtype="int32"),
    )
    assert_same(run(model, tmp_path, outputs, values), [np.int32(values.argmax(axis)), np.int32(values.argmin(axis))])


@each_dtype
def test_top_k(tmp_path, dtype):
    model, values = Model(), tied(dtype, 2, 3, 9)
    outputs = [model.tensor((2, 3, 4), dtype, *TYPES[dtype]), model.tensor((2, 3, 4), "int32")]
    model.add("TOPK_V2", [model.input(values.shape, dtype, *TYPES[dtype]), 4], outputs)
    indices = np.argsort(-values.astype(float), kind="stable")[..., :4].astype(np.int32)
    assert_same(run(model, tmp_path, outputs, values), [np.take_along_axis(values, indices, -1), indices])


@each_dtype
@pytest.mark.parametrize("computed", [False, True])
@pytest.mark.parametrize(("axis", "batch_dims"), [(0, 0), (1, 0), (2, 0), (1, 1), (2, 1), (-1, -1)])
def test_gathering_at_computed_indices(tmp_path, dtype, computed, axis, batch_dims):
    model, values, indices = Model(), tied(dtype, 3, 4, 5), RANDOM.integers(-3, 3, (3, 2), np.int32)
    table = model.input(values.shape, dtype, *TYPES[dtype]) if computed else model.constant(values, *TYPES[dtype])
    y = model.op("GATHER", [table, model.input(indices.shape, "int64")], axis=axis, batch_dims=batch_dims)
    rows = [part.take(own, axis % 3 - 1) for part, own in zip(values, indices, strict=True)] if batch_dims else None
    assert_same(
        run(model, tmp_path, [y], *[values] * computed, indices), [np.array(rows or values.take(indices, axis))]
    )


def test_ids_never_read_outside_their_table(tmp_path):
    model, ids = Model(), np.int32([4, 5, 2**31 - 1, -1, -5, -6, -(2**31)])
    y = model.op("GATHER", [np.arange(5, dtype="f"), model.input(ids.shape, "int32")])
    assert run(model, tmp_path, [y], ids)[0].tolist() == [4, 4, 4, 4, 0, 0, 0]


@pytest.mark.parametrize("dtype", ["int32", "float32"])
@pytest.mark.parametrize("form", ["float32", "one scale", "by row", "lookup"])
def test_a_large_embedding_stays_out_of_the_arena(tmp_path, dtype, form):
    model, steps = Model(), RANDOM.integers(-127, 128, (3000, 8), np.int8)
    scales = RANDOM.uniform(0.01, 0.1, 3000 if form in ("by row", "lookup") else 1).astype("f")
    real, ids = steps * scales[:, None], np.array([[0, 2999, -1, 17.9, -2.9]]).astype(dtype)
    x = model.op("CAST", [model.input(ids.shape, dtype)], dtype="int32")
    x = model.op("SELECT_V2", [model.op("LESS", [x, 0], dtype="bool"), model.op("ADD", [x, 3000]), x], dtype="int32")
    table = model.constant(real) if form == "float32" else model.constant(steps, scales)
    if form == "lookup":
        y = model.op("EMBEDDING_LOOKUP", [x, table], dtype="float32")
    else:
        y = model.op("GATHER", [table if form == "float32" else model.op("DEQUANTIZE", [table], dtype="float32"), x])
    np.testing.assert_array_equal(run(model, tmp_path, [y], ids)[0], real[ids.astype(int)])
    program = converted(model.to_bytes(), tmp_path)
    assert program.arena < 500 and (form == "float32" or len(program.to_bytes()) < 45_000)
    assert form == "lookup" or "binary_i32" not in {step.op for step in program.steps}


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_gather_nd(tmp_path, depth):
    model, values, places = Model(), tied("float32", 3, 4, 5), RANDOM.integers(-3, 3, (2, 6, depth), np.int32)
    y = model.op("GATHER_ND", [model.input(values.shape), model.input(places.shape, "int32")])
    assert_same(run(model, tmp_path, [y], values, places), [values[tuple(np.moveaxis(places, -1, 0))]])


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_arithmetic_is_exact(tmp_path, dtype):
    model, values, others = Model(), RANDOM.integers(-(2**28), 2**28, (4, 3), np.int32), np.int32([7, -3, 1])
    x, y = model.input(values.shape, dtype), model.constant(others.astype(dtype))
    functions = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply, "MINIMUM": np.minimum, "MAXIMUM": np.maximum}
    functions |= {"FLOOR_DIV": np.floor_divide, "FLOOR_MOD": np.mod}
    outputs = [model.op(kind, [x, y]) for kind in functions]
    outputs.append(model.op("SELECT_V2", [model.op("GREATER", [x, y], dtype="bool"), x, y], dtype=dtype))
    outputs.append(model.op("CONCATENATION", [x, others[None].astype(dtype) << 27 | 1]))
    expected = [function(values, others) for function in (*functions.values(), np.maximum)]
    assert_same(run(model, tmp_path, outputs, values), [*expected, np.vstack([values, others << 27 | 1])])


def test_a_cast_cuts_off_the_fraction(tmp_path):
    whole = np.float32([0, 0.5, 1, 2, 3, 100, 2**22 + 0.5, 2**23 + 1, 2**24 + 2, 2**30])
    values = np.concatenate([whole, np.nextafter(whole, -1), np.nextafter(whole, np.inf)]) * np.float32([[1], [-1]])
    model = Model()
    y = model.op("CAST", [model.input(values.shape)], dtype="int32")
    assert_same(run(model, tmp_path, [y], values), [values.astype(np.int32)])


@each_dtype
@pytest.mark.parametrize("kind", ["GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "EQUAL", "NOT_EQUAL"])
def test_comparisons_as_outputs_and_as_numbers(tmp_path, dtype, kind):
    model, a, b = Model(), tied(dtype, 5, 8), tied(dtype, 8)
    test = model.op(kind, [model.input(x.shape, dtype, *TYPES[dtype]) for x in (a, b)], dtype="bool")
    casts = [model.op("CAST", [model.op("TRANSPOSE", [test, [1, 0]])], dtype=each) for each in ("float32", "int32")]
    expected = getattr(np, kind.lower())(a, b)
    assert_same(
        run(model, tmp_path, [test, *casts], a, b), [np.uint8(expected), np.float32(expected.T), np.int32(expected.T)]
    )


def test_logic_masks_and_one_hot(tmp_path):
    model, values, flags = Model(), np.float32([[1, -np.inf, 3], [-4, 5, 6]]), np.uint8([1, 0, 1])
    x, given, causal = model.input((2, 3)), model.input((3,), "bool"), np.tri(2, 3, dtype=bool)
    finite = model.op("NOT_EQUAL", [x, -np.inf], dtype="bool")
    mask = model.op("LOGICAL_OR", [model.op("LOGICAL_AND", [model.op("LOGICAL_NOT", [given]), finite]), causal])
    outputs = [model.op("SELECT_V2", [test, x, -1e9], dtype="float32") for test in (mask, causal, causal | True)]
    outputs += [model.op(kind, [mask, [0]]) for kind in ("REDUCE_ANY", "REDUCE_ALL")]
    outputs.append(
        model.op("ONE_HOT", [model.op("ARG_MAX", [x, 0], dtype="int32"), 2, 5.0, -1.0], dtype="float32", axis=-1)
    )
    held = (flags == 0) & np.isfinite(values) | causal
    expected = [np.where(test, values, -1e9) for test in (held, causal, True)] + [held.any(0), held.all(0)]
    for got, wanted in zip(
        run(model, tmp_path, outputs, values, flags), [*expected, [[5, -1], [-1, 5], [-1, 5]]], strict=True
    ):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 6, -2, 0.5, 0.3, -1.5, [0, 2.5, 1, 3]])
def test_powers(tmp_path, exponent):
    model, y = Model(), np.float32(exponent)
    values = np.float32([-2 if np.all(y % 1 == 0) else 2, 0 if y.min() >= 0 else 1, 0.01, 30])
    assert_same(run(model, tmp_path, [model.op("POW", [model.input((4,)), y])], values), [values**y])


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("swapped", [False, True])
def test_a_constant_mask_on_quantised_scores_takes_no_floats(tmp_path, dtype, swapped):
    model, scores, mask = Model(), tied(dtype, 3, 6, 6), np.tile(np.tri(6, dtype=bool), (3, 1, 1))
    pair = model.input(scores.shape, dtype, *TYPES[dtype]), model.constant(np.array(-100, dtype), *TYPES[dtype])
    y = model.op("SELECT_V2", [mask, *pair[:: -1 if swapped else 1]])
    assert_same(run(model, tmp_path, [y], scores), [np.where(mask != swapped, scores, -100)])
    assert converted(model.to_bytes(), tmp_path).arena < 3 * scores.nbytes
