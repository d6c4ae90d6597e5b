"""Reads a kernel module's viper source into a Function, inlining every call."""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from kernlet_native.compiler.builder import Condition, Function, Loop, Value
from kernlet_native.compiler.ir import ARITHMETIC, Label, signed

_ELEMENT = {"ptr8": ("u8", 1), "ptr16": ("u16", 2), "ptr32": ("i32", 4)}
_TYPES = {"int", "uint", "bool", "object", "ptr", *_ELEMENT}
_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.LShift: "shl", ast.RShift: "sar",
    ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
}  # fmt: skip
_COMPARISONS: dict[type, str] = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}

# Takes the place of a viper function: generator(f, *arguments) returns its result, if it has one.
Generator = Callable[..., Value | int | None]
_parse = cache(ast.parse)


class Module:
    """The constants and functions that a kernel module defines or imports from its neighbours."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.constants = {"WIDE": 0}
        self.functions: dict[str, tuple[Module, ast.FunctionDef]] = {}
        for node in _parse(path.read_text(encoding="utf-8")).body:
            match node:
                case ast.FunctionDef(name=name):
                    self.functions[name] = self, node
                case ast.Assign([ast.Name(name)], ast.Call(ast.Name("const"), [value])):
                    self.constants[name] = eval(ast.unparse(value), {"__builtins__": {}}, self.constants)
                case ast.ImportFrom(str(module), names) if module.startswith("kernlet._kernels."):
                    other = Module(path.with_name(module.rpartition(".")[2] + ".py"))
                    for alias in names:
                        if alias.name in other.constants:
                            self.constants[alias.asname or alias.name] = other.constants[alias.name]
                        else:
                            self.functions[alias.asname or alias.name] = other.functions[alias.name]

    def public(self) -> dict[str, ast.FunctionDef]:
        return {name: node for name, (owner, node) in self.functions.items() if owner is self and name[0] != "_"}


@dataclass
class Typed:
    value: Value | int
    type: str = "int"


def _type(annotation: ast.expr | None) -> str:
    return annotation.id if isinstance(annotation, ast.Name) and annotation.id in _TYPES else "object"


def result_type(node: ast.FunctionDef) -> str | None:
    return _type(node.returns) if _type(node.returns) != "object" else None


@dataclass
class Call:
    """One inlined call. `replacements` are keyed by "module.function"."""

    f: Function
    module: Module
    node: ast.FunctionDef
    replacements: Mapping[str, Generator]
    locals: dict[str, Typed] = field(default_factory=dict)
    loops: list[Loop] = field(default_factory=list)
    end: Label = field(default_factory=Label)

    def inline(self, arguments: Sequence[Value | int]) -> Typed:
        if generator := self.replacements.get(f"{self.module.path.stem}.{self.node.name}"):
            result = generator(self.f, *(x if isinstance(x, Value) else self.f.variable(x) for x in arguments))
            return Typed(0 if result is None else result, _type(self.node.returns))
        names = [node for node in ast.walk(self.node) if isinstance(node, ast.Name)]
        assigned = {node.id for node in names if isinstance(node.ctx, ast.Store)}
        for parameter, argument in zip(self.node.args.args, arguments, strict=True):
            own = self.f.variable(argument) if parameter.arg in assigned else argument
            self.locals[parameter.arg] = Typed(own, _type(parameter.annotation))
        self.result = self.f.variable(0)
        self.block(self.node.body)
        self.f.place(self.end)
        return Typed(self.result, _type(self.node.returns))

    def refuse(self, node: ast.AST) -> SyntaxError:
        place = f"{self.module.path.name}, line {getattr(node, 'lineno', self.node.lineno)}"
        return SyntaxError(f"{place}: the kernel compiler lacks `{ast.unparse(node).splitlines()[0]}`")

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        f = self.f
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()) | ast.AnnAssign(value=None):
                pass
            case ast.Expr(call):
                self.expression(call)
            case ast.Assign(targets, value):
                result = self.expression(value)
                for target in targets:
                    self.assign(target, result)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.expression(value))
            case ast.AugAssign(target, operator, value):
                self.assign(target, self.expression(ast.BinOp(target, operator, value)))
            case ast.If(test, body, orelse):
                for arm in self.arms(test):
                    self.block(body if arm else orelse)
            case ast.While(test, body, []):
                self.loop(lambda label, sense: self.branch(test, label, sense), lambda: self.block(body))
            case ast.For(ast.Name() as name, ast.Call(ast.Name("range"), bounds), body, []):
                self.range_loop(name, [self.expression(bound).value for bound in bounds], body)
            case ast.Break():
                f.jump(self.loops[-1].end)
            case ast.Continue():
                f.jump(self.loops[-1].again)
            case ast.Return(returned):
                if returned:
                    self.result.set(self.expression(returned).value)
                f.jump(self.end)
            case _:
                raise self.refuse(node)

    def arms(self, test: ast.expr) -> Iterator[bool]:
        otherwise, end = Label(), Label()
        self.branch(test, otherwise, False)
        with self.f.weighted(0.6):
            yield True
            self.f.jump(end)
            self.f.place(otherwise)
            yield False
        self.f.place(end)

    def loop(
        self, branch: Callable[[Label, bool], None], body: Callable[[], None], step: Callable[[], None] = lambda: None
    ) -> None:
        again, end = Label(), Label()
        branch(end, False)
        with self.f.forever() as loop:
            self.loops.append(Loop(again, end))
            body()
            self.loops.pop()
            self.f.place(again)
            step()
            branch(loop.again, True)
        self.f.place(end)

    def range_loop(self, name: ast.Name, bounds: list[Value | int], statements: list[ast.stmt]) -> None:
        start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        if not isinstance(step, int):
            raise self.refuse(name)
        index, limit = self.f.variable(start), self.f.variable(stop)
        inside = index < limit if step > 0 else index > limit
        outer = self.locals.get(name.id)
        uses = [n for n in ast.walk(self.node) if isinstance(n, ast.Name) and n.id == name.id]
        in_body = {n for statement in statements for n in ast.walk(statement)}
        loops = [n for n in ast.walk(self.node) if isinstance(n, ast.For) and ast.unparse(n.target) == name.id]
        in_loops = {n for loop in loops for n in ast.walk(loop)}
        # The name is the counter itself, unless the body changes it or later code could read its last value.
        aliased = all(n in in_loops for n in uses) and all(isinstance(n.ctx, ast.Load) for n in uses if n in in_body)

        def body() -> None:
            if aliased and not outer:
                self.locals[name.id] = Typed(index)
                self.block(statements)
                del self.locals[name.id]
            else:
                self.assign(name, Typed(index))
                self.block(statements)

        self.loop(
            lambda label, sense: self.f.jump(label, inside if sense else ~inside), body, lambda: index.set(index + step)
        )

    def assign(self, target: ast.expr, result: Typed) -> None:
        if isinstance(target, ast.Subscript):
            kind, base, offset = self.element(target)
            self.f.store(kind, result.value, base, offset)
        elif isinstance(target, ast.Name):
            local = self.locals.setdefault(target.id, Typed(self.f.variable(), result.type))
            assert isinstance(local.value, Value)
            local.value.set(result.value)
        else:
            raise self.refuse(target)

    def element(self, node: ast.Subscript) -> tuple[str, Value, int]:
        """The kind, base and constant offset of p[i], so that p[i] and p[i + 1] share their base."""
        pointer, index, constant = self.expression(node.value), node.slice, 0
        if pointer.type not in _ELEMENT:
            raise self.refuse(node)
        kind, size = _ELEMENT[pointer.type]
        match index:
            case ast.BinOp(left, ast.Add() | ast.Sub() as operator, ast.Constant(int(number))):
                index, constant = left, number if isinstance(operator, ast.Add) else -number
        scaled = self.arithmetic("mul", self.expression(index).value, size)
        if isinstance(scaled, int):
            return kind, self.f.variable(pointer.value), scaled + constant * size
        return kind, scaled + pointer.value, constant * size

    def arithmetic(self, name: str, a: Value | int, b: Value | int) -> Value | int:
        if isinstance(a, int) and isinstance(b, int):
            return signed(ARITHMETIC[name](signed(a), b))
        return self.f.compute(name, a, b)

    def is_literal(self, node: ast.expr) -> bool:
        match node:
            case ast.BinOp(left, _, right):
                return self.is_literal(left) and self.is_literal(right)
            case ast.UnaryOp(_, operand):
                return self.is_literal(operand)
            case ast.Name(name):
                return name in self.module.constants and name not in self.locals
        return isinstance(node, ast.Constant) and isinstance(node.value, int)

    def expression(self, node: ast.expr) -> Typed:
        match node:
            case _ if self.is_literal(node):  # MicroPython works these out before viper sees them, with no wrapping
                return Typed(int(eval(ast.unparse(node), {"__builtins__": {}}, self.module.constants)))
            case ast.Name(name) if name in self.locals:
                return self.locals[name]
            case ast.UnaryOp(ast.USub() | ast.Invert() as operator, operand):
                inner = self.expression(operand)
                return Typed(self.arithmetic("sub", -isinstance(operator, ast.Invert), inner.value), inner.type)
            case ast.BinOp(left, operator, right):
                a, b = self.expression(left), self.expression(right)
                if isinstance(operator, ast.FloorDiv | ast.Mod):
                    return Typed(self.floor_divide(a.value, b.value, isinstance(operator, ast.Mod)))
                if name := _OPERATORS.get(type(operator), ""):
                    name = "shr" if (name, a.type) == ("sar", "uint") else name
                    return Typed(self.arithmetic(name, a.value, b.value), a.type)
            case ast.Subscript():
                kind, base, offset = self.element(node)
                return Typed(self.f.load(kind, base, offset))
            case ast.Call(ast.Name(name), [argument], []) if name in _TYPES and name != "bool":
                return Typed(self.expression(argument).value, name)
            case ast.Call(ast.Name(name), arguments, []) if name in self.module.functions:
                call = Call(self.f, *self.module.functions[name], self.replacements)
                return call.inline([self.expression(argument).value for argument in arguments])
            case ast.IfExp(test, body, orelse):
                result = self.f.variable()
                for arm in self.arms(test):
                    chosen = self.expression(body if arm else orelse)
                    result.set(chosen.value)
                return Typed(result, chosen.type)
            case ast.Compare() | ast.UnaryOp(ast.Not()):
                return self.expression(ast.IfExp(node, ast.Constant(1), ast.Constant(0)))
        raise self.refuse(node)

    def floor_divide(self, a: Value | int, b: Value | int, remainder: bool) -> Value | int:
        if isinstance(a, int) and isinstance(b, int):
            return divmod(signed(a), signed(b))[remainder]
        if isinstance(b, int) and signed(b) > 0 and b.bit_count() == 1:
            return self.arithmetic("and", a, b - 1) if remainder else self.arithmetic("sar", a, b.bit_length() - 1)
        dividend, divisor = self.f.variable(a), self.f.variable(b)
        with self.f.when(divisor < 0):
            dividend.set(-dividend)
            divisor.set(-divisor)
        sign = dividend >> 31  # for a negative a, a // b is ~(~a // b)
        quotient = self.f.divide(dividend ^ sign, divisor) ^ sign
        return a - quotient * b if remainder else quotient

    def branch(self, node: ast.expr, label: Label, sense: bool) -> None:
        """Jump to the label if the condition's truth is `sense`."""
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                self.branch(operand, label, not sense)
            case ast.BoolOp(operator, [*leading, last]):
                decisive, past = isinstance(operator, ast.Or), Label()
                for part in leading:
                    self.branch(part, label if sense == decisive else past, decisive)
                self.branch(last, label, sense)
                self.f.place(past)
            case ast.Compare(left, [comparison], [right]) if type(comparison) in _COMPARISONS:
                a, b, name = self.expression(left), self.expression(right), _COMPARISONS[type(comparison)]
                name += "u" * (a.type == "uint" and name not in ("eq", "ne"))
                condition = Condition(name, self.f.variable(a.value), b.value)
                self.f.jump(label, condition if sense else ~condition)
            case ast.Compare(left, [first, _, *_] as comparisons, [middle, *rest]):
                parts: list[ast.expr] = [
                    ast.Compare(left, [first], [middle]),
                    ast.Compare(middle, comparisons[1:], rest),
                ]
                self.branch(ast.BoolOp(ast.And(), parts), label, sense)
            case ast.Compare():
                raise self.refuse(node)
            case _:
                self.branch(ast.Compare(node, [ast.NotEq()], [ast.Constant(0)]), label, sense)
