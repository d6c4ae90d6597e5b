"""Walks an ONNX graph, and hands each node to its operator's function."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any

import numpy as np
import onnx

from kernlet_tools import limits
from kernlet_tools.errors import KernletError
from kernlet_tools.graph import FLOAT, INDEX, Graph, Value
from kernlet_tools.importers import Incomplete, choices, shapes
from kernlet_tools.importers.onnx import (  # noqa: F401 (each enters its operators in OPERATORS)
    arithmetic,
    edges,
    layers,
    ml,
    moves,
    products,
    qdq,
    recurrent,
    resize,
    selection,
    spectra,
)
from kernlet_tools.importers.onnx.constants import FOLDS
from kernlet_tools.importers.onnx.file import File
from kernlet_tools.importers.onnx.tensors import OPERATORS, Builder, Tensor, Unsupported, require
from kernlet_tools.operations import Trait, has
from kernlet_tools.quantize.integers import fuse_conversions

_MALFORMED = (
    RuntimeError,
    ArithmeticError,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    onnx.checker.ValidationError,
)


@contextmanager
def blaming(subject: str) -> Iterator[None]:
    """A damaged file can make an operator's function fail at almost any point."""
    try:
        with np.errstate(all="ignore"):
            yield
    except Unsupported as error:
        raise KernletError(f"kernlet cannot convert {subject}, which has {error}") from None
    except _MALFORMED as error:
        if unknown := re.search(r"unexpected keyword argument '(\w+)'", str(error)):
            raise KernletError(
                f"kernlet cannot convert {subject}, which has {unknown[1]!r}: export it without"
            ) from None
        raise KernletError(f"{subject} is malformed ({str(error).strip()}): export the model again") from None


