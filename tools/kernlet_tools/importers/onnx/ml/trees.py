"""Decision trees, forests and boosted trees."""

from dataclasses import replace
from typing import Any

import numpy as np

from kernlet_tools import limits
from kernlet_tools.importers.onnx.ml.linear import samples, transformed
from kernlet_tools.importers.onnx.products import dense
from kernlet_tools.importers.onnx.tensors import Builder, Tensor, operator, require
from kernlet_tools.operations.trees import Tree

_MODES = ("LEAF", "BRANCH_LEQ", "BRANCH_LT", "BRANCH_GT", "BRANCH_GTE")


@operator("TreeEnsembleRegressor")
def _regressor(
    b: Builder,
    x: Tensor,
    *,
    n_targets: int,
    aggregate_function: str = "SUM",
    post_transform: str = "NONE",
    **given: Any,
) -> Tensor:
    require(aggregate_function in ("SUM", "AVERAGE"), f"aggregate_function={aggregate_function!r}", "sum the trees")
    fields = _fields(given, "target_")
    total = _total(b, x, _forest(fields, n_targets), "sum" if aggregate_function == "SUM" else "mean")
    return transformed(b, _based(b, total, fields), post_transform)


@operator("TreeEnsembleClassifier")
def _classifier(b: Builder, x: Tensor, *, post_transform: str = "NONE", **given: Any) -> list[Tensor | None]:
    count = len(given.get("classlabels_int64s") or given["classlabels_strings"])
    fields = _fields(given, "class_")
    single = count == 2 and not np.ptp(fields["ids"])  # One score, which is the second class's
    if single:
        fields["ids"], fields["base_values"] = 0 * fields["ids"], fields.get("base_values", np.zeros(1))[-1:]
    forest = _forest(fields, 1 if single else count)
    votes = post_transform == "NONE" and fields["weights"].min() >= 0 and not np.any(fields.get("base_values", 0))
    if votes:
        # The file has divided them by the number of trees. Whole votes add up exactly, so a tie stays a tie.
        for tree in forest:
            shares = (tree.values * len(forest)).round(6)
            tree.values = np.hstack([1 - shares, shares]) if single else shares
        return [None, _total(b, x, forest, "mean")]
    scores = _based(b, _total(b, x, forest, "sum"), fields)
    return [None, transformed(b, dense(b, scores, np.array([[-1], [1]])) if single else scores, post_transform)]


def _fields(attributes: dict[str, Any], leaves: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(leaves).removesuffix("_as_tensor"): np.asarray(each) for name, each in attributes.items()}


def _based(b: Builder, total: Tensor, fields: dict[str, np.ndarray]) -> Tensor:
    return b.binary("add", total, Tensor.of(fields["base_values"])) if np.any(fields.get("base_values", 0)) else total


def _forest(fields: dict[str, np.ndarray], width: int) -> list[Tree]:
    """Each tree's first node is its root."""
    modes, owners = fields["nodes_modes"], fields["nodes_treeids"]
    require(np.isin(modes, _MODES).all(), "branches that test for equality", "give categories as numbers or one-hot")
    limits.check_shape((len(modes), width))
    places = {pair: place for place, pair in enumerate(zip(owners, fields["nodes_nodeids"], strict=True))}
    values = np.zeros((len(modes), width))
    leaves = [places[pair] for pair in zip(fields["treeids"], fields["nodeids"], strict=True)]
    np.add.at(values.reshape(-1), np.ravel_multi_index((leaves, fields["ids"]), values.shape), fields["weights"])
    # The kernel asks whether x <= threshold. So that is the largest float32 that belongs on the lower side.
    exact, rounded = fields["nodes_values"], fields["nodes_values"].astype(np.float32)
    too_high = np.where(np.isin(modes, ("BRANCH_LT", "BRANCH_GTE")), rounded >= exact, rounded > exact)
    thresholds = np.where(too_high, np.nextafter(rounded, -np.inf), rounded)
    true_is_left = np.isin(modes, ("BRANCH_LEQ", "BRANCH_LT"))
    nan_left = fields.get("nodes_missing_value_tracks_true", np.zeros(len(modes))).astype(bool) == true_is_left
    sides = np.array([fields["nodes_truenodeids"], fields["nodes_falsenodeids"]])
    sides = np.where(true_is_left, sides, sides[::-1])
    forest = []
    for owner in np.unique(owners):
        own = np.flatnonzero(owners == owner)
        local = {node: place for place, node in enumerate(fields["nodes_nodeids"][own])}
        left, right = (np.array([-1 if modes[i] == "LEAF" else local[side[i]] for i in own]) for side in sides)
        forest.append(Tree(fields["nodes_featureids"][own], thresholds[own], left, right, values[own], nan_left[own]))
    return forest


def _total(b: Builder, x: Tensor, forest: list[Tree], op: str) -> Tensor:
    """A boosted tree adds to one class alone. Then its leaves hold just that number, and the trees take turns."""
    x, width = samples(b, x), forest[0].values.shape[1]
    columns = [np.flatnonzero(tree.values.any(0)).tolist() or [place % width] for place, tree in enumerate(forest)]
    if op == "sum" and columns == [[place % width] for place in range(len(forest) // width * width)]:
        forest = [replace(tree, values=tree.values[:, column]) for tree, column in zip(forest, columns, strict=True)]
    leaves = b.add("trees", b.arrange(x, range(2)), trees=tuple(forest))
    leaves = b.graph.reshape(leaves, (x.shape[0], leaves.size // x.shape[0] // width, width))
    return Tensor.plain(
        b.add(op, leaves, axes=(1,)) if leaves.shape[1] > 1 else b.graph.reshape(leaves, leaves.shape[::2])
    )
