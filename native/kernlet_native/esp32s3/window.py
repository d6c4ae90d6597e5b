"""The geometry of a window that slides over an image."""

from dataclasses import dataclass

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.int8.step import Params


@dataclass
class Axis:
    extent: Value
    outputs: Value
    taps: Value
    stride: Value
    dilation: Value
    pad: Value

    def start(self, output: Value) -> Value:
        """Where that output's window begins."""
        return output * self.stride - self.pad

    def overhang(self) -> Value:
        """Negative if any window leaves the image."""
        return -self.pad | self.extent - 1 - self.start(self.outputs - 1) - (self.taps - 1) * self.dilation


def axes(f: Function, p: Params) -> tuple[Axis, Axis]:
    """y and x. Inner loops run along x, so a pointwise layer's image, or a single column, is taken as one long row."""
    y = Axis(p.height, p.out_height, p.kernel_height, p.stride_y, p.dilation_y, p.pad_top)
    x = Axis(p.width, p.out_width, p.kernel_width, p.stride_x, p.dilation_x, p.pad_left)
    line, plane = Label(), Label()
    f.jump(plane, (x.taps - 1 | x.pad | x.outputs - x.extent).differs(0))
    f.jump(line, x.extent.equals(1))
    f.jump(plane, ((y.taps | y.stride | x.stride) - 1 | y.pad).differs(0))
    f.place(line)
    x.extent *= y.extent
    x.outputs *= y.outputs
    for name in "taps", "stride", "dilation", "pad":
        getattr(x, name).set(getattr(y, name))
    for name, value in vars(y).items():
        value.set(int(name != "pad"))
    f.place(plane)
    return y, x


def inside(f: Function, start: Value, step: Value, count: Value, extent: Value) -> tuple[Value, Value]:
    """Of `count` places from `start` on: how many lie before the image, and how many in it (0 or less for none)."""
    before, end = f.variable(0), f.variable(count)
    with f.when(start < 0):
        before.set(f.divide(step - 1 - start, step))
    with f.when(start + (count - 1) * step >= extent):
        end.set(f.divide(f.larger(extent - start, 0) + step - 1, step))
    return before, end - before
