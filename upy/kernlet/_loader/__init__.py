"""Loads a .klm: finds its plan or makes one, takes the memory, and fills it. All of this is unloaded afterwards.

Its names are not, so there are few: a plan is lists, in the orders that `_make` and `memory.take` unpack.
"""

import json
import struct
import sys
from array import array
from binascii import crc32

from micropython import const
from uctypes import addressof

from kernlet import _BUILD, _archive, _unload, _use
from kernlet._loader.memory import take
from kernlet._model import Model, code
from kernlet._tensor import wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from kernlet._tensor import Tensor

# Blocks: see layout.py
_TABLE = const(1)
_ARENA = const(6)
_LAYER = const(8)  # a flag: see schedule.py
_HEADER = const(16)  # bytes, which in a plan the code follows
_STATE = const(92)  # bytes


def load(path: str, resident: "bool | None", reserve: "int | None", cores: int) -> Model:
    if cores not in (1, 2) or not (reserve is None or isinstance(reserve, int) and reserve >= 0):
        raise ValueError("cores must be 1 or 2, and reserve a number of bytes, not %r and %r" % (cores, reserve))
    args, cache = (resident, reserve, cores), None
    try:
        file = open(path, "rb")
    except OSError:
        _use("_saving").recover(path)  # the power may have failed while the board saved it
        file = open(path, "rb")
    try:
        try:
            cache = _BUILD & 1 and open(path + ".plan", "rb")
        except OSError:
            cache = 0
        if cache and (header := _header(cache)) and header[:2] == [header[2], _BUILD]:
            cache.seek(header[2])
            plan = json.loads(cache.read())
            if plan[0] == _header(file):
                model = _make(file, plan, cache, *args)
                cache = cache not in model._files and cache
                return model
        return _use("_loader.fresh").load(file, path, args)  # which also says what is wrong with a damaged file
    except BaseException:
        file.close()
        raise
    finally:
        if cache:
            cache.close()


def _header(file: "Any") -> "list[int] | None":
    """The four words that start a model or a plan, if the last is the checksum of all that follows."""
    start, crc, block = file.read(_HEADER), 0, memoryview(bytearray(2048))
    while count := file.readinto(block):
        crc = crc32(block if count == len(block) else block[:count], crc)
    words = list(array("I", start)) if len(start) == _HEADER else None
    return words if words and words[3] == crc else None


def _make(file: "Any", plan: "Any", source: "Any", resident: "bool | None", reserve: "int | None", cores: int) -> Model:
    """`source` has the plan's code and tables."""
    header, labels, frontend, edges, sides, starts, fills, kernels, layouts = plan
    try:  # All code comes before the buffers, or it would lie among them and keep the heap in pieces.
        functions = [_function(source, *kernel) for kernel in kernels]
        shared: Any = cores == 2 and _BUILD & 1 and sys.platform == "rp2" and _use("_model.cores")
        streamed = not all(edge[1] for edge in edges) and _use("_model.source")
        engine = _use("_model.dispatch" if _BUILD & 1 else "_model.walker")
    except MemoryError as error:
        raise _use("_loader.shortage").of_code(error) from None
    state = array("i", bytes(_STATE))
    model = shared and shared.start(state) or Model()
    model._states, model._finish, model._stops, model._state = [], None, _LAYER, state
    model._memory = [functions]
    model._files, model._checksum, model.labels, model.frontend = [file], header[3], labels, frontend
    try:
        (_, tiles, views, tables), blocks, kept = take(layouts, resident, reserve, model.cores, bool(frontend))
        model._arena = [(start, blocks[index]) for index, start in enumerate(starts, _ARENA)]
        model._views = [blocks[block][offset : offset + size] for block, offset, size in views]
        model._memory += [blocks, kept, model._arena, model._views, model._states]
        for (position, _), tile in zip(tiles, kept):  # noqa: B905
            if tile:
                _read(file, position, tile)
        for fill in fills:
            _use("_model.state").start(model, *fill)
        edges = [_edge(model, streamed, index not in sides[0], *edge) for index, edge in enumerate(edges)]
        model._edges = [tuple(edges[index] for index in side) for side in sides]
        edges.clear()
        model._source = streamed and streamed.Source()
        if _BUILD & 1:
            engine = shared.dispatch_shared if model.cores == 2 else engine
            model._walk = _link(model, source, tables, engine, functions, blocks, kept)
        else:
            model._walk = engine.bind(tables, functions, blocks, kept, model._memory)
    except BaseException:
        model.close()
        raise
    if all(kept) and (kept or not views):
        file.close()
    return model


def _link(model: Model, source: "Any", plan: "Any", dispatch: "Any", *args: "Any") -> "Any":
    """Read the table, and put addresses in it. Returns the model's walk."""
    functions, blocks, kept = args
    addresses = [addressof(block) for block in blocks]
    addresses += [id(each) & 0x7FFFFFFF for each in functions]  # id() wraps an address of 2^30 or more
    bases, table = array("I", addresses), blocks[_TABLE]
    if len(plan) > 1:
        return _use("_model.parts").Parts(model, source, plan, dispatch, bases).walk
    position, start, frames, entries, end = plan[0]
    _read(source, _HEADER, table[:start])
    _read(source, position, table[start:end])
    for index, tile in enumerate(kept):
        struct.pack_into("I", table, end + 4 * index, addressof(tile) if tile else 0)
    dispatch.link(model._state, bases, frames, entries, end, int(start > 0))
    return dispatch.walk


def _function(file: "Any", name: str, key: "int | str", start: int = 0, size: int = 0) -> "Any":
    """Of a general kernel, or of one that the plan carries. Models share both."""
    if isinstance(key, str):
        return getattr(_use("_kernels." + key), name)
    if key not in code:
        file.seek(start)
        _archive.code = file.read(size)
        code[key] = [getattr(_use("_code"), each, None) for each in ("run", "prepare")]
        _unload("_code")
    return code[key][name != "run"]


def _read(file: "Any", start: int, data: memoryview) -> None:
    file.seek(start)
    file.readinto(data)


def _edge(model: Model, source: "Any", output: bool, start: int, size: int, *args: "Any") -> "Tensor":
    """The input of no size is streamed."""
    shape, dtype, layout, bits, zero_point, name = args
    rest = layout, struct.unpack("f", struct.pack("I", bits))[0], zero_point, name
    if not size:
        return source.Streamed(tuple(shape), dtype, *rest)
    view = model._bytes(start, size)
    if output and "kernlet._loader.idf" in sys.modules:
        view = _use("_loader.idf").apart(model, view)
    return wrap(tuple(shape), dtype, view, *rest, True)
