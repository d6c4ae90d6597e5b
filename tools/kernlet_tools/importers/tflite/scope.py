"""Walks a subgraph's operators, and hands each to the rule that adds its nodes to the graph."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernlet_tools import limits
from kernlet_tools.errors import KernletError
from kernlet_tools.graph import FLOAT, INDEX, Graph, Type, Value, constant, variable
from kernlet_tools.importers import choices
from kernlet_tools.importers.tflite.file import Operator, Subgraph, Tensor

Rule = Callable[["Call"], Value | Sequence[Value]]

# Options that choose how TensorFlow Lite computes a result, and not which result it is.
_IMMATERIAL = {"asymmetric_quantize_inputs", "pot_scale_int16", "quantized_bias_type"}
# The types in which a board holds the computed values of dtypes that it lacks
_HELD = {"int64": INDEX, "bool": FLOAT, "complex64": FLOAT, "variant": FLOAT}
# The parts of a tensor's name that lie within a layer
_INNER_SCOPE = re.compile(r"(batchnorm|moments|convolution|depthwise|Tensordot|TensorArray\w+|while)(_\d+)?|")


def type_of(tensor: Tensor) -> Type:
    """With a tuple of scales if the tensor has one for each channel."""
    if tensor.feature:
        raise KernletError(f"the tensor {tensor.name!r} has {tensor.feature}")
    if not tensor.scales or "int" not in tensor.dtype:
        return Type(tensor.dtype)
    zero_points, bounds = set(tensor.zero_points) or {0}, np.iinfo(tensor.dtype.replace("int4", "int8"))
    unusable = [scale for scale in tensor.scales if not 0 <= scale < math.inf or (not scale and tensor.data is None)]
    if unusable or not all(bounds.min <= zero_point <= bounds.max for zero_point in zero_points):
        raise KernletError(
            f"the tensor {tensor.name!r} has an impossible scale or zero point: quantise the model again"
        )
    if len(zero_points) > 1 or (len(tensor.scales) > 1 and tensor.data is None):
        raise KernletError(f"the tensor {tensor.name!r} is quantised by channel, as only symmetric weights may be")
    return Type(tensor.dtype, tensor.scales if len(tensor.scales) > 1 else tensor.scales[0], zero_points.pop())


@dataclass
class Importer:
    """What all the subgraphs of one model share."""

    graph: Graph
    subgraphs: list[Subgraph]
    rules: dict[str, Rule]
    problems: dict[str, None] = field(default_factory=dict)  # A set that keeps its order
    unknown: set[Value] = field(default_factory=set)  # Stand-ins for the results of operators that had a problem
    stranded: dict[Value, None] = field(default_factory=dict)  # The computed values that those operators read
    stored: dict[Value, Tensor] = field(default_factory=dict)  # The stored form of dequantised constants
    constants: dict[Tensor, Value] = field(default_factory=dict)
    handles: dict[Any, Value] = field(default_factory=dict)
    variables: dict[Value, Value] = field(default_factory=dict)  # By handle
    first_values: dict[Value, np.ndarray] = field(default_factory=dict)  # By handle
    spaced: dict[Value, Any] = field(default_factory=dict)  # What each SPACE_TO_BATCH_ND was given
    unnamed: dict[str, dict[Operator, int]] = field(default_factory=lambda: defaultdict(dict))  # Numbers, by kind
    active: list[Subgraph] = field(default_factory=list)
    calls: int = 0
    looping: bool = False
    initialising: bool = False

    def note_unknown_operators(self) -> None:
        reached = [0]
        for index in reached:
            for operator in self.subgraphs[index].operators:
                if operator.kind not in self.rules:
                    self.problems[operator.title] = None
                called = [value for name, value in operator.options.items() if name.endswith("subgraph_index")]
                reached += [i for i in set(called) if i not in reached and 0 <= i < len(self.subgraphs)]


class Scope:
    """One run of a subgraph. `special` may take over an operator, by returning its results."""

    def __init__(self, importer: Importer, subgraph: Subgraph, arguments: Sequence[Value]) -> None:
        if len(arguments) != len(subgraph.inputs) or subgraph in importer.active or len(importer.active) > 8:
            raise KernletError("a subgraph is called with the wrong inputs, or by itself")
        self.importer, self.subgraph = importer, subgraph
        self.values = dict(zip(subgraph.inputs, arguments, strict=True))
        self.special: Callable[[Call], Sequence[Value] | None] = lambda call: None

    def run(self) -> list[Value]:
        self.run_only(self.subgraph.operators)
        return [self.value(index) for index in self.subgraph.outputs]

    def run_only(self, operators: Iterable[Operator]) -> None:
        self.importer.active.append(self.subgraph)
        try:
            for operator in operators:
                self.importer.calls += 1
                limits.check("operators with its loops written out", self.importer.calls)
                self.values.update(zip(operator.outputs, self._results(operator), strict=True))
        finally:
            self.importer.active.pop()

    def value(self, index: int) -> Value:
        if index in self.values:
            return self.values[index]
        tensor = self.subgraph.tensors[index]
        if tensor not in self.importer.constants:
            self.importer.constants[tensor] = self._stored(tensor)
        return self.importer.constants[tensor]

    def maker(self, index: int, *kinds: str) -> Operator | None:
        """The operator that makes a tensor, if it is of one of these kinds."""
        return next((each for each in self.subgraph.operators if index in each.outputs and each.kind in kinds), None)

    def _stored(self, tensor: Tensor) -> Value:
        type = type_of(tensor)
        limits.check_shape(tensor.shape)
        if tensor.is_variable:
            return variable(tensor.shape, type, np.full(tensor.shape, type.zero_point, type.dtype), tensor.name)
        if tensor.data is None:
            raise KernletError(f"the {tensor.dtype} tensor {tensor.name!r} is used before it has a value")
        if not isinstance(type.scale, tuple):
            return constant(tensor.data, type, tensor.name)
        axis = tensor.axis if tensor.data.ndim > 1 else 0  # Old converters gave a bias its weights' axis.
        real = constant(np.moveaxis(type.real(np.moveaxis(tensor.data, axis, 0)), 0, axis), FLOAT, tensor.name)
        real.packing = "int8" if type.dtype == "int8" else None
        self.importer.stored[real] = tensor
        return real

    def _results(self, operator: Operator) -> Sequence[Value]:
        """An operator that fails is noted and passed over, so that one message can list them all."""
        importer, inputs = self.importer, []
        try:
            inputs = [None if index < 0 else self.value(index) for index in operator.inputs]
            if operator.later_field:
                raise KernletError(operator.later_field)
            if operator.kind in importer.rules:
                call = Call(self, operator, inputs)
                return self.special(call) or call.apply()
        except limits.Exceeded:
            raise
        except (KernletError, ValueError, TypeError, LookupError, ArithmeticError) as error:
            # A shape or an index that is unknown for an earlier problem is no new one.
            if not any(x and x in importer.unknown and x.type.dtype in ("int32", "int64", "bool") for x in inputs):
                cause = error if isinstance(error, KernletError) else f"its operands are malformed ({error})"
                importer.problems[f"{operator.kind}: {cause}"] = None
        if len(importer.active) == 1:
            importer.stranded |= {x: None for x in inputs if x and x.data is None and x.initial is None}
        tensors = [self.subgraph.tensors[index] for index in operator.outputs]
        stand_ins = [
            Value(tensor.shape, Type(tensor.dtype, max(tensor.scales, default=None)), tensor.name) for tensor in tensors
        ]
        importer.unknown.update(stand_ins)
        return stand_ins


class Call:
    """An operator with its operands, as a rule sees it."""

    def __init__(self, scope: Scope, operator: Operator, inputs: Sequence[Value | None]) -> None:
        self.scope, self.operator, self.inputs = scope, operator, list(inputs)
        self.importer, self.graph, self.kind = scope.importer, scope.importer.graph, operator.kind
        self._asked = set(_IMMATERIAL)

    def apply(self) -> Sequence[Value]:
        results = self.importer.rules[self.kind](self)
        for name, value in self.operator.options.items():
            if value and name not in self._asked:
                raise KernletError(f"the option {name}={value!r}")
        results = [results] if isinstance(results, Value) else results
        if len(results) != len(self.operator.outputs):
            raise ValueError(f"{len(self.operator.outputs)} outputs, not {len(results)}")
        return results

    def __getitem__(self, position: int) -> Value:
        value = self.inputs[position]
        if value is None:
            raise ValueError(f"input {position} is missing")
        return value

    def optional(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    @property
    def operands(self) -> list[Value]:
        return [self[position] for position in range(len(self.inputs))]

    def array(self, position: int) -> np.ndarray:
        data = self[position].data
        if data is None:
            raise KernletError(f"its input {position} is computed while the model runs, and must be a constant")
        return data

    def ints(self, position: int) -> list[int]:
        return [int(number) for number in self.array(position).ravel()]

    def axis(self, number: int, rank: int) -> int:
        return range(rank)[number]

    def option(self, name: str, default: Any = 0) -> Any:
        """An option that no rule asks for must be zero, or the operator is refused."""
        self._asked.add(name)
        return self.operator.options.get(name, default)

    def subgraph(self, role: str) -> Subgraph:
        return self.importer.subgraphs[self.option(f"{role}_subgraph_index")]

    def declared(self, position: int = 0) -> Tensor:
        return self.scope.subgraph.tensors[self.operator.outputs[position]]

    @property
    def type(self) -> Type:
        return self.type_at(0)

    def type_at(self, position: int) -> Type:
        """An output's, as the file declares it. A computed one has a dtype that a board can hold."""
        type = type_of(self.declared(position))
        return _HELD.get(type.dtype, type) if self._is_computed and type.scale is None else type

    @property
    def _is_computed(self) -> bool:
        return any(value and value.data is None for value in self.inputs)

    @property
    def has_indices(self) -> bool:
        """Whether it takes integers that the model computes."""
        return any(value and value.data is None and value.type == INDEX for value in self.inputs)

    def held(self, value: Value) -> Value:
        """A constant operand in the type that the model's data beside it has."""
        if not self._is_computed or value.type.dtype not in ("int64", "bool"):
            return value
        return (choices.floats if value.type.dtype == "bool" else choices.indices_of)(self.graph, value)

    def typed(self, value: Value, position: int = 0) -> Value:
        """In the type of an output."""
        type = self.type_at(position)
        if value.type != type and value.data is None and INDEX in (value.type, type):
            value = (choices.indices_of if type == INDEX else choices.floats)(self.graph, value)
        return self.graph.convert(value, type)

    @property
    def name(self) -> str:
        """The layer's: "model/dense/MatMul;model/dense/BiasAdd" gives "dense". Failing that, "add", "add_1"..."""
        path = self.declared().name.split(";")[0].split("/")[:-1] if self.operator.outputs else []
        if scopes := [scope for scope in path if not _INNER_SCOPE.fullmatch(scope)]:
            return "".join(filter(str.isprintable, scopes[-1]))[-60:]
        unnamed = self.importer.unnamed[self.kind]
        return f"{self.kind.lower()}_{unnamed.setdefault(self.operator, len(unnamed))}".removesuffix("_0")

    def step(self, op: str, *inputs: Value, **attributes: Any) -> Value:
        """Add a node on the way to the result."""
        return self.graph.add(op, *inputs, name=self.name, **attributes)

    def result(self, op: str, *inputs: Value, **attributes: Any) -> Value:
        """Add a node of the type that the file declares for the output."""
        return self.step(op, *inputs, type=self.type, **attributes)
