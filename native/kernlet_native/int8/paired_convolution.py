"""Convolution that multiplies everything, with inputs and weights packed in pairs.

The prepared weights of a *group* of channels are each one's constants, then their lifted biases, then their pairs,
interleaved. `work` holds the table of a unit's offsets, a strip's sums for one group, and the strip's units.
"""

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.int8 import finish
from kernlet_native.int8.finish import CONSTANTS_BYTES
from kernlet_native.int8.pairs import Pairs
from kernlet_native.int8.step import BIAS, WEIGHTS, Params, Step, whole_words
from kernlet_native.int8.strips import size_for, strips
from kernlet_native.int8.units import Units

_SLACK = 8  # multiplying may read two words past the last unit, or past the last weights
_LEAST_PIXELS = 4
_AMPLE_PIXELS = (12, 128)  # starting a channel costs about what finishing two of its sums does
_AMPLE_STRIP = 3072


class PairedConvolution:
    def __init__(self, f: Function, p: Params, pairs: Pairs) -> None:
        self.f, self.p, self.pairs = f, p, pairs
        self.units = Units(f, p, pairs)
        self.group = pairs.width
        self.prepared = (self.units.steps * 4 + (CONSTANTS_BYTES + 4)) * self.group + pairs.weights_slack
        self.prepare_work = self.units.table_bytes

    def least_work(self) -> Value:
        return self._work(_LEAST_PIXELS)

    def ample_work(self) -> Value:
        f, (few, many) = self.f, _AMPLE_PIXELS
        return self._work(f.smaller(f.larger(f.divide(_AMPLE_STRIP, self.units.bytes + 4 * self.group), few), many))

    def _work(self, pixels: Value | int) -> Value:
        return self.units.table_bytes + _SLACK + size_for(self.f, self.p, self._strip_size, pixels)

    def _strip_size(self, rows: Value | int, columns: Value | int) -> Value:
        return ((self.units.extra + columns) * self.units.bytes + columns * (4 * self.group)) * rows

    def prepare(self, step: Step) -> None:
        f, p, units = self.f, self.p, self.units
        units.make_table(step.work, p.kernel_width * p.channels, p.channels)
        record, block, lane = f.variable(step.input), f.variable(step.out), f.variable(0)
        with f.weighted(1 / 8), f.repeat(step.end_channel - step.first_channel):
            constants, bias_at = finish.scaling(f, p, record), block + (lane << 2) + CONSTANTS_BYTES * self.group
            finish.store(f, constants, block + lane * CONSTANTS_BYTES)
            f.store("i32", f.load("i32", record, BIAS) + constants("lift"), bias_at)
            record += WEIGHTS
            units.pack_weights(step.work, record, bias_at + 4 * self.group)
            record += whole_words(units.depth)
            lane.set(lane + 1 & self.group - 1)
            with f.when(lane.equals(0)):
                block += self.prepared

    def run(self, step: Step) -> None:
        f, units = self.f, self.units
        units.make_image_table(step.work)
        sums = step.work + units.table_bytes
        with strips(step, self._strip_size, step.work_bytes - units.table_bytes - _SLACK) as strip:
            first_unit = sums + strip.pixels * (4 * self.group)
            units.fill(step.input, step.work, strip, first_unit)
            run_bytes, gap = strip.columns * (4 * self.group), units.extra * units.bytes
            with f.when(gap.equals(0)):  # the rows' windows follow one another evenly
                run_bytes.set(first_unit - sums)
            block, out, end = f.variable(step.records), strip.out + step.first_channel, strip.out + step.end_channel
            with f.do_while(lambda: out < end):
                sum_at, window = f.variable(sums), f.variable(first_unit)
                with f.weighted(1 / 4), f.do_while(lambda: sum_at.differs(first_unit)):
                    biases = block + CONSTANTS_BYTES * self.group
                    self.pairs.multiply_some(
                        end - out, sum_at, sum_at + run_bytes, window, units.bytes, biases, units.steps
                    )
                    window += gap
                self._finish_group(block, sums, strip.pixels, out, end)
                block += self.prepared

    def _finish_group(self, block: Value, all_sums: Value, pixels: Value, out: Value, end: Value) -> None:
        """Moves `out` past the group's channels."""
        f = self.f
        constants, first_sum = f.variable(block), f.variable(all_sums)

        def finish_one() -> None:
            sums = first_sum, pixels, 4 * self.group
            finish.finish_channel(f, self.p, finish.stored(f, constants), constants, sums, out, self.p.out_channels)
            out.set(out + 1)

        if self.group == 1:
            return finish_one()
        last = f.smaller(out + self.group, end)
        with f.weighted(1 / 2), f.do_while(lambda: out.differs(last)):
            finish_one()
            constants += CONSTANTS_BYTES
            first_sum += 4
