"""Simplifications that hold on every instruction set."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from kernlet_native.compiler.constants import TIED, fold_constants
from kernlet_native.compiler.ir import (
    ARITHMETIC,
    COMMUTATIVE,
    MIRROR,
    NEGATION,
    WITHOUT_EFFECT,
    Op,
    Operand,
    Variable,
    compare,
    live_after,
    signed,
)

_IDENTITY = {"add": 0, "or": 0, "xor": 0, "shl": 0, "shr": 0, "sar": 0, "mul": 1, "udiv": 1, "and": -1}


def optimise(ops: list[Op]) -> list[Op]:
    ops = _tidy_jumps(fold_constants(ops))
    for _ in range(2):
        ops = drop_unused(_tidy_jumps(list(_propagate(_separate_lives(ops)))))
        ops = fuse(ops, _merge)
    return ops


def _separate_lives(ops: list[Op]) -> list[Op]:
    """Give each unrelated use of a variable, such as the `i` of two loops, a variable of its own."""
    parent: dict[object, object] = {}

    def root(life: object) -> object:
        while (above := parent.get(life, life)) != life:
            parent[life] = life = parent.get(above, above)
        return life

    current: dict[Variable, object] = {}
    lives = []
    falls_through = False
    for index, (op, live) in enumerate(zip(ops, live_after(ops), strict=True)):
        if label := op.detail if op.name == "label" else op.destination:
            for variable in live if falls_through else ():
                parent[root(current.get(variable, variable))] = root((label, variable))
            if op.name == "label":
                current = {variable: (label, variable) for variable in live}
        read = {variable: current.get(variable, variable) for variable in op.reads}
        current |= {variable: read.get(variable, (index, variable)) for variable in op.outs}
        lives.append((read, {variable: current[variable] for variable in op.outs}))
        falls_through = op.name not in ("jump", "leave")

    renamed: dict[object, Variable] = {}

    def rename(variable: Variable, life: object) -> Variable:
        if (life := root(life)) not in renamed:
            renamed[life] = Variable(variable.pin, variable.constant, variable.home)
        return renamed[life]

    return [
        op.on(
            tuple(rename(x, written[x]) for x in op.outs),
            tuple(rename(x, read[x]) if isinstance(x, Variable) else x for x in op.ins),
        )
        for op, (read, written) in zip(ops, lives, strict=True)
    ]


def _propagate(ops: list[Op]) -> Iterator[Op]:
    """Fold constants, see through copies and reuse results, from one label to the next."""
    writes = Counter(variable for op in ops for variable in op.outs)
    constants = {op.outs[0]: op.ins[0] for op in ops if op.name == "mov" and not op.reads and writes[op.outs[0]] == 1}
    made_by: dict[Variable, Op] = {}  # only while that operation's operands are unchanged

    def source(operand: Operand) -> Operand:
        if isinstance(operand, int) or operand.pin is not None:
            return operand
        maker = made_by.get(operand)
        return maker.ins[0] if maker and maker.name == "mov" else constants.get(operand, operand)

    for op in ops:
        if op.name == "label":
            made_by = {}
        keeps = op.outs if op.name in TIED or op.name == "add" else ()
        op = _simplify(op.on(op.outs, tuple(x if x in keeps else source(x) for x in op.ins)), made_by)
        if op.name in ARITHMETIC and op.name != "mov":
            for variable, maker in made_by.items():
                if (maker.name, maker.ins) == (op.name, op.ins):
                    op = op.like("mov", op.outs, (variable,))
                    break
        if op.name == "nothing" or (op.name == "mov" and op.outs == op.ins):
            continue
        if op.outs:
            changed = set(op.outs)
            made_by = {v: maker for v, maker in made_by.items() if changed.isdisjoint((v, *maker.reads))}
            free = all(variable.pin is None for variable in (*op.outs, *op.reads))
            if op.name in (*ARITHMETIC, "load") and free and changed.isdisjoint(op.reads):
                made_by[op.outs[0]] = op
        yield op


def _simplify(op: Op, made_by: dict[Variable, Op]) -> Op:
    def made(operand: Operand, name: str) -> tuple[Operand, int] | None:
        maker = made_by.get(operand) if isinstance(operand, Variable) else None
        if maker and maker.name == name and isinstance(maker.ins[1], int):
            return maker.ins[0], maker.ins[1]
        return None

    if op.name in ARITHMETIC and not op.reads:
        return op.like("mov", op.outs, (signed(ARITHMETIC[op.name](*op.ins)),))
    if op.name == "branch":
        (a, b), (label, comparison) = op.ins, op.detail
        if isinstance(a, int) and isinstance(b, int):
            return op.like("jump" if compare(comparison, a, b) else "nothing", (), (), label)
        return op.like("branch", (), (b, a), (label, MIRROR[comparison])) if isinstance(a, int) else op
    if op.name not in ARITHMETIC or len(op.ins) == 1:
        return op
    name, (a, b) = op.name, op.ins
    if name in COMMUTATIVE and (isinstance(a, int) or b in op.outs):
        a, b = b, a
    if isinstance(b, int):
        if name == "sub" and (flipped := made(a, "xor")) and flipped[1] == b and isinstance(flipped[0], Variable):
            loaded = made_by.get(flipped[0])
            if loaded and (loaded.detail, b) in (("u8", 128), ("u16", 32768)):
                return op.like("sext" + loaded.detail[1:], op.outs, (flipped[0],))
        if name == "sar" and b in (16, 24) and (raised := made(a, "shl")) and raised[1] == b:
            return op.like(f"sext{32 - b}", op.outs, (raised[0],))
        if name == "sub":
            name, b = "add", signed(-b)
        if name in ("mul", "udiv") and b > 0 and b.bit_count() == 1:
            name, b = "shl" if name == "mul" else "shr", b.bit_length() - 1
        if name == "add" and (earlier := made(a, "add")) and a not in op.outs:
            a, b = earlier[0], signed(earlier[1] + b)
        if name in ("mul", "and") and b == 0:
            return op.like("mov", op.outs, (0,))
        if _IDENTITY.get(name) == b:
            return op.like("mov", op.outs, (a,))
    return op.like(name, op.outs, (a, b))


def _tidy_jumps(ops: list[Op]) -> list[Op]:
    """Drop code that nothing reaches, labels that nothing names and jumps to the next line."""
    named = {op.destination for op in ops}
    kept: list[Op] = []
    for op in ops:
        if op.name == "label":
            if op.detail not in named:
                continue
            last = len(kept) - 1
            while kept[last].name == "label":
                last -= 1
            if kept[last].destination is op.detail:
                del kept[last]
            elif kept[-1].name == "jump" and kept[-2].name == "branch" and kept[-2].destination is op.detail:
                jump, branch = kept.pop(), kept.pop()
                kept.append(replace(branch, detail=(jump.detail, NEGATION[branch.detail[1]])))
        elif kept and kept[-1].name in ("jump", "leave"):
            continue
        kept.append(op)
    return kept


def drop_unused(ops: list[Op]) -> list[Op]:
    while True:
        pairs = zip(ops, live_after(ops), strict=True)
        kept = [op for op, live in pairs if op.name not in WITHOUT_EFFECT or not live.isdisjoint(op.outs)]
        if len(kept) == len(ops):
            return kept
        ops = kept


def fuse(ops: list[Op], join: Callable[[Op, Op], Op | None]) -> list[Op]:
    """Wherever a result has one reader, let join(maker, reader) put one operation in the reader's place."""
    reads = Counter(variable for op in ops for variable in op.reads)
    writes = Counter(variable for op in ops for variable in op.outs)
    movable: dict[Variable, Op] = {}
    absorbed = set()
    result = []
    for op in ops:
        for variable in op.reads:
            if variable in movable and (joined := join(movable[variable], op)):
                absorbed.add(movable[variable])
                op = joined
                break
        if op.name not in WITHOUT_EFFECT:
            ends = op.name == "label" or op.destination
            movable = {} if ends else {v: maker for v, maker in movable.items() if maker.name != "load"}
        movable = {v: maker for v, maker in movable.items() if set(op.outs).isdisjoint(maker.reads)}
        if op.name in WITHOUT_EFFECT and reads[op.outs[0]] == writes[op.outs[0]] == 1 and op.outs[0] not in op.ins:
            if all(variable.pin is None for variable in (*op.outs, *op.reads)):
                movable[op.outs[0]] = op
        result.append(op)
    return [op for op in result if op not in absorbed]


