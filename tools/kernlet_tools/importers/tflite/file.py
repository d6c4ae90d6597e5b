"""The flatbuffer as plain data. Whatever is wrong with the bytes themselves shows here."""

import math
import re
import struct
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import tflite

from kernlet_tools import limits
from kernlet_tools.errors import KernletError
from kernlet_tools.importers.tflite import c_source, sparse

# How many fields this reader knows of each table. A later one may change what the others mean.
_KNOWN_FIELDS = {"Tensor": 10, "QuantizationParameters": 7, "Operator": 14}
_LATER_FIELDS = {("Tensor", 10): "external_buffer", ("FullyConnectedOptions", 5): "quant_spec"}


@dataclass(eq=False)
class Tensor:
    name: str
    dtype: str
    shape: tuple[int, ...]
    signature: tuple[int, ...]  # The shape with -1 for a dynamic size, if there is one
    data: np.ndarray | None
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int  # Of the scales
    is_variable: bool
    feature: str | None  # What it has that kernlet does not read, and the remedy


@dataclass(eq=False)
class Operator:
    kind: str
    inputs: tuple[int, ...]  # -1 where one is left out
    outputs: tuple[int, ...]
    intermediates: tuple[int, ...]
    options: dict[str, Any]
    custom_options: bytes | None  # None for a built-in operator
    later_field: str | None

    @property
    def title(self) -> str:
        return self.kind if self.custom_options is None else f"the custom operator {self.kind!r}"


@dataclass(eq=False)
class Subgraph:
    tensors: list[Tensor]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    operators: list[Operator]


def read(path: Path) -> list[Subgraph]:
    limits.check("bytes in its file", path.stat().st_size)
    content = path.read_bytes()
    if content and content[4:8] != b"TFL3" and path.suffix.lower() in c_source.SUFFIXES:
        content = c_source.model_in(path, content)
    if content[4:8] != b"TFL3":
        raise KernletError(f"{path} is {'not a TensorFlow Lite model' if content else 'empty'}: export it again")
    try:
        return _Reader(content).subgraphs()
    except (struct.error, ValueError, TypeError, LookupError, OverflowError, AttributeError) as error:
        raise KernletError(f"{path} is truncated or damaged ({error}): export or copy it again") from None


