"""int8 convolution: chooses between multiplying everything and skipping zeros.

Either method first prepares the weights. A variant leaves that to its own function, and the general kernel does it in
`work`, for as many channels at a time as fit.
"""

from collections.abc import Sequence
from functools import partial

from kernlet_native.armv6m.pairs import UNROLL, ThumbPairs
from kernlet_native.armv7emsp.pairs import DspPairs
from kernlet_native.compiler.builder import Function, Value
from kernlet_native.compiler.ir import Label
from kernlet_native.compiler.viper import Generator
from kernlet_native.int8.paired_convolution import PairedConvolution
from kernlet_native.int8.pairs import Pairs
from kernlet_native.int8.sparse_convolution import SparseConvolution
from kernlet_native.int8.step import WEIGHTS, Params, Step, whole_words
from kernlet_native.layers import Choice, Layer, Variant
from kernlet_native.rv32imc.pairs import RiscVPairs
from kernlet_native.specialise import RECTIFIED, Kind, meets_borders, shared_variant, shifts_left, sizes
from kernlet_native.xtensawin.pairs import Mac16Pairs

PAIRS: dict[str, type[Pairs]] = {
    "armv6m": ThumbPairs,
    "armv7emsp": DspPairs,
    "rv32imc": RiscVPairs,
    "xtensawin": Mac16Pairs,
}
# The fewest channels, in and out, and the least depth that repay a list. The other instruction sets multiply too fast.
_SKIPS_ZEROS = {"armv6m": (16, 36), "rv32imc": (12, 32)}
_MODEST_WORK = 12 * 1024
_LONGEST_LIST = 640  # deeper windows take too much memory for a block of weights and a list

_UNDILATED = {"dilation_y": 1, "dilation_x": 1}
_POINTWISE = {"kernel_height": 1, "kernel_width": 1, "stride_y": 1, "stride_x": 1, "pad_top": 0, "pad_left": 0}
_KINDS = [Kind(RECTIFIED), Kind(_UNDILATED), Kind(_POINTWISE | _UNDILATED, worth_sharing=True)]


def replacements(isa: str) -> dict[str, Generator]:
    return {"work_size": _work_size, "run": _run}


def choose(layers: Sequence[Layer], isa: str) -> list[Choice]:
    sparse = [isa in _SKIPS_ZEROS and _has_zeros_to_skip(layer, *_SKIPS_ZEROS[isa]) for layer in layers]
    variants = {}
    for skips in set(sparse):
        alike = [layer for layer, each in zip(layers, sparse, strict=True) if each == skips]
        paths = _sparse_paths if skips else _paired_paths
        variants[skips] = shared_variant(
            alike, isa, _KINDS, paths, ("paired" if skips else "sparse",), "kernels.conv_i8"
        )
    return [_choice(layer, variants[skips], skips) for layer, skips in zip(layers, sparse, strict=True)]


def bodies(variant: Variant) -> dict[str, Generator]:
    def write(name: str, f: Function, *arguments: Value) -> None:
        step = Step(f, "conv_i8", *arguments)
        getattr(_method(f, step.p), name)(step)

    return {name: partial(write, name) for name in ("prepare", "run")}


def _has_zeros_to_skip(layer: Layer, fewest_channels: int, least_depth: int) -> bool:
    p = layer.params
    depth = p["kernel_height"] * p["kernel_width"] * p["channels"]
    rectified = p["zero_point"] == -128 and not layer.first and p["channels"] % 4 == 0
    return (
        rectified and min(p["channels"], p["out_channels"]) >= fewest_channels and least_depth <= depth <= _LONGEST_LIST
    )


def _sparse_paths(layer: Layer) -> dict[str, bool]:
    p = layer.params
    return {
        "overlaps": p["stride_x"] < p["kernel_width"],
        "borders": meets_borders(p),
        "odd channels": p["out_channels"] % 2 > 0,
        "left shifts": shifts_left(layer),
    }


