"""The operator that ends an SSD detector: it decodes boxes from their anchors, and suppresses those that overlap."""

import struct

import numpy as np
from flatbuffers import flexbuffers

from kernlet_tools.errors import KernletError
from kernlet_tools.graph import FLOAT, Value, constant
from kernlet_tools.importers.tflite.scope import Call, Rule

_DEFAULTS = {"detections_per_class": 100, "use_regular_nms": False, "max_classes_per_detection": 1}
_NEEDED = "max_detections num_classes nms_score_threshold nms_iou_threshold y_scale x_scale h_scale w_scale".split()


def _options(call: Call) -> dict[str, float]:
    try:
        stored = flexbuffers.GetRoot(call.operator.custom_options).AsMap
        names = {key.AsKey for key in stored.Keys} if len(stored) < 100 else set()
        found = {name: stored[name] for name in (*_NEEDED, *_DEFAULTS) if name in names or name in _NEEDED}
        return _DEFAULTS | {name: each.AsBool if each.IsBool else each.AsFloat for name, each in found.items()}
    except (struct.error, ValueError, TypeError, LookupError) as error:
        raise KernletError(f"its options are damaged or incomplete ({error})") from None


def _post_process(call: Call) -> list[Value]:
    graph, options = call.graph, _options(call)
    most, classes = int(options["max_detections"]), int(options["num_classes"])
    if not options["use_regular_nms"] and min(options["max_classes_per_detection"], classes) != 1:
        raise KernletError("several classes for each box: export it with max_classes_per_detection=1")
    encodings, scores = (graph.convert(graph.reshape(call[i], call[i].shape[1:]), FLOAT) for i in (0, 1))
    if not 0 <= scores.shape[1] - classes <= 1:
        raise KernletError(f"{scores.shape[1]} scores for each box, but {classes} classes")
    limits = {"least": options["nms_score_threshold"], "overlap": options["nms_iou_threshold"]}
    each = min(max(int(options["detections_per_class"]), 1), most) if options["use_regular_nms"] else 0
    boxes = _corners(call, encodings, [options[f"{name}_scale"] for name in "yxhw"])
    packed = call.step("suppress", boxes, scores, classes=classes, most=most, most_each=each, **limits)
    parts = {0: (1, most, 4), 5 * most: (1, most), 4 * most: (1, most), 6 * most: (1,)}  # The classes come second.
    return [graph.reshape(graph.slice(packed, 0, range(at, at + int(np.prod(to)))), to) for at, to in parts.items()]


def _corners(call: Call, encodings: Value, scales: list[float]) -> Value:
    """An encoding and an anchor are each a centre's y and x, then a height and a width."""

    def halves(x: Value) -> tuple[Value, Value]:
        return call.graph.slice(x, 1, range(2)), call.graph.slice(x, 1, range(2, 4))

    places, sizes = halves(call.graph.convert(call[2], FLOAT))
    shifts, growths = halves(call.step("divide", call.graph.slice(encodings, 1, range(4)), constant(scales, FLOAT)))
    centres = call.step("add", call.step("multiply", shifts, sizes), places)
    reach = call.step("multiply", call.step("multiply", call.step("exp", growths), sizes), constant(0.5, FLOAT))
    return call.step("concatenate", call.step("subtract", centres, reach), call.step("add", centres, reach), axis=1)


RULES: dict[str, Rule] = {"TFLite_Detection_PostProcess": _post_process}
