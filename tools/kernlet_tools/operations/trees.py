"""Decision trees."""

from dataclasses import dataclass

import numpy as np

from kernlet_tools.graph.values import Node, Shape
from kernlet_tools.operations import geometry
from kernlet_tools.operations.base import Emitter, Operation, Trait, operation, require
from kernlet_tools.operations.stages import built

_MOST_FEATURES = 1 << 14
_MOST_WORDS = 1 << 17


@dataclass(eq=False)
class Tree:
    """Arrays by node, from the root. A node sends x left if x[feature] <= threshold. At a leaf, `left` is negative."""

    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    values: np.ndarray  # [node, W]
    nan_left: np.ndarray | None = None  # By default a NaN goes right.

    def leaf(self, x: np.ndarray) -> np.ndarray:
        node = 0
        while self.left[node] >= 0:
            value = x[self.feature[node]]
            left = self._takes_nan_left(node) if np.isnan(value) else value <= np.float32(self.threshold[node])
            node = self.left[node] if left else self.right[node]
        return np.asarray(self.values[node])

    def words(self) -> list[int]:
        """As a record of trees_f32."""
        thresholds, values = (np.array(x, "<f4").view("<u4").tolist() for x in (self.threshold, self.values))
        words: list[int] = []
        waiting = [(0, -1)]  # A node, and the place of the branch that it is the right side of
        while waiting:
            node, parent = waiting.pop()
            require(len(words) < _MOST_WORDS, f"a tree takes over {4 * _MOST_WORDS:,} bytes: limit its depth")
            if parent >= 0:
                words[parent] |= len(words) - parent << 15
            if self.left[node] < 0:
                words += [0, *values[node]]
            else:
                waiting += [(self.right[node], len(words)), (self.left[node], -1)]
                words += [int(self.feature[node]) << 1 | self._takes_nan_left(node), thresholds[node]]
        return words

    @classmethod
    def from_words(cls, words: np.ndarray, width: int) -> "Tree":
        """Each word is taken for a node, and those that are none are never reached."""
        floats, places, nodes = words.view("<f4"), np.arange(len(words)), words.astype(np.int64)
        following = floats.take(places[:, None] + 1 + np.arange(width), mode="clip")
        left, right = np.where(nodes, places + 2, -1), places + (nodes >> 15)
        return cls(nodes >> 1 & _MOST_FEATURES - 1, following[:, 0], left, right, following, nodes & 1)

    def branches(self) -> np.ndarray:
        """The nodes that are reached, and are no leaves."""
        seen, level = np.zeros(len(self.left), bool), np.zeros(1, int)
        while (level := level[np.asarray(self.left)[level] >= 0]).size:
            require(not seen[level].any(), "the branches of a tree meet")
            seen[level] = True
            level = np.unique([np.asarray(self.left)[level], np.asarray(self.right)[level]])
            require(0 <= level[0] and level[-1] < len(seen), "a branch leaves its tree")
        return np.flatnonzero(seen)

    def _takes_nan_left(self, node: int) -> bool:
        return self.nan_left is not None and bool(self.nan_left[node])


@operation("trees")
class Trees(Operation):
    """x [..., F] to [..., T, W]: the values of the leaf that it reaches in each of `trees`."""

    traits = Trait.STAYS_FLOAT

    def shape(self, x: Shape, *, trees: tuple[Tree, ...]) -> Shape:
        require(x and x[-1] <= _MOST_FEATURES, f"it takes rows of at most {_MOST_FEATURES:,} features")
        widths = {np.shape(tree.values)[1] for tree in trees}
        require(len(widths) == 1, "it needs trees whose leaves are all of one size")
        for tree in trees:
            branches = tree.branches()
            require(np.isin(np.take(tree.feature, branches), range(x[-1])).all(), "a tree tests a missing feature")
            require(not np.isnan(np.take(tree.threshold, branches)).any(), "a threshold is no number")
        return (*x[:-1], len(trees), *widths)

    def evaluate(self, x: np.ndarray, *, trees: tuple[Tree, ...]) -> np.ndarray:
        return np.apply_along_axis(lambda row: np.array([tree.leaf(row) for tree in trees]), -1, x)

    def float32_steps(self, emitter: Emitter, node: Node) -> None:
        geometry.check_floats(node)
        forest = [tree.words() for tree in node["trees"]]
        (rows, inputs), words, width = geometry.rows(node.inputs[0]), max(map(len, forest)), node.output.shape[-1]
        records = np.array([tree + [0] * (words - len(tree)) for tree in forest], "<u4")
        step = built("trees_f32", rows, records, inputs=inputs, trees=len(forest), width=width, words=words)
        cost = rows * len(forest) * (40 * (words // (3 + width)).bit_length() + 15 * width)
        emitter.step(node, step, node.output, *node.inputs, cost=cost, records=records.tobytes())
