"""The shapes, types and layouts of an ONNX model's inputs and outputs."""

from collections import defaultdict

import onnx

from kernlet_tools.errors import KernletError
from kernlet_tools.graph import Type
from kernlet_tools.importers import shapes

_WINDOWS = {"Conv", "ConvTranspose", "MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool"}
_OTHER_AXES = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Gather", "Shape", "Gemm", "MatMul", "LSTM", "GRU", "RNN"}
_INPUT_TYPES = {"int64": "int32", "float64": "float32", "bool": "float32"} | {
    dtype: dtype for dtype in ("float32", "int8", "uint8", "int32")
}
_LAYOUTS = {(3, False): "NCL", (3, True): "NLC", (4, False): "NCHW", (4, True): "NHWC"}


def input_type(edge: onnx.ValueInfoProto) -> Type:
    if not edge.type.tensor_type.elem_type:
        raise KernletError(f"the input {edge.name!r} is no tensor: export the model with tensors of numbers as inputs")
    dtype = onnx.helper.tensor_dtype_to_np_dtype(edge.type.tensor_type.elem_type).name
    if dtype not in _INPUT_TYPES:
        remedy = "export it in float32, and convert it with --weights float16" if "float" in dtype else "use float32"
        raise KernletError(
            f"the input {edge.name!r} is {dtype.replace('object', 'text')}, which kernlet lacks: {remedy}"
        )
    return Type(_INPUT_TYPES[dtype])


def input_shape(edge: onnx.ValueInfoProto) -> shapes.Input:
    """The batch is the first axis, unless others are named so."""
    axes = edge.type.tensor_type.shape.dim
    shape = [axis.dim_value if axis.dim_value > 0 else None for axis in axes]
    named = [index for index, axis in enumerate(axes) if "batch" in str(axis.dim_param).lower()]
    return shapes.Input(edge.name, shape if edge.type.tensor_type.HasField("shape") else None, named or [0])


class Layouts:
    """ONNX does not store a layout, so an edge gets the one in which the nearest convolution or pool sees it."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._producers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        self._users: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self._users[name].append(node)
            for name in node.output:
                self._producers[name].append(node)

    def of(self, name: str, rank: int, is_input: bool) -> str:
        if rank == 2:
            return "NC"
        swap = [0, rank - 1, *range(1, rank - 1)] if is_input else [0, *range(2, rank), 1]
        queue, seen = [(name, False)], {name, ""}
        for name, transposed in queue:
            for node in (self._users if is_input else self._producers)[name]:
                if node.op_type in _WINDOWS:
                    return _LAYOUTS.get((rank, transposed), "ND")
                swaps = node.op_type == "Transpose"
                if node.op_type in _OTHER_AXES or (
                    swaps and (transposed or [list(a.ints) for a in node.attribute] != [swap])
                ):
                    continue
                beyond = [each for each in (node.output if is_input else node.input) if each not in seen]
                seen.update(beyond)
                queue += [(each, transposed or swaps) for each in beyond]
        return "ND"
