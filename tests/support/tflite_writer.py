"""Writes small .tflite files for tests, and runs them on TensorFlow Lite Micro.

    model = Model()
    x = model.input((1, 4), "int8", 0.1, -3)
    y = model.op("FULLY_CONNECTED", [x, model.constant(weights, 0.02), None], (1, 2), 0.3, 5)
    content = model.to_bytes(y)

Options go by the schema's names, and an enumeration's value may be given by its name: padding="SAME". A custom
operator's become its flexbuffer. `later`, on a tensor or among options, sets that field beyond the schema's.
"""

import re
from dataclasses import dataclass

import flatbuffers
import numpy as np
import pytest
import tflite
from flatbuffers import flexbuffers

_OPTIONS = {
    "MAX_POOL_2D": "Pool2D",
    "AVERAGE_POOL_2D": "Pool2D",
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_ANY", "REDUCE_ALL"), "Reducer"),
    **dict.fromkeys(("MINIMUM", "MAXIMUM"), "MaximumMinimum"),
}
_ENUMERATIONS = {"padding": tflite.Padding, "fused_activation_function": tflite.ActivationFunctionType}


@dataclass(eq=False)
class Tensor:
    index: int
    shape: tuple
    dtype: str
    scale: object = None  # None, a number, or one for each index along `axis`
    zero_point: object = 0
    axis: int = 0
    data: np.ndarray = None
    name: str = ""
    variable: bool = False
    signature: tuple = None
    block: int = 0  # If not 0, it is stored sparse, in blocks of this many along its last axis.
    later: int = None


class Subgraph:
    def __init__(self, index=0):
        self.index = index
        self.tensors, self.inputs, self.outputs, self.operators = [], [], [], []

    def tensor(self, shape, dtype, scale=None, zero_point=0, **fields):
        fields.setdefault("name", f"t{len(self.tensors)}")
        self.tensors.append(Tensor(len(self.tensors), tuple(shape), dtype, scale, zero_point, **fields))
        return self.tensors[-1]

    def input(self, shape, dtype="float32", scale=None, zero_point=0, **fields):
        self.inputs.append(self.tensor(shape, dtype, scale, zero_point, **fields))
        return self.inputs[-1]

    def constant(self, data, scale=None, zero_point=0, axis=0):
        """Python ints become int32, and Python floats float32."""
        if not isinstance(data, np.ndarray | np.generic):
            data = np.array(data)
            data = data.astype(np.float32 if data.dtype.kind == "f" else np.int32)
        return self.tensor(data.shape, data.dtype.name, scale, zero_point, axis=axis, data=data)

    def add(self, kind, inputs, outputs, **options):
        """Inputs are tensors, None for one left out, or a constant's values."""
        inputs = [x if x is None or isinstance(x, Tensor) else self.constant(x) for x in inputs]
        self.operators.append((kind, inputs, outputs, options))
        return outputs

    def op(self, kind, inputs, shape=None, scale=None, zero_point=0, dtype=None, name=None, **options):
        """An operator with one output, which is like the first tensor among its inputs unless told otherwise."""
        like = next((x for x in inputs if isinstance(x, Tensor)), None)
        if scale is None and dtype is None:
            scale, zero_point = like.scale, like.zero_point
        out = self.tensor(like.shape if shape is None else shape, dtype or like.dtype, scale, zero_point)
        out.name = name or out.name
        return self.add(kind, inputs, [out], **options)[0]


class Model(Subgraph):
    def __init__(self):
        super().__init__()
        self.subgraphs = [self]

    def subgraph(self):
        self.subgraphs.append(Subgraph(len(self.subgraphs)))
        return self.subgraphs[-1]

    def to_bytes(self, *outputs):
        self.outputs = list(outputs) or self.outputs
        return _Writer().model(self)


