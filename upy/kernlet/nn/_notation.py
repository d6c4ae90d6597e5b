"""Reads a network's text into nodes. It never recurses, since a board's stack is shallow."""

from micropython import const

from kernlet.nn._nodes import Node, Value, show
from kernlet.nn._rules import checked, complete, describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from kernlet._types import Shape

_MOST_NODES = const(500)
_MOST_CHARACTERS = const(65536)
_LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
_DIGITS = "0123456789"
_WORD = _LETTERS + _DIGITS + "."
_CONSTANTS = {"True": True, "False": False, "None": None}


def parse(text: str, input_shape: object, output_shape: object) -> "tuple[Value, list[Node]]":
    """The input, and the nodes in the order that they run. The last one gives the output."""
    if len(text) > _MOST_CHARACTERS:
        raise ValueError("the text has %d characters, and the limit is %d" % (len(text), _MOST_CHARACTERS))
    output_shape = None if output_shape is None else _without_batch("output_shape", output_shape)
    reader = _Reader(_without_batch("input_shape", input_shape), output_shape)
    source = reader.names["x"]
    for line in text.split("\n"):
        reader.line += 1
        try:
            for tokens in _statements(line):
                reader.statement(tokens)
        except ValueError as error:
            raise ValueError("line %d: %s" % (reader.line, error)) from None
    _check_output(reader.nodes, output_shape)
    return source, reader.nodes


def _without_batch(name: str, shape: object) -> "Shape":
    sizes = tuple(shape[1:]) if isinstance(shape, (list, tuple)) and shape and shape[0] == "B" else ()
    if not sizes or not all(type(size) is int and size > 0 for size in sizes):
        raise ValueError('%s must be "B" and then whole numbers from 1, as in ("B", 64), not %r' % (name, shape))
    return checked(sizes)


def _check_output(nodes: "list[Node]", output_shape: "Shape | None") -> None:
    if not nodes:
        raise ValueError("the text has no calls: write one on each line, such as linear(10)")
    last = nodes[-1]
    output = last.outputs[0]
    if len(last.outputs) > 1:
        raise ValueError("line %d: split gives two tensors, and the output must be one" % last.line)
    used = {last}
    for node in reversed(nodes):
        if node not in used:
            raise ValueError("line %d: the result of %s does not reach the output" % (node.line, node.operation))
        used.update(value.node for value in node.inputs if value.node)
    if output_shape and output.shape != output_shape:
        raise ValueError(
            "line %d: the output is %s, but output_shape is %s" % (last.line, describe(output), show(output_shape))
        )


def _statements(line: str) -> "list[list[str]]":
    statements: list[list[str]] = [[]]
    end = 0
    while end < len(line) and line[end] != "#":
        start, first = end, line[end]
        end += 1
        if first in " \t\r":
            continue
        if first == ";":
            statements.append([])
            continue
        if first in "'\"":
            end = line.find(first, end) + 1
            if not end:
                raise ValueError("a quote is not closed")
        elif first in _WORD or first in "+-":
            signs = "" if first in _LETTERS else "+-"
            while end < len(line) and (line[end] in _WORD or line[end] in signs and line[end - 1] in "eE"):
                end += 1
        elif first not in "()[],=":
            raise ValueError("unexpected character %r" % first)
        statements[-1].append(line[start:end])
    return [tokens for tokens in statements if tokens]


def _is_name(token: str) -> bool:
    return token[0] in _LETTERS and "." not in token and token not in _CONSTANTS


def _literal(token: str) -> "Any":
    if token in _CONSTANTS:
        return _CONSTANTS[token]
    if token[0] in "'\"":
        return token[1:-1]
    if token[0] not in _LETTERS and any(character in _DIGITS for character in token):
        for kind in (int, float):
            try:
                return kind(token)
            except ValueError:
                pass
    raise ValueError("expected a call, a name or a number, not %r" % token)


class _Bracket:
    """A call, or with no operation a tuple, that has been opened and not yet closed."""

    def __init__(self, operation: str, closer: str) -> None:
        self.operation = operation
        self.closer = closer
        self.positional: list[Any] = []
        self.named: dict[str, Any] = {}
        self.keyword = ""

    def take(self, value: object) -> None:
        if self.keyword in self.named:
            raise ValueError("%s is given twice" % self.keyword)
        if self.keyword:
            self.named[self.keyword] = value
        elif self.named:
            raise ValueError("an argument with no name follows a named one")
        else:
            self.positional.append(value)
        self.keyword = ""


