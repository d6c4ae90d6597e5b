"""kernlet.detect against numpy and scipy, on the host and on boards."""

import json

import numpy as np
import pytest
from kernlet import Tensor, detect
from scipy import ndimage

from tests.support.boards import run_on
from tests.support.tensor_cases import Case, evaluate, on_every_target

KINDS = {"float32": (1.0, 0), "int8": (1 / 256, -128), "uint8": (1 / 128, 3), "int16": (1 / 32768, 0)}


def stored(reals, dtype):
    """The stored values, the real ones that they stand for, and code that makes the Tensor from the first."""
    scale, zero_point = KINDS[dtype]
    if dtype == "float32":
        return reals.astype("f4"), reals.astype("f4").astype("f8"), "{0}"
    raw = np.clip(np.rint(reals / scale) + zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max)
    code = f"Tensor({{0}}.shape, {dtype!r}, {{0}}.data, {{0}}.layout, 1 / {round(1 / scale)}, {zero_point})"
    return raw.astype(dtype), (raw - zero_point) * scale, code


def reference_centroids(scores, threshold):
    found = []
    for kind in range(1, scores.shape[2]):
        labels, count = ndimage.label(scores[..., kind] >= np.float32(threshold), np.ones((3, 3)))
        for label in range(1, count + 1):
            y, x = (np.argwhere(labels == label).mean(axis=0) + 0.5) / scores.shape[:2]
            found.append([kind, x, y, scores[..., kind][labels == label].max()])
    return found


def reference_boxes(corners, scores, threshold, overlap, limit=100):
    kinds, best = scores.argmax(axis=1), scores.max(axis=1).astype("f4")
    order = np.argsort(-best, kind="stable")
    order, found = order[best[order] >= np.float32(threshold)], []
    areas = np.prod(corners[:, 2:] - corners[:, :2], axis=1)
    while len(order) and len(found) < limit:
        first, order = order[0], order[1:]
        found.append([kinds[first], *np.clip(corners[first], 0, 1), best[first]])
        sides = np.minimum(corners[first, 2:], corners[order, 2:]) - np.maximum(corners[first, :2], corners[order, :2])
        both = np.prod(np.maximum(sides, 0), axis=1)
        order = order[(kinds[order] != kinds[first]) | (both / (areas[first] + areas[order] - both) <= overlap)]
    return found


def corners_of(centres, sizes):
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def map_cases(rng):
    for dtype, shape, threshold in (
        ("int8", (12, 12, 3), 0.5),
        ("uint8", (5, 9, 2), 0.3),
        ("int16", (1, 7, 4), 0.5),
        ("float32", (9, 4, 3), 0.7),
        ("int8", (3, 3, 2), 0),
    ):
        raw, reals, code = stored(rng.dirichlet([1] * shape[2], (1, *shape[:2])), dtype)
        call, expected = f"detect.centroids({code.format('a')}, {threshold})", reference_centroids(reals[0], threshold)
        yield Case(call, expected, {"a": raw})
        yield Case(call, expected, {"a": (raw.transpose(0, 3, 1, 2).copy(), "NCHW")})


def box_cases(rng, most):
    for dtype in KINDS:
        count = most if dtype == "int8" else 30
        head = np.hstack([rng.uniform(0.1, 0.9, (count, 2)), rng.uniform(0.3, 0.6, (count, 2)), rng.random((count, 3))])
        raw, reals, code = stored(head[None], dtype)
        corners, call = corners_of(reals[0, :, :2], reals[0, :, 2:4]), f"detect.boxes({code.format('a')}, "
        expected = reference_boxes(corners, reals[0, :, 4:5] * reals[0, :, 5:], 0.25, 0.45)
        yield Case(call + "'yolov5', 0.25)", expected, {"a": raw})
        expected = reference_boxes(corners, reals[0, :, 4:], 0.5, 0.31)
        yield Case(call + "'yolov8', overlap=0.31)", expected, {"a": raw.transpose(0, 2, 1).copy()})

        anchors, offsets = head[:, :4].astype("f4"), rng.normal(size=(count, 4)).astype("f4")
        raw, reals, code = stored(rng.dirichlet([1] * 3, (1, count)), dtype)
        centres = anchors[:, :2] + offsets[:, :2] / 10 * anchors[:, 2:]
        corners = corners_of(centres[:, ::-1], (anchors[:, 2:] * np.exp(offsets[:, 2:] / 5))[:, ::-1])
        expected = reference_boxes(corners, reals[0] * [0, 1, 1], 0.5, 0.45, 7)
        call = f"detect.boxes([{code.format('a')}, b], 'ssd', anchors=c, limit=7)"
        yield Case(call, expected, {"a": raw, "b": offsets[None], "c": anchors})


