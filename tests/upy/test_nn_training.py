"""fit()'s options and checks, its memory, and real digits on the emulated boards."""

import math
import subprocess
import sys

import kernlet
import numpy as np
import pytest
from kernlet import Tensor, nn, tensor
from kernlet_tools.device.connection import connect

from tests.support.boards import BOARDS, session, start
from tests.support.networks import DIGITS, digit_files, digits, to_array

X = [[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0], [0.5, 0.25]]
LABELS = [0, 1, 2, 1, 0]


def small(text="h = linear(3)\nsoftmax()", **options):
    return nn.Network(text, ("B", 2), **options)


def trained(x=X, y=LABELS, **options):
    net = small()
    return net.fit(x, y, optimizer=nn.SGD(0.5), batch_size=2, **options), net.get_weights("h")["weight"].tolist()


def test_every_form_of_the_data_trains_alike():
    expected = trained(y=np.eye(3)[LABELS], loss="categorical_crossentropy")
    quantised = tensor(X).quantize(0.25, -3)  # rows of two bytes, so that most are unaligned
    for x in X, np.array(X), quantised, tensor(X).quantize(0.125, 0, "int16"), tensor(X, "float16"):
        assert trained(x, loss="crossentropy") == expected
    for y in Tensor((5, 1), "uint8", LABELS), Tensor((5,), "int32", LABELS), np.array(LABELS):
        assert trained(y=y) == expected


def test_one_sigmoid_output_learns_xor():
    net = small("linear(6)\ntanh()\nlinear(1)\nsigmoid()")
    net.fit(X[:4], [0, 1, 1, 0], "crossentropy", nn.Adam(0.1), epochs=40)
    assert [round(value) for (value,) in net.predict(X[:4]).tolist()] == [0, 1, 1, 0]


def test_a_confidently_wrong_answer_has_a_finite_loss_and_learns():
    net = small()
    net.set_weights("h", weight=[[0, 0]] * 3, bias=[200, 0, 0])
    assert net.fit(X[:1], [1], optimizer=nn.SGD(1)) == [200]
    assert net.get_weights("h")["bias"].tolist() == [199, 1, 0]


def test_shuffling_uses_each_sample_once_in_a_new_order(monkeypatch):
    seen, fill = [], kernlet._use("nn._data").Labels.fill
    monkeypatch.setattr("kernlet.nn._data.Labels.fill", lambda *call: (seen.extend(call[2]), fill(*call)))
    trained(X * 2, LABELS * 2, epochs=2)
    assert sorted(seen[:10]) == sorted(seen[10:]) == list(range(10))
    assert list(range(10)) != seen[:10] != seen[10:]


def test_one_long_fit_equals_short_ones_and_the_seed_matters():
    net, optimizer = small(), nn.Adam(0.1)
    losses = [net.fit(X, LABELS, None, optimizer, 1, 2)[0] for _ in range(2)]
    assert losses == small().fit(X, LABELS, None, nn.Adam(0.1), 2, 2)
    assert losses != small(seed=1).fit(X, LABELS, None, nn.Adam(0.1), 2, 2)


def test_first_weights_are_glorot_uniform():
    layer = nn.Network("conv(8, 3)", ("B", 4, 5, 5)).get_weights(0)
    weights, limit = to_array(layer["weight"]), math.sqrt(6 / (36 + 72))
    assert 0.95 * limit < -weights.min() <= limit and 0.95 * limit < weights.max() <= limit
    assert not any(layer["bias"].tolist())


def test_the_callback_sees_each_epoch_and_can_stop():
    calls = []
    losses, _ = trained(epochs=9, callback=lambda *call: calls.append(call) or len(calls) == 3)
    assert calls == list(enumerate(losses)) and len(losses) == 3


def test_early_stopping_restores_the_best_epoch():
    net, wrong = small("linear(3)\nbatch_norm()\nsoftmax()"), [0, 1, 0, 2, 1]
    losses = net.fit(X, LABELS, None, nn.Adam(0.2), 50, validation=(X, wrong), patience=2)
    best = min(net.validation_losses)
    assert len(losses) == len(net.validation_losses) == net.validation_losses.index(best) + 3 < 50
    assert net.evaluate(X, wrong) == best


def test_early_stopping_without_validation_watches_the_loss():
    assert len(small().fit(X, LABELS, None, nn.SGD(0), 50, shuffle=False, patience=3)) == 4


def test_batch_norm_leaves_out_a_last_batch_of_one():
    text = "linear(3)\nbatch_norm()\nsoftmax()"
    losses = [small(text).fit(X[:n], LABELS[:n], batch_size=2, shuffle=False) for n in (4, 5)]
    assert losses[0] == losses[1]


