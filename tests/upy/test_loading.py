"""Loading: damaged files, too little RAM, and leaks."""

import ast
import io
import random
import struct

import kernlet
import numpy as np
import pytest
from kernlet import _format, _writer

from tests.support.boards import BOARDS, run_on, session
from tests.support.graphs import converted
from tests.support.tflite_writer import Model

ONE = [0, 0, 0, 12, 16, 4, 0, 0] * 8
ODD_VALUES = (-1, 0, 1, 3, 1 << 20, 1 << 31, 1 << 70, -(1 << 31), 0.5, None, True, "", "x", [], [0], [1, 2, 3], {})


def chunks_of(content):
    file = io.BytesIO(content)
    return [(tag, fields, [content[at : at + size]]) for tag, fields, at, size in _format.chunks(file)]


def file_of(chunks):
    _writer.write(file := io.BytesIO(), chunks)
    return file.getvalue()


def changed(content, tag, **fields):
    """The first such chunk has other fields, and the checksum is right."""
    chunks = chunks_of(content)
    next(chunk for chunk in chunks if chunk[0] == tag)[1].update(fields)
    return file_of(chunks)


def damaged(content):
    """Each file, and what its message must say."""
    middle = len(content) // 2
    overlong = bytearray(content)
    struct.pack_into("<I", overlong, 24, 1 << 30)
    struct.pack_into("<I", overlong, 12, _format.crc32(overlong[16:]))
    return [
        (b"", "empty"),
        (b"\x1c\0\0\0TFL3" + bytes(64), "not a kernlet file"),
        (content[:9], "truncated"),
        (content[:-1], "truncated"),
        (content + b"\n", "damaged"),
        (content[:middle] + bytes([content[middle] ^ 16]) + content[middle + 1 :], "checksum"),
        (content[:4] + b"\2" + content[5:], "version 2, not 1: update kernlet"),
        (bytes(overlong), "outside the file"),
        (file_of([]), "no model"),
        (file_of([(b"LERN", {}, [])]), "no model"),
        (file_of([*chunks_of(content), (b"NEXT", {}, [])]), "chunk 'NEXT': update kernlet"),
        (changed(content, b"STEP", op="teleport"), "operator 'teleport': update kernlet"),
        (changed(content, b"STEP", op="_requantize"), "update kernlet"),
        (changed(content, b"STEP", packing="int2"), "int2': update kernlet"),
        (changed(content, b"TENS", dtype="int128"), "dtype 'int128': update kernlet"),
        (changed(content, b"PLAN", arena=16), "outside the arena"),
        (changed(content, b"PLAN", outputs=[99]), "out of range"),
        (changed(content, b"TENS", offset=-4), "outside the arena"),
        (changed(content, b"TENS", offset=2), "outside the arena"),
        (changed(content, b"TENS", shape=[1 << 20]), "outside the arena"),
        (changed(content, b"STEP", spare=[0, 1 << 20]), "outside the arena"),
        (changed(content, b"STEP", a=-1), "out of range"),
        (changed(content, b"STEP", record=4000), "weights"),
        (changed(content, b"STEP", rows="many"), "a field is wrong"),
    ]


def fuzzed(content, count):
    """One field has an odd value, or is gone. Parameters stay: a file is trusted as code is."""
    draw = random.Random(0)
    for _ in range(count):
        chunks = chunks_of(content)
        fields = draw.choice(chunks)[1]
        name = draw.choice(list(fields))
        fields[name] = draw.choice(ODD_VALUES)
        if draw.random() < 0.1:
            del fields[name]
        if draw.random() < 0.1:
            chunks.insert(draw.randrange(len(chunks)), chunks.pop(draw.randrange(len(chunks))))
        yield file_of(chunks)


def outcomes(board, contents):
    script = """
        import kernlet
        for number in range(%d):
            try:
                kernlet.load("%%d.klm" %% number).close()
                print("loaded")
            except (ValueError, MemoryError) as error:
                print(type(error).__name__, repr(str(error)))
    """
    files = {f"{number}.klm": content for number, content in enumerate(contents)}
    return run_on(board, script % len(files), files).splitlines()


def test_a_damaged_file_is_refused_with_the_cause(digits, tmp_path):
    for content, cause in damaged(digits.read_bytes()):
        (tmp_path / "m.klm").write_bytes(content)
        with pytest.raises(ValueError, match=f"m.klm: .*{cause}"):
            kernlet.load(tmp_path / "m.klm")


def test_a_board_gives_the_same_causes(digits):
    contents, causes = zip(*damaged(digits.read_bytes()), strict=True)
    for line, cause in zip(outcomes("esp32", contents), causes, strict=True):
        assert line.startswith("ValueError") and cause in line


def test_odd_fields_load_or_are_refused(digits, tmp_path):
    refused = 0
    for content in fuzzed(digits.read_bytes(), 300):
        (tmp_path / "m.klm").write_bytes(content)
        try:
            kernlet.load(tmp_path / "m.klm").close()
        except (ValueError, MemoryError):
            refused += 1
    assert refused > 100


