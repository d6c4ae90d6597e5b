"""The float32 steps as a model runs them: in pieces, with the heap locked, and against the oracles."""

from types import SimpleNamespace

import numpy as np
import pytest
from kernlet import _operators
from kernlet._operators import float32
from kernlet_sim.oracles.float32 import ORACLES

from tests.support.kernel_cases import MAKERS
from tests.support.tensor_cases import SIMULATOR, Case, as_array, check, evaluate, on_every_target, targets

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# `out` and `work` have guards on both sides, and `work` is as small as the kernel allows.
PRELUDE = """
import micropython
import kernlet
_kernels = kernlet._use("_kernels")

def guarded(size):
    block = memoryview(bytearray(b"\\xa5" * (size + 32)))
    return block, block[16:16 + size]

def run(operator, params, out, a, b, rows, channels):
    kernel = _kernels.load(operator)
    out_block, result = guarded(len(out.data))
    result[:] = out.data
    work_block, work = guarded(_kernels.work_size(kernel, params.data))
    record = len(b.data) // channels[-1] if channels[-1] else 0
    for first, end in zip(channels, channels[1:]):
        for top, bottom in zip(rows, rows[1:]):
            f, p, x, y, size = kernel.run, params.data, a.data, b.data[first * record:], len(work)
            micropython.heap_lock()
            try:
                f(p, result, x, y, work, size, top, bottom, first, end)
            finally:
                micropython.heap_unlock()
    for block in out_block, work_block:
        assert bytes(block[:16]) == bytes(block[-16:]) == b"\\xa5" * 16, operator
    out.data[:] = result
    return out
"""


def step_case(rng, step, size, a, b=None, dtype="f4", tolerance=1e-5):
    out = rng.normal(size=size).astype(dtype)
    a, b = a.ravel(), a.ravel() if b is None else b.ravel()
    p = SimpleNamespace(**dict(zip(float32.FIELDS[step.operator].split(), step.params, strict=True)))
    p.rows = step.rows
    second = b.view("u1").reshape(step.channels, -1) if step.channels else b[None]
    expected = np.asarray(ORACLES[step.operator](p, out[None], a[None], second), dtype).ravel()
    rows, channels = (sorted({0, int(rng.integers(end + 1)), end}) for end in (step.rows, step.channels))
    code = f"run({step.operator!r}, params, out, a, b, {rows}, {channels if step.channels else [0, 0]})"
    return Case(code, expected, {"params": np.int32(step.params), "out": out, "a": a, "b": b}, tolerance)


