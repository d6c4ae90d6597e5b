"""Max pooling is the viper kernel, less the code for what a model's pools do not have."""

from collections.abc import Sequence

from kernlet_native.layers import Choice, Layer
from kernlet_native.specialise import Kind, shared_variant

_KINDS = [Kind({"dilation_y": 1, "dilation_x": 1}), Kind({"low": -128, "high": 127})]


def choose(layers: Sequence[Layer], isa: str) -> list[Choice]:
    return [Choice(shared_variant(layers, isa, _KINDS), 0, 0)] * len(layers)
