"""Float32 networks, defined in a few lines of text and trained where they run. See docs/nn.md."""

from kernlet import _use
from kernlet._tensor import Tensor, wrap
from kernlet.nn import _weights
from kernlet.nn._briefly import Briefly
from kernlet.nn._nodes import show
from kernlet.nn._optimizers import SGD, Adam

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from kernlet._types import Values
    from kernlet.nn._nodes import Node, Value

__all__ = ["SGD", "Adam", "Network", "load"]

# Reading the text and planning the steps take about 25 KB of code, which a board has better uses for afterwards.
_planning = Briefly("_notation", "_rules", "_schedule", "_forward", "_backward", "_losses", "_passes", "_files")


def load(path: str, seed: int = 0) -> "Network":
    """A network that save() wrote, to run or to train further. `seed` is for the shuffling."""
    with _planning:
        return _use("nn._files").load(path, seed)


class Network:
    """The text is parsed, never executed. A layer is known by its name or its index in summary()."""

    def __init__(
        self,
        text: str,
        input_shape: "Sequence[str | int]",
        output_shape: "Sequence[str | int] | None" = None,
        seed: int = 0,
    ) -> None:
        if not isinstance(text, str) or not isinstance(seed, int):
            raise TypeError("text must be a string and seed an integer, not %s and %s" % (type(text), type(seed)))
        self._text = text
        self._source: Value
        self._nodes: list[Node]
        with _planning:
            self._source, self._nodes = _use("nn._notation").parse(text, input_shape, output_shape)
        self.input_shape: tuple[Any, ...] = ("B",) + self._source.shape
        self.output_shape: tuple[Any, ...] = ("B",) + self._nodes[-1].outputs[0].shape
        self.parameter_count = sum(node.parameter_count for node in self._nodes)
        self.labels: list[str] | None = None
        self.validation_losses: list[float] = []
        self._shuffler = seed & 0xFFFFFFFF
        self._predictor: Any = None
        _weights.create(self._nodes, self._shuffler)

    def summary(self) -> str:
        """A table of the layers and their shapes."""
        rows = [["index", "name", "operation", "input shapes", "output shapes"]]
        for index, node in enumerate(self._nodes):
            shapes = [", ".join(show(value.shape) for value in values) for values in (node.inputs, node.outputs)]
            rows.append([str(index), node.name, node.operation] + shapes)
        form = "".join("%%-%ds  " % max(len(row[column]) for row in rows) for column in range(4)) + "%s"
        frozen = sum(node.parameter_count for node in self._nodes if node.frozen)
        lines = ["Network: %s -> %s  dtype=float32" % (show(self.input_shape[1:]), show(self.output_shape[1:]))]
        lines += [form % tuple(row) for row in rows]
        lines.append("Parameters: %d" % self.parameter_count + (" (%d frozen)" % frozen if frozen else ""))
        return "\n".join(lines)

    __str__ = summary

    def predict(self, x: "Values") -> Tensor:
        """The outputs [N, ...] for samples [N, ...]. One sample without its batch axis gives [1, ...]."""
        data = _use("nn._data")
        x = data.as_tensor("x", x)
        if x.shape == self._source.shape:
            x = wrap((1,) + x.shape, x.dtype, x.data, "ND", x.scale, x.zero_point)
        samples = data.Samples("x", x, self._source.shape)
        if not self._predictor:
            with _planning:
                (self._predictor,) = _use("nn._passes").bind([_use("nn._passes").Plan(self)])
        result = wrap((samples.count,) + self.output_shape[1:])
        for index in range(samples.count):
            row = data.run(self._predictor, (samples,), (index,))
            result.data[index * len(row) : (index + 1) * len(row)] = row
        return result

    def fit(
        self,
        x: "Values",
        y: "Values",
        loss: "str | None" = None,
        optimizer: "SGD | Adam | None" = None,
        epochs: int = 1,
        batch_size: int = 16,
        *,
        shuffle: bool = True,
        validation: "tuple[Values, Values] | None" = None,
        patience: "int | None" = None,
        callback: "Callable[[int, float], object] | None" = None,
    ) -> "list[float]":
        """Train on samples x and their labels or targets y. Returns each epoch's mean loss."""
        self._predictor = None
        trainer = _use("nn._training").Trainer(self, optimizer or Adam(), batch_size, validation is not None)
        try:
            with _planning:
                trainer.prepare(x, y, loss, validation)
            return trainer.fit(epochs, shuffle, patience, callback)
        finally:
            trainer.release()

    def evaluate(self, x: "Values", y: "Values", loss: "str | None" = None) -> float:
        """The mean loss on these samples. It changes nothing."""
        with _planning:
            return _use("nn._training").evaluate(self, x, y, loss)

    def training_bytes(
        self,
        samples: int,
        loss: "str | None" = None,
        optimizer: "SGD | Adam | None" = None,
        batch_size: int = 16,
        *,
        validation: bool = False,
    ) -> int:
        """The RAM that fit() will take beyond the network and the data, to compare with gc.mem_free()."""
        with _planning:
            return (
                _use("nn._training").Trainer(self, optimizer or Adam(), batch_size, validation).measure(samples, loss)
            )

    def freeze(self, *layers: "str | int") -> None:
        """Keep fit() from changing these layers, or all of them if none is given."""
        for node in [self._node(layer) for layer in layers] or self._nodes:
            node.frozen = True

    def unfreeze(self, *layers: "str | int") -> None:
        """Undo freeze()."""
        for node in [self._node(layer) for layer in layers] or self._nodes:
            node.frozen = False

    def get_weights(self, layer: "str | int") -> "dict[str, Tensor]":
        """Copies of a layer's parameters, with PyTorch's names and shapes."""
        return _weights.read(self._node(layer))

    def set_weights(self, layer: "str | int", **parameters: "Values") -> None:
        """Replace some of what get_weights() gives."""
        _weights.write(self._node(layer), parameters)

    def save(self, path: str, labels: "list[str] | None" = None) -> None:
        """Write a model for kernlet.load(), nn.load() and `kernlet convert`."""
        with _planning:
            _use("nn._files").save(self, path, self.labels if labels is None else labels)

    def _node(self, layer: "str | int") -> "Node":
        for index, node in enumerate(self._nodes):
            if layer in (node.name, index, index - len(self._nodes)):
                return node
        raise ValueError("no layer is %r: the names are %s" % (layer, ", ".join(node.name for node in self._nodes)))
