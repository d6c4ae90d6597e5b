"""A kernel's arguments, by name."""

from copy import copy

from kernlet._operators import int8, int16, moves

from kernlet_native.compiler.builder import Function, Value

FIELDS = int8.FIELDS | int16.FIELDS | moves.FIELDS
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

    def but(self, **arguments: Value) -> "Step":
        """The same call with some other arguments."""
        other = copy(self)
        vars(other).update(arguments)
        return other


def thumb_pinned(f: Function, *registers: int) -> list[Value]:
    """New variables, in these registers on the Cortex-M0+: there `ldm` loads in rising order, and only r0 to r7."""
    return [f.variable(pin=register if f.target.name == "armv6m" else None) for register in registers]


def whole_words(size: Value) -> Value:
    return (size + 3) >> 2 << 2
