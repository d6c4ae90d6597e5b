"""The operators of a spectrogram. A complex tensor is a pair of real ones."""

from dataclasses import dataclass

from kernlet_tools.errors import KernletError
from kernlet_tools.graph import FLOAT, Type, Value
from kernlet_tools.importers import spectrum
from kernlet_tools.importers.tflite import moves
from kernlet_tools.importers.tflite.scope import Call, Rule


@dataclass(eq=False, kw_only=True)
class _Complex(Value):
    parts: tuple[Value, ...]  # Real and imaginary


def _complex(*parts: Value) -> Value:
    return _Complex(parts[0].shape, Type("complex64"), parts[0].name, parts=parts)


def _parts(call: Call) -> tuple[Value, ...]:
    if not isinstance(x := call[0], _Complex):
        raise KernletError("complex numbers that do not come straight from RFFT2D")
    return x.parts


def _rfft(call: Call) -> Value:
    x, (height, length) = call.graph.convert(call[0], FLOAT), call.ints(1)
    if height != 1 or length < 1:
        raise KernletError(f"a transform of {height} × {length}: only one along the last axis is supported")
    x = call.graph.slice(x, len(x.shape) - 2, range(1))
    return _complex(*spectrum.rfft(call.graph, x, length, call.name, call.importer.looping))


def _magnitude(call: Call) -> Value:
    squares = [call.step("multiply", part, part) for part in _parts(call)]
    return call.typed(call.step("sqrt", call.step("add", *squares)))


def _moving_either(rule: Rule) -> Rule:
    def move(call: Call) -> Value:
        x, results = call[0], []
        for part in x.parts if isinstance(x, _Complex) else [x]:
            call.inputs[0] = part
            results.append(rule(call))
        return _complex(*results) if isinstance(x, _Complex) else results[0]  # type: ignore[arg-type, return-value]

    return move


RULES: dict[str, Rule] = {
    "RFFT2D": _rfft,
    "COMPLEX_ABS": _magnitude,
    "REAL": lambda call: call.typed(_parts(call)[0]),
    "IMAG": lambda call: call.typed(_parts(call)[1]),
    **{
        kind: _moving_either(moves.RULES[kind])
        for kind in ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "STRIDED_SLICE")
    },
}
