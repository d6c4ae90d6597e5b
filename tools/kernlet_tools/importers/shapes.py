"""Gives a model's dynamic axes the sizes that --input-shape asks for."""

import re
from collections.abc import Sequence

from kernlet_tools.errors import KernletError
from kernlet_tools.graph.values import Shape

Declared = Sequence[int | None] | None  # None stands for a dynamic axis, or for a shape that the file leaves out.


def fix(given: Sequence[str], inputs: Sequence[tuple[str, Declared]]) -> list[Shape]:
    """`given` has "1x49x10" for each input in turn, or "NAME=1x49x10" for some. A dynamic batch defaults to 1."""
    names = [name for name, _ in inputs]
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
    return [_fixed(name, shape, asked.get(index), len(inputs) > 1) for index, (name, shape) in enumerate(inputs)]


def _fixed(name: str, declared: Declared, asked: Shape | None, several: bool) -> Shape:
    option = f"--input-shape {name}=" if several else "--input-shape "
    if declared is None:
        if asked is None:
            raise KernletError(f"the input {name!r} has no shape: give one, such as {option}1x49x10")
        return asked
    pattern = "x".join("?" if extent is None else str(extent) for extent in declared)
    if asked is not None:
        if len(asked) != len(declared) or any(own not in (None, new) for own, new in zip(declared, asked, strict=True)):
            raise KernletError(
                f"--input-shape is {'x'.join(map(str, asked))}, but the input {name!r} has the shape {pattern}: "
                "give every axis, and change only those marked ?"
            )
        return asked
    if axes := [str(axis) for axis, extent in enumerate(declared) if axis and extent is None]:
        raise KernletError(
            f"the input {name!r} has no fixed size along ax{'e' if len(axes) > 1 else 'i'}s {' and '.join(axes)}: "
            f"give {option}{re.sub('^[?]', '1', pattern)}, with a size for each ?"
        )
    return tuple(1 if extent is None else extent for extent in declared)