def step_cases(rng):
    def normal(*shape):
        return rng.normal(size=shape).astype("f4")

    def some(high, count=None):
        return rng.integers(1, high + 1, count).tolist()

    clamp = [float32.UNBOUNDED, (0, np.inf), (-np.inf, -0.25), (-0.5, 0.75)][rng.integers(4)]
    image, size, stride, dilation = (5, 6, some(5)), some(3, 2), some(2, 2), some(2, 2)
    for depthwise in False, True:
        outputs = image[2] * some(2) if depthwise else some(5)
        window = _operators.window(image, outputs, size, stride, dilation, rng.integers(0, 4, (2, 2)).tolist())
        step = float32.conv(window, clamp, depthwise)
        count = window["out_height"] * window["out_width"] * outputs
        yield step_case(rng, step, count, normal(*image), normal(outputs, step.record // 4))
    window = _operators.window(image, image[2], size, stride, (1, 1), [rng.integers(0, k, 2).tolist() for k in size])
    for operator in "max_pool_f32", "average_pool_f32":
        count = window["out_height"] * window["out_width"] * image[2]
        yield step_case(rng, float32.pool(operator, window, clamp), count, normal(*image))

    rows, count, inner = some(3), some(40), some(5)
    x = normal(rows, count, inner)
    yield step_case(rng, float32.dense(rows, count, inner, clamp), rows * inner, x[..., 0], normal(inner, count + 1))
    yield step_case(rng, float32.total(rows, count, inner, mean=bool(rng.integers(2))), rows * inner, x)
    for beta, logarithm in (1, False), (0.5, True):
        yield step_case(rng, float32.softmax(rows, count, beta, logarithm), rows * count, 9 * x[..., 0])
    for operation in float32.BINARY:
        a, b = (normal(*np.where(rng.integers(0, 3, 3), (3, 2, 5), 1)) for _ in range(2))
        a.flat[-1], b.flat[0] = rng.choice([np.nan, np.inf, -np.inf, 1, 2], 2)
        shape, axes = _operators.broadcast(a.shape, b.shape)
        yield step_case(rng, float32.binary(operation, axes, clamp), np.prod(shape), a, b, tolerance=1e-9)
    for function in float32.UNARY:
        yield step_case(rng, float32.unary(function, count, -0.25, 0.5), count, 4 * normal(count))
    yield step_case(rng, float32.formula("z x k0 * y abs sqrt k1 + / -", 70, 0.5, 0.25), 70, normal(70), normal(70))
    for dtype in "int8", "uint8", "int16":
        step = float32.quantize(512, dtype, 0.013, 7) if dtype == "int8" else float32.quantize(35, dtype, 1e-4, 3)
        count = step.rows * step.params[0]
        yield (case := step_case(rng, step, count, 2 * normal(count), dtype=dtype, tolerance=0))
        yield step_case(rng, float32.dequantize(count, dtype, 0.013, 5), count, case.expected, tolerance=0)


@on_every_target
def test_steps(target):
    rng = np.random.default_rng(0)
    cases = [case for _ in range(12 if target[0] in ("sim", "unix") else 2) for case in step_cases(rng)]
    assert {case.code.split("'")[1] for case in cases} == set(float32.FIELDS) - set(MAKERS)  # test_kernels runs those
    check(target, cases, PRELUDE)


@on_every_target
def test_exp_and_log_are_within_three_ulps(target):
    rng = np.random.default_rng(1)
    count = 3000 if target[0] == "sim" else 50
    x = np.float32(
        [0, -0.0, 1, np.inf, -np.inf, np.nan, 1e-45, *rng.uniform(-110, 95, count), *rng.normal(1, 0.3, count)]
    )
    x = np.concatenate([x, rng.integers(0, 2**32, count, "u4").view("f4")])
    cases = []
    for word in "exp", "expm1", "log":
        case = step_case(rng, float32.formula("x " + word, x.size), x.size, x, tolerance=3 * 2.0**-23)
        case.expected, case.floor = getattr(np, word)(x.astype("f8")), 2.0**-126
        cases.append(case)
    check(target, cases, PRELUDE)


@targets("unix", "rpi_pico", "esp32_c3")
def test_chips_without_an_fpu_give_the_simulators_bits(target):
    rng = np.random.default_rng(2)
    cases = []
    for spread, centre in (0, 0), (3, 0), (12, 0), (2, -19.5), (1, 18.7):
        a, b = (
            np.float32(rng.normal(size=(n, 24)) * 10 ** (centre + rng.uniform(-spread, spread, (n, 24))))
            for n in (6, 8)
        )
        a[0, 1::2], b[0, 1::2] = -a[0, ::2], b[0, ::2]  # sums that cancel
        a[1, ::3], a[2], b[2], a[3, 5], b[3, 6], b[4, 7] = 0, abs(a[2]), abs(b[2]), np.inf, -np.inf, np.nan
        c = np.float32([0, 1e-40, b[2, 0], 1, 2, -np.inf, np.nan, -b[7, 0]])
        cases.append(Case("f32.linear_bt(a, b, c)", None, {"a": a, "b": b, "c": c}))
    for case, result in zip(cases, evaluate(SIMULATOR, cases), strict=True):
        case.expected = as_array(result)
    check(target, cases)


@targets("esp32", "esp32_c3", "esp32_c3-viper")
def test_calls_with_out_allocate_nothing_for_each_element(target):
    prelude = """
import gc

def allocated(call, n):
    x, y, out = (f32.tensor_init_uniform(Tensor((n, n)), 1, 9) for _ in range(3))
    call(x, y, out)
    gc.collect()
    before = gc.mem_alloc()
    call(x, y, out)
    return gc.mem_alloc() - before
"""
    calls = ["linear(x, y, None, out)", "mat_mul_atrt(x, y, out)", "tensor_add(x, y, out)", "divide(x, y, out)"]
    calls += ["scalar_mul(3, x, out)", "tanh(x, out)", "sqrt(x, x)", "softmax(x, out)", "mse_gradients_mean(x, y, out)"]
    cases = [Case(f"[allocated(lambda x, y, out: f32.{call}, n) for n in (2, 20)]", None) for call in calls]
    for call, (small, large) in zip(calls, evaluate(target, cases, prelude), strict=True):
        assert 0 <= large <= small + 64, call


def test_a_formula_that_would_leave_its_stack_is_refused():
    for text in (
        "x +",
        "x y",
        "x x x x x + + + +",
        "neg x",
        "x y select x",
        "dup",
        "x" + " neg" * 24,
        "x 1 + 2 + 3 + 4 + 5 + 6 + 7 +",
    ):
        with pytest.raises(ValueError):
            float32.formula(text, 4)
