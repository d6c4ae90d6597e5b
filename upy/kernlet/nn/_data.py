"""Checks samples and targets, and brings a few of them at a time into a float32 buffer."""

import struct
from array import array

from kernlet import _use
from kernlet._kernels import work_size
from kernlet._operators import float32
from kernlet._tensor import Tensor, tensor
from kernlet.nn._nodes import part, product, show

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from kernlet._types import Shape, Values
    from kernlet.nn import Network
    from kernlet.nn._passes import Pass

    Data = tuple["Samples", "Samples | Labels"]  # The samples and their targets

_CODES = {"float32": "f", "int16": "h", "int8": "b", "uint8": "B"}
_ONE = bytes(array("f", (1,)))


def run(one: "Pass", data: "Sequence[Samples | Labels]", indices: "Sequence[int]") -> "Any":
    """The result of a pass over these samples."""
    calls, inputs, result = one
    for place, target in enumerate(inputs):
        data[place].fill(target, indices)
    for function, arguments in calls:
        function(*arguments)
    return result


def as_tensor(name: str, values: "Values") -> Tensor:
    if not isinstance(values, Tensor):
        if isinstance(values, (list, tuple)):
            values = tensor(values)
        elif hasattr(values, "tolist"):
            values = tensor(values.tolist())
        else:
            raise TypeError("%s must be a Tensor or nested lists, not %s" % (name, type(values).__name__))
    if not isinstance(values.scale, (int, float)):
        raise ValueError("%s must have one scale, not one for each channel" % name)
    if values.layout != "ND" and not (values.layout[:2] == "NC" and values.layout.isalpha()):
        raise ValueError("%s has layout %s, but channels come first: use to_layout()" % (name, values.layout))
    return values if values.dtype in _CODES else values.dequantize()


class Samples:
    def __init__(self, name: str, values: "Values", shape: "Shape") -> None:
        self.tensor = values = as_tensor(name, values)
        if values.shape[1:] != shape and not (shape == (1,) and len(values.shape) == 1):
            raise ValueError("%s has shape %s, but the network needs %s" % (name, values.shape, show(shape)))
        self.name = name
        self.count = values.shape[0]
        self._row = len(values.data) // self.count
        self._staged = None
        if values.dtype != "float32":
            self._staged = bytearray(self._row)
            self._step = float32.dequantize(product(shape), values.dtype, values.scale, values.zero_point)
            self._kernel = _use("_kernels.dequantize")
            self._work = bytearray(work_size(self._kernel, self._step.params))

    def check_finite(self) -> None:
        if self.tensor.dtype == "float32":
            total = array("f", (0,))
            float32.total(1, self.tensor.size, 1, False).run(total, self.tensor.data)
            if total[0] - total[0]:
                raise ValueError("%s holds a NaN or an infinity" % self.name)

    def fill(self, target: Tensor, indices: "Sequence[int]") -> None:
        source, row = self.tensor.data, self._row
        for place, index in enumerate(indices):
            sample, out = source[index * row : (index + 1) * row], part(target.data, place, len(indices))
            if self._staged:
                self._staged[:] = sample  # kernels need aligned buffers
                step, work = self._step, self._work
                self._kernel.run(step.params, out, self._staged, b"", work, len(work), 0, step.rows, 0, 0)
            else:
                out[:] = sample


class Labels:
    """A class for each sample, which stands for a row of zeros with one 1."""

    def __init__(self, values: Tensor, classes: int) -> None:
        self.count = values.size
        self._labels = array("B" if classes <= 256 else "I")
        for index in range(self.count):
            (label,) = _real(values, index, 1)
            if not (0 <= label < classes and label == int(label)):
                raise ValueError(
                    "y[%d] is %g, but a label is a whole number from 0 to %d" % (index, label, classes - 1)
                )
            self._labels.append(int(label))
        self._zeros = bytes(4 * classes)

    def fill(self, target: Tensor, indices: "Sequence[int]") -> None:
        row = len(self._zeros)
        for place, index in enumerate(indices):
            target.data[place * row : (place + 1) * row] = self._zeros
            start = place * row + 4 * self._labels[index]
            target.data[start : start + 4] = _ONE


def _real(values: Tensor, row: int, width: int) -> "list[float]":
    form = "<%d%s" % (width, _CODES[values.dtype])
    stored = struct.unpack_from(form, values.data, row * struct.calcsize(form))
    return [(value - values.zero_point) * values.scale for value in stored]


def pair(x: "Values", y: "Values", net: "Network", loss: str) -> "Data":
    """The samples and their targets."""
    samples, y = Samples("x", x, net.input_shape[1:]), as_tensor("y", y)
    output_shape = net.output_shape[1:]
    samples.check_finite()
    width = product(output_shape)
    targets: Samples | Labels
    if loss != "mse" and y.shape[1:] in ((), (1,)) and output_shape == (width,) != (1,):
        targets = Labels(y, width)
    else:
        targets = Samples("y", y, output_shape)
        targets.check_finite()
        for index in range(0 if loss == "mse" else targets.count):
            row = _real(y, index, width)
            if min(row) < 0 or max(row) > 1.00001:  # a quantised 1 may be a little more
                raise ValueError("y[%d] is not from 0 to 1, as the target of a cross-entropy must be" % index)
    if targets.count != samples.count:
        raise ValueError("x has %d samples, but y has %d" % (samples.count, targets.count))
    return samples, targets
