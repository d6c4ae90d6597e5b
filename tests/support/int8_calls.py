"""Calls of kernlet.int8, good and bad. This is board code, which also runs on CPython."""

import gc
from binascii import crc32

from kernlet import Tensor, int8

NOISE = bytes(crc32(b"%d" % i) >> 8 & 255 for i in range(3000))


def quantised(shape, seed=0, layout="ND", scale=1.0, zero_point=0):
    t = Tensor(shape, "int8", None, layout, scale, zero_point)
    t.data[:] = NOISE[seed * 37 : seed * 37 + len(t.data)]
    return t


def changed(t, name, value):
    setattr(t, name, value)
    return t


def names():
    """What the calls below may use. `head` and `tail` overlap."""
    if hasattr(gc, "mem_free"):
        gc.collect()  # or an ESP32's heap grows into the room for machine code
    memory = quantised((32,)).data
    return {
        "int8": int8,
        "Tensor": Tensor,
        "q": quantised,
        "changed": changed,
        "x": quantised((2, 3), 1, "ND", 0.037, -5),
        "y": quantised((2, 3), 2, "ND", 0.021, 100),
        "w": quantised((5, 3), 3, "ND", (0.011, 0.02, 0.013, 0.007, 0.03)),
        "image": quantised((3, 5, 3, 3), 4, "NHWC", 0.043, -128),
        "filters": quantised((3, 2, 2, 3), 5, "NHWC", (0.011, 0.02, 0.013)),
        "signal": quantised((2, 3, 9), 6, "NCL", 0.05, 3),
        "head": Tensor((4, 4), "int8", memory[:16]),
        "tail": Tensor((4, 4), "int8", memory[12:28]),
    }


CALLS = (
    "int8.dense(x, w, Tensor(5, 'float32', [0.5, -1.25, 3, 0, 0.1]), scale=0.09, activation='relu6')",
    "int8.dense(x, w, Tensor(5, 'int32', [900, -70000, 3, 0, 1]), q((2, 5), scale=0.3, zero_point=4))",
    "int8.conv2d(image, filters, None, 2, 'same', scale=0.4, zero_point=-9)",
    "int8.conv2d(image.to_layout('NCHW'), filters.to_layout('HWCN'), None, 1, 1, 2, scale=0.4)",
    "int8.conv1d(signal, q((4, 3, 3), 7, 'NLC', 0.01), scale=0.2, activation='relu')",
    "int8.depthwise_conv2d(image, q((1, 3, 3, 6), 8, 'NHWC', 0.01), padding='same', scale=0.3)",
    "int8.depthwise_conv1d(signal, q((3, 1, 4), 9, 'NCL', 0.01), scale=0.1)",
    "int8.max_pool(image, 2, 1, 'same')",
    "int8.average_pool(signal, 4, 3, 1)",
    "int8.add(x, q((3,), 9, 'ND', 0.1), scale=0.11)",
    "int8.sub(x, y, y)",
    "int8.mul(x, y, scale=0.13, zero_point=7)",
    "int8.relu(x, x)",
    "int8.relu6(image)",
    "int8.leaky_relu(x, 0.1)",
    "int8.elu(x, 1.0)",
    "int8.sigmoid(signal)",
    "int8.tanh(signal)",
    "int8.softsign(signal)",
    "int8.softmax(signal)",
    "int8.concat([image, image], -1)",
    "int8.split(signal, [2, 7], 2)[1]",
    "int8.pad(x, [(1, 0), (2, 1)])",
    "int8.argmax(image, 1)",
    "Tensor(1, 'int32', [int8.argmax(image)])",
)

