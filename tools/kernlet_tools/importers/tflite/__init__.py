"""Reads a .tflite model into a Graph. Shapes are inferred, since the file's own can be wrong."""

from collections.abc import Sequence
from pathlib import Path

from kernlet_tools.errors import KernletError
from kernlet_tools.graph import FLOAT, INDEX, Graph, Type, Value
from kernlet_tools.importers import Incomplete, shapes
from kernlet_tools.importers.tflite import (
    arithmetic,
    detection,
    dilation,
    file,
    fourier,
    functions,
    indexing,
    layers,
    lists,
    loops,
    lstm,
    moves,
    svdf,
    unsigned,
    variables,
)
from kernlet_tools.importers.tflite.scope import Importer, Rule, Scope, type_of

# fourier.py extends some of the moves, and so comes after them.
_FAMILIES = (
    layers,
    functions,
    moves,
    indexing,
    dilation,
    arithmetic,
    variables,
    loops,
    lists,
    lstm,
    svdf,
    fourier,
    detection,
)
RULES: dict[str, Rule] = {kind: rule for module in _FAMILIES for kind, rule in module.RULES.items()}
_LAYOUTS = {2: "NC", 3: "NLC", 4: "NHWC"}
_AT_THE_EDGE = {"int64": INDEX, "bool": Type("uint8")}  # For the dtypes that a board lacks


def load(path: Path, input_shapes: Sequence[str] = ()) -> Graph:
    """`path` is a .tflite file, or a C source that holds one."""
    subgraphs = file.read(path)
    main, graph = subgraphs[0], Graph()
    inputs, outputs = ([main.tensors[index] for index in side] for side in (main.inputs, main.outputs))
    for tensor, shape in zip(inputs, shapes.fix(input_shapes, [(x.name, _sizes(x)) for x in inputs]), strict=True):
        graph.input(shape, _edge_type(tensor), tensor.name, _LAYOUTS.get(len(shape), "ND"))
    recoded = [_edge_type(tensor) if tensor.dtype in ("uint8", "bool") else None for tensor in outputs]
    unsigned.make_signed(subgraphs, {*moves.RULES, "QUANTIZE", "DEQUANTIZE", "CAST"})
    importer = Importer(graph, subgraphs, RULES)
    importer.note_unknown_operators()
    inner = [FLOAT if tensor.dtype == "bool" else _edge_type(tensor) for tensor in inputs]
    try:
        results = Scope(importer, main, list(map(graph.convert, graph.inputs, inner))).run()
    except KernletError:
        if not importer.problems:
            raise
    if importer.problems:
        graph.outputs = [graph.stand_in(value, value) for value in importer.stranded]
        raise Incomplete(_refusal(path, list(importer.problems)), graph, importer.unknown)
    if not results:
        raise KernletError(f"{path} has no outputs")
    for tensor, value, type in zip(outputs, results, recoded, strict=True):
        value = graph.convert(value, type or (INDEX if value.type.dtype == "int64" else value.type))
        edge = Value(value.shape, value.type, tensor.name, layout=_LAYOUTS.get(len(value.shape), "ND"))
        graph.outputs.append(graph.stand_in(value, edge))
    return graph


def _sizes(tensor: file.Tensor) -> list[int | None]:
    """None for a dynamic one."""
    signature = tensor.signature if len(tensor.signature) == len(tensor.shape) else tensor.shape
    return [None if stated < 0 else extent for stated, extent in zip(signature, tensor.shape, strict=True)]


def _edge_type(tensor: file.Tensor) -> Type:
    type = type_of(tensor)
    return type if type.scale else _AT_THE_EDGE.get(type.dtype, type)


def _refusal(path: Path, problems: list[str]) -> str:
    advice = [lists.ADVICE] if any(lists.PREFIX in problem for problem in problems) else []
    advice.append(
        "Replace those layers and export the model again, or end it before them with --until LAYER. "
        "docs/operators.md lists what is supported."
    )
    return "\n".join([f"{path} uses what kernlet does not support:", *(f"  {each}" for each in problems), *advice])
