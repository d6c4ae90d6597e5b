"""The Tensor: values, sharing, conversion, operators and .npy files."""

import io

import numpy as np
import pytest
from kernlet import Tensor, tensor
from kernlet._tensor import ITEMSIZE
from kernlet_tools.convert import convert

from tests.support.boards import run_on, session
from tests.support.tensor_cases import (
    Case,
    check,
    on_both_pythons,
    on_every_target,
    raises,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def check_all(target, cases, **operands):
    check(target, [Case(code, expected, operands) for code, expected in cases.items()])


@on_both_pythons
def test_values_and_indexing(target):
    x = np.arange(24).reshape(2, 3, 4)
    for_each_dtype = []
    for dtype in ITEMSIZE:
        t = x.astype(dtype)
        changed = t.copy()
        changed[1, -1, 2], changed[0, 1], changed[1, :2] = 99, [7, 6, 5, 4], 3
        cases = {
            f"tensor({x.tolist()}, {dtype!r})": t,
            f"Tensor((2, 3, 4), {dtype!r}, range(24))": t,
            "t.tolist()": x.tolist(),
            "[t[1, 2, 3], t[-1, 0, -4], len(t), t.size, len(t.data)]": [23, 12, 2, 24, t.nbytes],
            "[row.tolist() for row in t[1]]": x[1].tolist(),
            "t[1, 1:]": t[1, 1:],
            "t[0, 0, 1:3]": t[0, 0, 1:3],
            "t[1, -1, 2] = 99\nt[0][1] = [7, 6, 5, 4]\nt[1, :2] = 3\nt": changed,
            "t.reshape(-1, 6)": t.reshape(4, 6),
            "t.reshape((24,))[23] = 0\n[t[1, 2, 3]]": [0],
        }
        for_each_dtype += [Case(code, expected, {"t": t}) for code, expected in cases.items()]
    check(target, for_each_dtype)


@on_both_pythons
def test_buffers_are_shared(target):
    made = "from array import array\na = array(%r, [1, 2, 3, 4])\nt = Tensor((2, 2), %r, %s)\nt[1, 0] = 9\na[0] = 7\n"
    shared = [("f", "float32", "a"), ("f", "float32", "memoryview(a)"), ("h", "int16", "a"), ("b", "int8", "a")]
    cases = {made % each + "[t.tolist(), list(a)]": [[[7, 2], [9, 4]], [7, 2, 9, 4]] for each in shared}
    cases |= {made % each + "t.tolist()": [[1, 2], [9, 4]] for each in [("h", "float32", "a"), ("f", "int32", "a")]}
    cases |= {
        "b = bytearray(4)\nTensor(2, 'int16', b)[1] = -2\nlist(b)": [0, 0, 254, 255],
        "from array import array\nlist(Tensor(1, 'int8', array('b', [-1])).data)": [255],
        "from array import array\nlist(Tensor(1, 'float32', array('f', [1])).data)": [0, 0, 128, 63],
        "t = Tensor(2, 'uint8', b'ab')\nt[0] = 1\nt.tolist()": [1, 98],
        "from array import array\nTensor(1, 'int16', array('H', [40000]))": raises(ValueError, "40000"),
        "Tensor(1, 'float32', memoryview(bytearray(8))[1:5])": raises(ValueError, "multiple of 4"),
        "Tensor(3, 'float32', bytearray(8))": raises(ValueError, "8 bytes", "12"),
    }
    check_all(target, cases)


@on_both_pythons
def test_nothing_can_be_written_to_the_copy_of_an_unaligned_part(target):
    rows = "from kernlet import int8, motion\nrows = Tensor((3, 3), 'int8', range(9))\n"
    cases = {
        "rows[1][0] = 1\n0": raises(TypeError, "read-only"),
        "rows[1][:2][0] = 1\n0": raises(TypeError, "read-only"),
        "rows[1].reshape(1, 3)[0, 0] = 1\n0": raises(TypeError, "read-only"),
        "part = rows[1]\npart.shape = (3, 1)\npart[0, 0] = 1\n0": raises(TypeError, "read-only"),
        "int8.relu(rows[0], out=rows[1])": raises(ValueError, "read-only"),
        "motion.Frontend(rows[1], window=1)": raises(ValueError, "read-only"),
        "rows[1] = int8.relu(rows[2])\nrows.tolist()": [[0, 1, 2], [6, 7, 8], [6, 7, 8]],
    }
    check_all(target, {rows + code: expected for code, expected in cases.items()})


@on_both_pythons
def test_assigned_attributes_must_agree_with_the_others(target):
    made = "t = Tensor((2, 2), 'int8', [1, 2, 3, -4])\n"
    cases = {
        "t.shape = [4]\nt.tolist()": [1, 2, 3, -4],
        "t.dtype = 'uint8'\nt[1, 1]": 252,
        "t.scale, t.zero_point = 0.5, 1\nt.dequantize().tolist()": [[0, 0.5], [1, -2.5]],
        "t.layout, t.name, t.note = 'NC', 'x', 7\n[t.layout, t.name, t.note]": ["NC", "x", 7],
        "b = bytearray(4)\nt.data = b\nt[0, 1] = 5\nlist(b)": [0, 5, 0, 0],
        "p = t.to_layout('FRACTAL_NZ')\np.scale = 2\np.to_layout('ND').dequantize().tolist()": [[2, 4], [6, -8]],
        "t.shape = (8, 8)\n0": raises(ValueError, "(8, 8)", "4 bytes"),
        "t.dtype = 'float32'\n0": raises(ValueError, "float32", "4 bytes"),
        "t.data = bytearray(3)\n0": raises(ValueError, "3 bytes", "4"),
        "t.data = memoryview(bytearray(8))[1:5]\n0": raises(ValueError, "aligned"),
        "t.scale = (1, 2, 3)\n0": raises(ValueError, "3 scales"),
        "t.layout = 'NC1HWC0'\n0": raises(ValueError, "to_layout()"),
        "t.to_layout('FRACTAL_NZ').shape = (512,)\n0": raises(ValueError, "blocked"),
        "t.size = 9\n0": raises(AttributeError, "shape"),
    }
    check_all(target, {made + code: expected for code, expected in cases.items()})


@on_both_pythons
def test_quantised_tensors_in_lists_keep_their_meaning(target):
    made = "q = tensor([0.5, 1.0]).quantize(0.25, 3)\n"
    reals = [[0.5, 1], [0.5, 1]]
    cases = {
        "tensor(q).tolist()": reals[0],
        "tensor([q, q]).tolist()": reals,
        "tensor([[0.5, 1], q]).tolist()": reals,
        "tensor([q.reshape(1, 2).quantize([0.5])] * 2).reshape(2, 2).tolist()": reals,
        "(Tensor((2, 2)) + [q]).tolist()": reals,
        "t = Tensor((2, 2), 'int8', scale=0.25, zero_point=3)\nt[:] = [q, q]\nt.dequantize().tolist()": reals,
        "Tensor(2, 'int8', q, scale=0.25, zero_point=3).dequantize().tolist()": reals[0],
        "from kernlet import learn\nc = learn.Classifier()\nc.add('a', [q, q])\nc.classify([0.5, 1])": ["a", 0],
        "Tensor((2, 2))[:] = [q, q]\n0": raises(ValueError, "0.25", "dequantize()"),
        "Tensor(2, 'float32', q)": raises(ValueError, "0.25", "dequantize()"),
        "tensor([q, q[:1]])": raises(ValueError, "differ"),
    }
    check_all(target, {made + code: expected for code, expected in cases.items()})


@on_both_pythons
def test_data_keeps_the_array_that_it_is_a_slice_of(target):
    script = """from array import array
def window(code, dtype):
    return Tensor(20, dtype, memoryview(array(code, range(120)))[100:]).data
kinds = [("h", "int16"), ("f", "float32"), ("b", "int8")] * 8
kept = [Tensor((2, 10), dtype, window(code, dtype)) for code, dtype in kinds]
gc.collect()
junk = [bytearray(b"U" * 64) for _ in range(300)]
[t[1, 0] for t in kept]"""
    check_all(target, {script: [110] * 24})


@on_both_pythons
def test_mistakes(target):
    cases = {
        "Tensor((2, 3), 'float64')": raises(ValueError, "float64", "float32"),
        "Tensor((2, -3))": raises(ValueError, "(2, -3)"),
        "Tensor((-2, -3))": raises(ValueError, "(-2, -3)"),
        "Tensor((2, 1.5))": raises(ValueError, "whole number"),
        "Tensor((2, 3), layout='NHWC')": raises(ValueError, "NHWC", "(2, 3)"),
        "Tensor((2, 3), layout='XY')": raises(ValueError, "XY"),
        "Tensor((2, 3), data=[1, 2])": raises(ValueError, "2 values", "(2, 3)"),
        "Tensor((1, 2), data=[[1, 2]])": raises(TypeError, "kernlet.tensor()"),
        "Tensor(2, 'int8', scale=0.0)": raises(ValueError, "scale"),
        "Tensor(2, 'int8', scale=float('nan'))": raises(ValueError, "scale"),
        "Tensor(2, 'int8', scale=[1, 2, 3])": raises(ValueError, "3 scales", "(2,)"),
        "Tensor(2, 'int8', zero_point=128)": raises(ValueError, "128"),
        "Tensor(2, 'uint8', zero_point=-1)": raises(ValueError, "-1"),
        "Tensor(2, scale=0.5)": raises(ValueError, "quantize()"),
        "tensor([[1, 2], [3]])": raises(ValueError, "differ"),
        "tensor([[1, 2], 3])": raises(ValueError, "differ"),
        "tensor([])": raises(ValueError, "at least one"),
        "tensor([128], 'int8')": raises(ValueError, "128", "127"),
        "tensor([1.5], 'int16')": raises(ValueError, "1.5"),
        "Tensor((2, 3))[2, 0]": raises(IndexError, "(2, 3)"),
        "Tensor((2, 3))[0, -4]": raises(IndexError, "(2, 3)"),
        "Tensor((2, 3))[0, 0, 0]": raises(IndexError, "(2, 3)"),
        "Tensor((4, 3))[::2]": raises(IndexError, "step"),
        "Tensor((2, 3))[0] = [1, 2]\n0": raises(ValueError, "(2,)", "(3,)"),
        "Tensor((2, 3)).reshape(4, -1)": raises(ValueError, "(2, 3)", "(4, -1)"),
        "Tensor((2, 2, 3), 'int8', scale=[1, 2]).reshape(6, 2)": raises(ValueError, "mix channels"),
        "Tensor((2, 3)) + Tensor((2, 4))": raises(ValueError, "(2, 3)", "(2, 4)"),
        "Tensor((2, 3)) @ Tensor((2, 3))": raises(ValueError, "(2, 3)"),
        "Tensor((1, 1, 1), layout='NCL') * Tensor((1, 1, 1), layout='NLC')": raises(ValueError, "NCL", "NLC"),
        "Tensor(2) + 'a'": raises(TypeError),
    }
    check_all(target, cases)


@on_both_pythons
def test_repr(target):
    cases = {
        "repr(tensor([[1, 2.5], [-30, 4]], layout='NC'))": (
            "Tensor([[  1, 2.5],\n        [-30,   4]], shape=(2, 2), dtype='float32', layout='NC')"
        ),
        "repr(Tensor(100, 'int8', range(100), scale=0.5, zero_point=-3))": (
            "Tensor([0, 1, 2, ..., 97, 98, 99], shape=(100,), dtype='int8', scale=0.5, zero_point=-3)"
        ),
        "repr(tensor(3))": "Tensor(3, shape=(), dtype='float32')",
        "len(repr(Tensor((4, 5, 6, 7, 8), 'int8'))) < 1000": True,
    }
    check_all(target, cases)


@on_both_pythons
def test_operators(target):
    a, b = np.float32([[1, -2, 3], [4, 5, 6.5]]), np.float32([2, 4, -8])
    codes = ["a + b", "b - a", "a * a", "a / b", "2 - a", "1 / b", "a * 3", "0.5 + a", "-a", "a + [1, 2, 3]"]
    codes += ["a @ b", "a @ b.reshape(3, 1)", "a.reshape(2, 1, 3) @ b", "b.reshape(3, 1) * b"]
    cases = {code: eval(code, {"a": a, "b": b}).astype("f4") for code in codes}
    check_all(target, cases | {"a.quantize(0.5, 3) + a.astype('float16')": a + a}, a=a, b=b)


def quantized(x, scale, zero_point, dtype):
    """As TensorFlow Lite Micro does it."""
    steps = np.nan_to_num(x / np.float32(scale), posinf=1e30, neginf=-1e30).astype("f8")
    limits = np.iinfo(dtype)
    return np.clip(np.trunc(steps + np.copysign(0.5, steps)) + zero_point, limits.min, limits.max).astype(dtype)


@on_every_target
def test_quantisation(target):
    rng = np.random.default_rng(0)
    cases = []
    for dtype, zero_point, reach in (("int8", -7, 150), ("uint8", 200, 250), ("int16", 0, 4e4), ("int32", -9, 3e9)):
        for scale in (0.25, 3 / 1024):
            halves = (np.round(rng.uniform(-reach, reach, 20)) + 0.5).astype("f4") * np.float32(scale)
            x = np.float32(
                [*halves, *np.nextafter(halves, 0), 0, 1e-40, 1e38, -np.inf, np.inf, np.nan, 0.49999997 * scale]
            )
            q = quantized(x, scale, zero_point, dtype)
            real = (q.astype("i8") - zero_point).astype("f4") * np.float32(scale)
            code = f"x.quantize({int(scale * 1024)} / 1024, {zero_point}, {dtype!r})"
            cases += [Case(code, q, {"x": x}), Case(code + ".dequantize()", real, {"x": x})]
    w = rng.normal(size=(2, 3, 1, 4)).astype("f4")
    for layout, scales, shape in (("NHWC", [0.5, 2], (2, 1, 1, 1)), ("HWCN", [1, 0.5, 0.25, 2], (4,))):
        q = quantized(w, np.reshape(scales, shape), 0, "int8")
        real = q * np.float32(scales).reshape(shape)
        moved = real.transpose([layout.index(axis) for axis in "NCHW"]).copy()
        cases += [Case(f"w.quantize({scales})", q, {"w": (w, layout)})]
        cases += [Case(f"w.quantize({scales}).to_layout('NCHW').dequantize()", moved, {"w": (w, layout)})]
    big = np.int32([2**31 - 1, -(2**31), 2**24 + 1, -5])
    check(
        target,
        [
            *cases,
            Case("x.astype('int32')", big, {"x": big}),
            Case("x.astype('uint8')", np.uint8([255, 0, 255, 0]), {"x": big}),
        ],
    )


@on_every_target
def test_float16(target):
    halves = np.arange(0, 65536, 3 if target[0] == "sim" else 251, dtype="u2").view("f2")
    ties = (halves.astype("f4") + np.nextafter(halves, np.float16(np.inf)).astype("f4")) / 2
    x = np.float32([*ties, *np.nextafter(ties, 0), 65519.9, 65520, -1e9, np.inf, 2**-25, 3e-8, 1e-45, -0.0])
    cases = [
        Case("x.astype('float16')", x.astype("f2"), {"x": x}),
        Case("x.astype('float32')", halves.astype("f4"), {"x": halves}),
    ]
    check(target, cases)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return np.frombuffer(file.getvalue(), "u1")


@on_both_pythons
def test_npy_files(target):
    load = "file = open('t.npy', 'wb')\nfile.write(raw.data)\nfile.close()\nTensor.load('t.npy')"
    x = np.arange(24).reshape(2, 3, 4)
    arrays = [*(x.astype(dtype) for dtype in ITEMSIZE), np.float32(2), np.int8([1]), np.asfortranarray(x, "f4")]
    cases = [Case(load, np.array(array, order="C"), {"raw": npy(array)}) for array in arrays]
    cases += [Case("x.save('u.npy')\nTensor.load('u.npy')", array, {"x": array}) for array in arrays[:-1]]
    good = npy(arrays[0])
    for raw, message in [
        (npy(x.astype("f8")), "<f8"),
        (npy(x.astype(">f4")), ">f4"),
        (good[:-1], "95 bytes"),
        (good[:30], "not a .npy file"),
        (good[1:], "not a .npy file"),
        (good[:3], "not a .npy file"),
    ]:
        cases.append(Case(load, raises(ValueError, "t.npy", message), {"raw": raw}))
    check(target, cases)


@pytest.mark.parametrize("dtype", ITEMSIZE)
def test_numpy_reads_and_shares_tensors(dtype, tmp_path):
    x = np.arange(6, dtype=dtype).reshape(2, 3)
    t = tensor(x, dtype)
    t.save(tmp_path / "t.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "t.npy"), x, strict=True)
    np.testing.assert_array_equal(np.asarray(t), x, strict=True)
    np.asarray(t)[0, 1] = Tensor(x.shape, dtype, x)[1, 1] = 9
    assert t[0, 1] == x[1, 1] == 9
    assert Tensor(np.array([3, 2]), dtype, x.T).tolist() == x.T.tolist()


def test_each_method_works_as_the_first_that_a_board_calls():
    """Until then, the class is a shell."""
    calls = ["t.shape = (1, 1)", "Tensor(1)", "repr(t)", "len(t)", "t[0]", "t[0] = 1", "-t", "t @ t", "t.tolist()"]
    calls += [f"{a} {symbol} {b}" for symbol in "+-*/" for a, b in ("t2", "2t")]
    calls += ["Tensor.dequantize(t)", "t.reshape(1, 1, layout='NC')", "t.astype('int8')", "t.quantize(scale=2)"]
    calls += ["t.to_layout('ND')", "t.save('t.npy')", "Tensor.load('t.npy')"]
    public = {name for name in dir(Tensor) if name[0] != "_"}
    with session("esp32_c3") as connection:
        for call in calls:
            connection.reset()
            connection.run("import sys, kernlet\nfrom kernlet import Tensor\nt = kernlet._tensor.wrap((1,))")
            assert public <= set(connection.evaluate("dir(t)"))
            assert not connection.evaluate("'kernlet._tensor.methods' in sys.modules")
            connection.run(call)
            assert connection.evaluate("'kernlet._tensor.methods' in sys.modules")


def test_an_int8_model_loads_none_of_this(corpus):
    model = convert(corpus / "public/micro_speech/model.tflite").program.to_bytes()
    script = "import sys, kernlet\nkernlet.load('m.klm').invoke()\nprint(*sys.modules)"
    loaded = run_on("esp32_c3", script, {"m.klm": model}).split()
    assert "kernlet._kernels.dense_i8" in loaded
    parts = ("f32", "_tensor.", "_operators", "quantize", "float")
    assert [name for name in loaded if any(part in name for part in parts)] == []