REFUSALS = (
    ("int8.relu([1, 2])", TypeError, "list"),
    ("int8.mul(x, x.dequantize(), scale=1)", TypeError, "float32|int8"),
    ("int8.mul(x, q((3,)), scale=1)", ValueError, "(2, 3)|(3,)"),
    ("int8.mul(x, y, scale=1e-9)", ValueError, "too small"),
    ("int8.add(x, y)", TypeError, "scale="),
    ("int8.add(x, y, scale=-1)", ValueError, "positive"),
    ("int8.add(x, y, scale=1, zero_point=128)", ValueError, "128"),
    ("int8.add(x, y, x, scale=1)", ValueError, "0.037"),
    ("int8.add(x, y, scale=1, activation='gelu')", ValueError, "gelu"),
    ("int8.add(x, y, changed(y, 'scale', 1e-12))", ValueError, "too small"),
    ("int8.add(x, q((2,)), scale=1)", ValueError, "(2, 3)|(2,)"),
    ("int8.add(x, q((2, 3), 0, 'NC'), scale=1)", ValueError, "ND|NC"),
    ("int8.add(x, y, q((3, 2)))", ValueError, "(3, 2)|(2, 3)"),
    ("int8.add(w, w, scale=1)", ValueError, "one positive scale"),
    ("int8.add(head, head, tail)", ValueError, "overlaps"),
    ("int8.add(head, Tensor(4, 'int8', head.data[:4]), head)", ValueError, "overlaps|(4, 4)|(4,)"),
    ("int8.relu(head, tail)", ValueError, "overlaps"),
    ("int8.relu(changed(x, 'shape', (20, 3)))", ValueError, "(20, 3)|6 bytes"),
    ("int8.relu(changed(x, 'shape', (-2, -3)))", ValueError, "(-2, -3)"),
    ("int8.relu(changed(x, 'data', head.data[1:7]))", ValueError, "aligned"),
    ("int8.relu(changed(x, 'zero_point', 300))", ValueError, "300"),
    ("int8.relu(image.to_layout('NC1HWC0'))", ValueError, "NC1HWC0"),
    ("int8.softmax(changed(changed(x, 'scale', 1 / 256), 'zero_point', -128), x)", ValueError, "overlaps"),
    ("int8.softmax(x, y)", ValueError, "-128"),
    ("int8.dense(x, q((3, 5)), scale=1)", ValueError, "(2, 3)|(3, 5)"),
    ("int8.dense(q(()), w, scale=1)", ValueError, "()|(5, 3)"),
    ("int8.dense(x, w, Tensor(4), scale=1)", ValueError, "(4,)|(5,)"),
    ("int8.dense(x, w, q((5,)), scale=1)", TypeError, "int8"),
    ("int8.dense(x, w, [1, 2, 3, 4, 5], scale=1)", TypeError, "list"),
    ("int8.dense(x, w, Tensor(5, 'float32', [1e9] * 5), scale=1)", ValueError, "overflow"),
    ("int8.dense(x, w, scale=1e-9)", ValueError, "too small"),
    ("int8.dense(x, q((5, 3), scale=(1.0, 2.0, 3.0)), scale=1)", ValueError, "3 scales|5 outputs"),
    ("int8.dense(x, q((5, 3), zero_point=1), scale=1)", ValueError, "zero point 1"),
    ("int8.dense(head, q((4, 4)), None, head)", ValueError, "overlaps"),
    ("int8.dense(q((4, 4)), head, None, tail)", ValueError, "overlaps"),
    ("int8.conv2d(image.reshape(image.shape), filters, scale=1)", ValueError, "ND|NHWC"),
    ("int8.conv2d(image, q((3, 2, 2, 4), 0, 'NHWC'), scale=1)", ValueError, "(3, 2, 2, 4)|(3, 5, 3, 3)"),
    ("int8.conv2d(image, filters, dilation=3, scale=1)", ValueError, "(2, 2)|(5, 3)"),
    ("int8.conv2d(image, filters, stride=0, scale=1)", ValueError, "stride=0"),
    ("int8.conv2d(image, filters, padding=-1, scale=1)", ValueError, "padding=-1"),
    ("int8.conv2d(image, filters, padding='same', out=image)", ValueError, "overlaps"),
    ("int8.conv1d(image, filters, scale=1)", ValueError, "NLC"),
    ("int8.depthwise_conv2d(image, q((1, 2, 2, 4), 0, 'NHWC'), scale=1)", ValueError, "(1, 2, 2, 4)|(3, 5, 3, 3)"),
    ("int8.max_pool(image, 4)", ValueError, "(4, 4)|(5, 3)"),
    ("int8.max_pool(image, 2, 1, 2)", ValueError, "padding=2"),
    ("int8.average_pool(image, 1, out=q(image.shape))", ValueError, "0.043"),
    ("int8.concat([])", TypeError, "at least one"),
    ("int8.concat([x, y])", ValueError, "0.021|0.037"),
    ("int8.concat([head, q((4, 3))])", ValueError, "(4, 4)|(4, 3)"),
    ("int8.concat([head, q((4,))], 1)", ValueError, "(4, 4)|(4,)"),
    ("int8.concat([head], 0, tail)", ValueError, "overlaps"),
    ("int8.concat([x], 2)", ValueError, "axis 2"),
    ("int8.split(x, 2, 1)", ValueError, "(2, 3)"),
    ("int8.split(x, [3, -1])", ValueError, "[3, -1]"),
    ("int8.pad(x, [(1, 1)])", ValueError, "(2, 3)"),
    ("int8.pad(x, [(0, 0), (-1, 1)])", ValueError, "-1"),
    ("int8.pad(x, [(0, 0), (1, 1)], x)", ValueError, "(2, 3)|(2, 5)"),
    ("int8.argmax(x, -3)", ValueError, "axis -3"),
)


def refusal_fault(call, error, words):
    """None if the call raises `error`, says these words, and changes no tensor's data."""
    scope = names()
    buffers = [t.data for t in scope.values() if isinstance(t, Tensor)]
    before = [bytes(data) for data in buffers]
    try:
        eval(call, scope)
    except error as raised:
        if all(word in str(raised) for word in words.split("|")) and before == [bytes(data) for data in buffers]:
            return None
        return "%s: %s" % (call, raised)
    return call + " was not refused"


def report():
    """Each good call's result in short, and what is wrong with the refusals."""
    results = [eval(call, names()) for call in CALLS]
    faults = [refusal_fault(*refusal) for refusal in REFUSALS]
    return [(t.shape, t.layout, t.zero_point, crc32(t.data)) for t in results], [fault for fault in faults if fault]
