"""TensorFlow's tensor lists, in which a recurrent layer with a dynamic batch keeps its results.

Once the batch is fixed, a list is a plain float tensor with its items along the first axis.
"""

from collections.abc import Sequence

import numpy as np

from kernlet_tools import limits
from kernlet_tools.errors import KernletError
from kernlet_tools.graph import FLOAT, INDEX, Value, constant
from kernlet_tools.importers.tflite.scope import Call, Rule

PREFIX = "FlexTensorList"
ADVICE = (
    f"{PREFIX} operators come from a recurrent layer with a dynamic batch: give the model's input a fixed one, "
    "as in keras.Input(shape, batch_size=1)."
)


class _Unfilled(Value):
    """A list of zeros, whose items' shape is a guess until one is put in."""


def _zeros(count: int, shape: Sequence[int]) -> Value:
    limits.check_shape((count, *shape))
    return _Unfilled((count, *shape), FLOAT, data=np.zeros((count, *shape), np.float32))


def _reserve(call: Call) -> Value:
    if len(call.inputs) != 2:
        raise KernletError("a list without a shape and a length")
    (count,), (batch, *_) = call.ints(1), call.graph.inputs[0].shape
    return _zeros(count, [batch if extent < 0 else extent for extent in call.ints(0)])


def item(call: Call) -> Value:
    """What SetItem puts in, with an axis for the list."""
    if call[2].type == INDEX:
        raise KernletError("a list of integers")
    return call.graph.reshape(call.graph.convert(call[2], FLOAT), (1, *call[2].shape))


def _set_item(call: Call) -> Value:
    items, (index,) = call[0], call.ints(1)
    items = _zeros(items.shape[0], call[2].shape) if isinstance(items, _Unfilled) else items
    before, after = (call.graph.slice(items, 0, part) for part in (range(index), range(index + 1, items.shape[0])))
    return call.step("concatenate", before, item(call), after, axis=0)


def _get_item(call: Call) -> Value:
    items, (index,) = call[0], call.ints(1)
    return call.typed(call.graph.reshape(call.graph.slice(items, 0, range(index, index + 1)), items.shape[1:]))


RULES: dict[str, Rule] = {
    f"{PREFIX}Reserve": _reserve,
    f"{PREFIX}FromTensor": lambda call: call.typed(call[0]),
    f"{PREFIX}SetItem": _set_item,
    f"{PREFIX}GetItem": _get_item,
    f"{PREFIX}Stack": lambda call: call.typed(call[0]),
    f"{PREFIX}Length": lambda call: constant(call[0].shape[0], INDEX),
}
