"""What the importer cannot convert, it refuses by name, and no file makes it crash."""

import numpy as np
import pytest
from kernlet_sim.klm.program import Program
from kernlet_sim.oracle import Oracle
from kernlet_tools import limits
from kernlet_tools.convert import convert
from kernlet_tools.errors import KernletError

from tests.support.graphs import KINDS, RandomGraph, converted
from tests.support.recurrent_graphs import add_rnn, delay_line, fused_lstm
from tests.support.tflite_writer import Model

WEIGHTS = np.ones((2, 4), np.int8)


def refusal(content, folder, **options):
    with pytest.raises(KernletError) as caught:
        converted(content, folder, **options)
    return str(caught.value)


def test_one_message_lists_everything_unsupported(tmp_path):
    model = Model()
    x = model.op("SIN", [model.op("COS", [model.op("SIN", [model.input((1, 4))])])])
    x = model.op("FlexErf", [model.op("FLOOR_MOD", [x, 2.0])])
    x = model.op("ADD", [x, x], fused_activation_function="SIGN_BIT")
    shaped = model.op("RESHAPE", [x, model.op("WHERE", [x], (1,), dtype="int32")])
    assert refusal(model.to_bytes(shaped), tmp_path).splitlines()[1:-1] == [
        "  SIN",
        "  COS",
        "  the custom operator 'FlexErf'",
        "  WHERE",
        "  FLOOR_MOD: supported on integers, but here it takes real numbers",
        "  ADD: the fused activation SIGN_BIT",
    ]


def dense(weights=(0.1,), bias_scale=0.01, x=("int8", 0.1), **options):
    model = Model()
    constants = model.constant(WEIGHTS, *weights), model.constant([1, 2], bias_scale)
    return model.to_bytes(model.op("FULLY_CONNECTED", [model.input((1, 4), *x), *constants], (1, 2), 0.1, **options))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"weights_format": 1}, "the option weights_format=1"),
        ({"later": 5}, "FULLY_CONNECTED: the field quant_spec, which is newer"),
        ({"later": 7}, "the field number 7 of FullyConnectedOptions"),
        ({"weights": ([0.1, 0.1], [0, 1])}, "is quantised by channel"),
        ({"weights": ([0.1] * 4, 0, 1)}, "a scale along axis 1"),
        ({"weights": ([0.1] * 3,)}, "FULLY_CONNECTED: its operands are malformed"),
        ({"bias_scale": 0.5}, "a bias whose scale is not"),
        ({"x": ("int8", 0.0)}, "impossible scale or zero point"),
        ({"x": ("int8", 0.1, 300)}, "impossible scale or zero point"),
        ({"x": ("int8", [0.1] * 4)}, "is quantised by channel"),
        ({"x": ("uint32",)}, "uint32"),
    ],
)
def test_no_option_or_quantisation_field_is_ignored(tmp_path, changes, cause):
    converted(dense(), tmp_path)
    assert cause in refusal(dense(**changes), tmp_path)


def test_weights_in_an_external_buffer(tmp_path):
    model = Model()
    y = model.op("ADD", [model.input((1, 4)), model.tensor((4,), "float32", name="w", later=10)])
    assert "'w' has the field external_buffer, which is newer" in refusal(model.to_bytes(y), tmp_path)


def test_dynamic_axes_take_the_sizes_that_are_asked_for(tmp_path):
    def content(signature):
        model = Model()
        return model.to_bytes(model.op("TANH", [model.input((1, 1, 4), name="x", signature=signature)]))

    assert converted(content((-1, 1, 4)), tmp_path).tensors[0].shape == (1, 1, 4)
    assert "'x' has no fixed size along axis 1: give --input-shape 1x?x4" in refusal(content((-1, -1, 4)), tmp_path)
    program = converted(content((-1, -1, 4)), tmp_path, input_shape="1x7x4")
    assert program.tensors[program.outputs[0]].shape == (1, 7, 4)


@pytest.mark.parametrize("kind", ["SIN", "MyOwn", "FLOOR_MOD"])
def test_operators_after_until_do_not_matter(tmp_path, kind):
    model = Model()
    x = model.op("TANH", [model.op("NEG", [model.input((1, 4))], name="net/first/Neg")], name="net/features/Tanh")
    content = model.to_bytes(model.op("EXP", [model.op(kind, [x, 2.0])], name="net/last/Exp"))
    assert "--until LAYER" in refusal(content, tmp_path)
    for layer, result in ("first", -0.5), ("features", np.tanh(-0.5)):
        assert Oracle(converted(content, tmp_path, until=layer)).predict([[0.5] * 4]) == pytest.approx(result)
    assert kind in refusal(content, tmp_path, until="last")


def test_stored_shapes_are_not_trusted(tmp_path):
    model = Model()
    program = converted(model.to_bytes(model.op("TRANSPOSE", [model.input((2, 3)), [1, 0]], (1, 1))), tmp_path)
    assert program.tensors[program.outputs[0]].shape == (3, 2)


def test_files_that_are_no_model(tmp_path):
    assert "is empty" in refusal(b"", tmp_path)
    assert "is not a TensorFlow Lite model" in refusal(b"PK\3\4 a Keras archive", tmp_path)
    assert "is truncated or damaged" in refusal(dense()[:200], tmp_path)
    for path, cause in (tmp_path, "is a folder"), (tmp_path / "absent.tflite", "is missing"):
        with pytest.raises(KernletError, match=cause):
            convert(path)


def test_limits(tmp_path, monkeypatch):
    model = Model()
    huge = model.op("BROADCAST_TO", [model.input((1,)), [1 << 20, 1 << 20]])
    assert "more than 67,108,864 elements in a tensor" in refusal(model.to_bytes(huge), tmp_path)
    for what in "bytes in its file", "operators", "tensors", "axes in a tensor", "bytes of weights", "bytes of tensors":
        with monkeypatch.context() as patch:
            patch.setitem(limits.LIMITS, what, 0)
            assert f"more than 0 {what}" in refusal(dense(), tmp_path)


def seeds_of_the_fuzz():
    model = Model()
    loop = model.to_bytes(*add_rnn(model, model.input((5, 1, 3)), [0, 1, 2, 3, 4]))
    graphs = [RandomGraph(seed, dtype).grow(KINDS, 6) for seed in range(6) for dtype in ("int8", "float32")]
    return [loop, delay_line(), fused_lstm(1, False)[1], *graphs]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rounds", [range(600), pytest.param(range(600, 5000), marks=pytest.mark.slow)])
def test_a_damaged_file_is_refused_or_gives_a_sound_model(tmp_path, rounds):
    originals, refused = seeds_of_the_fuzz(), 0
    for seed in rounds:
        random = np.random.default_rng(seed)
        content = np.frombuffer(originals[seed % len(originals)], np.uint8).copy()
        places = random.choice(np.flatnonzero(content) if seed % 4 else len(content), random.integers(1, 4))
        content[places] = random.choice([0, 1, 2, 3, 4, 9, 255, *random.integers(0, 256, 3)], len(places))
        (tmp_path / "model.tflite").write_bytes(content)
        try:
            Program.from_bytes(convert(tmp_path / "model.tflite").program.to_bytes())
        except KernletError:
            refused += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert 0.2 < refused / len(rounds) < 0.9