@cache
def names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if isinstance(number, int)}


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._model = tflite.Model.GetRootAs(content)
        self._counts = {"operators": 0, "tensors": 0}

    def subgraphs(self) -> list[Subgraph]:
        if self._model.Version() != 3 or not self._model.SubgraphsLength():
            raise ValueError("it holds no model of schema version 3")
        self._count("operators", self._model.SubgraphsLength())
        return [self._subgraph(self._model.Subgraphs(index)) for index in range(self._model.SubgraphsLength())]

    def _count(self, what: str, count: int) -> None:
        if 4 * count > len(self._content):
            raise ValueError("a list is longer than the file")
        self._counts[what] += count
        limits.check(what, self._counts[what])

    def _subgraph(self, table: Any) -> Subgraph:
        self._count("operators", table.OperatorsLength())
        self._count("tensors", table.TensorsLength())
        tensors = [self._tensor(table.Tensors(index)) for index in range(table.TensorsLength())]
        operators = [self._operator(table.Operators(index)) for index in range(table.OperatorsLength())]
        subgraph = Subgraph(tensors, _vector(table, "Inputs"), _vector(table, "Outputs"), operators)
        indices = [*subgraph.inputs, *subgraph.outputs]
        for operator in operators:
            indices += [*operator.outputs, *operator.intermediates, *(i for i in operator.inputs if i != -1)]
        if not all(0 <= index < len(tensors) for index in indices):
            raise ValueError("it refers to a tensor that it lacks")
        return subgraph

    def _tensor(self, table: Any) -> Tensor:
        dtype = names(tflite.TensorType).get(table.Type(), f"type {table.Type()}").lower()
        shape, quantisation = _vector(table, "Shape"), table.Quantization()
        scales, zero_points = _vector(quantisation, "Scale"), _vector(quantisation, "ZeroPoint")
        axis = quantisation.QuantizedDimension() if quantisation else 0
        feature = _later_field(table, quantisation)
        if quantisation and quantisation.DetailsType():
            feature = "custom or blockwise quantisation: quantise the model with a scale for each channel"
        elif dtype.startswith("type "):
            feature = f"a dtype that is newer than kernlet's schema (number {table.Type()}): use int8 or float32"
        elif dtype in ("string", "bfloat16"):
            feature = f"the dtype {dtype}: use int8 or float32"
        data = None if feature else self._data(table.Buffer(), dtype, shape, table.Sparsity())
        name, signature = _text(table.Name()), _vector(table, "ShapeSignature")
        dtype = "int8" if dtype == "int4" and data is not None else dtype
        return Tensor(name, dtype, shape, signature, data, scales, zero_points, axis, table.IsVariable(), feature)

    def _data(self, index: int, dtype: str, shape: tuple[int, ...], sparsity: Any) -> np.ndarray | None:
        if index == 0 or not re.fullmatch(r"u?int\d+|float\d+|bool", dtype):
            return None
        if index >= self._model.BuffersLength():
            raise ValueError("it refers to a buffer that it lacks")
        buffer = self._model.Buffers(index)
        if buffer.DataLength():
            octets = buffer.DataAsNumpy()
        elif buffer.Offset() > 1:  # Stored after the flatbuffer
            octets = np.frombuffer(self._content, np.uint8, buffer.Size(), buffer.Offset())
        elif 0 in shape or sparsity:
            octets = np.zeros(0, np.uint8)
        else:
            return None
        if min(shape, default=0) < 0:
            raise ValueError("a constant has no fixed shape")
        if dtype == "int4":
            elements = (np.stack([octets << 4, octets], 1).view(np.int8) >> 4).ravel()[: math.prod(shape)]
        else:
            elements = octets.view(dtype)
        return sparse.densified(elements, shape, sparsity) if sparsity else elements.reshape(shape)

    def _operator(self, table: Any) -> Operator:
        if table.OpcodeIndex() >= self._model.OperatorCodesLength():
            raise ValueError("it refers to an operator that it lacks")
        code = self._model.OperatorCodes(table.OpcodeIndex())
        number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
        kind = names(tflite.BuiltinOperator).get(number, f"operator {number}")
        custom = bytes(_vector(table, "CustomOptions")) if kind == "CUSTOM" else None
        inputs, outputs, inner = (_vector(table, field) for field in ("Inputs", "Outputs", "Intermediates"))
        options = _options_table(table)
        kind = kind if custom is None else _text(code.CustomCode())
        return Operator(kind, inputs, outputs, inner, _options(options), custom, _later_field(table, options))


def _later_field(*tables: Any) -> str | None:
    """Names the first field of these tables that is newer than the schema package."""
    for table in filter(None, tables):
        kind, stored = type(table).__name__, table._tab
        (size,) = struct.unpack_from(
            "<H", stored.Bytes, stored.Pos - struct.unpack_from("<i", stored.Bytes, stored.Pos)[0]
        )
        for number in range(_KNOWN_FIELDS.get(kind) or _field_count(kind), size // 2 - 2):
            if stored.Offset(4 + 2 * number):
                name = _LATER_FIELDS.get((kind, number), f"number {number} of {kind}")
                return f"the field {name}, which is newer than kernlet's schema: export the model without it"
    return None


@cache
def _field_count(kind: str) -> int:
    counts: list[int] = []
    getattr(tflite, f"{kind}Start")(SimpleNamespace(StartObject=counts.append))
    return counts[0]


def _options_table(operator: Any) -> Any:
    kind, stored = names(tflite.BuiltinOptions).get(operator.BuiltinOptionsType(), "NONE"), operator.BuiltinOptions()
    if kind == "NONE" or stored is None:
        return None
    table = getattr(tflite, kind)()
    table.Init(stored.Bytes, stored.Pos)
    return table


def _options(table: Any) -> dict[str, Any]:
    """Every field of an operator's options, under the schema's own names."""
    return {
        name: _vector(table, field) if hasattr(table, f"{field}AsNumpy") else getattr(table, field)()
        for field, name in (_fields(type(table).__name__) if table else {}).items()
    }


@cache
def _fields(kind: str) -> dict[str, str]:
    fields = [
        name
        for name in vars(getattr(tflite, kind))
        if not re.search("^_|^Init$|^GetRootAs|Identifier$|AsNumpy$|IsNone$", name)
    ]
    fields = [name for name in fields if not (name.endswith("Length") and name.removesuffix("Length") in fields)]
    return {field: re.sub("(?<=.)([A-Z])", r"_\1", field).lower() for field in fields}


def _vector(table: Any, field: str) -> tuple[Any, ...]:
    present = table is not None and getattr(table, f"{field}Length")()
    return tuple(getattr(table, f"{field}AsNumpy")().tolist()) if present else ()


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")
