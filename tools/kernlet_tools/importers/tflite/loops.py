"""WHILE, for loops whose turns can be counted beforehand, as those of Keras's recurrent layers can.

The counters are worked out here for every turn. If the body only uses them to pick and to fill evenly spaced rows, it
becomes one loop of the graph. Otherwise it is written out turn by turn.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kernlet_tools import limits
from kernlet_tools.errors import KernletError
from kernlet_tools.graph import Value, variable
from kernlet_tools.importers.tflite import lists, moves
from kernlet_tools.importers.tflite.file import Operator, Subgraph
from kernlet_tools.importers.tflite.scope import Call, Rule, Scope


class _Irregular(Exception):
    """The turns differ in a way that one loop cannot express."""


@dataclass(eq=False)
class _Counter(Value):
    """A constant that differs from turn to turn."""

    turns: list[Value] = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class _Part(Value):
    """A slice whose length differs from turn to turn."""

    whole: Value
    axis: int
    turns: list[range]


@dataclass(eq=False, kw_only=True)
class _Filled(Value):
    """`whole` with one row replaced."""

    whole: Value
    row: Value
    axis: int
    indices: range


def _while(call: Call) -> list[Value]:
    importer, condition, body = call.importer, call.subgraph("cond"), call.subgraph("body")
    if len(body.outputs) != len(call.inputs):
        raise ValueError("the body has the wrong number of outputs")
    if not importer.looping:
        mark, problems = len(call.graph.nodes), dict(importer.problems)
        try:
            importer.looping = True
            return _rolled(call, body, _count_turns(call, condition, body))
        except _Irregular:
            del call.graph.nodes[mark:]
            importer.problems = problems
        finally:
            importer.looping = False
    values, turns, known = call.operands, 0, len(importer.problems)
    while len(importer.problems) == known and _goes_on(call, condition, values):
        values, turns = Scope(importer, body, values).run(), turns + 1
        limits.check("turns of a loop", turns)
    return values


def _goes_on(call: Call, condition: Subgraph, values: Sequence[Value]) -> bool:
    (answer,) = Scope(call.importer, condition, values).run()
    if answer.data is None:
        raise KernletError("a loop whose number of turns depends on the data")
    return bool(answer.data.item())


def _count_turns(call: Call, condition: Subgraph, body: Subgraph) -> list[dict[int, Value]]:
    """The counters, by position, before each turn and after the last."""
    values = call.operands
    counters = {i: x for i, x in enumerate(values) if x.data is not None and x.type.dtype in ("int32", "int64", "bool")}
    operators = _needed_for(body, [body.outputs[position] for position in counters])
    history = [counters]
    while _goes_on(call, condition, values):
        limits.check("turns of a loop", len(history))
        scope = Scope(call.importer, body, values)
        scope.run_only(operators)
        history.append({position: scope.value(body.outputs[position]) for position in counters})
        if any(value.data is None for value in history[-1].values()):
            raise _Irregular
        values = [history[-1].get(position, value) for position, value in enumerate(values)]
    if len(history) < 3:
        raise _Irregular
    return history


def _needed_for(body: Subgraph, outputs: list[int]) -> list[Operator]:
    wanted, operators = set(outputs), []
    for operator in reversed(body.operators):
        if wanted.intersection(operator.outputs):
            operators.append(operator)
            wanted.update(operator.inputs)
    return operators[::-1]


def _rolled(call: Call, body: Subgraph, history: list[dict[int, Value]]) -> list[Value]:
    *turns, last = history
    values = call.operands
    changing = [i for i, pair in enumerate(zip(body.inputs, body.outputs, strict=True)) if pair[0] != pair[1]]
    carried = {i: variable(values[i].shape, values[i].type) for i in changing if i not in last}
    for position, memory in carried.items():
        call.step("assign", memory, values[position])
    with call.graph.loop(len(turns)) as turn:
        for position in changing:
            if position in carried:
                values[position] = call.step("read", carried[position])
            else:
                values[position] = _counter([counters[position] for counters in turns])
        scope = Scope(call.importer, body, values)
        scope.special = lambda inner: _by_turn(inner, turn)
        results = scope.run()
        for position, memory in carried.items():
            new = results[position]
            if isinstance(new, _Filled) and new.whole is values[position]:
                call.step("put", memory, new.row, turn, axis=new.axis, indices=new.indices)
            elif type(new) is not Value or new.shape != memory.shape:
                raise _Irregular
            else:
                call.step("assign", memory, new)
    return [call.step("read", carried[i]) if i in carried else last.get(i, x) for i, x in enumerate(call.operands)]


def _counter(turns: list[Value]) -> Value:
    if any(value.data is None or value.shape != turns[0].shape for value in turns):
        raise _Irregular
    same = len({value.data.tobytes() for value in turns if value.data is not None}) == 1
    return turns[0] if same else _Counter(turns[0].shape, turns[0].type, turns=turns)


def _by_turn(call: Call, turn: Value) -> list[Value] | None:
    """The results of an operator in the body, if they depend on the turn."""
    kinds = {type(value) if isinstance(value, _Counter | _Part | _Filled) else Value for value in call.inputs if value}
    if kinds <= {Value}:
        return None
    if call.kind == "CONCATENATION" and kinds == {Value, _Part} and len(call.inputs) == 3:
        return [_joined(call)]
    if not kinds <= {Value, _Counter}:
        raise _Irregular
    times = next(len(value.turns) for value in call.inputs if isinstance(value, _Counter))
    calls = [
        Call(call.scope, call.operator, [x.turns[i] if isinstance(x, _Counter) else x for x in call.inputs])
        for i in range(times)
    ]
    varying = [position for position, x in enumerate(calls[0].inputs) if x and x.data is None]
    if not varying:
        return [_counter(list(turns)) for turns in zip(*(each.apply() for each in calls), strict=True)]
    if call.kind == "DYNAMIC_UPDATE_SLICE" and type(call[0]) is type(call[1]) is Value and 2 not in varying:
        axis = _only([axis for axis, extent in enumerate(call[0].shape) if call[1].shape[axis] != extent])
        return [_filled(call, call[0], call[1], axis, [each.ints(2)[axis] for each in calls])]
    if call.kind == f"{lists.PREFIX}SetItem" and not isinstance(call[2], _Counter) and 1 not in varying:
        if call[2].shape != call[0].shape[1:]:
            raise _Irregular
        return [_filled(call, call[0], lists.item(call), 0, [each.ints(1)[0] for each in calls])]
    if varying != [0]:
        raise _Irregular
    return [_sliced(call, calls, turn)]


def _sliced(call: Call, calls: list[Call], turn: Value) -> Value:
    x = call[0]
    if call.kind in ("GATHER", f"{lists.PREFIX}GetItem") and call[1].size == 1 and not call.option("batch_dims"):
        axis = call.axis(call.option("axis"), len(x.shape))
        row = call.result("take", x, turn, axis=axis, indices=_even([each.ints(1)[0] for each in calls]))
        return call.graph.reshape(row, x.shape[:axis] + call[1].shape + x.shape[axis + 1 :])
    if call.kind not in ("SLICE", "STRIDED_SLICE"):
        raise _Irregular
    ranges = [moves.slice_ranges(each) if call.kind == "SLICE" else moves.strided_ranges(each)[0] for each in calls]
    axis = _only([axis for axis, extent in enumerate(x.shape) if any(each[axis] != range(extent) for each in ranges)])
    turns = [each[axis] for each in ranges]
    shape = list(map(len, ranges[0])) if call.kind == "SLICE" else moves.strided_ranges(calls[0])[1]
    if all(len(indices) == 1 for indices in turns):
        row = call.result("take", x, turn, axis=axis, indices=_even([indices[0] for indices in turns]))
        return call.graph.reshape(row, shape)
    if call.type != x.type or len(shape) != len(x.shape):
        raise _Irregular
    return _Part(tuple(shape), x.type, whole=x, axis=axis, turns=turns)


def _joined(call: Call) -> Value:
    """The rows before a new one, the new one, and the rows after it."""
    before, row, after = call.operands
    if not (isinstance(before, _Part) and isinstance(after, _Part) and before.whole is after.whole):
        raise _Irregular
    whole, axis, indices = before.whole, before.axis, [len(rows) for rows in before.turns]
    expected = [range(index) for index in indices], [range(index + 1, whole.shape[axis]) for index in indices]
    if (before.turns, after.turns) != expected or call.option("fused_activation_function"):
        raise _Irregular
    return _filled(call, whole, row, _only(list({axis, after.axis, call.option("axis") % len(whole.shape)})), indices)


def _filled(call: Call, whole: Value, row: Value, axis: int, indices: list[int]) -> Value:
    if row.shape[axis] != 1 or call.type != whole.type or not 0 <= min(indices) <= max(indices) < whole.shape[axis]:
        raise _Irregular
    row = call.graph.reshape(row, row.shape[:axis] + row.shape[axis + 1 :])
    return _Filled(whole.shape, whole.type, whole=whole, row=row, axis=axis, indices=_even(indices))


def _only(axes: list[int]) -> int:
    if len(axes) != 1:
        raise _Irregular
    return axes[0]


def _even(indices: list[int]) -> range:
    step = indices[1] - indices[0]
    if not step or list(range(indices[0], indices[-1] + step, step)) != indices:
        raise _Irregular
    return range(indices[0], indices[-1] + step, step)


RULES: dict[str, Rule] = {"WHILE": _while}
