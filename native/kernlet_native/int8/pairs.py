"""Two multiply-accumulates to a multiplication. Each instruction set has its own Pairs."""

from abc import ABC, abstractmethod

from kernlet_native.compiler.builder import Function, Value

EVEN_BYTES = 0x00FF00FF


class Pairs(ABC):
    """A word's bytes 0 and 2 make its first pair, and bytes 1 and 3 its second."""

    width = 4  # how many channels' weights are interleaved, a pair of each in turn, and multiplied together
    odd_steps = True  # whether multiply() takes an odd number of pairs
    weights_slack = 0  # the bytes that multiply() reads past the weights

    def __init__(self, f: Function) -> None:
        self.f = f

    @abstractmethod
    def of(self, first: Value, second: Value) -> Value:
        """The pair of two signed inputs."""

    def of_two_weights(self, first: Value, second: Value) -> Value:
        return self.of(first, second)

    @abstractmethod
    def of_inputs(self, word: Value) -> list[Value]:
        """The two pairs of a word of inputs."""

    def of_weights(self, word: Value) -> list[Value]:
        return self.of_inputs(word)

    @abstractmethod
    def multiply(self, sums: Value, end: Value, window: Value, apart: Value, biases: Value, steps: Value) -> None:
        """Fill `sums` up to `end`, with a group's sums for each of some windows, which start `apart` bytes apart.

        The weights follow their biases, and have `steps` pairs each. `sums` and `window` move on past what is done.
        """

    def multiply_some(self, channels: Value, *operands: Value) -> None:
        """The same, where only the sums of a group's first so many channels are wanted."""
        self.multiply(*operands)


class TiledPairs(Pairs):
    """For an instruction set with registers to spare."""

    windows = 1  # how many it has the registers to multiply together

    @abstractmethod
    def accumulate(self, totals: list[list[Value]], weights: Value, windows: list[Value], steps: int) -> None:
        """Take a few pairs of each window, and as many of each channel's weights."""

    def multiply(self, sums: Value, end: Value, window: Value, apart: Value, biases: Value, steps: Value) -> None:
        f, row_bytes = self.f, 4 * self.width
        last, onward = biases + (steps + 1) * row_bytes, apart - (steps << 2)

        def together(count: int, unroll: int) -> None:
            singles_end, limit = biases + ((steps & unroll - 1) + 1) * row_bytes, end - count * row_bytes
            with f.while_(lambda: sums <= limit):
                weights, windows = f.variable(biases), [window]
                totals = [f.take(weights, self.width)]
                for _ in range(1, count):
                    windows.append(windows[-1] + apart)
                    totals.append([f.variable(total) for total in totals[0]])
                with f.weighted(1 / 4), f.while_(lambda: weights.differs(singles_end)):
                    self.accumulate(totals, weights, windows, 1)
                with f.while_(lambda: weights.differs(last)):
                    self.accumulate(totals, weights, windows, unroll)
                f.put(sums, *(total for each in totals for total in each))
                window.set(windows[-1] + onward)

        together(self.windows, 4 if self.windows == 1 else 2)
        if self.windows > 1:
            with f.weighted(1 / 4):
                together(1, 2)


def signed_sums(word: Value, low_sign: int, high_sign: int) -> list[Value]:
    """low_sign·byte 0 + (high_sign·byte 2 << 16), and the same of bytes 1 and 3."""
    # x ^ 128 is x + 128 as an unsigned byte, and x ^ 127 is 127 - x.
    low, high = (128 if sign > 0 else 127 for sign in (low_sign, high_sign))
    excess = low | high << 16
    unsigned = word ^ excess * 0x101
    return [(lanes & EVEN_BYTES) - excess for lanes in (unsigned, unsigned.unsigned_shift(8))]


def halves_swapped(word: Value) -> Value:
    return word << 16 | word.unsigned_shift(16)


def int16_halves(first: Value, second: Value) -> Value:
    return first & 0xFFFF | second << 16
