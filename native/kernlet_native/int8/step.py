"""A kernel's arguments, by name."""

from kernlet._operators.int8 import FIELDS

from kernlet_native.compiler.builder import Function, Value

BIAS, MULTIPLIER, SHIFT, WEIGHTS = 0, 4, 8, 12  # offsets in a record


class Params:
    """Each attribute loads that parameter afresh, which is cheaper than keeping it."""

    def __init__(self, f: Function, operator: str, address: Value) -> None:
        self._f, self._address = f, address
        self._names = FIELDS[operator].split()

    def __getattr__(self, name: str) -> Value:
        return self._f.load("i32", self._address, 4 * self._names.index(name))


class Step:
    """The arguments of run()."""

    def __init__(self, f: Function, operator: str, *arguments: Value) -> None:
        self.f = f
        self.p = Params(f, operator, arguments[0])
        self.out, self.input, self.records, self.work, self.work_bytes = arguments[1:6]
        self.first_row, self.end_row, self.first_channel, self.end_channel = arguments[6:]


def thumb_pinned(f: Function, *registers: int) -> list[Value]:
    """New variables, in these registers on the Cortex-M0+: there `ldm` loads in rising order, and only r0 to r7."""
    return [f.variable(pin=register if f.target.name == "armv6m" else None) for register in registers]


def whole_words(size: Value) -> Value:
    return (size + 3) >> 2 << 2
