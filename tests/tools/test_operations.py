"""Walks the table of operations: each has a sample, lowers to what it evaluates to, and has its traits in truth."""

from dataclasses import replace

import numpy as np
import pytest
from kernlet_sim.klm import validation
from kernlet_sim.oracle import Oracle
from kernlet_tools.graph import FLOAT, Graph, Type, constant
from kernlet_tools.graph.evaluate import evaluate
from kernlet_tools.importers import klm
from kernlet_tools.lowering import lower
from kernlet_tools.operations import NO_CLAMP, OPERATIONS, Trait, has
from kernlet_tools.quantize import quantize, ranges

from tests.support.operation_samples import SAMPLES, build

IN_FLOATS = [op for op in OPERATIONS if op not in ("convert", "lookup")]
TOLERANCES = {"float32": 1e-4, "int8": 0.04, "int16": 0.01}  # Of the largest result. Weights have 8 bits in both.


def having(trait):
    return [op for op, definition in OPERATIONS.items() if trait in definition.traits]


def assert_runs_as(graph, reference, batches, dtype="float32"):
    program = lower(graph)[0]
    validation.check(program)
    raw = [x.type.elements(batch) for x, batch in zip(graph.inputs, batches, strict=True)]
    got = graph.outputs[0].type.real(Oracle(program).invoke(*raw)[0])
    seen = [x.type.real(batch) for x, batch in zip(graph.inputs, raw, strict=True)]
    expected = np.array([evaluate(reference, *sample)[0] for sample in zip(*seen, strict=True)])
    assert np.ptp(expected) > 0
    np.testing.assert_allclose(got, expected, 0, TOLERANCES[dtype] * np.abs(expected).max())


def sampled(op):
    """The sample's node, and values for its inputs."""
    b = build(op)
    node = next(node for node in b.graph.nodes if node.op == op)
    before = Graph(b.graph.inputs, node.inputs, b.graph.nodes[: b.graph.nodes.index(node)])
    return node, evaluate(before, *(batch[0] for batch in b.batches(1)))


def result(node, *arrays):
    """With no fused clamp."""
    unclamped = {"clamp": NO_CLAMP} if "clamp" in OPERATIONS[node.op].defaults else {}
    return OPERATIONS[node.op].evaluate(*arrays, **node.attributes | unclamped)


def test_every_operation_has_a_sample():
    assert sorted(SAMPLES) == sorted(OPERATIONS)
    assert [op for op in SAMPLES if op not in {node.op for node in build(op).graph.nodes}] == []


@pytest.mark.parametrize("op", OPERATIONS)
def test_lowering_gives_what_evaluation_does(op):
    b = build(op)
    assert_runs_as(b.graph, b.graph, b.batches(4))


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("op", IN_FLOATS)
def test_calibrated_lowering_is_near(op, dtype):
    b = build(op)
    batches = b.batches(8)
    assert_runs_as(quantize(b.graph, batches, None, dtype)[0], b.graph, batches, dtype)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("op", [op for op in IN_FLOATS if op not in having(Trait.WEIGHTED)])
def test_lowering_with_the_types_that_a_quantised_file_gives(op, dtype):
    b = build(op)
    batches = b.batches(8)
    for value, type in ranges.choose_types(b.graph, batches, dtype).items():
        value.type = type
        value.data, value.initial = (x if x is None else type.elements(x) for x in (value.data, value.initial))
    assert_runs_as(b.graph, b.graph, batches, dtype)


@pytest.mark.parametrize("op", IN_FLOATS)
def test_float_steps_lift_back(op, tmp_path):
    b = build(op)
    (tmp_path / "model.klm").write_bytes(lower(b.graph)[0].to_bytes())
    assert_runs_as(klm.load(tmp_path / "model.klm")[0], b.graph, b.batches(2))


