"""A learner as a file. See docs/learner-format.md."""

import struct

import kernlet._saving as _saving
from kernlet._format import chunks as read_chunks
from kernlet._operators.float32 import bits
from kernlet.learn import AnomalyDetector, Classifier
from kernlet.learn._space import check_range

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO

    from kernlet._model import Model
    from kernlet._writer import Chunk


def save(learner: "Any", path: str) -> None:
    fields: dict[str, Any] = {"features": len(learner._groups[0][0]) // 4 if learner._groups else 0}
    if isinstance(learner, Classifier):
        fields["kind"], names = "classifier", [{"label": label} for label in learner._labels]
    else:
        fields.update(kind="anomaly", capacity=learner._capacity, seen=learner._seen)
        names = [{}]
    if learner._model:
        fields["model"] = learner._model._checksum
    if learner._chosen is not None:
        fields["threshold"] = bits(learner._chosen)
    chunks: list[Chunk] = [(b"LERN", fields, ())]
    _saving.save(path, chunks + [(b"EXAM", names[index], group) for index, group in enumerate(learner._groups)])


def load(file: "BinaryIO", model: "Model | None") -> "Classifier | AnomalyDetector":
    learner: Any = None
    for tag, fields, _, size in read_chunks(file):
        if not learner:
            if tag != b"LERN":
                break
            learner, width = _start(fields, model), 4 * fields["features"]
        elif tag == b"EXAM":
            _require(size and width > 0 and size % width == 0)
            learner._groups.append([bytearray(file.read(width)) for _ in range(size // width)])
            for example in learner._groups[-1]:
                check_range(example)
            if isinstance(learner, Classifier):
                _require(isinstance(fields["label"], str) and fields["label"] not in learner._labels)
                learner._labels.append(fields["label"])
        elif tag[0] < ord("a"):
            raise ValueError("this kernlet lacks the chunk %s: update kernlet" % repr(tag)[1:])
    if not learner:
        raise ValueError("the file holds no learner: a model is for kernlet.load()")
    if isinstance(learner, AnomalyDetector):
        kept = min(learner._seen, learner._capacity)
        _require(type(learner._seen) is int and [len(group) for group in learner._groups] == ([kept] if kept else []))
    return learner


def _start(fields: "dict[str, Any]", model: "Model | None") -> "Classifier | AnomalyDetector":
    learner: Any
    if fields["kind"] == "classifier":
        learner = Classifier(model)
    elif fields["kind"] == "anomaly":
        learner = AnomalyDetector(model, fields["capacity"])
        learner._seen = fields["seen"]
    else:
        raise ValueError("this kernlet lacks the learner %r: update kernlet" % (fields["kind"],))
    if "model" not in fields and model:
        raise ValueError("it learnt from plain features: load it without a model")
    if fields.get("model") != (model and model._checksum):
        raise ValueError("it learnt from %s model's features: pass that same model" % ("another" if model else "a"))
    if "threshold" in fields:
        _require(0 <= fields["threshold"] <= 0x7F800000)
        learner.threshold = struct.unpack("<f", struct.pack("<i", fields["threshold"] | 0))[0]
    return learner


def _require(holds: object) -> None:
    if not holds:
        raise ValueError("the file is damaged: its fields do not fit its examples")