class _Writer:
    def __init__(self):
        self.builder = flatbuffers.Builder()
        self.buffers = [self.table("Buffer")]
        self.kinds = {}

    def model(self, model):
        subgraphs = self.tables([self.subgraph(subgraph) for subgraph in model.subgraphs])
        codes = self.tables([self.code(kind) for kind in self.kinds])
        root = self.table(
            "Model", version=3, subgraphs=subgraphs, operator_codes=codes, buffers=self.tables(self.buffers)
        )
        self.builder.Finish(root, b"TFL3")
        return bytes(self.builder.Output())

    def table(self, table, /, later=None, **fields):
        fields = {name: self.field(value) for name, value in fields.items() if value is not None}
        if later:
            self.builder.StartObject(later + 1)
            self.builder.PrependUint32Slot(later, 1, 0)
        else:
            getattr(tflite, f"{table}Start")(self.builder)
        for name, value in fields.items():
            getattr(tflite, f"{table}Add{name.title().replace('_', '')}")(self.builder, value)
        return getattr(tflite, f"{table}End")(self.builder)

    def field(self, value):
        if isinstance(value, str):
            return self.builder.CreateString(value)
        if isinstance(value, list | tuple):
            value = np.array(value, np.int32)
        return self.builder.CreateNumpyVector(value) if isinstance(value, np.ndarray) else value

    def tables(self, offsets):
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return self.builder.EndVector()

    def subgraph(self, subgraph):
        return self.table(
            "SubGraph",
            tensors=self.tables([self.tensor(tensor) for tensor in subgraph.tensors]),
            operators=self.tables([self.operator(*operator) for operator in subgraph.operators]),
            inputs=_indices(subgraph.inputs),
            outputs=_indices(subgraph.outputs),
        )

    def tensor(self, tensor):
        quantization = buffer = None
        data, sparsity = self.sparse(tensor.data, tensor.block) if tensor.block else (tensor.data, None)
        if tensor.scale is not None:
            scales = np.atleast_1d(np.float32(tensor.scale))
            zero_points = np.zeros(len(scales), np.int64) + tensor.zero_point
            quantization = self.table(
                "QuantizationParameters", scale=scales, zero_point=zero_points, quantized_dimension=tensor.axis
            )
        if tensor.data is not None:
            buffer = len(self.buffers)
            self.builder.Prep(16, data.nbytes)
            self.buffers.append(self.table("Buffer", data=np.frombuffer(data.tobytes(), np.uint8)))
        return self.table(
            "Tensor",
            shape=tensor.shape,
            shape_signature=tensor.signature,
            type=getattr(tflite.TensorType, tensor.dtype.upper()),
            name=tensor.name,
            buffer=buffer,
            quantization=quantization,
            is_variable=tensor.variable,
            sparsity=sparsity,
            later=tensor.later,
        )

    def sparse(self, data, block):
        """The elements that are stored, and their SparsityParameters: compressed rows of blocks."""
        blocks = data.reshape(-1, data.shape[-1] // block, block)
        kept = blocks.any(2)
        rows = self.table(
            "DimensionMetadata",
            format=tflite.DimensionType.SPARSE_CSR,
            array_segments_type=tflite.SparseIndexVector.Uint16Vector,
            array_segments=self.table("Uint16Vector", values=np.cumsum([0, *kept.sum(1)]).astype(np.uint16)),
            array_indices_type=tflite.SparseIndexVector.Uint8Vector,
            array_indices=self.table("Uint8Vector", values=kept.nonzero()[1].astype(np.uint8)),
        )
        *outer, inner = (self.table("DimensionMetadata", dense_size=size) for size in (*data.shape[:-1], block))
        levels = [*outer, rows, inner][: data.ndim + (block > 1)]
        fields = {"traversal_order": list(range(len(levels))), "block_map": [data.ndim - 1] if block > 1 else None}
        return blocks[kept], self.table("SparsityParameters", dim_metadata=self.tables(levels), **fields)

    def operator(self, kind, inputs, outputs, options):
        fields = {"opcode_index": self.kinds.setdefault(kind, len(self.kinds))}
        wanted = _OPTIONS.get(kind, re.sub("_", "", kind)).lower() + "options"
        if table := next((name for name in vars(tflite.BuiltinOptions) if name.lower() == wanted), None):
            named = {key: getattr(_ENUMERATIONS[key], options[key]) for key in _ENUMERATIONS if key in options}
            fields["builtin_options"] = self.table(table, **options | named)
            fields["builtin_options_type"] = getattr(tflite.BuiltinOptions, table)
        elif options and not hasattr(tflite.BuiltinOperator, kind):
            fields["custom_options"] = np.frombuffer(flexbuffers.Dumps(options), np.uint8)
        return self.table("Operator", inputs=_indices(inputs), outputs=_indices(outputs), **fields)

    def code(self, kind):
        number = getattr(tflite.BuiltinOperator, kind, tflite.BuiltinOperator.CUSTOM)
        custom = kind if number == tflite.BuiltinOperator.CUSTOM else None
        return self.table(
            "OperatorCode", builtin_code=number, deprecated_builtin_code=min(number, 127), custom_code=custom
        )


def _indices(tensors):
    return [-1 if tensor is None else tensor.index for tensor in tensors]


def run_tflite_micro(content, batches, stream=False):
    """A [sample, *shape] array for each output. Skips the test where the package does not exist."""
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    interpreter = runtime.Interpreter.from_bytes(content, arena_size=(1 << 20) + 8 * len(content))
    count = tflite.Model.GetRootAs(content).Subgraphs(0).OutputsLength()
    results = []
    for inputs in zip(*batches, strict=True):
        if not stream:
            interpreter.reset()
        for position, values in enumerate(inputs):
            interpreter.set_input(np.ascontiguousarray(values), position)
        interpreter.invoke()
        results.append([np.array(interpreter.get_output(position)) for position in range(count)])
    return [np.array(column) for column in zip(*results, strict=True)]
