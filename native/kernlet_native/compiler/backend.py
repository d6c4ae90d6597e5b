"""From a finished Function to machine code."""

from collections import Counter
from collections.abc import Iterator

from kernlet_native.compiler.allocate import Allocator, before_loop
from kernlet_native.compiler.builder import Function
from kernlet_native.compiler.frame import share_words
from kernlet_native.compiler.ir import ARITHMETIC, Label, Op, Operand, Variable
from kernlet_native.compiler.optimise import defer_steps, drop_unused, fuse, optimise
from kernlet_native.compiler.target import Immediate, Target


def machine_code(function: Function) -> bytes:
    target = function.target
    ops = fuse(optimise(function.ops + function.rare_ops), target.join)
    ops = drop_unused(defer_steps([part for op in ops for part in target.expand(op)], target.takes))
    ops = _constants_to_registers(target, ops)
    allocator = Allocator(target, ops, function.frame_words)
    allocator.run()
    registers = allocator.registers
    ops, frame_words = share_words(allocator.ops, function.frame_words)
    used = set(registers.values())
    if target.has_flags:
        ops = list(_reusing_flags(ops, registers))
    a = target.assembler()
    for op in _without_echoes(ops, registers):
        operands = [registers[x] if isinstance(x, Variable) else Immediate(x) for x in (*op.outs, *op.ins)]
        if op.name == "label":
            a.place(op.detail)
        elif op.name in ("machine", "fused"):
            op.detail(a, *operands)
        elif op.name in ("enter", "leave"):
            getattr(target, op.name)(a, used, frame_words)
        elif op.name in ARITHMETIC and len(op.ins) == 2:
            target.write_arithmetic(a, op.name, *operands)
        else:
            getattr(target, "write_" + op.name)(a, op.detail, *operands)
    return a.finish()


def _constants_to_registers(target: Target, ops: list[Op]) -> list[Op]:
    """A constant that an instruction cannot hold is made once, before the innermost loop around it.

    One that takes long to make is made before the outermost, and then kept like any other variable.
    """
    heads = {op.detail for op in ops if op.name == "label"}
    hoisted: dict[tuple[Label, int], Variable] = {}
    result: list[Op] = []
    for op in ops:
        loops = [head for head in op.loops if head in heads]
        ins: list[Operand] = []
        for index, operand in enumerate(op.ins):
            last = index == len(op.ins) - 1
            if isinstance(operand, int) and op.name != "mov" and not (last and target.takes(op, operand)):
                if not loops:
                    result.append(op.like("mov", (variable := Variable(constant=operand),), (operand,)))
                elif _is_dear(target, operand):
                    variable = hoisted.setdefault((loops[0], operand), Variable())
                else:
                    variable = hoisted.setdefault((loops[-1], operand), Variable(constant=operand))
                operand = variable
            ins.append(operand)
        if op.name == "mov" and not op.reads and op.outs[0].pin not in (None, *target.general):
            result.append(op.like("mov", (via := Variable(),), op.ins))
            ins = [via]
        result.append(op.on(op.outs, tuple(ins)))
    for (head, value), variable in hoisted.items():
        before_loop(result, head, Op("mov", (variable,), (value,)))
    return result


def _is_dear(target: Target, constant: int) -> bool:
    a = target.assembler()
    a.constant(target.general[0], constant)
    return len(a.finish()) > 4


def _reusing_flags(ops: list[Op], registers: dict[Variable, int]) -> Iterator[Op]:
    """A branch need not compare two registers if it is reached only from another that has just compared them.

    That one must be near, since the code for a far jump changes the flags.
    """

    def compared(op: Op) -> list[int] | None:
        return [registers[x] for x in op.reads] if op.name == "branch" and len(op.reads) == 2 else None

    arrivals = Counter(op.destination for op in ops)
    for index, op in enumerate(ops):
        if compared(op) and [before.name for before in ops[index - 2 : index]] == ["jump", "label"]:
            label, near = ops[index - 1].detail, ops[max(index - 24, 0) : index]
            if arrivals[label] == 1 and all(other.name != "machine" for other in near):
                if any(other.destination is label and compared(other) == compared(op) for other in near):
                    op = op.like("branch_again", (), op.ins, op.detail)
        yield op


def _without_echoes(ops: list[Op], registers: dict[Variable, int]) -> Iterator[Op]:
    """Leave out moves, reloads and spills of what a register or a word of the frame already holds."""
    holds: dict[int, object] = {}  # a token for the value in each register
    frame: dict[int, object] = {}
    for op in ops:
        outs, reads = ([registers[variable] for variable in group] for group in (op.outs, op.reads))
        value: object = None
        if op.name == "label":
            holds, frame = {}, {}
        elif op.name == "spill":
            if frame.get(op.detail) == holds.setdefault(reads[0], object()):
                continue
            frame[op.detail] = holds[reads[0]]
        elif op.name == "reload":
            value = frame.setdefault(op.detail, object())
        elif op.name == "mov":
            value = holds.setdefault(reads[0], object()) if reads else op.ins[0]
        if value is not None and holds.get(outs[0]) == value:
            continue
        holds |= {register: object() if value is None else value for register in outs}
        yield op