def test_an_interrupted_fit_leaves_a_network_that_saves_as_it_predicts(tmp_path):
    net = small("linear(3)\nbatch_norm()")
    with pytest.raises(ZeroDivisionError):
        net.fit(X, LABELS, "crossentropy", callback=lambda epoch, _: 1 / epoch)
    net.save(tmp_path / "net.klm")
    assert nn.load(tmp_path / "net.klm").predict(X).tolist() == net.predict(X).tolist()


@pytest.mark.parametrize(
    "options, message",
    [
        ({"x": [[1, 2, 3]] * 5}, r"x has shape \(5, 3\), but the network needs \[B, 2\]"),
        ({"x": X[:4]}, "x has 4 samples, but y has 5"),
        ({"x": X[:4] + [[0, math.nan]]}, "x holds a NaN"),
        ({"x": bytes(40)}, "x must be a Tensor or nested lists, not bytes"),
        ({"y": [0, 1, 2, 3, 0]}, r"y\[3\] is 3, but a label is a whole number from 0 to 2"),
        ({"y": [0, 0.5, 0, 0, 0]}, r"y\[1\] is 0.5"),
        ({"y": [[0, 1]] * 5}, r"y has shape \(5, 2\)"),
        ({"y": [[0, 2, 0]] * 5}, r"y\[0\] is not from 0 to 1"),
        ({"loss": "mse"}, r"y has shape \(5,\)"),
        ({"loss": "hinge"}, "unknown loss 'hinge': choose from mse"),
        ({"loss": "binary_crossentropy"}, r"line 2: for binary_crossentropy, end with sigmoid\(\), not softmax\(\)"),
        ({"optimizer": "adam"}, r"optimizer must be nn.SGD\(...\) or nn.Adam"),
        ({"batch_size": 0}, "batch_size must be a whole number from 1"),
        ({"epochs": 1.5}, "epochs must be"),
        ({"patience": 0}, "patience must be"),
        ({"validation": X}, "validation must be a pair"),
        ({"validation": (X, [7] * 5)}, r"y\[0\] is 7"),
        ({"callback": 3}, "callback must be a function"),
    ],
)
def test_a_wrong_argument_changes_nothing(options, message):
    net = small()
    with pytest.raises((ValueError, TypeError), match=message):
        net.fit(**{"x": X, "y": LABELS, **options})
    assert net.predict(X).tolist() == small().predict(X).tolist()


