"""What the planner asks about a step, and what it is told."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layer:
    """One step of a model."""

    op: str
    params: dict[str, int]  # by name, in order
    rows: int
    cost: int  # the step's hint, times its loop's turns
    records: bytes = b""  # as the kernel gets them
    channels: int = 0
    band: int = 0  # in a chain: the most rows in one call, which always has all the channels
    first: bool = False  # whether no earlier step has weights, so that it may read raw data. choose() sets it.


@dataclass(frozen=True)
class Variant:
    """All that a piece of code depends on. Equal variants are compiled, stored and loaded once.

    `method` names a module of this package whose bodies(variant) generates the code, or else that is the operator's
    general kernel. Either way, some parameters may be `constants`, and it may be made `without` some paths.
    """

    op: str
    isa: str
    method: str = ""
    constants: tuple[tuple[str, int], ...] = ()
    without: tuple[str, ...] = ()


@dataclass(frozen=True)
class Choice:
    variant: Variant
    least_work: int  # bytes
    ample_work: int  # more than this gains under about 1%
    group: int = 1  # calls are best split at multiples of this many channels
    prepared: int = 0  # bytes of prepared weights for each `group` channels, or 0 if the variant has no prepare()
    halves: bool = False  # whether preparing at most half a group takes half of `prepared`
    prepare_work: int = 0  # the bytes of work that prepare() needs
