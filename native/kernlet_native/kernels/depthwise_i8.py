"""int8 depthwise convolution: chooses between a tile of the input and the image as it lies."""

from collections.abc import Callable, Sequence

from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.viper import Generator
from kernlet_native.int8.direct_depthwise import DirectDepthwise
from kernlet_native.int8.step import Params, Step
from kernlet_native.int8.tiled_depthwise import WHOLE_ROW, TiledDepthwise
from kernlet_native.layers import Choice, Layer, Variant
from kernlet_native.specialise import RECTIFIED, Kind, shared_variant, shifts_left, sizes

_FEW_PIXELS = 3  # up to which a tile is not repaid
_WIDEST_WINDOW = 512  # pixels, with the gaps that dilation and strides leave
_THREE_BY_THREE = {"kernel_height": 3, "kernel_width": 3, "dilation_y": 1, "dilation_x": 1}
_KINDS = [
    Kind(RECTIFIED),
    Kind({"zero_point": -128}),
    Kind(_THREE_BY_THREE, worth_sharing=True),
    Kind({"stride_y": 1, "stride_x": 1}),
]


def replacements(isa: str) -> dict[str, Generator]:
    return {"work_size": _work_size, "run": _run}


def choose(layers: Sequence[Layer], isa: str) -> list[Choice]:
    direct = [bool(sizes(Variant(layer.op, isa), layer, lambda f, p: [_goes_direct(f, p)])[0]) for layer in layers]
    variants = {True: Variant("depthwise_i8", isa, without=("tiled",))}
    if tiled := [layer for layer, each in zip(layers, direct, strict=True) if not each]:
        variants[False] = shared_variant(tiled, isa, _KINDS, _tiled_paths, without=("direct",))
    return [_choice(layer, variants[each]) for layer, each in zip(layers, direct, strict=True)]


def _tiled_paths(layer: Layer) -> dict[str, bool]:
    p = layer.params
    usual = _THREE_BY_THREE.items() <= p.items() and p["stride_x"] <= 2
    padded = p["pad_left"] == 1 and 1 < p["out_width"] == p["width"] <= WHOLE_ROW
    return {
        "3 x 3": usual,
        "open edges": usual and p["stride_x"] == 1 and not padded,
        "any window": not usual,
        "bytes": p["channels"] % 4 > 0 or p["out_channels"] != p["channels"],
        "left shifts": shifts_left(layer),
    }


def _choice(layer: Layer, variant: Variant) -> Choice:
    def measure(f: Function, p: Params) -> list[Value]:
        method = TiledDepthwise(f, p) if f.takes("tiled") else DirectDepthwise(f, p)
        return [method.least_work(), method.ample_work()]

    least, ample = sizes(variant, layer, measure)
    return Choice(variant, least, ample, group=4)


def _goes_direct(f: Function, p: Params) -> Value:
    """1 or 0. Each extent is capped first, so that their product cannot overflow."""
    height = f.smaller((p.kernel_height - 1) * p.dilation_y + p.stride_y, _WIDEST_WINDOW + 1)
    width = f.smaller((p.kernel_width - 1) * p.dilation_x + p.stride_x, _WIDEST_WINDOW + 1)
    return (_WIDEST_WINDOW - height * width | p.out_height * p.out_width - 1 - _FEW_PIXELS).unsigned_shift(31)


def _with_method(f: Function, p: Params, use: Callable[[TiledDepthwise | DirectDepthwise], object]) -> None:
    direct = _goes_direct(f, p) if f.takes("direct") and f.takes("tiled") else f.variable(int(f.takes("direct")))
    f.either(direct.differs(0), lambda: use(DirectDepthwise(f, p)), lambda: use(TiledDepthwise(f, p)))


def _work_size(f: Function, params: Value) -> Value:
    size = f.variable()
    _with_method(f, Params(f, "depthwise_i8", params), lambda method: size.set(method.ample_work()))
    return size


def _run(f: Function, *arguments: Value) -> None:
    step = Step(f, "depthwise_i8", *arguments)
    _with_method(f, step.p, lambda method: method.run(step))