def test_odd_fields_on_a_board(digits):
    lines = outcomes("esp32_c3", fuzzed(digits.read_bytes(), 60))
    assert len(lines) == 60 and 15 < lines.count("loaded") < 45


def test_unknown_fields_and_small_chunks_are_skipped(digits, tmp_path):
    chunks = chunks_of(changed(digits.read_bytes(), b"STEP", colour="blue"))
    (tmp_path / "m.klm").write_bytes(file_of([*chunks[:2], (b"note", {"by": "me"}, [b"abc"]), *chunks[2:]]))
    assert kernlet.load(tmp_path / "m.klm").classify(ONE)[0] == "one"


@pytest.fixture
def large(tmp_path):
    """300 KB of weights."""
    model, weights = Model(), np.random.default_rng(0).integers(-9, 9, (600, 500), np.int8)
    x = model.input((1, 500), "int8", 0.1)
    return converted(
        model.to_bytes(model.op("FULLY_CONNECTED", [x, model.constant(weights, 0.01), None], (1, 600))), tmp_path
    ).to_bytes()


def test_a_model_that_does_not_fit_says_so_and_leaves_nothing(large, digits):
    files = {"large.klm": large, "wide.klm": changed(digits.read_bytes(), b"PLAN", arena=200_000)}
    files["broad.klm"] = changed(digits.read_bytes(), b"PLAN", arena=50_000)
    with session("esp32", files, KERNLET_ONE_PIECE_HEAP=1) as board:
        board.run(
            "import gc, kernlet\n"
            "def attempt(*arguments):\n"
            "    try:\n"
            "        kernlet.load(*arguments).close()\n"
            "    except MemoryError as error:\n"
            "        return str(error)\n"
            "def free():\n"
            "    gc.collect()\n"
            "    return gc.mem_free()\n"
        )
        for arguments, least in ("'large.klm', True", 300_000), ("'wide.klm'", 200_000):
            needed, free = [int(word) for word in board.evaluate(f"attempt({arguments})").split() if word.isdigit()]
            assert least < needed < least + 30_000 and 100_000 < free < 160_000
            before = board.evaluate("free()")
            board.evaluate(f"attempt({arguments})")
            assert board.evaluate("free()") > before - 500
        # The heap has room in all, but only in pieces.
        board.run("pieces = [bytearray(1000) for _ in range(free() // 1100 - 12)]")
        board.run("for i in range(len(pieces)):\n if i % 8: pieces[i] = 0")
        assert "not in large enough pieces" in board.evaluate("attempt('broad.klm')")
        board.run("del pieces\nmodel = kernlet.load('large.klm')")
        assert board.evaluate("free()") > 40_000 and board.evaluate("len(bytearray(20_000))")


@pytest.mark.parametrize(("board", "arena"), [("esp32_c3", 110_000), ("rpi_pico", 180_000)])
def test_loading_leaves_the_heap_whole_enough_for_a_large_arena(large, board, arena):
    files = {"m.klm": changed(large, b"PLAN", arena=arena)}
    assert run_on(board, "import kernlet; print(kernlet.load('m.klm').outputs[0].shape)", files).strip() == "(1, 600)"


@pytest.mark.parametrize("board", [pytest.param("rpi_pico", marks=pytest.mark.slow), *BOARDS[1:]])
def test_nothing_leaks(tmp_path, board):
    script = """
        import gc, kernlet
        def use(loads, runs):
            for turn in range(loads):
                with kernlet.load("m.klm", turn % 2 == 0) as model:
                    for _ in range(runs):
                        model.invoke()
                    model.predict([1, 2])
            gc.collect()
            return gc.mem_free()
        print(use(3, 1) - use(200, 50))
    """
    model, weights = Model(), np.ones((2, 2), np.int8)
    out = model.op("FULLY_CONNECTED", [model.input((1, 2), "int8", 0.1), model.constant(weights, 0.5), None])
    assert int(run_on(board, script, {"m.klm": converted(model.to_bytes(out), tmp_path).to_bytes()}, timeout=900)) < 200


def test_two_models_take_turns_and_survive_an_exception(large, digits):
    script = f"""
        import kernlet
        digits, large = kernlet.load("digits.klm", False), kernlet.load("large.klm")
        digits.predict({ONE}), large.predict([1] * 500)
        answers = lambda: (bytes(digits.outputs[0].data), bytes(large.outputs[0].data))
        alone, other = answers(), large.steps()
        digits.outputs[0].data[:], large.outputs[0].data[:] = bytes(10), bytes(600)
        for _ in digits.steps():
            next(other)
        for _ in other:
            pass
        together = answers()
        file, large._files[0] = large._files[0], None  # the first read of a tile raises, in the middle of the layer
        try:
            large.predict([-1] * 500)
        except AttributeError:
            large._files[0] = file
        large.predict([1] * 500)
        print((together == alone, answers() == alone, any(alone[1])))
    """
    assert ast.literal_eval(run_on("esp32_c3", script, {"digits.klm": digits, "large.klm": large})) == (True,) * 3