def _merge(maker: Op, reader: Op) -> Op | None:
    if reader.name == "mov" and reader.outs[0].pin is None and maker.name != "reload":
        return replace(maker, outs=reader.outs)
    if (maker.name, maker.detail, reader.name) in (("load", "u8", "sext8"), ("load", "u16", "sext16")):
        return replace(maker, outs=reader.outs, detail="i" + maker.detail[1:])
    if reader.name in ("load", "store") and maker.name == "add" and reader.ins[-2] is maker.outs[0]:
        (base, step), offset = maker.ins, reader.ins[-1]
        if isinstance(step, int) and isinstance(offset, int):
            return replace(reader, ins=(*reader.ins[:-2], base, step + offset))
    return None


def defer_steps(ops: list[Op], fits: Callable[[Op, int], bool]) -> list[Op]:
    """Move a pointer's step past the loads and stores that follow it, so that several steps become one."""
    steps: dict[Operand, Op] = {}  # each is the last use of its pointer so far
    result: list[Op] = []
    for op in ops:
        base, offset = op.ins[-2:] if op.name in ("load", "store", "add") else (0, 0)
        step = steps.get(base)
        if op.name == "label" or op.destination:
            steps = {}
        steps = {pointer: last for pointer, last in steps.items() if pointer not in (*op.ins, *op.outs)}
        is_step = op.name == "add" and op.outs == (base,) and isinstance(offset, int)
        if step and isinstance(offset, int) and isinstance(taken := step.ins[1], int) and op.ins.count(base) == 1:
            moved = replace(op, ins=(*op.ins[:-1], offset + taken))
            if is_step:
                result.remove(step)
                op = moved
            elif op.name != "add" and base not in op.outs and fits(op, offset + taken):
                result.remove(step)
                result.append(moved)
                op, is_step = step, True
        if is_step:
            steps[base] = op
        result.append(op)
    return result
