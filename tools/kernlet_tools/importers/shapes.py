"""Gives a model's dynamic axes the sizes that --input-shape asks for."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from kernlet_tools.errors import KernletError
from kernlet_tools.graph.values import Shape


class Input(NamedTuple):
    name: str
    shape: Sequence[int | None] | None  # None stands for a dynamic axis, or for a shape that the file leaves out.
    batch_axes: Sequence[int] = (0,)


def fix(given: Sequence[str], inputs: Sequence[tuple[Any, ...]]) -> list[Shape]:
    """`given` has "1x49x10" for each input in turn, or "NAME=1x49x10" for some. Each input is an Input's fields."""
    names = [name for name, *_ in inputs]
    asked: dict[int, Shape] = {}
    for position, text in enumerate(given):
        name, named, sizes = text.rpartition("=")
        if not re.fullmatch(r"[1-9]\d*([x,][1-9]\d*)*", sizes := sizes.replace(" ", "").lower()):
            raise KernletError(f"--input-shape is {text!r}: give positive sizes such as 1x49x10, or NAME=1x49x10")
        index = (names.index(name) if name in names else None) if named else position
        if index is None or index in asked or (not named and len(given) != len(inputs)):
            listed = ", ".join(map(repr, names))
            raise KernletError(f"give --input-shape once for each input, or as NAME=...: the model has {listed}")
        asked[index] = tuple(map(int, re.split("[x,]", sizes)))
    return [_fixed(Input(*each), asked.get(index), len(inputs) > 1) for index, each in enumerate(inputs)]


def _fixed(edge: Input, asked: Shape | None, several: bool) -> Shape:
    """A dynamic batch is 1 by default."""
    name, declared, batch_axes = edge
    option = f"--input-shape {name}=" if several else "--input-shape "
    if declared is None:
        if asked is None:
            raise KernletError(f"the input {name!r} has no shape: give one, such as {option}1x49x10")
        return asked
    if asked is not None:
        if len(asked) != len(declared) or any(own not in (None, new) for own, new in zip(declared, asked, strict=True)):
            raise KernletError(
                f"--input-shape is {_pattern(asked)}, but the input {name!r} has the shape {_pattern(declared)}: "
                "give every axis, and change only those marked ?"
            )
        return asked
    declared = [1 if extent is None and axis in batch_axes else extent for axis, extent in enumerate(declared)]
    if axes := [str(axis) for axis, extent in enumerate(declared) if extent is None]:
        raise KernletError(
            f"the input {name!r} has no fixed size along ax{'e' if len(axes) > 1 else 'i'}s {' and '.join(axes)}: "
            f"give {option}{_pattern(declared)}, with a size for each ?"
        )
    return tuple(extent or 0 for extent in declared)


def _pattern(shape: Sequence[int | None]) -> str:
    return "x".join("?" if extent is None else str(extent) for extent in shape)