@on_every_target
def test_detections_are_numpys(target):
    rng = np.random.default_rng(0)
    cases = [*map_cases(rng), *box_cases(rng, 400 if target[0] in ("sim", "unix") else 80)]  # More than a batch
    for case, got in zip(cases, evaluate(target, cases, "from kernlet import detect\n"), strict=True):
        assert case.expected and isinstance(got, list), (case.code, got)
        np.testing.assert_allclose(got, case.expected, atol=2e-6, err_msg=case.code)


def test_cells_touch_at_corners_but_not_around_the_edge():
    cells = np.zeros((1, 4, 4, 2), "f4")
    cells[0, [0, 1, 1, 2], [0, 1, 3, 0], 1] = 0.5, 0.75, 1, 0.49
    assert detect.centroids(cells) == [(1, 0.25, 0.25, 0.75), (1, 0.875, 0.375, 1)]
    assert detect.centroids((Tensor(cells.shape, data=cells).astype("float16"),), 0.8) == [(1, 0.875, 0.375, 1)]


def test_boxes_in_pixels_and_boxes_that_the_model_has_chosen():
    head = np.float32([[[32], [12], [16], [8], [0.1], [0.75]]])
    assert detect.boxes(head, "yolov8", size=(64, 32)) == [(1, 0.375, 0.25, 0.625, 0.5, 0.75)]
    corners = np.float32([[[0, 0.25, 0.5, 2]] * 4])
    kinds, scores, count = np.float32([[2, 2, 0, 1]]), np.float32([[0.75, 0.5, 0.25, 1]]), np.float32([3])
    for outputs in (corners, kinds, scores, count), (scores, corners, count, kinds):
        assert detect.boxes(outputs, "postprocessed") == [(2, 0.25, 0, 1, 0.5, 0.75), (2, 0.25, 0, 1, 0.5, 0.5)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: detect.centroids(Tensor((1, 10))), r"\(1, 10\)"),
        (lambda: detect.centroids(Tensor((2, 3, 3, 2))), r"\(2, 3, 3, 2\)"),
        (lambda: detect.centroids(Tensor((1, 3, 3, 1))), "background"),
        (lambda: detect.centroids(Tensor((1, 3, 3, 2)), 50), "threshold is 50"),
        (lambda: detect.centroids([[[0, 4.2]]]), "4.2, which is no probability"),
        (lambda: detect.centroids([[[0, -np.nan]]]), "nan, which is no probability"),
        (lambda: detect.boxes(Tensor((1, 9, 9)), "yolo"), "yolov5, yolov8"),
        (lambda: detect.boxes(Tensor((1, 9, 5)), "yolov5"), r"5 \+ classes"),
        (lambda: detect.boxes([[32, 32, 9, 9, 1, 1]], "yolov5"), r"size=\(width, height\)"),
        (lambda: detect.boxes([[0, 0, 1, 1, 1, 7]], "yolov5"), "no probability"),
        (lambda: detect.boxes(Tensor((1, 9, 9), "int8", scale=2.5), "yolov8"), "2.5, is too coarse"),
        (lambda: detect.boxes([Tensor((1, 9, 4)), Tensor((1, 9, 3))], "ssd"), "needs anchors"),
        (lambda: detect.boxes([Tensor((1, 9, 4)), Tensor((1, 9, 3))], "ssd", anchors=Tensor((8, 4))), r"\(9, 4\)"),
        (lambda: detect.boxes(Tensor((1, 9, 4)), "postprocessed"), r"\(1, 9, 4\)"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_pico_decodes_a_map_in_time():
    script = """
        import gc, time
        from kernlet import Tensor, detect
        times = []
        for name in "few", "many", "full":
            output = Tensor((1, 12, 12, 3), "int8", open(name, "rb").read(), "NHWC", 1 / 256, -128)
            gc.collect()
            start = time.ticks_us()
            found = detect.centroids(output)
            times.append([len(found), time.ticks_diff(time.ticks_us(), start)])
        print(times)
    """
    maps = {name: np.zeros((12, 12, 3)) for name in ("few", "many", "full")}
    maps["few"][2:4, 3:5, 1] = maps["few"][8, 8:10, 2] = maps["few"][10, 1, 1] = 1
    maps["many"][::2, ::2, 1] = maps["full"][..., 2] = 1
    files = {name: stored(cells, "int8")[0].tobytes() for name, cells in maps.items()}
    counts, times = zip(*json.loads(run_on("rpi_pico", script, files)), strict=True)
    assert counts == (3, 36, 1) and max(times) <= 4000, times
