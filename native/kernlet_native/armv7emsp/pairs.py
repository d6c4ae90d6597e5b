"""Pairs are two int16 halves, for `smlad`."""

from kernlet_native.compiler.builder import Value
from kernlet_native.int8.pairs import TiledPairs, int16_halves


class DspPairs(TiledPairs):
    def of(self, first: Value, second: Value) -> Value:
        return int16_halves(first, second)

    def of_inputs(self, word: Value) -> list[Value]:
        pairs = [self.f.variable(), self.f.variable()]
        self.f.machine(lambda a, even, odd, word: (a.sxtb16(even, word), a.sxtb16_8(odd, word)), pairs, [word])
        return pairs

    def accumulate(self, totals: list[list[Value]], weights: Value, windows: list[Value], steps: int) -> None:
        f, (sums,), (inputs,) = self.f, totals, windows
        for first in range(0, steps, 2):
            for pair in f.take(inputs, min(2, steps - first)):
                for two in sums[:2], sums[2:]:
                    for total, weight in zip(two, f.take(weights, 2), strict=True):
                        f.machine(lambda a, *registers: a.smlad(*registers), [total], [pair, weight, total])