class _Reader:
    def __init__(self, input_shape: "Shape", output_shape: "Shape | None") -> None:
        self.current: Value | None = Value(input_shape, None)
        self.names = {"x": self.current}
        self.nodes: list[Node] = []
        self.unnamed: Node | None = None  # the last node, unless it had a name= argument
        self.line = 0
        self.output_shape = output_shape

    def statement(self, tokens: "list[str]") -> None:
        targets = []
        equals = tokens.index("=") if "=" in tokens else 0
        if equals and "(" not in tokens[:equals]:
            targets = tokens[:equals:2]
            if not equals & 1 or not all(map(_is_name, targets)) or set(tokens[1:equals:2]) - {","}:
                raise ValueError("only names can stand before =")
            tokens = tokens[equals + 1 :]
        count = len(self.nodes)
        result = self.expression(tokens)
        called = len(self.nodes) > count
        if not isinstance(result, (Value, Node)) or not (called or targets):
            raise ValueError("expected a call, such as relu(), or an assignment of a tensor")
        values = result.outputs if isinstance(result, Node) else [result]
        if len(values) != (len(targets) or 1):
            raise ValueError(
                "name both of split's results: a, b = split(...)" if values[1:] else "one result, one name"
            )
        if len(set(targets)) < len(targets):
            raise ValueError("the two results need different names")
        for index, target in enumerate(targets):
            self.names[target] = values[index]
        if called and self.unnamed and len(targets) == 1 and self.is_free(targets[0]):
            self.unnamed.name = targets[0]

    def expression(self, tokens: "list[str]") -> "Any":
        """The tokens' value: a literal, a tensor, or the node of a call that gives several tensors."""
        stack = [_Bracket("", "")]
        wanted = True  # whether a value may come next
        at = 0
        while at < len(tokens):
            token, top = tokens[at], stack[-1]
            at += 1
            after = tokens[at] if at < len(tokens) else ""
            if token == top.closer and not top.keyword:
                stack.pop()
                stack[-1].take(self.close(top))
                wanted = False
            elif not wanted:
                if token != "," or not top.closer:
                    expected = "',' or '%s'" % top.closer if top.closer else "the end of the line"
                    raise ValueError("expected %s, not %r" % (expected, token))
                wanted = True
            elif token in ("(", "["):
                stack.append(_Bracket("", ")" if token == "(" else "]"))
            elif _is_name(token) and after == "(":
                stack.append(_Bracket(token, ")"))
                at += 1
            elif _is_name(token) and after == "=" and top.operation and not top.keyword:
                top.keyword = token
                at += 1
            else:
                top.take(self.tensor(token) if _is_name(token) else _literal(token))
                wanted = False
        if stack[-1].closer:
            raise ValueError("a '%s' is missing: a call must end on its line" % stack[-1].closer)
        if wanted:
            raise ValueError("nothing follows =")
        return stack[0].positional[0]

    def tensor(self, name: str) -> Value:
        if name not in self.names:
            raise ValueError("no tensor is named %r: assign it first, or write %s() for a call" % (name, name))
        return self.names[name]

    def is_free(self, name: str) -> bool:
        return all(node.name != name for node in self.nodes)

    def close(self, bracket: _Bracket) -> "Any":
        arguments = bracket.positional
        if any(isinstance(argument, Node) for argument in arguments + list(bracket.named.values())):
            raise ValueError("split gives two tensors, so it needs a line of its own: a, b = split(...)")
        if not bracket.operation:
            if not all(isinstance(item, (int, str)) for item in arguments):
                raise ValueError("a tuple can only hold whole numbers")
            return tuple(arguments)
        if len(self.nodes) == _MOST_NODES:
            raise ValueError("a network can have at most %d nodes" % _MOST_NODES)
        name = bracket.named.pop("name", None)
        if name is not None and not (isinstance(name, str) and name and self.is_free(name)):
            raise ValueError("name must be a string that no other node has")
        node = Node(bracket.operation, self.line)
        complete(node, arguments, bracket.named, self.current, self.output_shape)
        self.unnamed = None if name else node
        name = name or "n%d" % len(self.nodes)
        while not self.is_free(name):
            name += "_"
        node.name = name
        self.nodes.append(node)
        self.current = None if node.outputs[1:] else node.outputs[0]
        return self.current or node