def test_other_mistakes():
    frozen, image = small(), nn.Network("conv(1, 1)", ("B", 2, 2, 2))
    frozen.freeze()
    for call, message in [
        (lambda: frozen.fit(X, LABELS), "all are frozen"),
        (lambda: frozen.unfreeze("g"), "no layer is 'g': the names are h, n1"),
        (lambda: frozen.set_weights("h", bias=[1]), r"got a bias of shape \(1,\), not \(3,\)"),
        (lambda: frozen.set_weights(-1, bias=[1]), r"n1 \(softmax\) has no bias"),
        (lambda: small("batch_norm()").fit(X, X, batch_size=1), "line 1: batch_norm needs batches of 2 or more"),
        (lambda: small("batch_norm()").fit(X[:1], X[:1]), "line 1: batch_norm needs batches of 2 or more"),
        (lambda: small("linear(1)\nsoftmax()").fit(X, [0] * 5), "a softmax of one value is always 1"),
        (lambda: small("linear(2)").fit(X, X, optimizer=nn.SGD(1e6), epochs=20), "the loss is no longer finite"),
        (lambda: image.predict(Tensor((1, 2, 2, 2), layout="NHWC")), "channels come first"),
        (lambda: nn.SGD(-1), "lr must be at least 0"),
        (lambda: nn.SGD(0.1, 1), "momentum must be at least 0 and below 1"),
        (lambda: nn.Adam(eps=0), "an eps above 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


_DENSE = 'net = nn.Network("linear(32)\\nrelu()\\nlinear(10)\\nsoftmax()", ("B", 64), seed=%d)\n'
_CONV = """
text = "reshape(1, 8, 8)\\nconv(6, 3)\\nbatch_norm()\\nrelu()\\nmax_pool(2)\\nflatten()\\nlinear(10)"
net = nn.Network(text, ("B", 64))
"""
_TRAIN = """
began = time.ticks_us()
losses = net.fit(x, y, loss="crossentropy", optimizer=nn.Adam(0.01), epochs=%d, batch_size=%d)
took = time.ticks_diff(time.ticks_us(), began)
"""


def train(connection, network, epochs, batch_size=16):
    """The accuracy on the 200 other digits, and the milliseconds for each sample."""
    connection.run(DIGITS + network + _TRAIN % (epochs, batch_size), 900)
    connection.run("del x, y\nanswers = labels(net)", 300)
    answers, took = connection.evaluate("(answers, took)")
    return np.mean(answers == digits()[1][400:600]), took / 1000 / (400 * epochs)


def test_the_pico_trains_a_sample_in_10_ms():
    with session("rpi_pico", digit_files()) as connection:
        accuracy, milliseconds = train(connection, _DENSE % 0, 1)
    assert milliseconds <= 10 and accuracy > 0.6


@pytest.mark.slow
def test_the_pico_learns_digits():
    results = []
    for seed in range(3):
        with session("rpi_pico", digit_files()) as connection:
            results.append(train(connection, _DENSE % seed, 10))
    print(results)
    accuracies, milliseconds = np.transpose(results)
    assert accuracies.mean() >= 0.9 and milliseconds.max() <= 10


@pytest.mark.parametrize("board", BOARDS[1:])
def test_the_other_boards_learn_digits(board):
    with session(board, digit_files()) as connection:
        result = train(connection, _DENSE % 0, 10)
    print(result)
    assert result[0] >= 0.9


@pytest.mark.parametrize("board", ["rpi_pico2", pytest.param("rpi_pico", marks=pytest.mark.slow)])
def test_a_convolutional_network_learns_digits(board):
    with session(board, digit_files()) as connection:
        result = train(connection, _CONV, 3, 8)
    print(result)
    assert result[0] >= 0.85


_MEMORY = """
import gc
from kernlet import Tensor, nn

def attempt(text, shape, spare):
    net = nn.Network(text, ("B",) + shape)
    x, y = Tensor((21,) + shape, "uint8"), Tensor((21,), "uint8")
    options = dict(loss="crossentropy", optimizer=nn.Adam(), batch_size=8)
    needed = net.training_bytes(21, validation=True, **options)
    gc.collect()
    free, ballast, left = gc.mem_free(), [], []
    size = free
    while free - sum(map(len, ballast)) > needed * spare + 64:
        try:
            ballast.append(bytearray(min(size, free - sum(map(len, ballast)) - int(needed * spare))))
        except MemoryError:
            size //= 2
    def look(epoch, loss):
        gc.collect()
        left.append(gc.mem_free())
    try:
        net.fit(x, y, epochs=3, validation=(x, y), patience=5, callback=look, **options)
    except MemoryError as error:
        return needed, str(error)
    return needed, left
"""


@pytest.mark.parametrize(
    "text, shape",
    [
        ("linear(32)\nrelu()\nlinear(10)", (64,)),
        ("conv(4, 3)\nbatch_norm()\nmax_pool(2)\nflatten()\nlinear(3)", (1, 8, 8)),
    ],
)
def test_training_bytes_are_enough_and_not_far_too_many(text, shape):
    with session("rpi_pico2") as connection:
        connection.run(_MEMORY)
        needed, left = connection.evaluate(f"attempt({text!r}, {shape}, 1)")
        assert isinstance(left, list), left
        assert max(left) - min(left) <= 128  # buffers are made once
        connection.reset()
        connection.run(_MEMORY)
        needed, message = connection.evaluate(f"attempt({text!r}, {shape}, 0.6)")
        assert message.startswith(f"training needs about {needed} bytes of RAM and ")


def test_train_fetch_quantise_and_deploy(tmp_path):
    def command(*arguments):
        done = subprocess.run([sys.executable, "-m", *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    np.save(tmp_path / "samples.npy", digits()[0][:100].astype(np.float32) / 16)
    with start("esp32_c3", digit_files()) as board:
        with connect(board.port) as connection:
            train(connection, _DENSE % 0, 10)
            connection.run("net.save('float.klm', labels=list('0123456789'))")
            expected = [str(label) for label in connection.evaluate("answers")]
        command("mpremote", "connect", board.port, "cp", ":float.klm", "float.klm")
        command("kernlet_tools.cli", "convert", "float.klm", "-o", "int8.klm", "--calibrate", "samples.npy")
        command("kernlet_tools.cli", "deploy", "int8.klm", "--port", board.port)
        with connect(board.port) as connection:
            connection.reset()
            connection.run(
                DIGITS + "import kernlet\nfloats, model = kernlet.load('float.klm'), kernlet.load('int8.klm')"
            )
            assert connection.evaluate("model.inputs[0].dtype") == "int8"
            before, after = (
                connection.evaluate(f"[{name}.classify(digit(n))[0] for n in range(200)]")
                for name in ("floats", "model")
            )
    assert before == expected
    assert after == expected
