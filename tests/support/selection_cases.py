"""Seeded random cases for the kernels that choose, as the fields of a kernel_cases.Case."""

import numpy as np
from kernlet._operators.float32 import bits

_ODD_FLOATS = (0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, -1e-45, 3e38, 1, np.nextafter(np.float32(1), 2), -1)


def _floats(draw, *shape):
    """With many ties."""
    usual, odd = draw.random.integers(-9, 9, shape) / 4, draw.random.choice(_ODD_FLOATS, shape)
    return np.where(draw.random.random(shape) < draw.among(0, 0.2, 0.9), odd, usual).astype("<f4")


def _integers(draw, dtype, *shape):
    bounds = np.iinfo(dtype)
    extremes = draw.random.choice([bounds.min, bounds.max, 0, 1], shape)
    return draw.among(draw.random.integers(bounds.min, bounds.max, shape), extremes).astype(dtype)


def gather(draw):
    rows, count, picks, size = (
        draw.between(1, 3),
        draw.between(1, 20),
        draw.between(1, 9),
        draw.among(1, 2, 3, 4, 8, 33),
    )
    in_records, a_row = draw.among(False, True), draw.among(0, picks)
    entry = size + 3 & ~3 if in_records else size
    b_row = 0 if in_records else draw.among(0, count * entry)
    indices = draw.random.integers(-count - 2, count + 2, rows * picks)
    indices = draw.among(indices, indices, _integers(draw, "<i4", rows * picks)).astype("<i4")
    return {
        "values": {"count": count, "picks": picks, "size": size, "a_row": a_row, "b_row": b_row, "b_entry": entry},
        "rows": rows,
        "out": draw.bytes(rows, picks, size),
        "a": indices[: (rows - 1) * a_row + picks],
        "b": draw.random.integers(0, 256, (count * (rows if b_row else 1), entry), np.uint8),
        "channels": count * in_records,
        "whole": in_records,
    }


def top_k(draw):
    rows, count, inner = draw.between(1, 3), draw.among(1, 2, 5, 40), draw.among(1, 1, 3)
    dtype, picks = np.dtype(draw.among("i1", "u1", "<i2", "<i4", "<f4", "<f4")), draw.among(1, draw.between(1, count))
    values = {"count": count, "inner": inner, "picks": picks, "largest": draw.among(0, 1)}
    values |= {"size": dtype.itemsize, "signed": dtype.kind != "u", "floating": dtype.kind == "f"}
    a = _floats(draw, rows, count, inner) if dtype.kind == "f" else _integers(draw, dtype, rows, count, inner)
    return {"values": values, "rows": rows, "out": np.full((rows, picks, inner), -7, "<i4"), "a": a}


def integers(draw):
    case = draw.broadcast()
    a, b = (x.astype("<i4") * draw.among(1, 1, 0xFFFFFF) >> draw.among(0, 0, 5) for x in (case.a, case.b))
    out = {"a": a, "b": b, "": case.out.astype("<i4")}[case.in_place]
    return vars(case) | {"values": case.values | {"operation": draw.between(0, 6)}, "out": out, "a": a, "b": b}


def trees(draw):
    rows, inputs, count, width = draw.between(1, 4), draw.between(1, 9), draw.between(1, 9), draw.between(1, 3)

    def grown(depth):
        if not depth or not draw.between(0, 5):
            return [0, *draw.random.random(width, "f").view("<u4")]
        left, threshold = grown(depth - 1), np.nan_to_num(_floats(draw, 1)).view("<u4")[0]
        return [len(left) + 2 << 15 | draw.between(0, 2 * inputs - 1), threshold, *left, *grown(depth - 1)]

    forest = [grown(4) for _ in range(count)]
    words = max(map(len, forest))
    return {
        "values": {"inputs": inputs, "trees": count, "width": width, "words": words},
        "rows": rows,
        "out": _floats(draw, rows, count, width),
        "a": _floats(draw, rows, inputs),
        "b": np.array([tree + [0] * (words - len(tree)) for tree in forest], "<u4").view(np.uint8),
        "channels": count,
        "whole": True,
    }


def suppress(draw):
    count, classes, most = draw.among(1, 5, 25), draw.between(1, 3), draw.between(1, 8)
    columns = classes + draw.among(0, 1)
    corners = draw.among(draw.random.random((count, 4)), draw.random.integers(0, 3, (count, 4)))
    corners[:, 2:] += corners[:, :2]
    values = {"count": count, "columns": columns, "classes": classes, "most": most}
    values |= {"most_each": draw.among(0, draw.between(1, most)), "least": bits(draw.among(-np.inf, -1, 0, 1.5))}
    values["overlap"] = bits(draw.among(0, 0.1, 0.25, 0.5, 1))
    a, b = corners.astype("<f4") - 1, _floats(draw, count, columns)
    return {"values": values, "rows": 1, "out": _floats(draw, 6 * most + 1), "a": a, "b": b}


MAKERS = {"gather": gather, "top_k": top_k, "binary_i32": integers, "trees_f32": trees, "suppress_f32": suppress}