@pytest.mark.parametrize("op", having(Trait.FOLDS))
def test_constants_fold(op):
    (node, arrays), graph = sampled(op), Graph()
    folded = graph.redo(node, *(constant(array, x.type) for x, array in zip(node.inputs, arrays, strict=True)))
    assert not graph.nodes
    np.testing.assert_allclose(folded.data, OPERATIONS[op].evaluate(*arrays, **node.attributes), 1e-6)


@pytest.mark.parametrize("op", having(Trait.KEEPS_SCALE))
def test_results_stay_within_the_inputs_range_and_moves_make_no_new_numbers(op):
    node, arrays = sampled(op)
    given = np.concatenate([np.ravel(each) for each in (*arrays, node.attributes.get("value", []))])
    got = result(node, *arrays)
    assert np.isin(got, given).all() if has(node, Trait.MOVES) else given.min() <= got.min() <= got.max() <= given.max()


@pytest.mark.parametrize("op", having(Trait.COMMUTES) + having(Trait.ONE_SCALE))
def test_rounding_may_come_first(op):
    def rounded(real):
        return type.real(type.elements(np.asarray(real)))

    (node, arrays), type = sampled(op), Type("int8", 1 / 64, 3)
    before = OPERATIONS[op].evaluate(*map(rounded, arrays), **node.attributes)
    np.testing.assert_array_equal(before, rounded(OPERATIONS[op].evaluate(*arrays, **node.attributes)))


@pytest.mark.parametrize("op", having(Trait.ELEMENTWISE))
def test_an_elements_place_does_not_matter(op):
    node, arrays = sampled(op)
    shuffle = np.random.default_rng(0).permutation(node.output.size)
    shuffled = [np.broadcast_to(array, node.output.shape).ravel()[shuffle] for array in arrays]
    np.testing.assert_allclose(result(node, *shuffled), result(node, *arrays).ravel()[shuffle], 1e-6)


@pytest.mark.parametrize("op", having(Trait.RISES) + having(Trait.RISES_IN_ROWS))
def test_it_keeps_the_order_of_sizes(op):
    node, (x,) = sampled(op)
    axis = None if has(node, Trait.RISES) else -1
    np.testing.assert_array_equal(result(node, x.astype(float)).argsort(axis, "stable"), x.argsort(axis, "stable"))


@pytest.mark.parametrize("op", having(Trait.KEEPS_CHANNELS))
def test_channels_stay_apart(op):
    node, (x, *others) = sampled(op)
    if op == "reshape":
        node = replace(node, attributes={"shape": (1, *x.shape)})
    np.testing.assert_allclose(result(node, x[..., ::-1], *others), result(node, x, *others)[..., ::-1], 0, 1e-6)


@pytest.mark.parametrize("op", having(Trait.ONE_IMAGE))
def test_the_images_of_a_batch_stay_apart(op):
    node, (x, *others) = sampled(op)
    np.testing.assert_allclose(result(node, x[1:], *others), result(node, x, *others)[1:], 0, 1e-6)


@pytest.mark.parametrize("op", having(Trait.WEIGHTED))
def test_a_channels_weights_and_bias_scale_that_channel(op):
    node, (x, weights, bias) = sampled(op)
    factors = np.arange(len(bias))
    scaled = result(node, x, (weights.T * factors).T, bias * factors)
    np.testing.assert_allclose(scaled, result(node, x, weights, bias) * factors, 0, 1e-4)


@pytest.mark.parametrize("op", OPERATIONS)
def test_shapes_and_views_are_as_the_traits_say(op):
    b = build(op)
    node = next(node for node in b.graph.nodes if node.op == op)
    assert has(node, Trait.WRITES) == (node.output in node.inputs)
    if has(node, Trait.REDUCES):
        assert node.output.shape == tuple(np.delete(node.inputs[0].shape, node["axes"]))
    program, tensors = lower(b.graph)
    if node.output in tensors and node.output.type == FLOAT and op != "read":  # A pass may turn a read into a reshape.
        assert has(node, Trait.MAY_VIEW) or program.tensors[tensors[node.output]].view_of is None
