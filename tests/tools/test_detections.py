"""`kernlet run` prints and draws what detection models find."""

import numpy as np
import pytest
from PIL import Image

from tests.support.commands import DEMO, kernlet, refusal, report
from tests.support.onnx_graphs import Net

CELLS = 8 * 8 + 4 * 4 + 2 * 2  # YOLO's, for 64 x 64 pixels
BOXES = np.array(
    [[16, 32, 16, 32], [17, 32, 16, 32], [48, 16, 8, 8]]
)  # Centres and sizes; the second repeats the first
SCORES = np.array([[0.9, 0], [0.8, 0], [0.1, 0.6]])
EXPECTED = [(0, 0.9, 0.125, 0.25, 0.375, 0.75), (1, 0.6, 0.6875, 0.1875, 0.8125, 0.3125)]


@pytest.fixture
def photo(tmp_path):
    """Wider than the models' inputs, which see its middle: a red square at (0.25, 0.75) of that."""
    pixels = np.zeros((320, 480, 3), np.uint8)
    pixels[200:280, 120:200, 0] = 255
    Image.fromarray(pixels).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def converted(folder, net, outputs, *options):
    source = net.save(outputs, folder / "model.onnx")
    kernlet("convert", source, "-o", folder / "model.klm", "--frontend", "image,std=255", *options)
    return folder / "model.klm"


def constant(folder, *outputs, labels=()):
    """A model of 64 x 64 pictures that always gives these outputs."""
    net = Net()
    zero = net.Mul(net.ReduceMean(net.input(1, 3, 64, 64), keepdims=0), 0.0)
    (folder / "labels.txt").write_text("\n".join(labels))
    options = ["--labels", folder / "labels.txt"] if labels else []
    return converted(folder, net, [net.Add(zero, np.float32(each)) for each in outputs], *options)


def boxes(*arguments):
    (sample,) = report("run", *arguments)["samples"]
    return [
        [each[key] for key in ("index", "score", "left", "top", "right", "bottom")] for each in sample["detections"]
    ]


def marked(path):
    """Where a picture has colours that the photo has not."""
    pixels = np.asarray(Image.open(path)).astype(int)
    return (np.ptp(pixels, axis=2) > 0) & (pixels != (255, 0, 0)).any(axis=2)


@pytest.mark.parametrize("classes_last", [False, True])
@pytest.mark.parametrize("quantised", [False, True])
def test_a_fomo_map_gives_centroids(tmp_path, photo, classes_last, quantised):
    net = Net()
    weights = np.zeros((2, 3, 8, 8))
    weights[1, 0] = 8 / 64
    scores = net.Softmax(net.Conv(net.input(1, 3, 64, 64), weights, np.array([4.0, 0]), strides=[8, 8]), axis=1)
    scores = net.Transpose(scores, perm=[0, 2, 3, 1]) if classes_last else scores
    (tmp_path / "labels.txt").write_text("background\nred\n")
    model = converted(tmp_path, net, scores, "--labels", tmp_path / "labels.txt", *["--calibrate", photo] * quantised)
    (sample,) = report("run", model, photo)["samples"]
    assert sample["detections"] == [
        {"index": 1, "label": "red", "score": pytest.approx(0.97, abs=0.03), "x": 0.25, "y": 0.75}
    ]
    assert np.size(sample["outputs"]) == 128
    printed = kernlet("run", model, photo)
    assert "Output" in printed and printed.split()[-4::2] == ["red", "0.250"]
    assert "nothing" in kernlet("run", model, photo, "--threshold", 1, "--draw", tmp_path / "out")
    kernlet("run", model, photo, "--draw", tmp_path / "out")
    assert not marked(tmp_path / "out/photo.png").any()
    rows, columns = np.nonzero(marked(tmp_path / "out/photo-2.png")[232:])
    assert abs((columns.min() + columns.max()) / 2 - 160) <= 1 and rows.max() == 16


@pytest.mark.parametrize("unit", [1, 64])
@pytest.mark.parametrize("head", ["yolov5", "yolov8"])
def test_yolo_heads_are_known_by_their_shapes(tmp_path, photo, head, unit):
    rows = np.hstack([BOXES / unit, np.ones((3, int(head == "yolov5"))), SCORES])
    rows = np.pad(rows, ((0, (3 if head == "yolov5" else 1) * CELLS - 3), (0, 0)))
    model = constant(tmp_path, [rows if head == "yolov5" else rows.T], labels=["cat", "dog"])
    assert np.allclose(boxes(model, photo), EXPECTED)
    assert len(boxes(model, photo, "--overlap", 1)) == 3
    assert "dog" in kernlet("run", model, photo, "--draw", tmp_path / "out")
    rows, columns = np.nonzero(marked(tmp_path / "out/photo.png")[120:])
    assert (columns.min(), columns.max(), rows.max()) == (80 + 40, 80 + 120, 240 - 120)


def test_ssd_heads(tmp_path, photo):
    np.savetxt(tmp_path / "anchors.csv", BOXES[:, [1, 0, 3, 2]] / 64, delimiter=",")
    model = constant(tmp_path, np.zeros((1, 3, 4)), [np.pad(SCORES, ((0, 0), (1, 0)))])
    assert np.allclose(boxes(model, photo, "--anchors", tmp_path / "anchors.csv"), EXPECTED + np.eye(6)[0])
    assert "detections" not in report("run", model, photo)["samples"][0]
    assert "needs anchors" in refusal("run", model, photo, "--detect", "ssd")
    found = np.array(EXPECTED)
    model = constant(tmp_path, [found[:, [3, 2, 5, 4]]], [found[:, 0]], [found[:, 1]], [2])
    assert np.allclose(boxes(model, photo), EXPECTED)


def test_an_array_is_drawn_as_the_model_saw_it(tmp_path):
    model = constant(tmp_path, [np.hstack([BOXES, SCORES]).T])
    np.save(tmp_path / "two.npy", np.zeros((2, 3, 64, 64), np.float32))
    found = report("run", model, tmp_path / "two.npy", "--detect", "yolov8", "--draw", tmp_path / "out")["samples"]
    assert [sample["drawn"] for sample in found] == [str(tmp_path / f"out/two-{index}.png") for index in (0, 1)]
    assert marked(found[1]["drawn"])[240, 40:120].all()


def test_other_models_are_left_alone(digits, tmp_path):
    assert "detections" not in report("run", digits, DEMO / "digits.csv")["samples"][0]
    assert "give --detect" in refusal("run", digits, DEMO / "digits.csv", "--draw", tmp_path / "out")
    assert "cannot be decoded as centroids" in refusal("run", digits, DEMO / "digits.csv", "--detect", "centroids")
