"""SGD and Adam, with PyTorch's arithmetic. Each update is a few formulas over a layer's weights."""

from micropython import const

from kernlet import _use
from kernlet._kernels import work_size
from kernlet._operators import float32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from kernlet.nn._nodes import Node

    Pieces = Sequence[memoryview | bytearray]  # One long buffer, in parts

_PIECE = const(512)


def _checked(name: str, value: float, limit: float = 1) -> float:
    if not isinstance(value, (int, float)) or not 0 <= value < limit:
        raise ValueError("%s must be at least 0 and below %g, not %r" % (name, limit, value))
    return value


def pieces(view: memoryview) -> "Pieces":
    """State is kept in pieces, since a heap that has room for it seldom has that room in one place."""
    return [view[start : start + _PIECE] for start in range(0, len(view), _PIECE)]


class Optimizer:
    """Keeps each layer's state from one fit() to the next."""

    _moments = 0  # floats of state for each weight

    def __init__(self, lr: float) -> None:
        self.lr = _checked("lr", lr, 1e30)
        self._layers: dict[Node, _Layer] = {}
        self._params: dict[str, Any] = {}
        self._work = bytearray()

    def _add(self, node: "Node") -> None:
        if node not in self._layers:
            self._layers[node] = _Layer(node.weights, self._moments)

    def _step(self, node: "Node", gradient: "Pieces", samples: int) -> None:
        """Update a layer from the pieces of a gradient that was summed over the samples, and zero those."""
        self._update(self._layers[node], gradient, samples)
        self._compute("0", gradient, gradient, gradient)

    def _update(self, layer: "_Layer", gradient: "Pieces", samples: int) -> None:
        raise NotImplementedError

    def _compute(self, text: str, out: "Pieces", x: "Pieces", y: "Pieces", *constants: float) -> None:
        kernel = _use("_kernels.formula_f32")
        if text not in self._params:
            self._params[text] = float32.formula(text, 1, *constants).params
            self._work = bytearray(max(len(self._work), work_size(kernel, self._params[text])))
        params, work = self._params[text], self._work
        for index, value in enumerate(constants):
            params[1 + index] = float32.bits(value)
        for index, piece in enumerate(out):
            params[0] = len(piece) // 4
            kernel.run(params, piece, x[index], y[index], work, len(work), 0, 1, 0, 0)


class _Layer:
    def __init__(self, weights: memoryview, moments: int) -> None:
        self.weights = pieces(weights)
        self.moments = [[bytearray(len(piece)) for piece in self.weights] for _ in range(moments)]
        self.updates = 0


class SGD(Optimizer):
    """Stochastic gradient descent."""

    def __init__(self, lr: float = 0.01, momentum: float = 0.0) -> None:
        super().__init__(lr)
        self._momentum = _checked("momentum", momentum)
        self._moments = int(momentum > 0)

    def _update(self, layer: _Layer, gradient: "Pieces", samples: int) -> None:
        if self._moments:
            velocity = layer.moments[0]
            self._compute("z k0 * x k1 * +", velocity, gradient, gradient, self._momentum, 1 / samples)
            gradient, samples = velocity, 1
        self._compute("z x k0 * -", layer.weights, gradient, gradient, self.lr / samples)


class Adam(Optimizer):
    """Adam, by Kingma and Ba."""

    _moments = 2

    def __init__(self, lr: float = 0.001, betas: "tuple[float, float]" = (0.9, 0.999), eps: float = 1e-8) -> None:
        super().__init__(lr)
        self._betas = [_checked("each of betas", beta) for beta in betas]
        self._eps = _checked("eps", eps)
        if len(betas) != 2 or eps < 1e-30:
            raise ValueError("Adam needs two betas, and an eps above 0")

    def _update(self, layer: _Layer, gradient: "Pieces", samples: int) -> None:
        (first, second), (mean, square) = self._betas, layer.moments
        layer.updates += 1
        self._compute("z k0 * x k1 * +", mean, gradient, gradient, first, (1 - first) / samples)
        self._compute("z k0 * x x * k1 * +", square, gradient, gradient, second, (1 - second) / samples / samples)
        # Both corrections for the moments' start at zero go into the constants.
        root = (1 - second**layer.updates) ** 0.5
        rate = self.lr * root / (1 - first**layer.updates)
        self._compute("z x k0 * y sqrt k1 + / -", layer.weights, mean, square, rate, self._eps * root)
