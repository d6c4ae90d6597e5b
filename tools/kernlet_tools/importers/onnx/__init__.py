"""Reads ONNX models, in floats or in QDQ format."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from kernlet_tools.errors import KernletError
from kernlet_tools.graph import Graph


def load(path: str | Path, input_shapes: Sequence[str] = ()) -> tuple[Graph, list[str] | None]:
    """The graph, and a scikit-learn classifier's classes."""
    if find_spec("onnx") is None:
        raise KernletError("reading ONNX models needs the onnx package: pip install onnx")
    from kernlet_tools.importers.onnx.file import File
    from kernlet_tools.importers.onnx.reader import Reader, blaming

    with blaming(str(path)):
        reader = Reader(File(Path(path)))
        return reader.read(input_shapes), reader.classes