def _paired_paths(layer: Layer) -> dict[str, bool]:
    p = layer.params
    cut_short = p["stride_x"] < p["kernel_width"] and p["kernel_width"] % p["stride_x"] > 0  # a row's last unit
    return {
        "long windows": (p["kernel_height"] * p["channels"] + 1) * p["kernel_width"] - 1 > 2 * UNROLL,  # with padding
        "narrow groups": p["out_channels"] % 4 in (1, 2),
        "words": p["channels"] % 4 == 0,
        "bytes": p["channels"] % 4 > 0,
        "borders": cut_short or meets_borders(p),
        "left shifts": shifts_left(layer),
    }


def _choice(layer: Layer, variant: Variant, sparse: bool) -> Choice:
    def measure(f: Function, p: Params) -> list[Value | int]:
        method = _method(f, p)
        return [method.least_work(), method.ample_work(), method.group, method.prepared, method.prepare_work]

    least, ample, group, prepared, prepare_work = sizes(variant, layer, measure)
    return Choice(variant, least, ample, group, prepared, sparse, prepare_work)


def _paired(f: Function, p: Params) -> PairedConvolution:
    return PairedConvolution(f, p, PAIRS[f.target.name](f))


def _method(f: Function, p: Params) -> PairedConvolution | SparseConvolution:
    """A variant's only one."""
    return _paired(f, p) if f.takes("paired") else SparseConvolution(f, p)


def _work_size(f: Function, params: Value) -> Value:
    p = Params(f, "conv_i8", params)
    paired = _paired(f, p)
    # A block of 16 channels of either method takes about as much as this.
    ample = (
        paired.ample_work() + f.smaller(p.out_channels + 15 >> 4, 64) * paired.prepared * (16 // paired.group) + 1024
    )
    return f.larger(f.smaller(ample, _MODEST_WORK), paired.least_work() + paired.prepared)


def _run(f: Function, *arguments: Value) -> None:
    step = Step(f, "conv_i8", *arguments)
    everything, done, room = Label(), Label(), whole_words(step.work_bytes - 3)
    if f.target.name in _SKIPS_ZEROS:
        sparse = SparseConvolution(f, step.p)
        sparse.unless_faster(step, everything)
        spare, channels = room - sparse.least_work(), f.variable(sparse.group // 2)
        f.jump(everything, spare < sparse.prepared >> 1)
        weights = sparse.prepared >> 1
        with f.when(spare >= sparse.prepared):
            _fit_groups(step, sparse, spare, channels, weights)
        _in_passes(step, sparse, channels, room - weights)
        f.jump(done)
    f.place(everything)
    paired, channels, weights = _paired(f, step.p), f.variable(), f.variable()
    _fit_groups(
        step, paired, room - f.smaller(paired.ample_work(), f.larger(room >> 2, paired.least_work())), channels, weights
    )
    _in_passes(step, paired, channels, room - weights)
    f.place(done)


def _fit_groups(
    step: Step, method: PairedConvolution | SparseConvolution, room: Value, channels: Value, size: Value
) -> None:
    """Sets the channels and the bytes of as many groups as are needed and fit, and at least one."""
    f = step.f
    channels.set(method.group)
    size.set(method.prepared)
    with f.weighted(1 / 8), f.while_(lambda: channels < step.end_channel - step.first_channel) as loop:
        f.jump(loop.end, size + method.prepared > room)
        channels += method.group
        size += method.prepared


def _in_passes(step: Step, method: PairedConvolution | SparseConvolution, channels: Value, work_bytes: Value) -> None:
    """The prepared weights lie after the first `work_bytes` of `work`."""
    f, p = step.f, step.p
    records, prepared = f.variable(step.records), step.work + work_bytes
    with f.weighted(1 / 8), f.count(step.first_channel, step.end_channel, channels) as first:
        end = f.smaller(first + channels, step.end_channel)
        part = step.but(work_bytes=work_bytes, first_channel=first, end_channel=end)
        method.prepare(part.but(out=prepared, input=records))
        method.run(part.but(records=prepared))
        records += channels * (whole_words(p.kernel_height * p.kernel_width * p.channels) + WEIGHTS)
