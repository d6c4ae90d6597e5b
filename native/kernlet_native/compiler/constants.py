"""Follows constants through branches and loops, and drops the code that they keep from ever running."""

from collections.abc import Iterator

from kernlet_native.compiler.ir import ARITHMETIC, Label, Op, Variable, compare, signed

Known = dict[Variable, int]
TIED = {"take", "put", "machine"}  # an operand that these both read and write must stay one variable


def fold_constants(ops: list[Op]) -> list[Op]:
    """A label is taken to be unreachable, and a value there to be constant, until some path shows otherwise."""
    at_label: dict[Label, Known] = {}
    while True:
        before = {label: len(known) for label, known in at_label.items()}
        folded = list(_walk(ops, at_label))
        if before == {label: len(known) for label, known in at_label.items()}:
            return folded


def _walk(ops: list[Op], at_label: dict[Label, Known]) -> Iterator[Op]:
    def arrive(label: Label, known: Known) -> None:
        at_label[label] = dict(at_label[label].items() & known.items() if label in at_label else known)

    known: Known | None = {}  # None where nothing reaches
    for op in ops:
        if op.name == "label":
            if known is not None:
                arrive(op.detail, known)
            known = dict(at_label[op.detail]) if op.detail in at_label else None
        if known is None:
            continue
        if any(variable in known for variable in op.reads):
            kept = op.outs if op.name in TIED else ()
            op = op.on(op.outs, tuple(x if isinstance(x, int) or x in kept else known.get(x, x) for x in op.ins))
        if op.name == "branch" and not op.reads:
            if not compare(op.detail[1], *op.ins):  # type: ignore[arg-type]
                continue
            op = op.like("jump", (), (), op.destination)
        for variable in op.outs:
            known.pop(variable, None)
        if op.name in ARITHMETIC and (value := _value(op)) is not None:
            op = op.like("mov", op.outs, (value,))
            if op.outs[0].pin is None:
                known[op.outs[0]] = value
        if op.destination:
            arrive(op.destination, known)
        if op.name in ("jump", "leave"):
            known = None
        yield op


def _value(op: Op) -> int | None:
    if not op.reads:
        return signed(ARITHMETIC[op.name](*op.ins))
    is_zero = 0 in op.ins if op.name in ("mul", "and") else op.name in ("shl", "shr", "sar") and op.ins[0] == 0
    return 0 if is_zero else None