class Reader:
    def __init__(self, file: File) -> None:
        self._file = file
        self._builder = Builder(file.opset)
        self.classes = ml.prepare(file, self._builder) if file.ml_opset or file.producer == "skl2onnx" else None
        self._tensors: dict[str, Tensor] = {}
        self._stored: dict[str, Any] = {}  # The file's own tensors, which are read when a node needs them
        self._unmade: dict[str, str] = {}
        self._problems: dict[str, str] = {}  # The first of each operator
        self._lost: set[str] = set()  # The outputs of the nodes that are passed over
        self._stranded: list[Value] = []  # And their inputs
        self._context = onnx.checker.C.CheckerContext()
        self._context.ir_version = onnx.IR_VERSION
        self._context.opset_imports = {"": file.opset, ml.DOMAIN: file.ml_opset}

    def read(self, input_shapes: Sequence[str]) -> Graph:
        source, graph = self._file.graph, self._builder.graph
        layouts = edges.Layouts(source)
        constants = {tensor.name for tensor in source.initializer}
        inputs = [edge for edge in source.input if edge.name not in constants]
        types = list(map(edges.input_type, inputs))
        for edge, type, shape in zip(
            inputs, types, shapes.fix(input_shapes, list(map(edges.input_shape, inputs))), strict=True
        ):
            layout = layouts.of(edge.name, len(shape), is_input=True)
            self._tensors[edge.name] = Tensor.plain(graph.input(shape, type, _text(edge.name), layout))
        self._run(source)
        arithmetic.multiply_by_reciprocals(graph)
        if self._problems:
            made = [self._tensors[edge.name].value for edge in source.output if edge.name in self._tensors]
            graph.outputs = [graph.stand_in(x, x) for x in (*self._stranded, *made) if x.data is None]
            raise Incomplete("\n".join(self._problems.values()), fuse_conversions(graph), set())
        for edge in source.output:
            x = self._tensor(edge.name)
            if self.classes == []:  # A mixture's components have only their numbers.
                self.classes = list(map(str, range(x.shape[-1])))
            value = self._builder.arrange(x, range(x.rank))
            value = choices.indices_of(graph, value) if value.type.dtype == "int64" else value
            layout = layouts.of(edge.name, x.rank, is_input=False)
            graph.outputs.append(graph.stand_in(value, Value(x.shape, value.type, _text(edge.name), layout=layout)))
        self._check_types(graph)
        return fuse_conversions(graph)

    def _run(self, source: onnx.GraphProto) -> None:
        """A node that is refused is noted and passed over, with all that depends on it."""
        self._stored |= {tensor.name: tensor for tensor in source.initializer}
        self._stored |= {tensor.values.name: tensor for tensor in source.sparse_initializer}
        self._drop_softplus_guards(source)
        for node in _needed(source):
            try:
                if not _is_known(node):
                    raise KernletError(_lacking(node, self._file.producer))
                if self._lost.isdisjoint(node.input):
                    self._run_node(node)
                    continue
            except limits.Exceeded:
                raise
            except KernletError as error:
                self._problems.setdefault(node.op_type, str(error))
            self._lost.update(filter(None, node.output))
            self._stranded += [self._tensors[name].value for name in node.input if name in self._tensors]

    def _run_node(self, node: onnx.NodeProto) -> None:
        self._builder.name = _text(node.name or node.output[0])
        self._builder.output_count = len(node.output)
        subject = f"the {_text(node.op_type)} node {self._builder.name!r}"
        with blaming(subject):
            results = self._convert(node)
        for name, result in zip_longest(node.output, results if isinstance(results, list) else [results]):
            if result is None:
                self._unmade[name] = subject
            else:
                self._tensors[name] = result

    def _drop_softplus_guards(self, source: onnx.GraphProto) -> None:
        """PyTorch writes x if x > 20 else Softplus(x). From 15 on, Softplus(x) is x in float32."""
        producers = {node.output[0]: node for node in source.node if node.output}
        for node in source.node:
            test, smooth = (producers.get(name, node) for name in [*node.input, "", "", ""][:3:2])
            if (node.op_type, test.op_type, smooth.op_type) == ("Where", "Greater", "Softplus"):
                threshold = test.input[1] in self._stored and self._tensor(test.input[1])
                same = test.input[0] == smooth.input[0] == node.input[1]
                if same and threshold and threshold.is_constant and not threshold.rank and threshold.data >= 15:
                    node.op_type = "Identity"
                    del node.input[:2]

    def _convert(self, node: onnx.NodeProto) -> Any:
        name = node.op_type
        inputs = [self._tensor(each) if each else None for each in node.input]
        folds = name in FOLDS and all(x is not None and x.is_constant for x in inputs)
        node.domain = node.domain if node.domain == ml.DOMAIN else ""
        attributes = {attribute.name: self._attribute(attribute) for attribute in node.attribute}
        if name == "If":
            (condition,) = [x for x in inputs if x]
            require(condition.is_constant, "a condition that depends on the input", "take the branch out of the model")
            branch = attributes["then_branch" if condition.data.item() else "else_branch"]
            self._run(branch)
            return [self._tensor(edge.name) for edge in branch.output]
        if name != "Constant":  # The checker would look for its side file.
            onnx.checker.check_node(node, self._context)
        if folds:
            arrays = [x.data for x in inputs if x]
            limits.check_shape(np.broadcast_shapes(*[array.shape for array in arrays]))
            result = Tensor.of(FOLDS[name](*arrays, **attributes))
        else:
            result = OPERATORS[name](self._builder, *inputs, **attributes)
        if folds or name in ("ConstantOfShape", "Range", "Gather", "Cast"):
            self._builder.count(result.value)
        return result

    def _attribute(self, attribute: onnx.AttributeProto) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if attribute.type == attribute.TENSOR:
            return self._file.array(value)
        if attribute.type == attribute.STRINGS:
            return [each.decode() for each in value]
        return value.decode() if attribute.type == attribute.STRING else value

    def _tensor(self, name: str) -> Tensor:
        if name in self._unmade:
            remedy = (
                "use one classifier with one target, or one-versus-rest" if self._file.ml_opset else "do not use it"
            )
            raise KernletError(f"kernlet does not give the output {name!r} of {self._unmade[name]}: {remedy}")
        if name in self._stored:
            with blaming(f"the tensor {name!r}"):
                self._tensors[name] = Tensor.of(self._file.array(self._stored.pop(name)))
        if name not in self._tensors:
            raise KernletError(f"nothing makes the tensor {name!r} before it is used: export the model again")
        return self._tensors[name]

    @staticmethod
    def _check_types(graph: Graph) -> None:
        """ONNX computes on an integer's own value, and kernlet on the real number that it stands for."""
        for node in graph.nodes:
            if node.op not in ("convert", "end_loop") and (node.op == "pad" or not has(node, Trait.MOVES)):
                if wrong := [value.type.dtype for value in node.inputs if value.type not in (FLOAT, INDEX)]:
                    raise KernletError(f"the node {node.name!r} computes in {wrong[0]}: use float32, or the QDQ format")
        for value in (*graph.inputs, *graph.outputs):
            if value.type not in (FLOAT, INDEX) and value.type.scale is None:
                raise KernletError(f"{value.name!r} is {value.type.dtype} and has no scale: use float32 at the edges")


def _needed(source: onnx.GraphProto) -> list[onnx.NodeProto]:
    wanted, nodes = {edge.name for edge in source.output}, []
    # A branch reads tensors without naming them as inputs.
    branches = any(node.op_type == "If" for node in source.node)
    for node in reversed(source.node):
        if node.output and (branches or wanted.intersection(node.output)):
            wanted.update(filter(None, node.input))
            nodes.append(node)
    return nodes[::-1]


def _text(name: str | bytes) -> str:
    """Protobuf gives bytes for a name that is not UTF-8."""
    return name if isinstance(name, str) else name.decode(errors="replace")


def _is_known(node: onnx.NodeProto) -> bool:
    return node.domain in ("", "ai.onnx", ml.DOMAIN) and node.op_type in (*OPERATORS, "If")


def _lacking(node: onnx.NodeProto, producer: str) -> str:
    op, name = _text(node.op_type), _text(node.name or node.output[0])
    if op.startswith(("QLinear", "QGemm", "DynamicQuantize")):
        remedy = "quantise the model statically in QDQ format, or give kernlet the float model and --calibrate"
    elif op in ("Scan", "CDist") and producer == "skl2onnx":
        remedy = "it measures the distance to every training sample, so train an SVC or a forest instead"
    else:
        remedy = "replace that layer with one that docs/onnx.md lists, or end the model before it with --until"
    domain = f" of {_text(node.domain)}" if node.domain else ""
    return f"kernlet lacks the ONNX operator {op}{domain} (node {name!r}): {remedy}"
