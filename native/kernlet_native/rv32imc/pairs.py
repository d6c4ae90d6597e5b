"""(x0 + (x1 << 16)) · -(w1 + (w0 << 16)) + 0x8000 has -(x0·w0 + x1·w1) in its upper half.

Negated, it fits even when all four values are -128.
"""

from kernlet_native.compiler.builder import Value
from kernlet_native.int8.pairs import TiledPairs, halves_swapped, signed_sums


class RiscVPairs(TiledPairs):
    windows = 3

    def of(self, first: Value, second: Value) -> Value:
        return first + (second << 16)

    def of_inputs(self, word: Value) -> list[Value]:
        return signed_sums(word, 1, 1)

    def of_weights(self, word: Value) -> list[Value]:
        return signed_sums(halves_swapped(word), -1, -1)

    def of_two_weights(self, first: Value, second: Value) -> Value:
        return -(second + (first << 16))

    def accumulate(self, totals: list[list[Value]], weights: Value, windows: list[Value], steps: int) -> None:
        for step in range(steps):
            pairs = [self.f.load("i32", window, 4 * step) for window in windows]
            for lane in range(self.width):
                weight = self.f.load("i32", weights, 4 * (step * self.width + lane))
                for sums, pair in zip(totals, pairs, strict=True):
                    sums[lane] -= weight * pair + 0x8000 >> 16
        for window in windows:
            window += 4 * steps
        weights += 4 * steps * self.width
