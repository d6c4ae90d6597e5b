"""Reads an ONNX file, its tensors and its side files."""

from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import inliner, numpy_helper

from kernlet_tools import limits
from kernlet_tools.errors import KernletError

OLDEST_OPSET = 7


def _check_node_count(model: onnx.ModelProto) -> None:
    """Count with branches and functions written out, which also stops a function that calls itself."""
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}
    bodies = [model.graph.node]
    count = 0
    while bodies:
        for node in bodies.pop():
            count += 1
            limits.check("operators", count)
            bodies += [attribute.g.node for attribute in node.attribute if attribute.HasField("g")]
            if function := functions.get((node.domain, node.op_type, node.overload)):
                bodies.append(function.node)


class File:
    def __init__(self, path: Path) -> None:
        limits.check("bytes in its file", path.stat().st_size)
        try:
            model = onnx.ModelProto.FromString(path.read_bytes())
        except DecodeError:
            raise KernletError(f"{path} is damaged or is not an ONNX model: export it again") from None
        versions = {entry.domain or "ai.onnx": entry.version for entry in model.opset_import}
        self.producer, self.ml_opset = model.producer_name, versions.get("ai.onnx.ml", 0)
        if not (self.ml_opset or "ai.onnx" in versions) or not model.graph.output:
            raise KernletError(f"{path} is empty, truncated or not an ONNX model: export it again")
        # A model that is one ensemble of trees asks for the oldest opset, or for none.
        self.opset = max(versions.get("ai.onnx", 0), OLDEST_OPSET if self.ml_opset else 0)
        if not OLDEST_OPSET <= self.opset <= onnx.defs.onnx_opset_version():
            raise KernletError(
                f"{path} has opset {self.opset}, and kernlet reads {OLDEST_OPSET} to {onnx.defs.onnx_opset_version()}: "
                "export it with opset_version=20"
            )
        _check_node_count(model)
        self.graph = (inliner.inline_local_functions(model) if model.functions else model).graph
        self._folder = path.absolute().parent.resolve()
        self._bytes = 0

    def array(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> np.ndarray:
        limits.check_shape(tensor.dims)
        if isinstance(tensor, onnx.SparseTensorProto):
            values, places = self.array(tensor.values), self.array(tensor.indices)
            dense = np.zeros(tensor.dims, values.dtype)
            dense.flat[places if places.ndim == 1 else np.ravel_multi_index(tuple(places.T), dense.shape)] = values
            return dense
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            tensor = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=self._side_data(tensor))
        array = numpy_helper.to_array(tensor)
        if array.dtype.kind in "cOSU":
            raise KernletError(
                f"the model has a tensor of {'complex numbers' if array.dtype.kind == 'c' else 'text'}: use float32"
            )
        return array

    def _side_data(self, tensor: onnx.TensorProto) -> bytes:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        path = (self._folder / location).resolve()
        if not path.is_relative_to(self._folder):
            raise KernletError(
                f"the model's side file {location!r} lies outside its folder: export it with its weights beside it"
            )
        if not path.is_file():
            raise KernletError(f"the model's weights are in {location!r}, which is missing: put it beside the model")
        offset = int(entries.get("offset", 0))
        available = path.stat().st_size - offset
        length = int(entries.get("length", available))
        if offset < 0 or not 0 <= length <= available:
            raise KernletError(f"the side file {location!r} is truncated, or is another model's: export both again")
        self._bytes += length
        limits.check("bytes of weights", self._bytes)
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)
